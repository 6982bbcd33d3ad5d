"""The tables of format 1: reading them as they are, and upgrading them.

Format 1 indexed only whether a thread was paused, so its status is worked out from its entries. Its
metadata has no entries: such a thread is marked `inherited`, and its next writer records the items.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

from ..encoding.packing import unpack
from ..journal import status
from ..journal.chain import Entry
from ..journal.listing import Indexed, Selection
from ..journal.view import View
from ..journal.view_status import status_of
from ..stores.sql_listing import Query, bounds
from ..stores.sql_tables import INDEXES, SQLITE_TABLES
from .stores import FORMAT_1

HEAD_COLUMNS = "t.head, t.hash, t.keyed, 1"
"""What stands for today's columns of a `Head`."""

REFUSAL = "The store now has journal format 2. Upgrade handoffgraph"
"""What release 0.1.0 is told when it inserts a row, which it does with no status. A run of it
begins so. PostgreSQL gives this as the name of a constraint, which has at most 63 characters."""

_PAGE = 200
_STRETCH = 1000
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError)
_THREADS = """SELECT t.id, t.n, t.head, t.updated, t.paused,
EXISTS (SELECT 1 FROM hg_entries WHERE thread = t.n AND seq = t.head AND kind = 'erase'
    AND NOT EXISTS (SELECT 1 FROM hg_metadata WHERE id = t.id)),
(SELECT content FROM hg_entries WHERE thread = t.n AND path = ''
    AND kind IN ('input', 'step', 'handoff', 'edit', 'cancel', 'fork') ORDER BY seq DESC LIMIT 1)
FROM hg_threads t WHERE {tests} ORDER BY {order} LIMIT {limit}"""
_ORDERS = {"id": "t.id", "oldest": "t.updated, t.id", "newest": "t.updated DESC, t.id DESC"}
_ENTRIES = """SELECT seq, time, kind, path, name, actor, salt, content, hash
FROM hg_entries WHERE thread = ? AND seq > ? AND seq <= ? ORDER BY seq"""

_NEW_COLUMNS = (
    "DROP INDEX hg_threads_paused",
    "DROP INDEX hg_metadata_value",
    # Release 0.1.0 names this column whenever it takes, reads or appends to a thread. So one of its
    # processes that already has the store open fails, and cannot misread or write anything.
    "ALTER TABLE hg_threads RENAME COLUMN keyed TO sealed",
    "ALTER TABLE hg_threads ADD COLUMN status TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE hg_threads ADD COLUMN listed BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE hg_metadata ADD COLUMN status TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE hg_metadata ADD COLUMN listed BIGINT NOT NULL DEFAULT 0",
)
# Not NOT IN, which on PostgreSQL is quadratic once the ids outgrow its working memory.
_ROWS_FOR_CLAIMS = """INSERT INTO hg_threads (id) SELECT DISTINCT id FROM hg_metadata m
WHERE NOT EXISTS (SELECT 1 FROM hg_threads t WHERE t.id = m.id)"""
_USUAL_STATUS = f"""UPDATE hg_threads
SET status = CASE WHEN head > 0 THEN '{status.IDLE}' ELSE '{status.NEW}' END"""
_HAS_METADATA = "EXISTS (SELECT 1 FROM hg_metadata m WHERE m.id = hg_threads.id)"
_DATE_CLAIMS = f"UPDATE hg_threads SET updated = ? WHERE head = 0 AND {_HAS_METADATA}"
_FILL = (
    "ALTER TABLE hg_threads RENAME COLUMN paused TO inherited",
    f"""UPDATE hg_threads
    SET listed = updated, inherited = CASE WHEN {_HAS_METADATA} THEN 1 ELSE 0 END""",
    """UPDATE hg_metadata
    SET (status, listed) = (SELECT status, listed FROM hg_threads t WHERE t.id = hg_metadata.id)""",
)

_SQLITE_CHANGES = (
    *SQLITE_TABLES,
    f"""CREATE TRIGGER hg_refuse_format_1 BEFORE INSERT ON hg_threads WHEN NEW.status = ''
    BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END""",
)


