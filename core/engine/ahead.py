"""Users' code that runs while a thread is held, ahead of any run on it."""

from __future__ import annotations

import threading
from asyncio import CancelledError
from collections.abc import Awaitable
from functools import partial
from typing import TypeVar

from .. import ends
from ..concurrency import Stop, current_stop, run_sync, spawn, until
from ..errors import RunCancelledError
from .runtime import current, why_no_task
from .thread import Thread

T = TypeVar("T")

_UNWIND_SECONDS = 0.5
"""How long work that has been told to stop may keep the thread, to record what it did."""


async def ahead_of_run(thread: Thread, work: Awaitable[T], no_task: str) -> T:
    """Await `work`, which a cancel of the thread waits for as long as for a running call.

    It is part of no task, even inside another graph's. What needs one raises the text `no_task`.

    Raises:
        RunCancelledError: A cancel has given up waiting for it.
    """
    assert thread.writer
    cancel = thread.writer.hold.stop
    callers_stop = current_stop.get()
    stop = Stop()
    ended = threading.Event()
    on_cancel = partial(spawn, _give_up_in_time, thread, stop, ended)
    for cause, watcher in ((cancel, on_cancel), (callers_stop, stop.set)):
        cause.watchers.add(watcher)
        if cause.stopped:
            watcher()
    task_token = current.set(None)
    why_token = why_no_task.set(no_task)
    try:
        result = await until(stop, work)
    except CancelledError:
        if cancel.stopped and stop.stopped:
            raise _cancelled(thread) from None
        raise
    finally:
        with thread.lock:
            ended.set()
        why_no_task.reset(why_token)
        current.reset(task_token)
        cancel.watchers.discard(on_cancel)
        callers_stop.watchers.discard(stop.set)
    if not thread.is_held:
        raise _cancelled(thread)
    return result


def _give_up_in_time(thread: Thread, stop: Stop, ended: threading.Event) -> None:
    """Stop the work once its time is up. Sync code cannot be stopped, and so loses the thread."""
    if ended.wait(ends.PATIENCE):
        return
    stop.set()
    ended.wait(_UNWIND_SECONDS)
    assert thread.writer
    with thread.lock:
        if ended.is_set():
            return
        thread.writer.open = False
    run_sync(thread.writer.close())


def _cancelled(thread: Thread) -> RunCancelledError:
    return RunCancelledError(f"Thread {thread.id!r} was cancelled before its input was stored.")
