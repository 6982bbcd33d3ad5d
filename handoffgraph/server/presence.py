"""Who is looking at which item of the inbox. It is advice, and no journal holds it."""

from __future__ import annotations

import threading
import time

LOOK_SECONDS = 15
"""How long a look lasts unless it is renewed."""


class Presence:
    """The one item that each person has open, as this process was told. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._looks: dict[str, tuple[str, float]] = {}
        """Each person's item and when their look ends, in the order in which they came to it."""

    def look(self, item_id: str | None, actor: str) -> None:
        """Note that someone looks at an item, or with None at none."""
        with self._lock:
            self._forget_ended()
            if actor in self._looks and self._looks[actor][0] != item_id:
                del self._looks[actor]
            if item_id is not None:
                self._looks[actor] = (item_id, time.monotonic() + LOOK_SECONDS)

    def claim(self, item_id: str, actor: str) -> bool:
        """Look at an item unless someone else does, and return whether the look began."""
        with self._lock:
            if self.others(item_id, actor):
                return False
            self.look(item_id, actor)
            return True

    def others(self, item_id: str, actor: str) -> list[str]:
        """Return who else looks at an item, the earliest first."""
        with self._lock:
            self._forget_ended()
            lookers = [who for who, (item, _) in self._looks.items() if item == item_id]
        return [who for who in lookers if who != actor]

    def _forget_ended(self) -> None:
        now = time.monotonic()
        self._looks = {who: look for who, look in self._looks.items() if look[1] > now}
