"""Stopping work that may be spread over several threads and event loops."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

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


NEVER = Stop()
"""The stop of code that nothing stops. It is never set."""

current_stop: ContextVar[Stop] = ContextVar("handoffgraph_stop", default=NEVER)
"""The stop that the running code obeys."""


class _Canceller:
    """A watcher that cancels a task once, on the task's own loop, until `end`."""

    __slots__ = ("_cancelled", "_ended", "_task")

    def __init__(self, task: asyncio.Task[Any]) -> None:
        self._task = task
        self._cancelled = False
        self._ended = False

    def __call__(self) -> None:
        call_soon(self._task.get_loop(), self._cancel)

    def _cancel(self) -> None:
        if not self._ended and not self._cancelled:
            self._cancelled = self._task.cancel()

    def end(self) -> None:
        """Cancel nothing from now on, and take back the cancellation if there was one."""
        self._ended = True
        if self._cancelled:
            self._task.uncancel()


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

    canceller = _Canceller(task)
    stop.watchers.add(canceller)
    if stop.stopped:
        canceller()
    try:
        return await work
    finally:
        stop.watchers.discard(canceller)
        canceller.end()
        current_stop.reset(token)
