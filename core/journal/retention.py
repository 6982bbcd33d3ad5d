"""Erasing every thread that has some metadata, or is older than some time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..concurrency import run_sync
from ..errors import AuditError, HandoffgraphError, LeaseLostError, ThreadBusyError
from . import status
from .journals import Journals
from .listing import Indexed, Order, Selection

_PAGE = 500


class Retention:
    """One call of `Saver.erase_all`.

    Args:
        journals: The threads.
        where: Items that a thread's metadata must all have, as JSON text.
        cutoff: A time in microseconds that a thread's last entry must be older than, if any.
    """

    def __init__(self, journals: Journals, where: dict[str, str], cutoff: int | None) -> None:
        self._journals = journals
        self._store = journals.store
        self._where = where
        self._cutoff = cutoff

    def erase(self, actor: str) -> list[str]:
        """Erase the threads that match, and return their ids. Age alone stops no run."""
        self._store.upgrade()  # only today's index lists a thread that has metadata and no entries
        erased = []
        failure: HandoffgraphError | None = None
        for thread_id in self._candidates():
            is_due = partial(self._is_due, thread_id)
            try:
                if run_sync(self._journals.erase(thread_id, actor, is_due, self._cutoff is None)):
                    erased.append(thread_id)
            except (AuditError, LeaseLostError, ThreadBusyError) as error:
                failure = failure or error
        self._store.scrub()
        if failure:
            raise failure
        return erased

    def _candidates(self) -> Iterator[str]:
        if self._cutoff is None:  # a thread's first message may still wait, with its metadata
            yield from filter(self._is_due, self._store.awaited())
        for thread in self._indexed():
            if self._cutoff is not None and thread.listed >= self._cutoff:
                return
            if self._matches(thread):
                yield thread.thread_id

    def _indexed(self) -> Iterator[Indexed]:
        statuses = [status.NEW, *status.LISTED]
        statuses.remove(status.ERASED)
        order: Order = "id" if self._cutoff is None else "oldest"
        selection = Selection(self._where, tuple(statuses), order)
        while page := self._store.threads(selection, _PAGE):
            yield from page
            selection = selection.following(page[-1])

    def _is_due(self, thread_id: str) -> bool:
        """Return whether the thread matches as it stands now."""
        thread = self._store.indexed(thread_id) or Indexed(thread_id, {})
        promised = self._store.promised(thread_id)
        if promised is None:
            return self._matches(thread)
        if self._cutoff is not None:  # it is about to be written to
            return False
        return self._where.items() <= (promised | thread.metadata).items()

    def _matches(self, thread: Indexed) -> bool:
        if thread.status == status.ERASED:
            return False
        if not thread.entries and not thread.metadata:
            return False
        if self._cutoff is not None and thread.updated >= self._cutoff:
            return False
        return self._where.items() <= thread.metadata.items()
