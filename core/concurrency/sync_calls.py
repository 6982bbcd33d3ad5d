"""Stepping the engine's coroutines on a sync caller's thread, with no event loop."""

from __future__ import annotations

import threading
from asyncio import _get_running_loop
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
Coro = Coroutine[Any, Any, T]


class _SyncCall(threading.local):
    outer_loop: object = False
    """The loop, or None, that was running when `run_sync` began. False outside `run_sync`."""


_sync_call = _SyncCall()


def inline() -> bool:
    """Return whether `run_sync` is stepping the current coroutine.

    It is not, once `on_loop` has started an event loop inside that call.
    """
    outer_loop = _sync_call.outer_loop
    return outer_loop is not False and outer_loop is _get_running_loop()


def run_sync(coro: Coro[T]) -> T:
    """Run an engine coroutine to its end on this thread, and return its result.

    Raises:
        RuntimeError: The coroutine awaited something that needs an event loop.
    """
    before = _sync_call.outer_loop
    _sync_call.outer_loop = _get_running_loop()
    try:
        coro.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    finally:
        _sync_call.outer_loop = before
    coro.close()
    raise RuntimeError("A native node suspended. Wrap what it awaits in on_loop().")
