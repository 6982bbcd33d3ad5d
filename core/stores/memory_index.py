"""Finding threads in memory, from sorted lists that are brought up to date when they are read."""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator

from ..journal.listing import Indexed, Selection, lower

_Item = tuple[str, str] | None
"""An item of metadata, or None for the lists that have every thread."""
_Place = tuple[int, str]
"""A thread's `listed` and its id. In a list that is in order of id, the first is always 0."""


class MemoryIndex:
    """For each item of metadata and each status, the threads in order of id and of time."""

    def __init__(self) -> None:
        self._threads: dict[str, Indexed] = {}
        self._lists: dict[tuple[_Item, str, bool], list[_Place]] = defaultdict(list)

    def put(self, thread: Indexed) -> None:
        """Add a thread, in place of what was known of it."""
        if old := self._threads.get(thread.thread_id):
            for name, place in _places(old):
                places = self._lists[name]
                del places[bisect_left(places, place)]
                if not places:  # or an erased thread's metadata would stay, as this key
                    del self._lists[name]
        self._threads[thread.thread_id] = thread
        for name, place in _places(thread):
            insort(self._lists[name], place)

    def find(self, selection: Selection) -> Iterator[str]:
        """Yield the ids of a selection's threads, in its order, whether they run or not."""
        items: list[_Item] = [*selection.where.items()]
        lists = min((self._lists_of(item, selection) for item in items or [None]), key=_total)
        stretches = [_stretch(places, selection) for places in lists]
        for _, name in heapq.merge(*stretches, reverse=selection.order == "newest"):
            if _matches(self._threads[name], selection):
                yield name

    def count(self, selection: Selection) -> int:
        """Return how many threads a selection has."""
        has_no_bounds = selection == Selection(selection.where, selection.statuses)
        if has_no_bounds and len(selection.where) < 2:
            item = next(iter(selection.where.items()), None)
            return _total(self._lists_of(item, selection))
        return sum(1 for _ in self.find(selection))

    def _lists_of(self, item: _Item, selection: Selection) -> list[list[_Place]]:
        by_time = selection.order != "id"
        return [self._lists.get((item, status, by_time), []) for status in selection.statuses]


def _total(lists: list[list[_Place]]) -> int:
    return sum(map(len, lists))


def _places(thread: Indexed) -> Iterator[tuple[tuple[_Item, str, bool], _Place]]:
    for item in (None, *thread.metadata.items()):
        yield (item, thread.status, True), (thread.listed, thread.thread_id)
        yield (item, thread.status, False), (0, thread.thread_id)


def _stretch(places: list[_Place], selection: Selection) -> Iterator[_Place]:
    """Return the part of one list in which a selection's threads lie, in the selection's order."""
    after = selection.after
    if selection.order == "id":
        start = bisect_right(places, (0, after[1])) if after else 0
        return map(places.__getitem__, range(start, len(places)))

    start = bisect_left(places, (selection.since or 0, ""))
    end = len(places) if selection.until is None else bisect_left(places, (selection.until, ""))
    if selection.order == "newest":
        if after:
            end = min(end, bisect_left(places, after))
        return map(places.__getitem__, reversed(range(start, end)))
    if after:
        start = max(start, bisect_right(places, after))
    return map(places.__getitem__, range(start, end))


def _matches(thread: Indexed, selection: Selection) -> bool:
    if selection.since is not None and thread.listed < selection.since:
        return False
    if selection.until is not None and thread.listed >= selection.until:
        return False
    if lower(selection.containing) not in lower(thread.thread_id):
        return False
    return selection.where.items() <= thread.metadata.items()
