"""Tasks that go on when the code that started them is cancelled or returns."""

from __future__ import annotations

import asyncio
import time
from contextvars import copy_context
from typing import Any, TypeVar

from .stopping import NEVER, current_stop, until
from .sync_calls import Coro, inline
from .waiting import wait_out
from .wakeups import wake_one

T = TypeVar("T")

detached_tasks: set[asyncio.Task[Any]] = set()
"""The detached tasks that have not ended. asyncio itself holds a task only weakly."""


def detach(coro: Coro[T]) -> asyncio.Task[T]:
    """Start a task on the running loop that outlives, and is not stopped with, its starter."""
    context = copy_context()
    context.run(current_stop.set, NEVER)
    task = asyncio.get_running_loop().create_task(coro, context=context)
    detached_tasks.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    detached_tasks.discard(task)
    if not task.cancelled():
        task.exception()  # keeps asyncio from logging it as never retrieved


async def uncancellable(coro: Coro[T], patience: float | None = None) -> T:
    """Run `coro` to its end. A cancellation takes effect then, or `patience` seconds after it."""
    if inline():
        return await until(NEVER, coro)
    ended = asyncio.get_running_loop().create_future()
    task = detach(_then_resolve(coro, ended))
    task.add_done_callback(lambda _: wake_one(ended))  # in case it is cancelled before it begins
    try:
        await ended
    except asyncio.CancelledError:
        deadline = None if patience is None else time.monotonic() + patience
        await wait_out([task], deadline=deadline)
        raise
    detached_tasks.discard(task)
    return task.result()


async def _then_resolve(coro: Coro[T], ended: asyncio.Future[None]) -> T:
    """Await `coro`, and wake its waiter an iteration sooner than the task's callback could."""
    try:
        return await coro
    finally:
        wake_one(ended)
