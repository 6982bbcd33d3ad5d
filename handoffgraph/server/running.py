"""What is under way: turns, which outlive their listeners, and the limits on how many."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator

from starlette.exceptions import HTTPException

from .. import Event, RunCancelledError
from ..hosting import log_failure

HEARTBEAT_SECONDS = 15


class Slots:
    """A limit of `total` at once, and `each` for one customer. `None` stands for an operator."""

    def __init__(self, what: str, total: int, each: int) -> None:
        self._what = what
        self._total = total
        self._each = each
        self._taken: Counter[str | None] = Counter()

    def take(self, who: str | None) -> None:
        """Take a slot, or refuse the request with a 429."""
        mine = 0 if who is None else self._taken[who]
        if self._taken.total() >= self._total or mine >= self._each:
            reason = f"Too many {self._what} at once. Try again shortly."
            raise HTTPException(429, reason, {"Retry-After": "1"})
        self._taken[who] += 1

    def free(self, who: str | None) -> None:
        """Give a slot back."""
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
        """Yield the events to one listener, and `None` before a proxy would hang up on silence."""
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
        """Wait for the end, and return whether it came. A cancelled wait leaves the turn alone."""
        done, _ = await asyncio.wait([self.task], timeout=seconds)
        return bool(done)
