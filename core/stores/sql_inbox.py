"""The statements on `hg_waiting`, which has the inbox and the deadlines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from ..journal import status
from ..journal.inbox_rows import (
    DEADLINE,
    ITEM_KINDS,
    Deadlines,
    InboxRow,
    InboxSelection,
    Lapsed,
    Notice,
    Rows,
)
from ..journal.store import Lease
from .sql_listing import FEW, Query, literals, marks, sampled
from .sql_tables import COPY_STATUS, IS_ITEM, PLACE

COLUMNS = "since, thread_id, seq, kind, id, role, key, name, expires"
"""Those of an `InboxRow`."""
_IS_ROW = "thread_id = ? AND seq = ? AND kind = ?"
_ADD = f"""INSERT INTO hg_waiting ({COLUMNS}, swept) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO NOTHING"""
"""`swept` is the head of a thread whose holder died, and otherwise 0."""
_HAS_ITEM = """EXISTS (SELECT 1 FROM hg_metadata m
WHERE m.id = w.thread_id AND m.key = ? AND m.value = ?)"""
_HAS_RARE_ITEM = "thread_id IN (SELECT id FROM hg_metadata WHERE key = ? AND value = ?)"
"""The same test, in the form that has SQLite begin from the threads."""
_HELD_AGAIN = " ".join(f"WHEN '{last}' THEN '{held}'" for last, held in status.HELD.items())


class Transaction(Protocol):
    """An open transaction."""

    @property
    def NOW(self) -> str:
        """SQL for the database's clock, in seconds."""

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, and return its rows."""

    def write_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run a statement once for each row of parameters."""


# Following the journal


def add(store: Transaction, rows: Iterable[InboxRow]) -> None:
    """Store those of the rows that are new."""
    store.write_many(_ADD, [(*row, 0) for row in rows])


def replace(store: Transaction, thread_id: str, rows: Rows) -> None:
    """Make these a thread's only rows. Those that it has already are not touched."""
    sql = "SELECT thread_id, seq, kind FROM hg_waiting WHERE thread_id = ?"
    stored = set(store.write(sql, (thread_id,)))
    if gone := stored.difference(row.identity for row in rows):
        store.write_many(f"DELETE FROM hg_waiting WHERE {_IS_ROW}", sorted(gone))
    if new := [row for row in rows if row.identity not in stored]:
        add(store, new)


def index_lapsed(store: Transaction, threads: Sequence[Lapsed], locking: str) -> None:
    """Do the work of `Store.index_lapsed`. Threads are locked in order of id, as commits do."""
    names = [each.thread_id for each in threads]
    sql = f"""SELECT id, head FROM hg_threads
    WHERE id IN ({marks(names)}) AND status || '' IN ({literals(status.LET_GO)})
    AND (owner IS NULL OR expires < {store.NOW}) ORDER BY id {locking}"""
    heads = dict(store.write(sql, names))
    unmoved = [each for each in threads if heads.get(each.thread_id) == each.seq]
    store.write_many(
        "UPDATE hg_threads SET status = ?, lapsed = 1, waits = 1 WHERE id = ?",
        [(each.status, each.thread_id) for each in unmoved],
    )
    store.write_many(COPY_STATUS, [(each.thread_id, each.thread_id) for each in unmoved])
    store.write_many(_ADD, [(*row, each.seq) for each in unmoved for row in each.rows])


def revive(store: Transaction, lease: Lease, seconds: float) -> bool:
    """Undo `index_lapsed` for a holder that had only stalled. Say whether it has the lease."""
    renewed = store.write(
        f"UPDATE hg_threads SET expires = {store.NOW} + ? WHERE id = ? AND owner = ? "
        "RETURNING lapsed, head",
        (seconds, *lease),
    )
    if not renewed:
        return False
    [(lapsed, head)] = renewed
    thread_id = lease.thread_id
    if lapsed:
        held = f"CASE status {_HELD_AGAIN} ELSE status END"
        store.write(f"UPDATE hg_threads SET status = {held}, lapsed = 0 WHERE id = ?", (thread_id,))
        store.write(COPY_STATUS, (thread_id, thread_id))
        store.write("DELETE FROM hg_waiting WHERE thread_id = ? AND swept = ?", (thread_id, head))
    return True


# Reading


