"""Running one body of coroutines for both sync and async callers."""
