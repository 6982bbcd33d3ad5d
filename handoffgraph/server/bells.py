"""Waking a thread's followers: at once for what this process does, and by a poll for the rest."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context

from .. import Saver, ThreadInfo
from ..hosting import arun_callback

POLL_SECONDS = 0.2
"""How often the store is asked for what other processes did."""


class Bell:
    """Wakes one follower of a thread.

    Attributes:
        has_news: Whether the store is worth reading, as it is not for a token.
        seen: The thread's summary, as the follower last read it.
    """

    def __init__(self) -> None:
        self.has_news = True
        self.seen: ThreadInfo | None = None
        self._rung = asyncio.Event()

    def ring(self, has_news: bool) -> None:
        """Wake the follower."""
        self.has_news |= has_news
        self._rung.set()

    async def wait(self, seconds: float) -> None:
        """Wait at most `seconds`, and not at all if it has rung since the last wait."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        self._rung.clear()


class Bells:
    """The bells of all who follow threads here. One poll serves them, however many they are."""

    def __init__(self, saver: Saver) -> None:
        self._saver = saver
        self._bells: dict[str, list[Bell]] = {}
        self._polling: asyncio.Task[None] | None = None

    def ring(self, thread_id: str, *, has_news: bool = True) -> None:
        """Wake a thread's followers."""
        for bell in self._bells.get(thread_id, ()):
            bell.ring(has_news)

    def ring_all(self) -> None:
        """Have every follower read its thread."""
        for thread_id in self._bells:
            self.ring(thread_id)

    @contextmanager
    def following(self, thread_id: str) -> Iterator[Bell]:
        """Give a bell that rings whenever something happens in a thread."""
        bell = Bell()
        bells = self._bells.setdefault(thread_id, [])
        bells.append(bell)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll(), context=Context())
        try:
            yield bell
        finally:
            bells.remove(bell)
            if not bells:
                del self._bells[thread_id]

    async def _poll(self) -> None:
        while self._bells:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self._ring_changed(list(self._bells))
            except Exception:  # each follower then meets the fault, if it is its own, and logs it
                self.ring_all()

    async def _ring_changed(self, thread_ids: list[str]) -> None:
        threads = await arun_callback(self._saver.threads_by_id, thread_ids)
        for thread_id in thread_ids:
            for bell in self._bells.get(thread_id, ()):
                if bell.seen != threads.get(thread_id):
                    bell.ring(has_news=True)
