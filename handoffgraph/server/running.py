"""What is under way: turns, which outlive their listeners, and the limits on how many."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator

from starlette.exceptions import HTTPException

from ..agents import Event
from ..core import RunCancelledError
from ..core.logs import frames, log

HEARTBEAT_SECONDS = 15


class Slots:
    """At most `total` at once, and `each` for one customer. `None` stands for an operator."""

    def __init__(self, what: str, total: int, each: int) -> None:
        self._what, self._total, self._each = what, total, each
        self._taken: Counter[str | None] = Counter()

    def take(self, who: str | None) -> None:
        mine = 0 if who is None else self._taken[who]
        if self._taken.total() >= self._total or mine >= self._each:
            reason = f"Too many {self._what} at once. Try again shortly."
            raise HTTPException(429, reason, {"Retry-After": "1"})
        self._taken[who] += 1

    def free(self, who: str | None) -> None:
        self._taken -= Counter([who])


class Turn:
    """Runs a chat's stream to its end, whether or not anyone listens."""

    def __init__(self, thread_id: str, events: AsyncIterator[Event]) -> None:
        self.thread_id = thread_id
        self.error: Exception | None = None
        self._queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self.task = asyncio.create_task(self._run(events))

    async def _run(self, events: AsyncIterator[Event]) -> None:
        try:
            async for event in events:
                self._queue.put_nowait(event)
        except Exception as error:
            self.error = error
            if not isinstance(error, RunCancelledError):
                log_failure("turn_failed", error, thread=self.thread_id)
        finally:
            self._queue.put_nowait(None)

    async def events(self) -> AsyncIterator[Event | None]:
        """For one listener. A `None` marks a silence long enough for a proxy to hang up."""
        while True:
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    event = await self._queue.get()
            except TimeoutError:
                yield None
                continue
            if event is None:
                return
            yield event

    async def ended(self, seconds: float | None = None) -> bool:
        """Wait for the end. Cancelling the wait leaves the turn running."""
        done, _ = await asyncio.wait([self.task], timeout=seconds)
        return bool(done)


def log_failure(event: str, error: Exception, **fields: str) -> None:
    log(logging.WARNING, event, error=type(error).__name__, frames=frames(error), **fields)
