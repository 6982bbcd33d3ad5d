"""The statements that find threads. Each reads one stretch of an index for each status."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

from ..journal.listing import Indexed, Selection, lower
from ..journal.status import IDLE, LET_GO

Query = Callable[[str, Sequence[Any]], list[Any]]

IS_LIVE = "(t.owner IS NOT NULL AND t.expires >= {now})"
"""Whether the thread `t` has a live lease, given the database's clock."""
_COLUMNS = f"""t.id, t.head, t.updated, t.status, t.listed, {IS_LIVE}, t.hash,
m.key, m.value, m.status, m.listed"""
_THREADS = f"SELECT {_COLUMNS} FROM hg_threads t LEFT JOIN hg_metadata m ON m.id = t.id"
_IDS_PER_STATEMENT = 500
_ORDERS = {
    "id": "s.id",
    "oldest": "s.listed, s.id",
    "newest": "s.listed DESC, s.id DESC",
}
_HAS_ITEM = "EXISTS (SELECT 1 FROM hg_metadata m WHERE m.id = s.id AND m.key = ? AND m.value = ?)"
FEW = 200
"""An item of metadata that fewer threads have is rare."""
_SAMPLE = f"""(SELECT count(*) FROM
(SELECT 1 FROM hg_metadata WHERE key = ? AND value = ? LIMIT {FEW}) sample)"""


def indexed(query: Query, now: str, thread_ids: Sequence[str]) -> list[Indexed]:
    """Return those of these threads that have a row. `now` is SQL for the database's clock."""
    found = []
    for start in range(0, len(thread_ids), _IDS_PER_STATEMENT):
        names = thread_ids[start : start + _IDS_PER_STATEMENT]
        sql = f"{_THREADS} WHERE t.id IN ({marks(names)})"
        found += _to_indexed(query(sql.format(now=now), names))
    return found


def lapsed(query: Query, now: str) -> list[Indexed]:
    """Do the work of `Store.lapsed`."""
    sql = f"{_THREADS} WHERE t.status IN ({literals(LET_GO)}) AND NOT {IS_LIVE}"
    return _to_indexed(query(sql.format(now=now), ()))


def page(query: Query, now: str, selection: Selection, limit: int) -> list[Indexed]:
    """Return the first `limit` threads of a selection."""
    source, values = _source(query, now, selection)
    order = _ORDERS[selection.order]
    if selection.order == "id" and IDLE in selection.statuses:
        # Most threads are idle, so the index of all ids is walked. `||` keeps any other out.
        tests = [f"s.status || '' IN ({literals(selection.statuses)})"]
    else:
        tests = [f"s.status = '{status}'" for status in selection.statuses]
    stretches = " UNION ALL ".join(
        f"SELECT * FROM (SELECT s.id, s.listed FROM {source} {test} ORDER BY {order} LIMIT ?) s"
        for test in tests
    )
    rows = query(
        f"SELECT {_COLUMNS.format(now=now)} "
        f"FROM (SELECT * FROM ({stretches}) s ORDER BY {order} LIMIT ?) s "
        "JOIN hg_threads t ON t.id = s.id LEFT JOIN hg_metadata m ON m.id = s.id "
        f"ORDER BY {order}",
        [*values, limit] * len(tests) + [limit],
    )
    return _to_indexed(rows)


def count(query: Query, now: str, selection: Selection) -> int:
    """Return how many threads a selection has."""
    source, values = _source(query, now, selection)
    test = f"s.status IN ({literals(selection.statuses)})"
    [(found,)] = query(f"SELECT count(*) FROM {source} {test}", values)
    return int(found)


def _to_indexed(rows: list[Any]) -> list[Indexed]:
    """Return the threads in rows that each join a thread to one item of its metadata, or none."""
    found: dict[str, Indexed] = {}
    for name, head, updated, status, listed, is_live, hash, key, text, *copies in rows:
        if name not in found:
            found[name] = Indexed(
                name, {}, head, updated, status, listed, True, bool(is_live), hash
            )
        if key is None:
            continue
        found[name].metadata[key] = text
        if copies != [status, listed]:
            found[name] = found[name]._replace(agrees=False)
    return list(found.values())


def marks(values: Sized) -> str:
    """Return a list of parameters for a statement, with one for each of these values."""
    return ", ".join("?" * len(values))


def literals(statuses: Iterable[str]) -> str:
    """Write our own statuses into a statement: only then can a partial index be chosen."""
    return ", ".join(f"'{status}'" for status in statuses)


def _source(query: Query, now: str, selection: Selection) -> tuple[str, list[Any]]:
    """Return what follows FROM, up to where the test of the status goes, and its parameters."""
    table = "hg_metadata" if selection.where else "hg_threads"
    tests = []
    values: list[Any] = []
    for index, item in enumerate(_rarest_first(query, selection.where)):
        tests.append(_HAS_ITEM if index else "s.key = ? AND s.value = ?")
        values += item
    for test, parameters in bounds(selection, "s.listed", "s.id"):
        tests.append(test)
        values += parameters
    if selection.running is not None:
        tests.append(_lease_test(now, selection))
    conditions = "".join(f" {test} AND" for test in tests)
    return f"{table} s WHERE{conditions}", values


def _lease_test(now: str, selection: Selection) -> str:
    """Return the test of `Selection.running`. Only a `HELD` status counts as running."""
    is_live = IS_LIVE.format(now=now)
    is_running = (
        f"(s.status IN ({literals(LET_GO)}) "
        f"AND (SELECT {is_live} FROM hg_threads t WHERE t.id = s.id))"
    )
    return is_running if selection.running else f"NOT {is_running}"


def bounds(selection: Selection, time: str, id: str) -> list[tuple[str, tuple[Any, ...]]]:
    """Return the tests of a selection on these two columns, each with its parameters."""
    tests: list[tuple[str, tuple[Any, ...]]] = []
    if selection.after is not None:
        if selection.order == "id":
            tests.append((f"{id} > ?", selection.after[1:]))
        else:
            beyond = "<" if selection.order == "newest" else ">"
            tests.append((f"({time}, {id}) {beyond} (?, ?)", selection.after))
    if selection.since is not None:
        tests.append((f"{time} >= ?", (selection.since,)))
    if selection.until is not None:
        tests.append((f"{time} < ?", (selection.until,)))
    if selection.containing:
        literal = re.sub("[%_!]", r"!\g<0>", lower(selection.containing))
        tests.append((f"lower({id}) LIKE ? ESCAPE '!'", (f"%{literal}%",)))
    return tests


def _rarest_first(query: Query, where: dict[str, str]) -> list[tuple[str, str]]:
    """Sort the items so that the index which is walked is that of one which few threads have."""
    items = list(where.items())
    if len(items) < 2:
        return items
    return [item for _, item in sampled(query, items)]


def sampled(query: Query, items: list[tuple[str, str]]) -> list[tuple[int, tuple[str, str]]]:
    """Return each item of metadata after how many threads have it, up to `FEW`, rarest first."""
    if not items:
        return []
    samples = ", ".join([_SAMPLE] * len(items))
    [counts] = query(f"SELECT {samples}", [part for item in items for part in item])
    return sorted(zip(counts, items, strict=True))
