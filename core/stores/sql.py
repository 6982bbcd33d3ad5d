"""The tables and queries that the SQL stores share."""

from __future__ import annotations

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from ..errors import StoreError
from ..journal.chain import FORMAT, READABLE_FORMATS, Entry, Head
from ..journal.records import to_time
from ..journal.store import EVICTOR, Append, Lease, ThreadInfo

Row = Sequence[Any]

TABLES = """
CREATE TABLE hg_format (version INTEGER NOT NULL);
CREATE TABLE hg_threads (
    n {serial}, id {text} NOT NULL UNIQUE,
    head BIGINT NOT NULL DEFAULT 0, hash {blob}, keyed INTEGER NOT NULL DEFAULT 0,
    updated BIGINT NOT NULL DEFAULT 0, paused INTEGER NOT NULL DEFAULT 0,
    owner TEXT, expires DOUBLE PRECISION NOT NULL DEFAULT 0, cancel INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX hg_threads_paused ON hg_threads (id) WHERE paused = 1;
CREATE INDEX hg_threads_cancel ON hg_threads (id) WHERE cancel = 1;
CREATE TABLE hg_entries (
    thread BIGINT NOT NULL, seq BIGINT NOT NULL, time BIGINT NOT NULL,
    kind TEXT NOT NULL, path TEXT NOT NULL, name TEXT NOT NULL, actor TEXT NOT NULL,
    salt {blob} NOT NULL, content {blob}, hash {blob} NOT NULL,
    PRIMARY KEY (thread, seq)
);
CREATE TABLE hg_metadata (
    id {text} NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (id, key)
);
CREATE INDEX hg_metadata_value ON hg_metadata (key, value)
"""
TAKE_IF_FREE = f"""ON CONFLICT (id) DO UPDATE
SET owner = excluded.owner, expires = excluded.expires, cancel = 0
WHERE t.owner IS NULL AND (t.cancel = 0 OR substr(excluded.owner, 1, 1) = '{EVICTOR}')
    OR t.owner = excluded.owner OR t.expires < {{now}}"""
EVICTOR_SECONDS = 1
"""How long a cancelled thread, once released, is kept for whoever cancelled it."""
MERGE_METADATA = """INSERT INTO hg_metadata AS m {} ON CONFLICT (id, key)
DO UPDATE SET value = excluded.value WHERE m.value <> excluded.value"""
_HEAD = "SELECT head, hash, keyed FROM hg_threads WHERE id = ?"
_INSERT = """INSERT INTO hg_entries
VALUES ((SELECT n FROM hg_threads WHERE id = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?)"""


