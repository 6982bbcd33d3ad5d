"""One writer for each thread: a queue within this process, and a lease between processes."""

from __future__ import annotations

import logging
import os
import random
import threading
import time
import weakref
from concurrent.futures import Future
from contextvars import Context
from functools import partial

from ..concurrency import Coro, Gate, Stop, pace, sleep, spawn, wait
from ..errors import StoreError, ThreadBusyError
from ..logs import log
from .chain import Head
from .group_commit import Commit, Committer
from .store import EVICTOR, Append, Lease, Store

LEASE_SECONDS = 6.0
"""How long a dead holder keeps its thread."""
RENEW_SECONDS = 1.5
WATCH_SECONDS = 0.1
"""How often holders look for a cancel from another process."""


class Hold:
    """This process's hold on a thread.

    Attributes:
        lease: What keeps other processes out.
        gate: The queue of this process's runs for the thread, at the front of which we stand.
        head: Where the thread's chain ended when the lease was granted.
        stop: Set when someone cancels the present work or erases the thread.
        waited: Whether another run held the thread first.
    """

    __slots__ = ("_is_evicted", "_work", "gate", "head", "lease", "stop", "waited")

    def __init__(self, thread_id: str, gate: Gate, evicts: bool) -> None:
        owner = os.urandom(12).hex()
        if evicts:
            owner = EVICTOR + owner
        self.lease = Lease(thread_id, owner)
        self.gate = gate
        self.head = Head()
        self.stop = Stop()
        self.waited = False
        self._work: int | None = None
        self._is_evicted = False

    # These two run on different threads with no lock, so the order of their statements matters.

    def work_on(self, seq: int) -> None:
        """Say that the runs from now on are for what began at entry `seq`, such as a turn."""
        earlier = self._work
        self._work = seq
        if earlier not in (None, seq):
            self.stop = Stop()
            if self._is_evicted:
                self.stop.set()

    def ask_to_stop(self, work: int | None) -> None:
        """Stop the present work if it began at entry `work`. With None, stop any, and the next."""
        if work is None:
            self._is_evicted = True
        stop = self.stop
        if work in (None, self._work):
            stop.set()


class Leases:
    """Takes and gives up the threads of one store, and keeps the leases alive meanwhile."""

    def __init__(self, store: Store, committer: Committer) -> None:
        self._store = store
        self._committer = committer
        self._lock = threading.Lock()
        self._gates: weakref.WeakValueDictionary[str, Gate] = weakref.WeakValueDictionary()
        self._holds: dict[str, Hold] = {}
        self._watching = False

    async def take(self, thread_id: str, timeout: float, evict: bool = False) -> Hold:
        """Wait up to `timeout` for the thread. With `evict`, ask whoever holds it to stop."""
        deadline = time.monotonic() + timeout
        with self._lock:
            gate = self._gates.get(thread_id)
            if gate is None:
                gate = Gate()
                self._gates[thread_id] = gate
        waits = gate.full
        if evict:
            entered = await gate.enter(partial(self._evict_ahead, thread_id, deadline))
        else:
            entered = await gate.enter(partial(wait, timeout=timeout))
        if not entered:
            raise busy(thread_id, timeout)
        hold = Hold(thread_id, gate, evict)
        hold.waited = waits
        try:
            if not await self._acquire(hold, deadline, evict):
                raise busy(thread_id, timeout)
            self._keep(hold)
            if turn := pace():
                await turn
        except BaseException:
            self.abandon(hold)  # the store may grant the lease after we have stopped waiting
            raise
        return hold

    def _keep(self, hold: Hold) -> None:
        """Have a granted lease renewed, and watched for a cancel, until `drop`."""
        with self._lock:
            self._holds[hold.lease.thread_id] = hold
            if self._store.blocking and not self._watching:
                self._watching = True
                Context().run(spawn, self._watch)

    async def _acquire(self, hold: Hold, deadline: float, evict: bool) -> bool:
        """Ask the store for the lease until it is granted, or return False at the deadline."""
        delay = 0.002
        while True:
            head = await self._ask(hold)
            if head is not None:
                hold.head = head
                return True
            hold.waited = True
            if time.monotonic() >= deadline:
                return False
            if evict:
                await self.stop_holder(hold.lease.thread_id)
            await sleep(delay * random.uniform(0.5, 1.5))
            delay = min(2 * delay, 0.05)

    def _ask(self, hold: Hold) -> Coro[Head | None]:
        """Ask once for the lease. This gives the head, or None if refused."""
        operation = partial(self._store.acquire, hold.lease, LEASE_SECONDS)
        return self._committer.run(hold.lease.thread_id, operation)

    async def _evict_ahead(self, thread_id: str, deadline: float, turn: Future[None]) -> bool:
        """Stop each holder before our place in the queue, and none that came after it."""
        while not turn.done() and time.monotonic() < deadline:
            await self.stop_holder(thread_id)
            await wait(turn, WATCH_SECONDS)
        return turn.done()

    async def stop_holder(self, thread_id: str, work: int | None = None) -> None:
        """Ask whoever holds the thread now to stop, once: wholly, or only the given `work`."""
        if hold := self._holds.get(thread_id):
            hold.ask_to_stop(work)
        else:
            request = partial(self._store.request_cancel, thread_id, work)
            await self._committer.run(thread_id, request)

    def is_held(self, thread_id: str) -> bool:
        """Return whether a run in this process holds the thread."""
        return thread_id in self._holds

    def is_wanted(self, thread_id: str) -> bool:
        """Return whether a run in this process holds the thread, or is about to."""
        gate = self._gates.get(thread_id)
        return gate is not None and gate.full

    def drop(self, hold: Hold) -> None:
        """Let the next run in this process go on, once the lease is released."""
        self._holds.pop(hold.lease.thread_id, None)
        hold.gate.leave()

    def abandon(self, hold: Hold) -> Commit[bool] | None:
        """Release the lease without waiting, and `drop`. If the store is down, it runs out.

        Return the release if it is still to be done, for a caller that can wait for it.
        """
        release = None
        if self._store.blocking:
            nothing = Append([], keyed=False, release=True)
            operation = partial(self._store.append, hold.lease, nothing)
            release = self._committer.submit(hold.lease.thread_id, operation)
            self._committer.kick()
        else:
            self._store.renew([hold.lease], 0)
        self.drop(hold)
        return release

    def _watch(self) -> None:
        """Keep this process's leases alive, and pass cancels on, while it holds any."""
        renewed = time.monotonic()
        while True:
            time.sleep(WATCH_SECONDS)
            with self._lock:
                holds = {hold.lease: hold for hold in self._holds.copy().values()}
                if not holds:
                    self._watching = False
                    return
            try:
                if time.monotonic() - renewed > RENEW_SECONDS:
                    self._store.renew(list(holds), LEASE_SECONDS)
                    renewed = time.monotonic()
                for lease, work in self._store.cancelled().items():
                    if lease in holds:
                        holds[lease].ask_to_stop(work)
            except StoreError as error:
                log(logging.WARNING, "lease_renewal_failed", error=type(error).__name__)


def busy(thread_id: str, timeout: float) -> ThreadBusyError:
    """Return the error for a thread that was still held after `timeout`."""
    return ThreadBusyError(
        f"Thread {thread_id!r} is still held by another run after {timeout:g} s. "
        "Try again, cancel that run, or raise the saver's busy_timeout."
    )
