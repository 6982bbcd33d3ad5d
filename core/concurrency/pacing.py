"""Keeping a crowd of tasks that are ready together from holding their event loop."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Iterable

from .sync_calls import inline
from .wakeups import call_soon, resolve

AT_ONCE = 16
"""How many of a crowd of tasks go on before their loop turns to its other work."""


class _Line:
    """The tasks of one loop that wait to go on, first come, first served."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.room = AT_ONCE
        """How many more may go on without waiting for the loop to go round."""
        self._waiting: deque[asyncio.Future[None]] = deque()

    def admit(self, waiters: list[asyncio.Future[None]]) -> None:
        """Resolve `waiters`: now if there are few and none is ahead, or else in their turn."""
        is_moving = bool(self._waiting)
        self._waiting += waiters
        if not is_moving:
            self._advance()

    def join(self) -> asyncio.Future[None]:
        """Return a future that is resolved in a later iteration, after those that are ahead."""
        if not self._waiting:
            self.loop.call_soon(self._advance)
        waiter = self.loop.create_future()
        self._waiting.append(waiter)
        return waiter

    def _advance(self) -> None:
        count = min(AT_ONCE, len(self._waiting))
        resolve([self._waiting.popleft() for _ in range(count)])
        self.room = AT_ONCE - count
        if self._waiting:
            self.loop.call_soon(self._advance)


class _ThisThread(threading.local):
    line: _Line | None = None


_this_thread = _ThisThread()


def _line() -> _Line:
    loop = asyncio.get_running_loop()
    line = _this_thread.line
    if line is None or line.loop is not loop:
        line = _Line(loop)
        _this_thread.line = line
    return line


def pace() -> asyncio.Future[None] | None:
    """Return a future to await before going on, if `AT_ONCE` callers have just gone on.

    It is no coroutine, since most callers do not wait.
    """
    if inline():
        return None
    line = _line()
    if not line.room:
        return line.join()
    line.room -= 1
    return None


def wake(waiters: Iterable[asyncio.Future[None]]) -> None:
    """Resolve `waiters` from any thread, with one call to each loop, and `AT_ONCE` at a time."""
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for waiter in waiters:
        by_loop.setdefault(waiter.get_loop(), []).append(waiter)
    for loop, group in by_loop.items():
        call_soon(loop, _admit, group)


def _admit(waiters: list[asyncio.Future[None]]) -> None:
    _line().admit(waiters)
