"""Turning a run that emits into an iterator, for sync and async readers."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future
from typing import Any

from .drivers import Coro, Stop, current_stop, detach, on_loop, run_sync, spawn, wait, wait_out

PATIENCE_SECONDS = 5.0
"""How long a run waits for an idle reader before it goes on alone, and so frees its thread."""

_END = object()


class Channel:
    """A queue from a run, on any of its threads, to one reader."""

    def __init__(self) -> None:
        self._items: deque[Any] = deque()
        self._lock = threading.Lock()
        self._more: Future[None] | None = None  # the reader waits on this
        self._read: Future[None] | None = None  # the run waits on this
        self._paced = True
        self._open = True

    def put(self, item: Any) -> None:
        with self._lock:
            if self._open:
                self._items.append(item)
            more, self._more = self._more, None
        if more:
            more.set_result(None)

    async def get(self) -> Any:
        while True:
            with self._lock:
                if self._items:
                    return self._items.popleft()
                more = self._more = Future()
                read, self._read, self._paced = self._read, None, True
            if read:
                read.set_result(None)
            await wait(more)

    async def caught_up(self) -> None:
        """Wait until the reader asks for more, so that a stream runs no further than it is read."""
        with self._lock:
            if self._more or not self._paced:
                return
            read = self._read = self._read or Future()
        if not await on_loop(wait(read, PATIENCE_SECONDS)):
            self._paced = False

    def close(self) -> None:
        self._open = False


Producer = Callable[[Channel], Coro[Any]]


async def _produce(producer: Producer, channel: Channel) -> None:
    try:
        await producer(channel)
    finally:
        channel.put(_END)


def iterate(producer: Producer, *, outlives: bool = False) -> Generator[Any, None, None]:
    """Yield what `producer` puts. Closing the iterator stops it, unless it `outlives` readers."""
    channel, stop = Channel(), Stop()
    running = spawn(run_sync, _produce(producer, channel), stop=stop)
    reader, outer = threading.current_thread(), current_stop.get()
    if not outlives:  # a reader inside a node blocks here, so its own stop must reach the producer
        outer.watchers.add(stop.set)
        if outer.stopped:
            stop.set()
    try:
        while (item := run_sync(channel.get())) is not _END:
            yield item
        running.result()
    finally:
        channel.close()
        if not outlives:
            outer.watchers.discard(stop.set)
            stop.set()
            # The collector may close us on the run's own thread, or after that has been frozen.
            if threading.current_thread() is reader and not sys.is_finalizing():
                running.exception()


async def aiterate(producer: Producer, *, outlives: bool = False) -> AsyncGenerator[Any, None]:
    """`iterate` for async readers."""
    channel = Channel()
    running: asyncio.Task[None] = detach(_produce(producer, channel))
    try:
        while (item := await channel.get()) is not _END:
            yield item
        await running
    finally:
        channel.close()
        if not outlives and running.cancel():
            await wait_out([running])
