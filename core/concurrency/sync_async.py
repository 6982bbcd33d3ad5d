"""How one engine serves sync and async callers.

The engine is written once, as coroutines. An async caller awaits them. A sync caller steps them
*inline* with `run_sync`, with no event loop; whatever would suspend goes through a helper here,
which blocks instead, and starts a loop only for work that needs one.
"""

from __future__ import annotations

import asyncio
import os
import queue
import selectors
import sys
import threading
import time
import weakref
from asyncio import _get_running_loop
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")
Coro = Coroutine[Any, Any, T]

IDLE_SECONDS = 30
"""How long a worker thread waits for more work."""
GRACE_SECONDS = 1.0
"""How long the siblings of a failed task may go on, so that nearly finished work is kept."""


class Stop:
    """A request to stop that, unlike a task's cancellation, crosses threads."""

    __slots__ = ("stopped", "watchers")

    def __init__(self) -> None:
        self.stopped = False
        self.watchers: set[Callable[[], object]] = set()

    def set(self) -> None:
        if not self.stopped:
            self.stopped = True
            for watcher in list(self.watchers):
                watcher()


current_stop: ContextVar[Stop] = ContextVar("handoffgraph_stop", default=Stop())  # noqa: B039


class _Loop(asyncio.SelectorEventLoop):
    def __del__(self) -> None:
        """`_OwnLoop` closes it, except at exit. Its sockets may be gone by then."""


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    # Not epoll: a forked child shares it, and by closing its copy would leave our loop deaf.
    return _Loop(selectors.PollSelector() if sys.platform == "linux" else None)


class _OwnLoop:
    """A thread's event loop. It lasts between calls, and so do the connections made on it."""

    def __init__(self) -> None:
        self.loop = _new_loop()
        weakref.finalize(self, self.loop.close).atexit = False


class _Thread(threading.local):
    under: object = False  # the loop (or None) that was running when `run_sync` began
    own: _OwnLoop | None = None


_thread = _Thread()
_idle: deque[queue.SimpleQueue[Callable[[], None]]] = deque()
_detached: set[asyncio.Task[Any]] = set()


def _after_fork() -> None:
    _idle.clear()
    _thread.own = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def inline() -> bool:
    """Whether `run_sync` is stepping the current coroutine."""
    return _thread.under is not False and _thread.under is _get_running_loop()


def run_sync(coro: Coro[T]) -> T:
    """Run an engine coroutine to its end on this thread."""
    before, _thread.under = _thread.under, _get_running_loop()
    try:
        coro.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    finally:
        _thread.under = before
    coro.close()
    raise RuntimeError("A native node suspended. Wrap what it awaits in on_loop().")


def spawn(fn: Callable[..., T], *args: Any, stop: Stop | None = None) -> Future[T]:
    """Call `fn` on a worker thread. The pool has no ceiling, so nested calls cannot starve it."""
    future: Future[T] = Future()
    context = copy_context()
    context.run(current_stop.set, stop or Stop())

    def job() -> None:
        try:
            future.set_result(context.run(fn, *args))
        except BaseException as error:
            future.set_exception(error)

    post(job)
    return future


