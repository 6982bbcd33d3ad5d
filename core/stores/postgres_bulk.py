"""PostgreSQL statements that do the operations of many threads at once, to save round trips."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from ..journal.chain import Head
from ..journal.store import Append, Lease
from .sql import EVICTOR_SECONDS, TAKE_IF_FREE, Row, SqlStore, to_head

_ACQUIRE = """INSERT INTO hg_threads AS t (id, owner, expires)
SELECT id, owner, {now} + seconds
FROM unnest(%b::text[], %b::text[], %b::float8[]) AS a (id, owner, seconds)
{take} RETURNING id, head, hash, sealed, inherited"""

_APPEND = """UPDATE hg_threads t
SET head = a.head, hash = a.hash, updated = a.time, sealed = a.keyed,
    status = coalesce(nullif(a.status, ''), t.status),
    listed = CASE WHEN a.status = '' THEN t.listed ELSE a.time END,
    owner = CASE WHEN a.release THEN NULL ELSE t.owner END,
    expires = CASE WHEN a.release THEN {now} + {kept} ELSE t.expires END
FROM unnest(%b::text[], %b::text[], %b::int8[], %b::int8[], %b::bytea[], %b::int8[],
    %b::int4[], %b::text[], %b::bool[])
    AS a (id, owner, before, head, hash, time, keyed, status, release)
WHERE t.id = a.id AND t.owner = a.owner AND t.head = a.before RETURNING t.id, t.n"""

_COPY_STATUS = """UPDATE hg_metadata m SET status = t.status, listed = t.listed
FROM hg_threads t WHERE t.id = m.id AND t.id = ANY(%b)"""

_INSERT = """INSERT INTO hg_entries SELECT * FROM unnest(%b::int8[], %b::int8[], %b::int8[],
    %b::text[], %b::text[], %b::text[], %b::text[], %b::bytea[], %b::bytea[], %b::bytea[])"""


def run_operations(store: SqlStore, operations: Sequence[partial[Any]]) -> list[Any]:
    """Run the operations in the open transaction, and return their results.

    The acquires are merged, and so are the appends. A thread with several operations has them run
    one by one, in order.
    """
    names = [_thread_of(operation) for operation in operations]
    # Merging changes the order in which rows are written, so lock them in the usual one first.
    store.write("SELECT FROM hg_threads WHERE id = ANY(%b) ORDER BY id FOR UPDATE", (names,))
    counts = Counter(names)
    alone = [
        operation for name, operation in zip(names, operations, strict=True) if counts[name] == 1
    ]
    acquires = [operation.args for operation in alone if operation.func == store.acquire]
    appends = [
        operation.args
        for operation in alone
        if operation.func == store.append
        and operation.args[1].entries
        and operation.args[1].metadata is None
    ]
    merged: dict[str, Any] = {}
    if acquires:
        merged |= _acquire(store, acquires)
    if appends:
        merged |= _append(store, appends)
    # One that was refused also runs by itself, which finds out why.
    return [
        merged[name] if name in merged else operation()
        for name, operation in zip(names, operations, strict=True)
    ]


def _thread_of(operation: partial[Any]) -> str:
    subject: Lease | str = operation.args[0]
    return subject.thread_id if isinstance(subject, Lease) else subject


def _acquire(store: SqlStore, operations: list[tuple[Lease, float]]) -> dict[str, Head]:
    """Return the head of each thread that was taken."""
    sql = _ACQUIRE.format(now=store.NOW, take=TAKE_IF_FREE.format(now=store.NOW))
    rows = store.write(sql, _columns((*lease, seconds) for lease, seconds in operations))
    return {row[0]: to_head(row[1:]) for row in rows}


def _append(store: SqlStore, operations: list[tuple[Lease, Append]]) -> dict[str, bool]:
    """Return True for each thread that took its batch, and nothing for the others."""
    sql = _APPEND.format(now=store.NOW, kept=EVICTOR_SECONDS)
    moved = store.write(sql, _columns(_head_move(lease, batch) for lease, batch in operations))
    numbers = dict(moved)
    entries = [
        (numbers[lease.thread_id], *entry)
        for lease, batch in operations
        if lease.thread_id in numbers
        for entry in batch.entries
    ]
    if entries:
        store.write(_INSERT, _columns(entries))
    if listed := [lease.thread_id for lease, batch in operations if batch.status is not None]:
        store.write(_COPY_STATUS, (listed,))
    return dict.fromkeys(numbers, True)


def _head_move(lease: Lease, batch: Append) -> Row:
    """Return one row of the parameters of `_APPEND`."""
    before = batch.entries[0].seq - 1
    last = batch.entries[-1]
    status = batch.status or ""
    return (*lease, before, last.seq, last.hash, last.time, int(batch.keyed), status, batch.release)


def _columns(rows: Iterable[Row]) -> list[list[Any]]:
    return [list(column) for column in zip(*rows, strict=True)]
