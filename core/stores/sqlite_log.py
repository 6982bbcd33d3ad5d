"""SQLite's write-ahead log: turning it on, and moving it into the file without a race.

Before 3.51.3, a checkpoint reads the log's header and only later takes the lock under which it
copies. If another connection starts the log anew in between, the checkpoint marks frames of the new
log as copied, and they are lost. Only a holder of the write lock starts the log anew. So automatic
checkpoints, which hold no such lock, are off, and `checkpoint` holds it.
"""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress

LOG_BYTES = 4 * 2**20
"""A longer log is due for a checkpoint. Its file is cut back to this when it starts anew."""
SETTINGS = ("PRAGMA wal_autocheckpoint = 0", f"PRAGMA journal_size_limit = {LOG_BYTES}")
"""For each connection that writes."""


def turn_on(connection: sqlite3.Connection, seconds: float) -> None:
    """Give the file a log, which a copy from `VACUUM INTO` lacks, waiting so long for its lock."""
    deadline = time.monotonic() + seconds
    while True:  # SQLite does not wait for this lock by itself
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
        except sqlite3.OperationalError as error:
            if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return


def is_long(path: str) -> bool:
    """Return whether the log of the database at `path` is due for a checkpoint."""
    try:
        return os.stat(path + "-wal").st_size > LOG_BYTES
    except OSError:
        return False


def checkpoint(connection: sqlite3.Connection, connect: Callable[[], sqlite3.Connection]) -> None:
    """Copy the log into the file, while a second connection keeps all writers out.

    If that fails the log stays as it is, with all that was committed, until the next try.
    """
    with suppress(sqlite3.Error), closing(connect()) as guard:
        guard.execute("BEGIN IMMEDIATE")
        connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
