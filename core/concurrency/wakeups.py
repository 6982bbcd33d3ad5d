"""Waking a coroutine that awaits an asyncio future, from any thread."""

from __future__ import annotations

import asyncio
from asyncio import _get_running_loop
from collections.abc import Callable
from typing import Any


def wake_one(waiter: asyncio.Future[None]) -> None:
    """Resolve `waiter` from any thread. On its loop's own thread, that takes no system call."""
    if waiter.get_loop() is not _get_running_loop():
        call_soon(waiter.get_loop(), resolve, [waiter])
    elif not waiter.done():
        waiter.set_result(None)


def resolve(waiters: list[asyncio.Future[None]]) -> None:
    """Resolve those of `waiters` that are not done. Call this only on their loop's thread."""
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


def call_soon(loop: asyncio.AbstractEventLoop, fn: Callable[..., object], *args: Any) -> None:
    """Have `loop` call `fn`, from any thread. Do nothing if the loop has closed."""
    try:
        loop.call_soon_threadsafe(fn, *args)
    except RuntimeError:
        return
