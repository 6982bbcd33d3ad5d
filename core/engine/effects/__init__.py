"""Calls that may take effect: running them once, and reading how they ended."""
