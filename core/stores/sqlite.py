"""A store in one SQLite file, which many processes may share."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any

from ..errors import InvalidInputError, StoreError
from ..format_1 import tables as format_1
from ..journal.saver import Saver
from ..journal.store import Lease
from .sql import Row, SqlStore

APPLICATION_ID = 0x48474A4C  # "HGJL"
LOCK_SECONDS = 30
"""How long to wait for another process's transaction."""
SCRUB_SECONDS = 5
"""How long an erasure waits for readers to leave the write-ahead log."""

_FIXES = {
    "SQLITE_NOTADB": "It is not a handoffgraph database. Give another path.",
    "SQLITE_CORRUPT": "The file is damaged. Restore it from a backup.",
    "SQLITE_FULL": "Free some space; what was stored is intact.",
    "SQLITE_IOERR": "Check the disk and its free space; what was stored is intact.",
    "SQLITE_READONLY": "Make the file and its folder writable.",
    "SQLITE_CANTOPEN": "Check that its folder exists and is writable.",
    "SQLITE_BUSY": "Another program holds the file's lock. End its transaction.",
}


class SqliteStore(SqlStore):
    """A `Store` in one SQLite file, with one connection that writes and one that reads."""

    NOW = "((julianday('now') - 2440587.5) * 86400.0)"

    def __init__(self, path: str | os.PathLike[str], create: bool) -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise InvalidInputError(
                "SqliteSaver needs a file's path. Use InMemorySaver() for none."
            )
        self._path = Path(path).expanduser().resolve()
        self.address = str(self._path)
        self._write_lock = threading.Lock()
        self._read_lock = threading.Lock()
        self._durable: bool | None = None
        self._connections: list[sqlite3.Connection] = []
        self._close = weakref.finalize(self, _close_all, self._connections)
        self._close.atexit = False
        if not create and not self._path.is_file():
            raise StoreError(f"There is no database at {self.address}. Check the path.")
        try:
            self._open(create)
        except StoreError as error:
            self._close()
            raise error from None
        except (sqlite3.Error, OSError) as error:
            self._close()
            raise self._failure(error) from None

    def _open(self, create: bool) -> None:
        if not self._path.exists():
            self._path.touch(0o600)  # threads hold customers' words
        if self._path.stat().st_size == 1:  # SQLite would take it for empty, and overwrite it
            raise self._foreign()
        self._writer = self._connect()
        self._reader = self._connect()
        # Damaged text must reach `verify`, which names its entry.
        self._reader.text_factory = methodcaller("decode", "utf-8", "surrogateescape")
        self._set_up(create)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._connections.append(connection)
        return connection

    def _set_up(self, create: bool) -> None:
        self.write("PRAGMA secure_delete = ON")
        self.write("PRAGMA fullfsync = ON")
        if create and self._is_blank():
            self._use_wal()
            self.transact([self._create], durable=True)
        if self.write("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise self._foreign()
        self.check_format()

    def _foreign(self) -> StoreError:
        return StoreError(f"{self.address} is not a handoffgraph database. Give another path.")

    def _is_blank(self) -> bool:
        if self.write("PRAGMA application_id") != [(0,)]:
            return False
        return not self.write("SELECT 1 FROM sqlite_master LIMIT 1")

    def _use_wal(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        while True:  # SQLite does not wait for this lock by itself
            try:
                self.write("PRAGMA journal_mode = WAL")
            except sqlite3.OperationalError as error:
                if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
            else:
                return

    def _create(self) -> None:
        if self._is_blank():  # another process may have been quicker
            self.create_tables(serial="INTEGER PRIMARY KEY", text="TEXT", blob="BLOB")
            self.write(f"PRAGMA application_id = {APPLICATION_ID}")

    def _failure(self, error: Exception) -> StoreError:
        name = getattr(error, "sqlite_errorname", "SQLITE_CANTOPEN")
        code = "_".join(name.split("_")[:2])  # SQLITE_IOERR_WRITE is a kind of SQLITE_IOERR
        fix = "" if isinstance(error, sqlite3.ProgrammingError) else _FIXES.get(code, "")
        return StoreError(f"Cannot use {self.address}: {error}. {fix}".strip())

    def transact(self, operations: Sequence[Callable[[], Any]], durable: bool) -> list[Any]:
        """Run the operations as one transaction. Only a `durable` one waits for the disk."""
        if self.outdated:
            self.upgrade()
        return self._transact(operations, durable)

    def migrate(self) -> bool:
        """Upgrade the tables, if no older version's run holds a thread, and say whether it did."""
        [upgraded] = self._transact([lambda: format_1.upgrade(self)], durable=True)
        return bool(upgraded)

    def _transact(self, operations: Sequence[Callable[[], Any]], durable: bool) -> list[Any]:
        with self._write_lock:
            try:
                if durable != self._durable:
                    self.write(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                with self._writer:
                    self.write("BEGIN IMMEDIATE")
                    return [operation() for operation in operations]
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def write(self, sql: str, parameters: Row = ()) -> list[Any]:
        """Run a statement on the connection that writes, and return its rows."""
        return self._writer.execute(sql, parameters).fetchall()

    def change(self, sql: str, parameters: Row) -> int:
        """Run a statement in the open transaction, and return how many rows it changed."""
        return self._writer.execute(sql, parameters).rowcount

    def write_many(self, sql: str, rows: Iterable[Row]) -> None:
        """Run a statement in the open transaction, once for each row of parameters."""
        self._writer.executemany(sql, rows)

    def query(self, sql: str, parameters: Row = ()) -> list[Any]:
        """Run a statement on the connection that reads, and return its rows."""
        with self._read_lock:
            try:
                return self._reader.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def renew(self, leases: Sequence[Lease], seconds: float) -> None:
        """Extend the leases.

        It takes one statement, since after each this thread must win the GIL back from a busy loop.
        """
        sql = (
            f"UPDATE hg_threads SET expires = {self.NOW} + ? "
            "WHERE id IN (SELECT value FROM json_each(?)) "
            "AND +owner IN (SELECT value FROM json_each(?))"
        )
        thread_ids = json.dumps([lease.thread_id for lease in leases])
        owners = json.dumps([lease.owner for lease in leases])
        self.transact([lambda: self.write(sql, (seconds, thread_ids, owners))], False)

    def scrub(self) -> None:
        """Rebuild the file and empty its write-ahead log.

        `secure_delete` alone misses the copies that a row leaves behind as it moves.
        """
        with self._write_lock:
            try:
                self.write("VACUUM")
                self.write(f"PRAGMA busy_timeout = {SCRUB_SECONDS * 1000}")
                with self._read_lock:
                    [(busy, _, _)] = self.write("PRAGMA wal_checkpoint(TRUNCATE)")
                self.write(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}")
            except sqlite3.Error as error:
                raise self._failure(error) from error
        if busy:
            raise StoreError(
                f"An open reader of {self.address} keeps the erased content in the write-ahead "
                "log. Close that reader, and erase again."
            )

    def close(self) -> None:
        """Close both connections, once they are idle."""
        with self._write_lock, self._read_lock:
            self._close()


def _close_all(connections: list[sqlite3.Connection]) -> None:
    for connection in connections:
        connection.close()


class SqliteSaver(Saver):
    """Keeps threads in a SQLite file, which the processes of one machine may share.

    Args:
        path: The file. A new one can be read and written only by its owner.
        busy_timeout: How many seconds a run waits for a thread that another run holds.
        audit_key: A secret that seals each thread's chain, as in `Saver`.
        create: Whether to create the file if there is none.

    Raises:
        InvalidInputError: `path` is empty or `":memory:"`, or `audit_key` is empty.
        StoreError: The file cannot be opened, is missing and `create` is false, is not a
            handoffgraph database, or has a newer format.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        busy_timeout: float = 60,
        audit_key: str | bytes | None = None,
        create: bool = True,
    ) -> None:
        super().__init__(SqliteStore(path, create), busy_timeout=busy_timeout, audit_key=audit_key)