def post(job: Callable[[], None]) -> None:
    """`spawn` for a job that needs no context, raises nothing, and is not waited for."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="handoffgraph", daemon=True).start()
    inbox.put(job)


def _work(inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        try:
            inbox.get(timeout=IDLE_SECONDS)()
        except queue.Empty:
            with suppress(ValueError):  # it was just claimed, and a job is on its way
                _idle.remove(inbox)
                if own := _thread.own:  # this closes the connections that were kept on its loop
                    own.loop.run_until_complete(own.loop.shutdown_asyncgens())
                return
        else:
            _idle.append(inbox)


async def wait(future: Future[T], timeout: float | None = None) -> bool:
    """Wait for `future` without ever cancelling it. Return whether it is done."""
    if future.done():
        return True
    if inline():
        with suppress(TimeoutError):
            future.exception(timeout)
        return future.done()
    loop = asyncio.get_running_loop()
    woken: asyncio.Future[None] = loop.create_future()
    future.add_done_callback(lambda _: wake([woken]))
    timer = None if timeout is None else loop.call_later(timeout, _resolve, [woken])
    try:
        await woken
    finally:
        if timer:
            timer.cancel()
    return future.done()


def wake(waiters: Iterable[asyncio.Future[None]]) -> None:
    """Resolve `waiters` from any thread, with one call to each of their loops."""
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for waiter in waiters:
        by_loop.setdefault(waiter.get_loop(), []).append(waiter)
    for loop, group in by_loop.items():
        _call_soon(loop, _resolve, group)


def wake_one(waiter: asyncio.Future[None]) -> None:
    """Resolve `waiter` from any thread. On its loop's own thread, that takes no system call."""
    if waiter.get_loop() is not _get_running_loop():
        _call_soon(waiter.get_loop(), _resolve, [waiter])
    elif not waiter.done():
        waiter.set_result(None)