class Transaction(Protocol):
    """The part of a `SqlStore` that an upgrade uses."""

    @property
    def NOW(self) -> str:
        """SQL for the database's clock, in seconds."""

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, and return its rows."""

    def write_many(self, sql: str, rows: list[Any]) -> None:
        """Run a statement once for each row of parameters."""


def is_outdated(store: Transaction) -> bool:
    """Return whether the tables still have format 1. Another process may have been quicker."""
    return store.write("SELECT max(version) FROM hg_format") == [(FORMAT_1,)]


def upgrade(store: Transaction, also: Sequence[str]) -> bool:
    """Give the tables format 2, in an open transaction that keeps every other writer out.

    No entry is touched. `also` has further statements, for one kind of database.

    Returns:
        False, with nothing changed, if a run of release 0.1.0 holds a thread.
    """
    if store.write(f"SELECT 1 FROM hg_threads WHERE owner IS NOT NULL AND expires >= {store.NOW}"):
        return False

    for statement in (*_NEW_COLUMNS, _ROWS_FOR_CLAIMS, _USUAL_STATUS):
        store.write(statement)
    store.write(_DATE_CLAIMS, (time.time_ns() // 1000,))
    others = tuple(each for each in status.LISTED if each != status.IDLE)
    threads = _walk(store.write, Selection({}, others))
    while page := list(islice(threads, _PAGE)):
        rows = [(thread.status, thread.thread_id) for thread in page]
        store.write_many("UPDATE hg_threads SET status = ? WHERE id = ?", rows)
    for statement in (*_FILL, *INDEXES, *also, "UPDATE hg_format SET version = 2"):
        store.write(statement)
    return True


def upgrade_sqlite(store: Transaction) -> bool:
    """`upgrade` a file, in a transaction that has its write lock."""
    if not is_outdated(store):
        return True
    return upgrade(store, _SQLITE_CHANGES)


def indexed(query: Query, thread_id: str) -> Indexed | None:
    """Do the work of `Store.indexed`."""
    rows = query(_THREADS.format(tests="t.id = ?", order="t.id", limit=1), (thread_id,))
    thread = _to_indexed(query, rows[0]) if rows else Indexed(thread_id, {})
    thread = _with_metadata(query, thread)
    return thread if rows or thread.metadata else None


def page(query: Query, selection: Selection, limit: int) -> list[Indexed]:
    """Do the work of `Store.threads`."""
    threads = islice(_walk(query, selection), limit)
    return [_with_metadata(query, thread) for thread in threads]


def count(query: Query, selection: Selection) -> int:
    """Do the work of `Store.count`."""
    return sum(1 for _ in _walk(query, selection))


def _with_metadata(query: Query, thread: Indexed) -> Indexed:
    rows = query("SELECT key, value FROM hg_metadata WHERE id = ?", (thread.thread_id,))
    return thread._replace(metadata=dict(rows))


def _walk(query: Query, selection: Selection) -> Iterator[Indexed]:
    """Yield the threads of a selection that have entries, without their metadata."""
    while rows := query(*_statement(selection)):
        for row in rows:
            thread = _to_indexed(query, row)
            if thread.status in selection.statuses:
                yield thread
        selection = selection.following(thread)


def _statement(selection: Selection) -> tuple[str, list[Any]]:
    tests = ["t.head > 0"]
    values: list[Any] = []
    if set(selection.statuses) <= set(status.BY_PUBLIC_NAME[status.PAUSED]):
        tests.append("t.paused = 1")
    for item in selection.where.items():
        tests.append("t.id IN (SELECT id FROM hg_metadata WHERE key = ? AND value = ?)")
        values += item
    for test, parameters in bounds(selection, "t.updated", "t.id"):
        tests.append(test)
        values += parameters
    order = _ORDERS[selection.order]
    return _THREADS.format(tests=" AND ".join(tests), order=order, limit=_PAGE), values


def _to_indexed(query: Query, row: Sequence[Any]) -> Indexed:
    thread_id, number, head, updated, paused, is_erased, checkpoint = row
    try:
        found = _status(is_erased, checkpoint, _entries(query, number, head))
    except _DAMAGE:  # one damaged thread must not hold the others up; `verify` names its entry
        found = status.PAUSED if paused else status.UNFINISHED
    return Indexed(thread_id, {}, head, updated, found if head else status.NEW, updated)


def _entries(query: Query, number: int, head: int) -> Iterator[Entry]:
    """Yield a thread's entries, a few at a time: a transaction that is long silent looks frozen."""
    for after in range(0, head, _STRETCH):
        rows = query(_ENTRIES, (number, after, min(after + _STRETCH, head)))
        if not rows:  # the head is damaged
            return
        yield from map(Entry._make, rows)


def _status(is_erased: bool, checkpoint: bytes | None, entries: Iterator[Entry]) -> str:
    """Return a thread's status. It is read only if the root's last checkpoint left tasks."""
    if is_erased:
        return status.ERASED
    if checkpoint is None or not unpack(checkpoint).get("next"):
        return status.IDLE
    view = View()
    for entry in entries:
        view.fold(entry, entry.parse())
    return status_of(view)
