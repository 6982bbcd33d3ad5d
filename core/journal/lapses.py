"""Finishing the index for holders that died, and so made no last commit.

A run's calls and its turn are no items while it goes on. Whoever next reads the inbox finds the
threads whose lease has lapsed, and adds their rows. That takes no lease and writes no entry, so a
holder that had only stalled goes on, and its store takes the rows back.
"""

from __future__ import annotations

import random
from collections.abc import Iterator

from ..errors import AuditError, StoreError
from . import status as statuses
from .inbox_rows import InboxRow, InboxSelection, Lapsed
from .listing import Indexed
from .loading import Loader
from .store import Store
from .view_inbox import turn_row
from .view_status import standing_of

DAMAGE = (AuditError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading a damaged thread may raise."""
_PER_TRANSACTION = 100


def sweep(store: Store, thread_id: str | None = None) -> list[InboxRow]:
    """Index the threads whose holders have died, or just one. With none, it writes nothing.

    Returns:
        The rows that the store lacks all the same, because it cannot be written to.
    """
    lacking: list[InboxRow] = []
    for page in _pages(store) if thread_id is None else [_still_lapsed(store, [thread_id])]:
        found = [each for thread in page if (each := _read(store, thread))]
        try:
            if found:
                store.index_lapsed(found)
        except StoreError:
            lacking += [row for each in found for row in _not_stored(store, each)]
    return lacking


def _pages(store: Store) -> Iterator[list[Indexed]]:
    """Yield the lapsed threads in an order of our own, so that readers share a large crash out."""
    threads = store.lapsed()
    random.SystemRandom().shuffle(threads)
    yield threads[:_PER_TRANSACTION]
    names = [thread.thread_id for thread in threads]
    for start in range(_PER_TRANSACTION, len(names), _PER_TRANSACTION):
        yield _still_lapsed(store, names[start : start + _PER_TRANSACTION])


def _still_lapsed(store: Store, names: list[str]) -> list[Indexed]:
    threads = store.all_indexed(names)
    return [each for each in threads if each.status in statuses.LET_GO and not each.running]


def _read(store: Store, thread: Indexed) -> Lapsed | None:
    """Return what a thread waits for, or None if it has moved on.

    It is read with no audit key, so that a saver which has the wrong one writes the same rows.
    """
    name = thread.thread_id
    try:
        view = Loader(store, None).read(name)
        if view.seq != thread.entries:
            return None
        return Lapsed(name, view.seq, *standing_of(view, name))
    except DAMAGE:
        row = turn_row(name, thread.entries, thread.updated, "")
        return Lapsed(name, thread.entries, statuses.LET_GO[thread.status], (row,))


def _not_stored(store: Store, thread: Lapsed) -> list[InboxRow]:
    stored = store.inbox_rows(thread.thread_id)
    selection = InboxSelection({})
    return selection.select(set(thread.rows).difference(stored), lambda _: {})
