"""Turning values into the JSON that a journal stores, and back."""
