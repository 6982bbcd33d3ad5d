"""Stopping work that may be spread over several threads and event loops."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from .sync_calls import inline
from .wakeups import call_soon

T = TypeVar("T")


class Stop:
    """A request to stop that, unlike a task's cancellation, crosses threads."""

    __slots__ = ("stopped", "watchers")

    def __init__(self) -> None:
        self.stopped = False
        self.watchers: set[Callable[[], object]] = set()

    def set(self) -> None:
        """Make the request and call each watcher, unless it has been made already."""
        if self.stopped:
            return
        self.stopped = True
        for watcher in list(self.watchers):
            watcher()


current_stop: ContextVar[Stop] = ContextVar("handoffgraph_stop", default=Stop())  # noqa: B039
"""The stop that the running code obeys."""


async def until(stop: Stop, work: Awaitable[T]) -> T:
    """Await `work`, cancelling it when `stop` is set from any thread.

    Inline there is no task to cancel, so the stop takes effect in the next `on_loop`.
    """
    token = current_stop.set(stop)
    task = None if inline() else asyncio.current_task()
    if task is None:
        try:
            return await work
        finally:
            current_stop.reset(token)

    watching = True
    cancelled = False

    def cancel() -> None:
        nonlocal cancelled
        if watching and not cancelled:
            cancelled = task.cancel()

    def watcher() -> None:
        call_soon(task.get_loop(), cancel)

    stop.watchers.add(watcher)
    if stop.stopped:
        watcher()
    try:
        return await work
    finally:
        watching = False
        stop.watchers.discard(watcher)
        current_stop.reset(token)
        if cancelled:
            task.uncancel()
