"""The deadlines of an event loop's requests, which share one timer."""

from __future__ import annotations

import asyncio
import math
from contextvars import Context


class Deadlines:
    """Starts the timer of an `asyncio.timeout(None)` block only once some deadline has come.

    Nearly every request ends long before. A timer of its own would stay in the loop's heap after
    it was cancelled, and keep its context alive, with the whole request and the state of its run.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[asyncio.Timeout, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._earliest = math.inf

    def add(self, block: asyncio.Timeout, seconds: float) -> None:
        """Have `block` time out in `seconds`. Enter it at once, and `remove` it as it is left."""
        when = self._loop.time() + seconds
        self._waiting[block] = when
        if when >= self._earliest:
            return
        if self._timer:
            self._timer.cancel()
        self._earliest = when
        self._timer = self._loop.call_at(when, self._start_timers, context=Context())

    def remove(self, block: asyncio.Timeout) -> None:
        """Forget a block that has ended."""
        self._waiting.pop(block, None)

    def _start_timers(self) -> None:
        self._timer = None
        self._earliest = math.inf
        for block, when in self._waiting.items():
            block.reschedule(when)
        self._waiting.clear()
