"""One module for each system that is measured.

`team(script, store)` is an async context manager, and `sync_team`, where a system has one, a plain
one. Each gives `chat(thread)`, which returns that chat's `send(text)`. `store` is the path of a
file, a PostgreSQL URL, or None. Some systems' async `send` also takes `photo`, a JPEG's bytes.
"""


def is_postgres(store):
    return store.startswith("postgresql://")
