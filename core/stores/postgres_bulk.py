"""PostgreSQL statements that do the jobs of many threads at once, to save round trips."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from ..journal.chain import Head
from ..journal.store import Append, Lease
from .sql import EVICTOR_SECONDS, MERGE_METADATA, TAKE_IF_FREE, Row, SqlStore, to_head

_ACQUIRE = """INSERT INTO hg_threads AS t (id, owner, expires)
SELECT id, owner, {now} + seconds
FROM unnest(%b::text[], %b::text[], %b::float8[]) AS a (id, owner, seconds)
{take} RETURNING id, head, hash, keyed"""

_APPEND = """UPDATE hg_threads t
SET head = a.head, hash = a.hash, updated = a.time, keyed = a.keyed,
    paused = coalesce(nullif(a.paused, -1), t.paused),
    owner = CASE WHEN a.release THEN NULL ELSE t.owner END,
    expires = CASE WHEN a.release THEN {now} + {kept} ELSE t.expires END
FROM unnest(%b::text[], %b::text[], %b::int8[], %b::int8[], %b::bytea[], %b::int8[],
    %b::int4[], %b::int4[], %b::bool[])
    AS a (id, owner, before, head, hash, time, keyed, paused, release)
WHERE t.id = a.id AND t.owner = a.owner AND t.head = a.before RETURNING t.id, t.n"""

_INSERT = """INSERT INTO hg_entries SELECT * FROM unnest(%b::int8[], %b::int8[], %b::int8[],
    %b::text[], %b::text[], %b::text[], %b::text[], %b::bytea[], %b::bytea[], %b::bytea[])"""


def run_jobs(store: SqlStore, jobs: Sequence[partial[Any]]) -> list[Any]:
    """Merge the acquires, and the appends. A thread with several jobs has them run in order."""
    subjects = (job.args[0] for job in jobs)
    names = [each.thread_id if isinstance(each, Lease) else each for each in subjects]
    # Merging changes the order in which rows are written, so lock them in the usual one first.
    store.write("SELECT FROM hg_threads WHERE id = ANY(%b) ORDER BY id FOR UPDATE", (names,))
    counts = Counter(names)
    alone = [job for name, job in zip(names, jobs, strict=True) if counts[name] == 1]
    acquires = [job.args for job in alone if job.func == store.acquire]
    appends = [job.args for job in alone if job.func == store.append and job.args[1].entries]
    done: dict[str, Any] = {}
    if acquires:
        done |= _acquire(store, acquires)
    if appends:
        done |= _append(store, appends)
    # What was refused runs again by itself, which finds out why.
    return [done.get(name) or job() for name, job in zip(names, jobs, strict=True)]


def _acquire(store: SqlStore, jobs: list[tuple[Lease, float, dict[str, str]]]) -> dict[str, Head]:
    rows = store.write(
        _ACQUIRE.format(now=store.NOW, take=TAKE_IF_FREE.format(now=store.NOW)),
        _columns((*lease, seconds) for lease, seconds, _ in jobs),
    )
    heads = {row[0]: to_head(row[1:]) for row in rows}
    taken = [(lease.thread_id, metadata) for lease, _, metadata in jobs if lease.thread_id in heads]
    if pairs := [(name, *pair) for name, metadata in taken for pair in metadata.items()]:
        source = "SELECT * FROM unnest(%b::text[], %b::text[], %b::text[])"
        store.write(MERGE_METADATA.format(source), _columns(pairs))
    return heads


def _append(store: SqlStore, jobs: list[tuple[Lease, Append]]) -> dict[str, bool]:
    sql = _APPEND.format(now=store.NOW, kept=EVICTOR_SECONDS)
    numbers = dict(store.write(sql, _columns(_move(*job) for job in jobs)))
    moved = [(numbers[name], batch) for (name, _), batch in jobs if name in numbers]
    if moved:
        store.write(_INSERT, _columns((n, *entry) for n, batch in moved for entry in batch.entries))
    return dict.fromkeys(numbers, True)


def _move(lease: Lease, batch: Append) -> Row:
    before, last = batch.entries[0].seq - 1, batch.entries[-1]
    paused = -1 if batch.paused is None else int(batch.paused)
    return (*lease, before, last.seq, last.hash, last.time, int(batch.keyed), paused, batch.release)


def _columns(rows: Iterable[Row]) -> list[list[Any]]:
    return [list(column) for column in zip(*rows, strict=True)]
