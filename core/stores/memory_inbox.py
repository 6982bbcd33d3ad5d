"""The inbox and the deadlines of the store in memory."""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterator

from ..journal.inbox_rows import DEADLINE, Deadlines, InboxRow, Look, Notice, Rows


class MemoryInbox:
    """The rows of the threads that wait for something. Use it under its store's lock."""

    def __init__(self) -> None:
        self._rows: dict[str, Rows] = {}
        self._deadlines: set[InboxRow] = set()
        self._untold: dict[InboxRow, tuple[float, int]] = {}
        """When each item that nobody was told of may be claimed, and how often it has been."""
        self._looks: dict[Look, float] = {}
        """When each look ends, in the order in which they began."""

    def rows(self, thread_id: str | None = None) -> Iterator[InboxRow]:
        """Yield the rows of one thread, or of all, in no order."""
        if thread_id is not None:
            yield from self._rows.get(thread_id, ())
            return
        for rows in self._rows.values():
            yield from rows

    def replace(self, thread_id: str, rows: Rows) -> None:
        """Make these a thread's only rows. Those that it has already are not touched."""
        stored = set(self._rows.pop(thread_id, ()))
        for row in stored.difference(rows):
            self._deadlines.discard(row)
            self._untold.pop(row, None)
        for row in set(rows) - stored:
            if row.kind == DEADLINE:
                self._deadlines.add(row)
            else:
                self._untold[row] = (0, 0)
        if rows:
            self._rows[thread_id] = rows

    def deadlines(self, asked: Deadlines, limit: int) -> list[InboxRow]:
        """Do the work of `Store.deadlines`."""
        return heapq.nsmallest(limit, (row for row in self._deadlines if _is_asked(row, asked)))

    def claim_notices(self, limit: int, seconds: float) -> list[Notice]:
        """Do the work of `Store.claim_notices`."""
        now = time.monotonic()
        ready = [(at, row, tries) for row, (at, tries) in self._untold.items() if at <= now]
        notices = [Notice(row, tries + 1) for _, row, tries in heapq.nsmallest(limit, ready)]
        for row, tries in notices:
            self._untold[row] = (now + seconds, tries)
        return notices

    def put_off(self, notice: Notice, seconds: float | None) -> None:
        """Do the work of `Store.put_off`."""
        _, tries = self._untold.get(notice.row, (0, 0))
        if seconds is None:
            self._untold.pop(notice.row, None)
        elif tries == notice.tries:
            self._untold[notice.row] = (time.monotonic() + seconds, tries)

    def look(self, look: Look, seconds: float, *, alone: bool) -> bool:
        """Do the work of `Store.look`."""
        others = [each for each in self.looks() if each.actor != look.actor]
        if alone and any(each.item_id == look.item_id for each in others):
            return False
        if look not in self._looks:
            self.look_away(look.actor)
        self._looks[look] = time.monotonic() + seconds
        return True

    def look_away(self, actor: str) -> None:
        """Do the work of `Store.look_away`."""
        self._looks = {look: end for look, end in self._looks.items() if look.actor != actor}

    def looks(self) -> list[Look]:
        """Do the work of `Store.looks`, and forget those that have ended."""
        now = time.monotonic()
        self._looks = {look: end for look, end in self._looks.items() if end > now}
        return list(self._looks)


def _is_asked(row: InboxRow, asked: Deadlines) -> bool:
    if asked.after is not None and row.since <= asked.after:
        return False
    if asked.until is not None and row.since > asked.until:
        return False
    return asked.graph in (None, row.name) and asked.thread_id in (None, row.thread_id)
