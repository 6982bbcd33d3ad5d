"""PostgreSQL statements that take the leases, or store the commits, of many threads at once.

Each is a transaction of its own and one round trip. It locks its threads' rows in order of id, and
any other row only under its thread's. So no two can deadlock. Each may be repeated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from ..journal.chain import Head
from ..journal.status import NEW
from ..journal.store import Append, Lease
from .postgres_arrays import Table
from .postgres_pool import Connections
from .sql import EVICTOR_SECONDS, HEAD_COLUMNS, INSERT_THREAD, TAKE_IF_FREE, Row, to_head
from .sql_inbox import COLUMNS as ROW_COLUMNS

NOW = "extract(epoch FROM clock_timestamp())::float8"

_LEASES = Table("a", id="text", owner="text", seconds="float8")
_ACQUIRE = f"""{INSERT_THREAD}
SELECT '{NEW}', id, owner, {NOW} + seconds FROM {_LEASES.sql} ORDER BY id COLLATE "C"
{TAKE_IF_FREE.format(now=NOW)} RETURNING t.id, {HEAD_COLUMNS}"""

_COMMITS = Table(
    "a",
    id="text",
    owner="text",
    status="text",
    release="bool",
    sets_metadata="bool",
    waits="int8",  # NULL if its rows of the inbox stay as they are
    # These are NULL for a commit with no entries.
    before="int8",
    head="int8",
    hash="bytea",
    time="int8",
    sealed="int8",
)
_NO_MOVE = (None,) * 5
_ENTRIES = Table(
    "e",
    id="text",
    seq="int8",
    time="int8",
    kind="text",
    path="text",
    name="text",
    actor="text",
    salt="bytea",
    content="bytea",
    hash="bytea",
)
_ITEMS = Table("i", id="text", key="text", value="text")
_ROWS = Table(
    "r",
    since="int8",
    thread_id="text",
    seq="int8",
    kind="text",
    id="text",
    role="text",
    key="text",
    name="text",
    expires="int8",
)

_LOCKED_IN_ORDER = f"""(SELECT a.* FROM {_COMMITS.sql} JOIN hg_threads t ON t.id = a.id
    ORDER BY t.id FOR UPDATE OF t) a"""
_MOVE_HEADS = f"""moved AS (UPDATE hg_threads t SET
    head = coalesce(a.head, t.head), hash = coalesce(a.hash, t.hash),
    updated = coalesce(a.time, t.updated), sealed = coalesce(a.sealed, t.sealed),
    status = coalesce(a.status, t.status),
    listed = CASE WHEN a.status IS NULL THEN t.listed ELSE coalesce(a.time, t.updated) END,
    inherited = CASE WHEN a.sets_metadata THEN 0 ELSE t.inherited END,
    waits = coalesce(a.waits, t.waits),
    owner = CASE WHEN a.release THEN NULL ELSE t.owner END,
    expires = CASE WHEN a.release THEN {NOW} + {EVICTOR_SECONDS} ELSE t.expires END
FROM {{commits}} WHERE t.id = a.id AND t.owner = a.owner AND t.head = coalesce(a.before, t.head)
AND t.lapsed = 0 RETURNING t.id, t.n, t.listed, a.status, a.sets_metadata, a.waits)"""
_ADD_ENTRIES = f"""added AS (INSERT INTO hg_entries
SELECT n, seq, time, kind, path, name, actor, salt, content, hash
FROM {_ENTRIES.sql} JOIN moved USING (id))"""
_COPY_STATUS = """copied AS (UPDATE hg_metadata m SET status = t.status, listed = t.listed
FROM moved t WHERE m.id = t.id AND t.status IS NOT NULL AND NOT t.sets_metadata)"""
_SET_METADATA = f"""items AS (SELECT * FROM {_ITEMS.sql}),
dropped AS (DELETE FROM hg_metadata m USING moved t WHERE m.id = t.id AND t.sets_metadata
    AND NOT EXISTS (SELECT FROM items i WHERE i.id = m.id AND i.key = m.key)),
kept AS (INSERT INTO hg_metadata (id, key, value, status, listed)
    SELECT i.*, t.status, t.listed FROM items i JOIN moved t USING (id) ON CONFLICT (id, key)
    DO UPDATE SET value = excluded.value, status = excluded.status, listed = excluded.listed)"""
_SET_INBOX = f"""waiting AS (SELECT * FROM {_ROWS.sql}),
ended AS (DELETE FROM hg_waiting w USING moved t WHERE w.thread_id = t.id AND t.waits IS NOT NULL
    AND (w.thread_id, w.seq, w.kind) NOT IN (SELECT thread_id, seq, kind FROM waiting)),
