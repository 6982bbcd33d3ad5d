"""The inbox of a format 1 store that is only read, worked out from its threads."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..journal.inbox_rows import InboxRow, InboxSelection, Rows
from ..stores.sql_listing import IS_LIVE, Query
from . import tables
from .tables import OldThread

# It names `keyed`, and so fails once the store has been upgraded.
_STATE = f"""SELECT count(t.keyed), sum(t.head), sum(CASE WHEN {IS_LIVE} THEN t.n END)
FROM hg_threads t"""


class OldInbox:
    """Keeps what it has worked out, and reads a thread again only if that has changed."""

    def __init__(self) -> None:
        self._state: Any = None
        self._known: dict[tuple[str, int, int], Rows] = {}
        self._rows: list[InboxRow] = []

    def select(self, query: Query, now: str, selection: InboxSelection) -> list[InboxRow]:
        """Return all the items of a selection, in order."""
        state = query(_STATE.format(now=now), ())
        if state != self._state:
            self._read(query, now)
            self._state = state
        return selection.select(self._rows, partial(tables.metadata_of, query))

    def _read(self, query: Query, now: str) -> None:
        before = self._known
        known = {}
        for threads in tables.pages(query, now):
            changed = [thread for thread in threads if _version(thread) not in before]
            standings = tables.standings(query, changed) if changed else {}
            for thread in threads:
                version = _version(thread)
                known[version] = before[version] if version in before else standings[thread.id][1]
        self._known = known
        self._rows = [row for rows in known.values() for row in rows]


def _version(thread: OldThread) -> tuple[str, int, int]:
    return thread.id, thread.head, thread.is_live
