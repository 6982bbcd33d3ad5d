"""Group commit: operations from many threads and tasks share one transaction.

The operations of one thread keep their order.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from functools import partial
from operator import attrgetter
from typing import Any, Generic, TypeVar

from ..concurrency import after_crowd, after_fork, inline, post, wake
from ..errors import StoreError
from .store import Store

T = TypeVar("T")

MAX_BATCH = 256
"""Operations in one transaction. It bounds how long other processes wait for the lock."""
_THREAD_ID = attrgetter("thread_id")
_DURABLE = attrgetter("durable")
_CUT_SHORT = "A commit was cut short."
_INHERITED = (
    "This run began before the process forked, so only the parent can go on with it. "
    "Start a new run in the child."
)


class Commit(Generic[T]):
    """A queued operation. Unlike a `Future`, it has no lock, and a batch wakes a loop once."""

    __slots__ = ("done", "durable", "error", "operation", "result", "thread_id", "waiters")
    result: T

    def __init__(self, thread_id: str, operation: partial[T], durable: bool) -> None:
        self.thread_id = thread_id
        self.operation = operation
        self.durable = durable
        self.done = False
        self.error: Exception | None = None
        self.waiters: list[asyncio.Future[None]] = []


class Committer:
    """Queues the operations for one store, and runs them in batches, one transaction at a time.

    In a forked child it refuses them all, since they would act under the parent's leases. The child
    makes a committer of its own.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queue: deque[Commit[Any]] = deque()
        self._committing = threading.Lock()
        self._draining = threading.Lock()
        self._kicked = False
        self._inherited = False
        after_fork(self._refuse_all)

    def _refuse_all(self) -> None:
        self._inherited = True
        self._committing = threading.Lock()
        self._draining = threading.Lock()

    def submit(self, thread_id: str, operation: partial[T], durable: bool = False) -> Commit[T]:
        """Queue an operation. Someone must then call `finish` or `kick`."""
        commit = Commit(thread_id, operation, durable)
        self._queue.append(commit)
        return commit

    async def finish(self, commit: Commit[T], *, cancellable: bool = True) -> T:
        """Wait until a submitted operation is committed, and return its result or raise its error.

        A sync caller commits for itself, which saves two thread switches. If the wait is not
        `cancellable`, a cancellation is raised only once the operation is done.
        """
        cancelled = None
        while not commit.done:
            if inline():
                self._commit(commit)
                continue
            try:
                await self._waiter(commit)
            except asyncio.CancelledError as error:
                if cancellable:
                    raise
                cancelled = error
        if cancelled:
            raise cancelled
        if commit.error:
            raise commit.error
        return commit.result

    def _waiter(self, commit: Commit[T]) -> asyncio.Future[None]:
        """Return a future that is resolved once a worker thread has committed the operation."""
        waiter = asyncio.get_running_loop().create_future()
        commit.waiters.append(waiter)
        if commit.done:  # `done` is set before the waiters are read, so none is missed
            waiter.set_result(None)
        else:  # beside a busy loop, a worker would fight it for the GIL at every statement
            after_crowd(self.kick)
        return waiter

    async def run(self, thread_id: str, operation: partial[T], durable: bool = False) -> T:
        """Commit one operation and return its result. Only a blocking store needs the queue."""
        if not self._store.blocking:
            result: T = self._store.transact([operation], durable)[0]
            return result
        return await self.finish(self.submit(thread_id, operation, durable))

    def kick(self) -> None:
        """Have a worker thread commit all that is queued by now."""
        self._kicked = True
        if self._draining.acquire(blocking=False):
            post(self._drain)

    def _drain(self) -> None:
        try:
            while self._kicked:
                self._kicked = False
                for commit in self._queue.copy():
                    while not commit.done:
                        self._commit(commit)
        finally:
            self._draining.release()
            if self._kicked:  # between the last look and the release
                self.kick()

    def _commit(self, wanted: Commit[Any]) -> None:
        """Run the next batch of the queue, unless `wanted` is done by the time it is our turn."""
        with self._committing:
            if wanted.done:
                return
            if not self._queue:  # Ctrl-C came just as it was taken off
                wanted.error = StoreError(_CUT_SHORT)
                wanted.done = True
                return
            batch: list[Commit[Any]] = []
            try:
                while self._queue and len(batch) < MAX_BATCH:
                    batch.append(self._queue.popleft())
                self._transact(batch)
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

    def _transact(self, batch: list[Commit[Any]]) -> None:
        if self._inherited:
            raise StoreError(_INHERITED)
        batch.sort(key=_THREAD_ID)  # neighbours in the index are written together
        operations = [commit.operation for commit in batch]
        durable = any(map(_DURABLE, batch))
        results = self._store.transact(operations, durable)
        for commit, result in zip(batch, results, strict=True):
            if isinstance(result, Exception):
                commit.error = result
            else:
                commit.result = result
