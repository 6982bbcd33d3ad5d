"""Running several jobs at once, so that none is left running when one fails."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TypeVar

from .event_loops import on_loop
from .sync_calls import Coro
from .waiting import wait_out

T = TypeVar("T")

GRACE_SECONDS = 1.0
"""How long the siblings of a failed task may go on, so that nearly finished work is kept."""


async def together(jobs: list[Callable[[], Coro[T]]]) -> list[T]:
    """Run jobs concurrently, and return their results in order. A single job needs no loop.

    If any fail, stop the rest after `GRACE_SECONDS`, and raise the first failure in order.
    """
    if len(jobs) == 1:
        return [await jobs[0]()]
    if not jobs:
        return []
    return await on_loop(_as_tasks(jobs))


async def _as_tasks(jobs: list[Callable[[], Coro[T]]]) -> list[T]:
    loop = asyncio.get_running_loop()
    tasks = [loop.create_task(job()) for job in jobs]
    try:
        _, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        if running:
            await asyncio.wait(running, timeout=GRACE_SECONDS)
    finally:
        stopping = [task for task in tasks if task.cancel()]
        await wait_out(stopping)
        # Read even when we are cancelled, to keep asyncio from logging them as never retrieved.
        errors = [task.exception() for task in tasks if not task.cancelled()]
    for error in errors:
        if error:
            raise error
    return [task.result() for task in tasks]