def _resolve(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


async def wait_out(
    futures: Iterable[Future[Any] | asyncio.Task[Any]],
    patience: float | None = None,
    deadline: float | None = None,
) -> None:
    """Wait for all of `futures`, or until `deadline`. A cancellation takes effect afterwards.

    With `patience`, the deadline is that many seconds after the first cancellation.
    """
    cancelled = None
    for future in futures:
        while not future.done() and (left := seconds_until(deadline)) != 0:
            try:
                await (wait(future, left) if isinstance(future, Future) else _end_of(future, left))
            except asyncio.CancelledError as error:
                if cancelled is None and patience is not None:
                    deadline = time.monotonic() + patience
                cancelled = error
    if cancelled:
        raise cancelled


def seconds_until(deadline: float | None) -> float | None:
    """Return how long it is until a time on the monotonic clock, and 0 once that is past."""
    return None if deadline is None else max(deadline - time.monotonic(), 0)


def _end_of(task: asyncio.Task[Any], timeout: float | None) -> asyncio.Future[None]:
    """Something to await, whose cancellation leaves `task` alone."""
    loop = task.get_loop()
    ended = loop.create_future()
    task.add_done_callback(lambda _: _resolve([ended]))
    if timeout is not None:
        loop.call_later(timeout, _resolve, [ended])
    return ended


def _call_soon(loop: asyncio.AbstractEventLoop, fn: Callable[..., object], *args: Any) -> None:
    with suppress(RuntimeError):  # the loop has closed, so nobody waits
        loop.call_soon_threadsafe(fn, *args)


async def in_thread(fn: Callable[..., T], *args: Any) -> T:
    """Call sync code without blocking a loop. Inline, that is a plain call."""
    if inline():
        return fn(*args)
    stop = Stop()
    future = spawn(fn, *args, stop=stop)
    try:
        await wait(future)
    except asyncio.CancelledError:
        stop.set()  # the thread goes on, but any graph that it runs ends
        raise
    return future.result()


async def on_loop(work: Awaitable[T]) -> T:
    """Await something that needs an event loop."""
    if not inline():
        return await work
    stop = current_stop.get()
    if _get_running_loop() is None:
        return _block(work, stop)
    # This thread's loop is busy with us.
    return spawn(lambda: _block(work, stop), stop=stop).result()


def _block(work: Awaitable[T], stop: Stop) -> T:
    own = _thread.own = _thread.own or _OwnLoop()
    task = own.loop.create_task(until(stop, work))
    try:
        return own.loop.run_until_complete(task)
    finally:
        if not task.done():  # Ctrl-C: unwind as for any other cancellation
            task.cancel()
            own.loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
        _wind_down(own)


def _wind_down(own: _OwnLoop) -> None:
    """The loop stops with this call, so see to the tasks that still need it."""
    while left := asyncio.all_tasks(own.loop):
        if detached := left & _detached:
            _thread.own = None
            spawn(lambda: own.loop.run_until_complete(asyncio.wait(detached)))
            return
        # Dropped async generators, such as an HTTP client's, are closed by tasks of their own.
        closing = [task for task in left if "async_generator" in type(task.get_coro()).__name__]
        if not closing or own.loop.run_until_complete(asyncio.wait(closing, timeout=1))[1]:
            return


async def until(stop: Stop, work: Awaitable[T]) -> T:
    """Await `work`, cancelling it when `stop` is set from any thread."""
    token = current_stop.set(stop)
    task = None if inline() else asyncio.current_task()
    if task is None:
        try:
            return await work
        finally:
            current_stop.reset(token)
    watching, fired = True, False

    def cancel() -> None:
        nonlocal fired
        if watching and not fired:
            fired = task.cancel()

    def watcher() -> None:
        _call_soon(task.get_loop(), cancel)

    stop.watchers.add(watcher)
    if stop.stopped:
        watcher()
    try:
        return await work
    finally:
        watching = False
        stop.watchers.discard(watcher)
        current_stop.reset(token)
        if fired:
            task.uncancel()


def detach(coro: Coro[T]) -> asyncio.Task[T]:
    """Start a task on the running loop that outlives, and is not stopped with, its starter."""
    context = copy_context()
    context.run(current_stop.set, Stop())
    task = asyncio.get_running_loop().create_task(coro, context=context)
    _detached.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _detached.discard(task)
    if not task.cancelled():
        task.exception()  # or asyncio would log it as never retrieved


async def uncancellable(coro: Coro[T], patience: float | None = None) -> T:
    """Run `coro` to its end. A cancellation takes effect afterwards, or `patience` later."""
    if inline():
        return await until(Stop(), coro)
    task = detach(coro)
    await wait_out([task], patience)
    _detached.discard(task)
    return task.result()


async def together(jobs: list[Callable[[], Coro[T]]]) -> list[T]:
    """Run jobs concurrently. If any fail, stop the rest and raise the first failure in order."""
    if len(jobs) == 1:
        return [await jobs[0]()]
    return await on_loop(_together(jobs)) if jobs else []


async def _together(jobs: list[Callable[[], Coro[T]]]) -> list[T]:
    start = asyncio.get_running_loop().create_task
    tasks = [start(job()) for job in jobs]
    try:
        _, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        if running:
            await asyncio.wait(running, timeout=GRACE_SECONDS)
    finally:
        await wait_out([task for task in tasks if task.cancel()])
        errors = [error for task in tasks if not task.cancelled() and (error := task.exception())]
    if errors:
        raise errors[0]
    return [task.result() for task in tasks]


async def sleep(seconds: float) -> None:
    await on_loop(asyncio.sleep(seconds))


class Gate:
    """A first-come, first-served semaphore for any mix of threads and loops."""

    def __init__(self, room: int = 1) -> None:
        self._room = room
        self._lock = threading.Lock()
        self._queue: deque[Future[None]] = deque()

    @property
    def full(self) -> bool:
        return not self._room

    async def enter(self, waiting: Callable[[Future[None]], Coro[bool]] = wait) -> bool:
        """`waiting` waits for the turn that it is given, and returns False to give it up."""
        with self._lock:
            if self._room:
                self._room -= 1
                return True
            turn: Future[None] = Future()
            self._queue.append(turn)
        entered = False
        try:
            entered = await on_loop(waiting(turn))
        finally:
            if not entered:
                self._withdraw(turn)
        return entered

    def _withdraw(self, turn: Future[None]) -> None:
        with self._lock:
            if not turn.done():
                self._queue.remove(turn)
                return
        self.leave()

    def leave(self) -> None:
        with self._lock:
            if self._queue:
                self._queue.popleft().set_result(None)
            else:
                self._room += 1

    async def __aenter__(self) -> None:
        await self.enter()

    async def __aexit__(self, *_: object) -> None:
        self.leave()
