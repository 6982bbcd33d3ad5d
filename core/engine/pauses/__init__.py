"""Pausing a task to ask a question, and matching each answer to its question."""
