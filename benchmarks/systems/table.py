"""The least that keeps a chat, for systems with no store of their own: a row for each turn."""

import sqlite3


class Table:
    """With no path it keeps nothing."""

    def __init__(self, path):
        self.db = sqlite3.connect(path, isolation_level=None) if path else None
        if self.db:
            self.db.executescript(
                "PRAGMA journal_mode = WAL;"
                "CREATE TABLE IF NOT EXISTS turns (thread TEXT, messages BLOB);"
                "CREATE INDEX IF NOT EXISTS by_thread ON turns (thread);"
            )

    def read(self, thread, decode):
        query = "SELECT messages FROM turns WHERE thread = ? ORDER BY rowid"
        rows = self.db.execute(query, (thread,)) if self.db else ()
        return [message for (row,) in rows for message in decode(row)]

    def append(self, thread, encode):
        if self.db:
            self.db.execute("INSERT INTO turns VALUES (?, ?)", (thread, encode()))

    def close(self):
        if self.db:
            self.db.close()
