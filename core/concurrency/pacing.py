"""Keeping a crowd of tasks that are ready together from holding their event loop."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable

from .sync_calls import inline
from .wakeups import call_soon, wake_one

AT_ONCE = 8
"""How many of a crowd of tasks go on before their loop turns to its other work."""
_MOST_ITERATIONS = 32
"""How long work that has begun may keep new work, and the calls of `after_crowd`, waiting."""
_REST_SECONDS = 0.02
"""The longest that new work waits for a commit, which will wake the work that has begun."""


class _Line:
    """The tasks of one loop that wait to go on.

    Work that has begun goes before new work, even while it waits for a commit. So fewer runs are
    alive at once, for the garbage collector to walk, and each ends sooner.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.room = AT_ONCE
        """How many more may begin without waiting for the loop to go round."""
        self._begun: deque[asyncio.Future[None]] = deque()
        self._new: deque[asyncio.Future[None]] = deque()
        self._afterwards: set[Callable[[], None]] = set()
        self._is_moving = False
        self._rest: asyncio.TimerHandle | None = None
        self._iterations = 0

    def call_afterwards(self, fn: Callable[[], None]) -> None:
        """Call `fn` once no work that has begun waits in the line."""
        if self._is_moving:
            self._afterwards.add(fn)
        else:
            fn()

    def admit(self, waiters: list[asyncio.Future[None]]) -> None:
        """Resolve the waiters of work that has begun, starting now if none is ahead."""
        self._begun += waiters
        if self._rest or not self._is_moving:
            self._advance()

    def join(self) -> asyncio.Future[None]:
        """Return a future that is resolved in a later iteration, when new work may begin."""
        if not self._is_moving:
            self._is_moving = True
            self.loop.call_soon(self._advance)
        waiter = self.loop.create_future()
        self._new.append(waiter)
        return waiter

    def _advance(self) -> None:
        """Let the next few tasks go on."""
        if self._rest:
            self._rest.cancel()
            self._rest = None
        self._iterations += 1
        count = _resolve_first(self._begun)
        if not self._begun or self._iterations % _MOST_ITERATIONS == 0:
            count += _resolve_first(self._new)
        self.room = max(AT_ONCE - count, 0)
        self._is_moving = bool(self._begun or self._new or self._afterwards)
        if self._is_moving:
            self.loop.call_soon(self._follow_up)

    def _follow_up(self) -> None:
        """Decide what comes next, now that those tasks have gone on."""
        if self._begun and self._iterations % _MOST_ITERATIONS:
            self._advance()
            return
        calls = self._afterwards
        self._afterwards = set()
        for fn in calls:
            self.loop.call_soon(fn)
        if calls and self._new and not self._begun:
            self._rest = self.loop.call_later(_REST_SECONDS, self._advance)
        else:
            self._advance()


def _resolve_first(waiters: deque[asyncio.Future[None]]) -> int:
    """Take up to `AT_ONCE` waiters off a queue, resolve them, and return how many there were."""
    count = min(AT_ONCE, len(waiters))
    for _ in range(count):
        wake_one(waiters.popleft())
    return count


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
    """Return a future to await before new work begins, if `AT_ONCE` tasks have just gone on.

    It is no coroutine, since most callers do not wait.
    """
    if inline():
        return None
    line = _line()
    if not line.room:
        return line.join()
    line.room -= 1
    return None


def after_crowd(fn: Callable[[], None]) -> None:
    """Call `fn` now or, if a crowd is going on, once for all who ask before it has passed."""
    _line().call_afterwards(fn)


def wake(waiters: Iterable[asyncio.Future[None]]) -> None:
    """Resolve `waiters` from any thread, with one call to each loop, and `AT_ONCE` at a time."""
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for waiter in waiters:
        by_loop.setdefault(waiter.get_loop(), []).append(waiter)
    for loop, group in by_loop.items():
        call_soon(loop, _admit, group)


def _admit(waiters: list[asyncio.Future[None]]) -> None:
    _line().admit(waiters)
