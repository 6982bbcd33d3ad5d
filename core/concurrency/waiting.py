"""Waiting for futures and tasks without ever cancelling them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from .sync_calls import inline
from .wakeups import resolve, wake_one


async def wait(future: Future[Any], timeout: float | None = None) -> bool:
    """Wait for `future` for at most `timeout` seconds, and return whether it is done."""
    if future.done():
        return True
    if inline():
        with suppress(TimeoutError):
            future.exception(timeout)
        return future.done()

    loop = asyncio.get_running_loop()
    woken: asyncio.Future[None] = loop.create_future()
    future.add_done_callback(lambda _: wake_one(woken))
    timer = None if timeout is None else loop.call_later(timeout, resolve, [woken])
    try:
        await woken
    finally:
        if timer:
            timer.cancel()
    return future.done()


async def wait_out(
    futures: Iterable[Future[Any] | asyncio.Task[Any]],
    deadline: float | None = None,
) -> None:
    """Wait for all of `futures`, or until `deadline`. A cancellation takes effect afterwards."""
    cancelled = None
    for future in futures:
        while not future.done():
            seconds_left = seconds_until(deadline)
            if seconds_left == 0:
                break
            try:
                if isinstance(future, Future):
                    await wait(future, seconds_left)
                else:
                    await _end_of(future, seconds_left)
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled:
        raise cancelled


def seconds_until(deadline: float | None) -> float | None:
    """Return how long it is until a time on the monotonic clock, and 0 once that is past."""
    if deadline is None:
        return None
    return max(deadline - time.monotonic(), 0)


def _end_of(task: asyncio.Task[Any], timeout: float | None) -> asyncio.Future[None]:
    """Return a future for the end of `task` or of `timeout`. Cancelling it leaves `task` alone."""
    loop = task.get_loop()
    ended = loop.create_future()
    task.add_done_callback(lambda _: resolve([ended]))
    if timeout is not None:
        loop.call_later(timeout, resolve, [ended])
    return ended