class SqlStore(ABC):
    """A dialect gives connections, transactions and `NOW`. Parameters are written `?`."""

    NOW: ClassVar[str]
    """SQL for the database's clock, in seconds: leases never rest on two machines' clocks."""
    blocking = True
    address: str
    outdated = False
    """Whether the store has an older format. It is upgraded before a write, never for a read."""

    @abstractmethod
    def write(self, sql: str, parameters: Row = ()) -> list[Any]:
        """Run a statement in the open transaction, and return its rows."""

    @abstractmethod
    def change(self, sql: str, parameters: Row) -> int:
        """Like `write`, but count the rows changed. SQLite builds a table for each RETURNING."""

    @abstractmethod
    def write_many(self, sql: str, rows: Iterable[Row]) -> None: ...

    @abstractmethod
    def query(self, sql: str, parameters: Row = ()) -> list[Any]:
        """Read committed rows, from any thread."""

    def create_tables(self, **types: str) -> None:
        for statement in TABLES.format(**types).split(";"):
            self.write(statement)
        self.write("INSERT INTO hg_format VALUES (?)", (FORMAT,))

    def check_format(self) -> None:
        """Refuse a format that this version cannot read, and note whether it is an older one."""
        [(version,)] = self.query("SELECT max(version) FROM hg_format")
        if version not in READABLE_FORMATS:
            raise StoreError(
                f"{self.address} has journal format {version}, and this version of handoffgraph "
                f"reads formats up to {FORMAT}. Upgrade handoffgraph."
            )
        self.outdated = version != FORMAT

    def acquire(self, lease: Lease, seconds: float, metadata: dict[str, str]) -> Head | None:
        if not self.change(
            f"INSERT INTO hg_threads AS t (id, owner, expires) VALUES (?, ?, {self.NOW} + ?) "
            + TAKE_IF_FREE.format(now=self.NOW),
            (*lease, seconds),
        ):
            return None
        if metadata:
            rows = [(lease.thread_id, *pair) for pair in metadata.items()]
            self.write_many(MERGE_METADATA.format("VALUES (?, ?, ?)"), rows)
        return to_head(self.write(_HEAD, (lease.thread_id,))[0])

    def append(self, lease: Lease, batch: Append) -> bool:
        # Naming a column rewrites its index, so `paused` is named only if it moves.
        columns = (
            f", owner = NULL, expires = {self.NOW} + {EVICTOR_SECONDS}" if batch.release else ""
        )
        if batch.paused is not None:
            columns += f", paused = {batch.paused:d}"
        fence = "WHERE id = ? AND owner = ?"
        if not batch.entries:
            self.change(f"UPDATE hg_threads SET head = head{columns} {fence}", lease)
            return True
        before, last = batch.entries[0].seq - 1, batch.entries[-1]
        if not self.change(
            f"UPDATE hg_threads SET head = ?, hash = ?, updated = ?, keyed = ?{columns} "
            f"{fence} AND head = ?",
            (last.seq, last.hash, last.time, int(batch.keyed), *lease, before),
        ):
            return self._has(lease.thread_id, last)
        self.write_many(_INSERT, [(lease.thread_id, *entry) for entry in batch.entries])
        return True

    def _has(self, thread_id: str, entry: Entry) -> bool:
        """Whether an earlier try, whose answer was lost, did commit."""
        return bool(
            self.write(
                "SELECT 1 FROM hg_entries e JOIN hg_threads t ON t.n = e.thread "
                "WHERE t.id = ? AND e.seq = ? AND e.hash = ?",
                (thread_id, entry.seq, entry.hash),
            )
        )

    def claim(self, thread_id: str, key: str, value: str) -> bool:
        self.change(
            "INSERT INTO hg_metadata SELECT ?, ?, ? WHERE NOT EXISTS "
            "(SELECT 1 FROM hg_threads WHERE id = ? AND head > 0) ON CONFLICT DO NOTHING",
            (thread_id, key, value, thread_id),
        )
        return bool(
            self.write(
                "SELECT 1 FROM hg_metadata WHERE id = ? AND key = ? AND value = ?",
                (thread_id, key, value),
            )
        )

    def request_cancel(self, thread_id: str) -> None:
        self.write(
            "UPDATE hg_threads SET cancel = 1 WHERE id = ? AND owner IS NOT NULL", (thread_id,)
        )

    def erase(self, lease: Lease, digests: list[tuple[int, bytes]], batch: Append) -> bool:
        if not self.append(lease, batch):
            return False
        [(number,)] = self.write("SELECT n FROM hg_threads WHERE id = ?", (lease.thread_id,))
        self.write_many(
            "UPDATE hg_entries SET salt = ?, content = NULL WHERE thread = ? AND seq = ?",
            [(digest, number, seq) for seq, digest in digests],
        )
        self.write("DELETE FROM hg_metadata WHERE id = ?", (lease.thread_id,))
        if not batch.entries:  # no entry tells of this erasure, so `exists` goes by its time
            now = time.time_ns() // 1000
            self.write("UPDATE hg_threads SET updated = ? WHERE n = ?", (now, number))
        return True

    def exists(self, thread_id: str) -> bool:
        held = f"owner IS NOT NULL AND expires >= {self.NOW}"
        rows = self.query(
            f"SELECT 1 FROM hg_threads WHERE id = ? AND (head > 0 OR updated > 0 OR ({held})) "
            "UNION ALL SELECT 1 FROM hg_metadata WHERE id = ?",
            (thread_id, thread_id),
        )
        return bool(rows)

    def head(self, thread_id: str) -> Head:
        rows = self.query(_HEAD, (thread_id,))
        return to_head(rows[0]) if rows else Head()

    def read(self, thread_id: str, after: int) -> tuple[list[Entry], Head]:
        rows = self.query(
            "SELECT e.seq, e.time, e.kind, e.path, e.name, e.actor, e.salt, e.content, e.hash, "
            "t.head, t.hash, t.keyed FROM hg_threads t LEFT JOIN hg_entries e "
            "ON e.thread = t.n AND e.seq > ? WHERE t.id = ? ORDER BY e.seq",
            (after or -(2**63), thread_id),  # a row put before the first must be seen too
        )
        entries = [Entry._make(row[:9]) for row in rows if row[0] is not None]
        return entries, to_head(rows[0][9:]) if rows else Head()

    def cancelled(self) -> list[Lease]:
        asked = "SELECT id, owner FROM hg_threads WHERE cancel = 1 AND owner IS NOT NULL"
        return [Lease(*row) for row in self.query(asked)]

    def threads(
        self, where: dict[str, str], paused: bool, after: str, limit: int, only: str | None = None
    ) -> list[ThreadInfo]:
        tests, values = ["head > 0", "id > ?"], [after]
        if paused:
            tests.append("paused = 1")
        if only is not None:
            tests, values = [*tests, "id = ?"], [after, only]
        for pair in where.items():
            tests.append("id IN (SELECT id FROM hg_metadata WHERE key = ? AND value = ?)")
            values += pair
        rows = self.query(
            "SELECT t.id, t.head, t.updated, t.paused, m.key, m.value "
            f"FROM (SELECT * FROM hg_threads WHERE {' AND '.join(tests)} ORDER BY id LIMIT ?) t "
            "LEFT JOIN hg_metadata m ON m.id = t.id ORDER BY t.id",
            (*values, limit),
        )
        found: dict[str, ThreadInfo] = {}
        for name, head, updated, is_paused, key, text in rows:
            if name not in found:
                found[name] = ThreadInfo(name, {}, head, to_time(updated), bool(is_paused))
            if key is not None:
                found[name].metadata[key] = json.loads(text)
        return list(found.values())


def to_head(row: Row) -> Head:
    return Head(row[0], row[1] or b"", bool(row[2]))
