"""Gate: a limit on how many callers are inside at once, on any mix of threads and event loops."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from .event_loops import on_loop
from .sync_calls import Coro
from .waiting import wait


class Gate:
    """A first-come, first-served semaphore with `room` places."""

    def __init__(self, room: int = 1) -> None:
        self._room = room
        self._lock = threading.Lock()
        self._queue: deque[Future[None]] = deque()

    @property
    def full(self) -> bool:
        """Whether a caller that entered now would have to wait."""
        return not self._room

    async def enter(self, waiting: Callable[[Future[None]], Coro[bool]] = wait) -> bool:
        """Take a place, after waiting for one if need be, and return whether one was taken.

        `waiting` is given a future that is resolved when a place is free. It waits for that, or
        returns False to give up.
        """
        with self._lock:
            if self._room:
                self._room -= 1
                return True
            admitted: Future[None] = Future()
            self._queue.append(admitted)
        entered = False
        try:
            entered = await on_loop(waiting(admitted))
        finally:
            if not entered:
                self._withdraw(admitted)
        return entered

    def _withdraw(self, admitted: Future[None]) -> None:
        """Leave the queue, or pass on the place if it was given in the meantime."""
        with self._lock:
            if not admitted.done():
                self._queue.remove(admitted)
                return
        self.leave()

    def leave(self) -> None:
        """Give a place back, to the caller that has waited longest if there is one."""
        with self._lock:
            if self._queue:
                self._queue.popleft().set_result(None)
            else:
                self._room += 1

    async def __aenter__(self) -> None:
        await self.enter()

    async def __aexit__(self, *_: object) -> None:
        self.leave()
