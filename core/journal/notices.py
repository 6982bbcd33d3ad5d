"""Sharing out, among processes, the work of telling people of new items in the inbox."""

from __future__ import annotations

from .inbox import InboxItem, InboxReader
from .inbox_rows import UNFINISHED, InboxSelection, Notice
from .journals import Journals
from .lapses import sweep

CLAIM_SECONDS = 10.0
"""How long an item stays with a process that has died while telling of it."""
GRACE_SECONDS = 1.0
"""How long whoever leaves work undone, as by a hand back, has to go on with it before we tell."""
FIRST_DELAY = 1.0
MAX_DELAY = 300.0
"""After each failure an item waits twice as long, from the first delay up to this."""


class Notices:
    """The items of one store that nobody has been told of. Its methods block."""

    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        self._store = journals.store

    def sweep(self) -> None:
        """Index what crashes have left, so that it can be claimed."""
        sweep(self._store)

    def claim(self) -> Notice | None:
        """Take the next item, if there is one, and keep it from others for `CLAIM_SECONDS`."""
        return next(iter(self._store.claim_notices(1, CLAIM_SECONDS)), None)

    def grace_left(self, notice: Notice) -> float:
        """Return for how many seconds more an item is too young to tell of. It does not block."""
        if notice.row.kind != UNFINISHED:
            return 0
        age = (self._journals.time.now() - notice.row.since) / 1e6
        return min(max(GRACE_SECONDS - age, 0), GRACE_SECONDS)

    def read(self, notice: Notice) -> InboxItem | None:
        """Return a claimed item, or None if it has gone."""
        row = notice.row
        if row not in self._store.inbox(InboxSelection({}, id=row.id), 1):
            return None
        return next(iter(InboxReader(self._journals).items([row])), None)

    def keep(self, notice: Notice) -> None:
        """Keep a claimed item from others for another `CLAIM_SECONDS`."""
        self._store.put_off(notice, CLAIM_SECONDS)

    def done(self, notice: Notice) -> None:
        """Note that someone has been told of an item."""
        self._store.put_off(notice, None)

    def failed(self, notice: Notice) -> None:
        """Have an item tried again later."""
        doublings = min(notice.tries - 1, 32)
        self._store.put_off(notice, min(FIRST_DELAY * 2**doublings, MAX_DELAY))
