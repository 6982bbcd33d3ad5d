"""A pool of threads for code that blocks. It has no ceiling, so nested calls cannot starve it."""

from __future__ import annotations

import asyncio
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, Generic, TypeVar

from .forks import call_in_child
from .stopping import NEVER, Stop, current_stop
from .sync_calls import inline
from .thread_loops import this_thread
from .wakeups import wake_one

T = TypeVar("T")

IDLE_SECONDS = 30
"""How long a worker thread waits for more work."""

_idle: deque[queue.SimpleQueue[Callable[[], None]]] = deque()
"""The job queue of each worker that waits for work."""

call_in_child(_idle.clear)


async def in_thread(fn: Callable[..., T], *args: Any) -> T:
    """Call sync code without blocking an event loop. Inline, that is a plain call."""
    if inline():
        return fn(*args)
    stop = Stop()
    context = copy_context()
    context.run(current_stop.set, stop)
    call: _Call[T] = _Call(partial(context.run, fn, *args))
    post(call)
    try:
        await call.ended
    except asyncio.CancelledError:
        stop.set()  # the thread goes on, but any graph that it runs ends
        raise
    if call.error is not None:
        raise call.error
    return call.result


class _Call(Generic[T]):
    """A job that a coroutine waits for. It costs a fraction of a `Future`, which has a lock."""

    __slots__ = ("_fn", "ended", "error", "result")
    result: T

    def __init__(self, fn: Callable[[], T]) -> None:
        self._fn = fn
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.error: BaseException | None = None

    def __call__(self) -> None:
        try:
            self.result = self._fn()
        except BaseException as error:
            self.error = error
        wake_one(self.ended)


def spawn(fn: Callable[..., T], *args: Any, stop: Stop | None = None) -> Future[T]:
    """Call `fn` on a worker thread, in a copy of this context, and return a future of its result.

    The call obeys `stop`, and not its starter's stop.
    """
    future: Future[T] = Future()
    context = copy_context()
    context.run(current_stop.set, stop or NEVER)

    def job() -> None:
        try:
            future.set_result(context.run(fn, *args))
        except BaseException as error:
            future.set_exception(error)

    post(job)
    return future


def post(job: Callable[[], None]) -> None:
    """Call `job` on a worker thread. It gets no context, must not raise, and is not waited for."""
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = queue.SimpleQueue()
        threading.Thread(target=_work, args=(jobs,), name="handoffgraph", daemon=True).start()
    jobs.put(job)


def _work(jobs: queue.SimpleQueue[Callable[[], None]]) -> None:
    """Run the jobs that arrive, until none has for `IDLE_SECONDS`."""
    while True:
        try:
            # The job gets no name here, so that an idle worker does not keep it alive.
            jobs.get(timeout=IDLE_SECONDS)()
        except queue.Empty:
            with suppress(ValueError):  # this worker was just claimed, and a job is on its way
                _idle.remove(jobs)
                _close_kept_connections()
                return
        else:
            _idle.append(jobs)


def _close_kept_connections() -> None:
    """Close the async generators of this thread's loop, which hold its connections."""
    kept = this_thread.kept
    if kept:
        kept.loop.run_until_complete(kept.loop.shutdown_asyncgens())
