"""One module for each system that is measured.

`team(script, path)` is an async context manager, and `sync_team` a plain one. Each gives
`chat(thread)`, which returns that chat's `send(text)`. `path` is a SQLite file, or None.
"""