begun AS (INSERT INTO hg_waiting ({ROW_COLUMNS})
    SELECT r.* FROM waiting r JOIN moved t ON t.id = r.thread_id ON CONFLICT DO NOTHING)"""

_LAST_ENTRIES = Table("a", id="text", seq="int8", hash="bytea")
_STORED = f"""SELECT a.id FROM {_LAST_ENTRIES.sql} JOIN hg_threads t ON t.id = a.id
JOIN hg_entries e ON e.thread = t.n AND e.seq = a.seq AND e.hash = a.hash"""


def acquire_all(
    connections: Connections, asked: Sequence[tuple[Lease, float]]
) -> list[Head | None]:
    """Do what `Store.acquire` does, for different threads."""
    rows = connections.query(
        _ACQUIRE, _LEASES.parameters([(*lease, seconds) for lease, seconds in asked])
    )
    heads = {row[0]: to_head(row[1:]) for row in rows}
    return [heads.get(lease.thread_id) for lease, _ in asked]


def append_all(
    connections: Connections,
    commits: Sequence[tuple[Lease, Append]],
    revive: Callable[[Lease], bool],
) -> list[bool]:
    """Do what `Store.append` does, for different threads.

    A commit that is not taken is tried once more, if `revive` finds its lease to be its own still.
    """
    unmoved = _try_appending(connections, commits)
    if unmoved:
        revived = [(lease, batch) for lease, batch in unmoved if revive(lease)]
        unmoved = [commit for commit in unmoved if commit not in revived]
        unmoved += _try_appending(connections, revived) if revived else []
    refused = _refused(connections, unmoved)
    return [lease.thread_id not in refused for lease, _ in commits]


def _try_appending(
    connections: Connections, commits: Sequence[tuple[Lease, Append]]
) -> list[tuple[Lease, Append]]:
    """Store the commits in one statement, and return those that it did not take."""
    entries = [(lease.thread_id, *entry) for lease, batch in commits for entry in batch.entries]
    moves = [_to_row(lease, batch) for lease, batch in commits]
    is_group = len(moves) > 1
    parameters = _COMMITS.parameters(moves) if is_group else _COMMITS.one_parameters(moves[0])
    parameters += _ENTRIES.parameters(entries)
    sets_status = any(batch.status is not None for _, batch in commits)
    sets_metadata = any(batch.metadata is not None for _, batch in commits)
    if sets_metadata:
        parameters += _ITEMS.parameters(_items(commits))
    inboxes = [batch.inbox for _, batch in commits if batch.inbox is not None]
    if inboxes:
        parameters += _ROWS.parameters([row for rows in inboxes for row in rows])
    sql = _appending(is_group, sets_status, sets_metadata, bool(inboxes))
    rows = connections.query(sql, parameters, prepare=not is_group)

    moved = {thread_id for (thread_id,) in rows}
    return [(lease, batch) for lease, batch in commits if lease.thread_id not in moved]


@cache
def _appending(is_group: bool, sets_status: bool, sets_metadata: bool, sets_inbox: bool) -> str:
    """Return the statement with only the parts that are needed: it may be planned at each use."""
    parts = [_MOVE_HEADS.format(commits=_LOCKED_IN_ORDER if is_group else _COMMITS.one_sql)]
    parts.append(_ADD_ENTRIES)
    if sets_status:
        parts.append(_COPY_STATUS)
    if sets_metadata:
        parts.append(_SET_METADATA)
    if sets_inbox:
        parts.append(_SET_INBOX)
    return f"WITH {', '.join(parts)} SELECT id FROM moved"


def _to_row(lease: Lease, batch: Append) -> Row:
    """Return a commit as a row of `_COMMITS`."""
    waits = None if batch.inbox is None else int(bool(batch.inbox))
    start = (*lease, batch.status, batch.release, batch.metadata is not None, waits)
    if not batch.entries:
        return start + _NO_MOVE
    last = batch.entries[-1]
    return (*start, batch.entries[0].seq - 1, last.seq, last.hash, last.time, batch.keyed)


def _items(commits: Sequence[tuple[Lease, Append]]) -> list[Row]:
    items: list[Row] = []
    for lease, batch in commits:
        if batch.metadata:
            items += [(lease.thread_id, *item) for item in batch.metadata.items()]
    return items


def _refused(connections: Connections, unmoved: Sequence[tuple[Lease, Append]]) -> set[str]:
    """Return the threads that lack their commit. An earlier try may have lost only its answer.

    This takes another statement, since the first does not see a try that it had to wait for.
    """
    last = {lease.thread_id: batch.entries[-1] for lease, batch in unmoved if batch.entries}
    if not last:
        return set()
    rows = [(thread_id, entry.seq, entry.hash) for thread_id, entry in last.items()]
    stored = connections.query(_STORED, _LAST_ENTRIES.parameters(rows))
    return last.keys() - {thread_id for (thread_id,) in stored}
