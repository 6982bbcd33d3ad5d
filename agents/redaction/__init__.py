"""`Redact`, and how it finds card numbers and the like in text."""
