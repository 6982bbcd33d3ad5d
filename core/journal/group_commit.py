"""Group commit: jobs from many threads and tasks share one transaction.

The jobs of one thread keep their order.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from functools import partial
from operator import attrgetter
from typing import Any, Generic, TypeVar

from ..concurrency.sync_async import inline, post, wake
from ..errors import StoreError
from .store import Store

T = TypeVar("T")

MAX_BATCH = 256
"""Jobs in one transaction. It bounds how long other processes wait for the lock."""
_CUT_SHORT = "A commit was cut short."


class Commit(Generic[T]):
    """A queued job. Unlike a `Future`, it has no lock, and a whole batch wakes a loop once."""

    __slots__ = ("done", "durable", "error", "job", "result", "thread_id", "waiters")
    result: T

    def __init__(self, thread_id: str, job: partial[T], durable: bool) -> None:
        self.thread_id, self.job, self.durable = thread_id, job, durable
        self.done = False
        self.error: Exception | None = None
        self.waiters: list[asyncio.Future[None]] = []


class Committer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queue: deque[Commit[Any]] = deque()
        self._committing = threading.Lock()
        self._draining = threading.Lock()
        self._kicked = False

    def submit(self, thread_id: str, job: partial[T], durable: bool = False) -> Commit[T]:
        """Queue a job. Someone must then call `finish` or `kick`."""
        commit = Commit(thread_id, job, durable)
        self._queue.append(commit)
        return commit

    async def finish(self, commit: Commit[T], *, cancellable: bool = True) -> T:
        """A sync caller commits for itself, which saves two thread switches."""
        cancelled = None
        while not commit.done:
            if inline():
                self._commit(commit)
                continue
            try:
                await self._wait(commit)
            except asyncio.CancelledError as error:
                if cancellable:
                    raise
                cancelled = error
        if failure := cancelled or commit.error:
            raise failure
        return commit.result

    async def _wait(self, commit: Commit[T]) -> None:
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        commit.waiters.append(waiter)
        if not commit.done:  # `done` is set before the waiters are read, so none is missed
            loop.call_soon(self.kick)  # once every task that is ready has queued its job too
            await waiter

    async def run(self, thread_id: str, job: partial[T], durable: bool = False) -> T:
        if not self._store.blocking:
            return self._store.transact([job], durable)[0]  # type: ignore[no-any-return]
        return await self.finish(self.submit(thread_id, job, durable))

    def kick(self) -> None:
        """Have a worker thread commit all that is queued by now."""
        self._kicked = True
        if self._draining.acquire(blocking=False):
            post(self._drain)

    def _drain(self) -> None:
        try:
            while self._kicked:
                self._kicked = False
                # Later jobs wait for their own kick. Chasing them makes for tiny transactions.
                for commit in self._queue.copy():
                    while not commit.done:
                        self._commit(commit)
        finally:
            self._draining.release()
            if self._kicked:  # between the last look and the release
                self.kick()

    def _commit(self, wanted: Commit[Any]) -> None:
        with self._committing:
            if wanted.done:
                return
            if not self._queue:  # Ctrl-C came just as it was taken off
                wanted.error, wanted.done = StoreError(_CUT_SHORT), True
                return
            batch: list[Commit[Any]] = []
            try:
                while self._queue and len(batch) < MAX_BATCH:
                    batch.append(self._queue.popleft())
                batch.sort(key=attrgetter("thread_id"))  # all lock rows in one order: no deadlock
                jobs, durable = [each.job for each in batch], any(each.durable for each in batch)
                for commit, result in zip(batch, self._store.transact(jobs, durable), strict=True):
                    commit.result = result
            except BaseException as error:
                failure = error if isinstance(error, Exception) else StoreError(_CUT_SHORT)
                for commit in batch:
                    commit.error = failure
                if failure is not error:
                    raise
            finally:
                for commit in batch:
                    commit.done = True
                wake([waiter for commit in batch for waiter in commit.waiters])
