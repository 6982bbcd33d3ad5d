"""Turning the chunks of a run into an iterator, for sync and async readers."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future
from functools import partial
from typing import Any

from .detached import detach
from .event_loops import on_loop
from .stopping import Stop, current_stop
from .sync_calls import Coro, run_sync
from .waiting import wait, wait_out
from .wakeups import wake_one
from .worker_threads import spawn

PATIENCE_SECONDS = 5.0
"""How long a run waits for an idle reader before it goes on alone, and so frees its thread."""

_END = object()


class Channel:
    """A queue from a run, on any of its threads, to one reader. Every token passes through here."""

    def __init__(self) -> None:
        self._items: deque[Any] = deque()
        self._lock = threading.Lock()
        self._wake_reader: Callable[[], object] | None = None  # set while the reader waits
        self._read: Future[None] | None = None  # the run waits on this
        self._paced = True
        self._open = True
        self._bell = threading.Lock()  # held until there is more for a sync reader
        self._bell.acquire()

    def put(self, item: Any) -> None:
        """Add an item, unless the channel is closed, and wake the reader if it waits."""
        with self._lock:
            if self._open:
                self._items.append(item)
            wake_reader = self._wake_reader
            self._wake_reader = None
        if wake_reader:
            wake_reader()

    def get(self) -> Any:
        """Block until there is an item, and return it."""
        while not self._items:
            if self._must_wait(self._bell.release):
                self._bell.acquire()
        return self._items.popleft()

    async def aget(self, loop: asyncio.AbstractEventLoop) -> Any:
        """Wait for an item, and return it. The async form of `get`, for a reader on `loop`."""
        while not self._items:
            woken = loop.create_future()
            if self._must_wait(partial(wake_one, woken)):
                await woken
        return self._items.popleft()

    def _must_wait(self, wake_reader: Callable[[], object]) -> bool:
        """Return whether there is still no item. If so, the run goes on, and wakes the reader."""
        with self._lock:
            if self._items:
                return False
            self._wake_reader = wake_reader
            self._paced = True
            read = self._read
            self._read = None
        if read:
            read.set_result(None)
        return True

    async def caught_up(self) -> None:
        """Wait until the reader asks for more, so that a stream runs no further than it is read."""
        with self._lock:
            if self._wake_reader or not self._paced:
                return
            if self._read is None:
                self._read = Future()
            read = self._read
        if not await on_loop(wait(read, PATIENCE_SECONDS)):
            self._paced = False

    def close(self) -> None:
        """Drop all further items, since the reader has left."""
        self._open = False


Producer = Callable[[Channel], Coro[Any]]


async def _produce(producer: Producer, channel: Channel) -> None:
    try:
        await producer(channel)
    finally:
        channel.put(_END)


def iterate(producer: Producer, *, outlives: bool = False) -> Generator[Any, None, None]:
    """Yield what `producer` puts. Closing the iterator stops it, unless it `outlives` readers."""
    channel = Channel()
    stop = Stop()
    running = spawn(run_sync, _produce(producer, channel), stop=stop)
    reader = threading.current_thread()
    outer = current_stop.get()
    if not outlives:  # a reader inside a node blocks here, so its own stop must reach the producer
        outer.watchers.add(stop.set)
        if outer.stopped:
            stop.set()
    try:
        while (item := channel.get()) is not _END:
            yield item
        running.result()
    finally:
        channel.close()
        if not outlives:
            outer.watchers.discard(stop.set)
            stop.set()
            # The collector may close us on the run's own thread, or after that has been frozen.
            if threading.current_thread() is reader and not sys.is_finalizing():
                running.exception()  # waits for the producer to end


async def aiterate(producer: Producer, *, outlives: bool = False) -> AsyncGenerator[Any, None]:
    """Yield what `producer` puts. The async form of `iterate`."""
    channel = Channel()
    running: asyncio.Task[None] = detach(_produce(producer, channel))
    loop = running.get_loop()
    try:
        while (item := await channel.aget(loop)) is not _END:
            yield item
        await running
    finally:
        channel.close()
        if not outlives and running.cancel():
            await wait_out([running])
