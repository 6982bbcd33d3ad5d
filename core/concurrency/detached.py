"""Tasks that go on when the code that started them is cancelled or returns."""

from __future__ import annotations

import asyncio
from contextvars import copy_context
from typing import Any, TypeVar

from .stopping import Stop, current_stop, until
from .sync_calls import Coro, inline
from .waiting import wait_out

T = TypeVar("T")

detached_tasks: set[asyncio.Task[Any]] = set()
"""The detached tasks that have not ended. asyncio itself holds a task only weakly."""


def detach(coro: Coro[T]) -> asyncio.Task[T]:
    """Start a task on the running loop that outlives, and is not stopped with, its starter."""
    context = copy_context()
    context.run(current_stop.set, Stop())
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
        return await until(Stop(), coro)
    task = detach(coro)
    await wait_out([task], patience)
    detached_tasks.discard(task)
    return task.result()