def rows_of(query: Query, thread_id: str) -> list[InboxRow]:
    """Return all of a thread's rows."""
    rows = query(f"SELECT {COLUMNS} FROM hg_waiting WHERE thread_id = ?", (thread_id,))
    return list(map(InboxRow._make, rows))


def page(query: Query, selection: InboxSelection, limit: int, shown: str) -> list[InboxRow]:
    """Return the first `limit` items of a selection. `shown` is a test that each must pass."""
    tests, values = _tests(query, selection)
    rows = query(
        f"SELECT {COLUMNS} FROM hg_waiting w WHERE {tests} AND {shown} ORDER BY {PLACE} LIMIT ?",
        [*values, limit],
    )
    return list(map(InboxRow._make, rows))


def count(query: Query, selection: InboxSelection, shown: str) -> int:
    """Return how many items a selection has. `shown` is a test that each must pass."""
    tests, values = _tests(query, selection)
    [(found,)] = query(f"SELECT count(*) FROM hg_waiting w WHERE {tests} AND {shown}", values)
    return int(found)


def _tests(query: Query, selection: InboxSelection) -> tuple[str, list[Any]]:
    tests = [IS_ITEM]
    values: list[Any] = []
    kinds = None if selection.kinds == ITEM_KINDS else selection.kinds
    for column, allowed in (("kind", kinds), ("role", selection.roles)):
        if allowed is not None:
            tests.append(f"{column} IN ({marks(allowed) or 'NULL'})")
            values += allowed
    for column, value in (("thread_id", selection.thread_id), ("id", selection.id)):
        if value is not None:
            tests.append(f"{column} = ?")
            values.append(value)
    for threads, item in sampled(query, list(selection.where.items())):
        tests.append(_HAS_RARE_ITEM if threads < FEW else _HAS_ITEM)
        values += item
    if selection.after is not None:
        tests.append(f"({PLACE}) > (?, ?, ?)")
        values += selection.after
    return " AND ".join(tests), values


def deadlines(query: Query, asked: Deadlines, limit: int) -> list[InboxRow]:
    """Do the work of `Store.deadlines`."""
    tests = [f"kind = '{DEADLINE}'"]
    values = []
    filters = ("name = ?", "thread_id = ?", "since > ?", "since <= ?")
    for test, value in zip(filters, asked, strict=True):
        if value is not None:
            tests.append(test)
            values.append(value)
    sql = f"SELECT {COLUMNS} FROM hg_waiting WHERE {' AND '.join(tests)} ORDER BY {PLACE} LIMIT ?"
    return list(map(InboxRow._make, query(sql, [*values, limit])))


# Telling people


def _untold(now: str, shown: str) -> str:
    # The subquery makes the clock a constant, with which PostgreSQL can use the index.
    return f"FROM hg_waiting w WHERE {IS_ITEM} AND tell_at <= (SELECT {now}) AND {shown}"


def has_notices(query: Query, now: str, shown: str) -> bool:
    """Return whether `claim_notices` would find any."""
    return bool(query(f"SELECT 1 {_untold(now, shown)} ORDER BY tell_at LIMIT 1", ()))


def claim_notices(
    store: Transaction, limit: int, seconds: float, shown: str, locking: str
) -> list[Notice]:
    """Do the work of `Store.claim_notices`. `locking` keeps other processes off the rows."""
    rows = store.write(
        f"SELECT {COLUMNS}, tries {_untold(store.NOW, shown)} "
        f"ORDER BY tell_at, {PLACE} LIMIT ? {locking}",
        (limit,),
    )
    notices = [Notice(InboxRow._make(row[:-1]), row[-1] + 1) for row in rows]
    store.write_many(
        f"UPDATE hg_waiting SET tries = tries + 1, tell_at = {store.NOW} + ? WHERE {_IS_ROW}",
        [(seconds, *notice.row.identity) for notice in notices],
    )
    return notices


def put_off(store: Transaction, notice: Notice, seconds: float | None) -> None:
    """Do the work of `Store.put_off`."""
    if seconds is None:
        store.write(f"UPDATE hg_waiting SET tell_at = NULL WHERE {_IS_ROW}", notice.row.identity)
        return
    store.write(
        f"UPDATE hg_waiting SET tell_at = {store.NOW} + ? "
        f"WHERE {_IS_ROW} AND tries = ? AND tell_at IS NOT NULL",
        (seconds, *notice.row.identity, notice.tries),
    )
