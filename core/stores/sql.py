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
CREATE INDEX hg_entries_snapshot ON hg_entries (thread, seq)
WHERE kind = 'snapshot' AND content IS NOT NULL;
CREATE TABLE hg_metadata (
    id {text} NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (id, key)
);
CREATE INDEX hg_metadata_value ON hg_metadata (key, value)
"""
TAKE_IF_FREE = f"""ON CONFLICT (id) DO UPDATE
SET owner = excluded.owner, expires = excluded.expires, cancel = 0
WHERE t.owner IS NULL AND (t.cancel = 0 OR substr(excluded.owner, 1, 1) = '{EVICTOR}')
    OR t.owner = excluded.owner OR t.expires < {{now}}"""
"""Ends an INSERT into `hg_threads`. It takes a lease that is released, ours already, or run out."""
EVICTOR_SECONDS = 1
"""How long a cancelled thread, once released, is kept for whoever cancelled it."""
MERGE_METADATA = """INSERT INTO hg_metadata AS m {} ON CONFLICT (id, key)
DO UPDATE SET value = excluded.value WHERE m.value <> excluded.value"""
_BELOW_ANY_SEQ = -(2**63)
"""Where a read from the start begins: a row that someone put before the first must be seen too."""
_SELECT = """SELECT e.seq, e.time, e.kind, e.path, e.name, e.actor, e.salt, e.content, e.hash,
t.head, t.hash, t.keyed FROM hg_threads t"""
_READ = f"""{_SELECT} LEFT JOIN hg_entries e ON e.thread = t.n AND e.seq > ?
WHERE t.id = ? ORDER BY e.seq"""
_READ_UNTIL = f"""{_SELECT} LEFT JOIN hg_entries e ON e.thread = t.n AND e.seq > ? AND e.seq <= ?
WHERE t.id = ? ORDER BY e.seq"""
_IS_SNAPSHOT = "kind = 'snapshot' AND content IS NOT NULL"
_READ_SNAPSHOTS = f"""{_SELECT} JOIN hg_entries e
ON e.thread = t.n AND e.seq > ? AND {_IS_SNAPSHOT} WHERE t.id = ?
UNION ALL {_SELECT} LEFT JOIN hg_entries e ON e.thread = t.n AND e.seq > coalesce(
    (SELECT max(seq) FROM hg_entries WHERE thread = t.n AND seq > ? AND {_IS_SNAPSHOT}), ?
) WHERE t.id = ? ORDER BY 1"""
_HEAD = "SELECT head, hash, keyed FROM hg_threads WHERE id = ?"
_INSERT = """INSERT INTO hg_entries
VALUES ((SELECT n FROM hg_threads WHERE id = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?)"""


class SqlStore(ABC):
    """The part of a `Store` that is the same in every SQL database.

    A subclass supplies `NOW`, the four abstract methods, and the rest of `Store`: `address`,
    `transact`, `renew`, `scrub` and `close`. Parameters are written `?`.
    """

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
        """Run a statement in the open transaction, and return how many rows it changed.

        It is cheaper than `write` with RETURNING, for which SQLite builds a table.
        """

    @abstractmethod
    def write_many(self, sql: str, rows: Iterable[Row]) -> None:
        """Run a statement in the open transaction, once for each row of parameters."""

    @abstractmethod
    def query(self, sql: str, parameters: Row = ()) -> list[Any]:
        """Return the committed rows that a statement selects. Any thread may call it."""

    def create_tables(self, **types: str) -> None:
        """Create the tables, given the database's types for `serial`, `text` and `blob`."""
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
        """Lease the thread if it is free, merge its metadata, and return its head."""
        taken = self.change(
            f"INSERT INTO hg_threads AS t (id, owner, expires) VALUES (?, ?, {self.NOW} + ?) "
            + TAKE_IF_FREE.format(now=self.NOW),
            (*lease, seconds),
        )
        if not taken:
            return None
        if metadata:
            rows = [(lease.thread_id, key, value) for key, value in metadata.items()]
            self.write_many(MERGE_METADATA.format("VALUES (?, ?, ?)"), rows)
        [row] = self.write(_HEAD, (lease.thread_id,))
        return to_head(row)

    def append(self, lease: Lease, batch: Append) -> bool:
        """Move the head and insert the entries, if the lease and the old head are as expected."""
        also_set = ""
        if batch.release:
            also_set += f", owner = NULL, expires = {self.NOW} + {EVICTOR_SECONDS}"
        if batch.paused is not None:  # naming a column rewrites its index, so only if it moves
            also_set += f", paused = {batch.paused:d}"
        is_ours = "WHERE id = ? AND owner = ?"
        if not batch.entries:
            self.change(f"UPDATE hg_threads SET head = head{also_set} {is_ours}", lease)
            return True

        old_head = batch.entries[0].seq - 1
        last = batch.entries[-1]
        moved = self.change(
            f"UPDATE hg_threads SET head = ?, hash = ?, updated = ?, keyed = ?{also_set} "
            f"{is_ours} AND head = ?",
            (last.seq, last.hash, last.time, int(batch.keyed), *lease, old_head),
        )
        if not moved:
            return self._has(lease.thread_id, last)
        self.write_many(_INSERT, [(lease.thread_id, *entry) for entry in batch.entries])
        return True

    def _has(self, thread_id: str, entry: Entry) -> bool:
        """Return whether the entry is stored: an earlier try may have lost only its answer."""
        return bool(
            self.write(
                "SELECT 1 FROM hg_entries e JOIN hg_threads t ON t.n = e.thread "
                "WHERE t.id = ? AND e.seq = ? AND e.hash = ?",
                (thread_id, entry.seq, entry.hash),
            )
        )

    def claim(self, thread_id: str, key: str, value: str) -> bool:
        """Set an unset item of a new thread's metadata, and return whether it is now `value`."""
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
        """Flag the thread's row, if someone holds it."""
        self.write(
            "UPDATE hg_threads SET cancel = 1 WHERE id = ? AND owner IS NOT NULL", (thread_id,)
        )

    def erase(self, lease: Lease, digests: list[tuple[int, bytes]], batch: Append) -> bool:
        """Append the batch, swap each entry's content for its digest, and drop the metadata."""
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
        """Return whether the thread has entries, metadata or a live lease, or was erased."""
        held = f"owner IS NOT NULL AND expires >= {self.NOW}"
        rows = self.query(
            f"SELECT 1 FROM hg_threads WHERE id = ? AND (head > 0 OR updated > 0 OR ({held})) "
            "UNION ALL SELECT 1 FROM hg_metadata WHERE id = ?",
            (thread_id, thread_id),
        )
        return bool(rows)

    def head(self, thread_id: str) -> Head:
        """Return where the thread's chain ends."""
        rows = self.query(_HEAD, (thread_id,))
        return to_head(rows[0]) if rows else Head()

    def read(
        self, thread_id: str, after: int, until: int | None = None
    ) -> tuple[list[Entry], Head]:
        """Return the entries past `after` and up to `until`, and the head, from one statement."""
        start = after or _BELOW_ANY_SEQ
        if until is None:
            return self._entries(_READ, (start, thread_id))
        return self._entries(_READ_UNTIL, (start, until, thread_id))

    def read_snapshots(self, thread_id: str, after: int = 0) -> tuple[list[Entry], Head]:
        """Return the snapshots past `after`, what follows them, and the head, in one statement."""
        start = after or _BELOW_ANY_SEQ
        return self._entries(_READ_SNAPSHOTS, (start, thread_id, start, start, thread_id))

    def _entries(self, sql: str, parameters: Row) -> tuple[list[Entry], Head]:
        rows = self.query(sql, parameters)
        if not rows:
            return [], Head()
        entries = [Entry._make(row[:9]) for row in rows if row[0] is not None]
        return entries, to_head(rows[0][9:])

    def cancelled(self) -> list[Lease]:
        """Return the leases of the threads that are flagged."""
        asked = "SELECT id, owner FROM hg_threads WHERE cancel = 1 AND owner IS NOT NULL"
        return [Lease(*row) for row in self.query(asked)]

    def threads(
        self, where: dict[str, str], paused: bool, after: str, limit: int, only: str | None = None
    ) -> list[ThreadInfo]:
        """Return a page of the threads that match, with their metadata, from one statement."""
        tests = ["head > 0", "id > ?"]
        values = [after]
        if paused:
            tests.append("paused = 1")
        if only is not None:
            tests.append("id = ?")
            values.append(only)
        for key, text in where.items():
            tests.append("id IN (SELECT id FROM hg_metadata WHERE key = ? AND value = ?)")
            values += [key, text]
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
    """Return the head in the columns `head`, `hash` and `keyed` of a thread's row."""
    seq, hash, keyed = row
    return Head(seq, hash or b"", bool(keyed))
