"""The engine's side of a saver: reading a thread, holding it for writing, and erasing it."""

from __future__ import annotations

import time
from functools import partial

from ..errors import LeaseLostError, RunCancelledError
from .chain import Chain
from .group_commit import Committer
from .leases import Leases
from .loading import Loader
from .metadata import Metadata, to_index
from .store import Append, Store
from .writer import Writer

EVICTION_SECONDS = 60
"""The least time to wait for a holder that was told to stop: its tools may have to finish."""


class Journals(Loader):
    """The journals of one store's threads, with the cache, commits and leases that they share."""

    def __init__(self, store: Store, busy_timeout: float, audit_key: str | bytes | None) -> None:
        super().__init__(store, audit_key)
        self.busy_timeout = busy_timeout
        self.committer = Committer(store)
        self.leases = Leases(store, self.committer)

    async def open(self, thread_id: str, metadata: Metadata | None, evict: bool = False) -> Writer:
        """Wait for a thread, merge `metadata` into its own, and return its only writer.

        With `evict`, whoever holds the thread is told to stop.

        Raises:
            ThreadBusyError: Another run still holds the thread after `busy_timeout`.
            RunCancelledError: The thread was erased during the wait.
            AuditError: The thread is damaged, or was written with another audit key.
        """
        timeout = self._eviction_timeout() if evict else self.busy_timeout
        began = time.time_ns() // 1000
        indexed = to_index(metadata)
        hold = await self.leases.take(thread_id, timeout, indexed, evict)
        try:
            chain = Chain(thread_id, self.audit_key)
            chain.check_key(hold.head)
            view = await self.view_at(thread_id, hold.head)
            if hold.waited:
                if view.erased > began and not evict:
                    raise RunCancelledError(
                        f"Thread {thread_id!r} was erased while this run waited."
                    )
                if indexed:  # `take` left it out, in case of such an erasure
                    await self.leases.ask(hold, indexed)
            self.cache.keep(thread_id, view)
            return Writer(hold, view, chain, self.store, self.committer, self.leases, self.cache)
        except BaseException:
            self.leases.abandon(hold)
            raise

    def _eviction_timeout(self) -> float:
        return max(self.busy_timeout, EVICTION_SECONDS)

    async def erase(self, thread_id: str, actor: str) -> None:
        """Stop the thread's run, destroy its content, and append an `erase` entry.

        A thread that has no entries gets none.
        """
        chain = Chain(thread_id, self.audit_key)
        hold = await self.leases.take(thread_id, self._eviction_timeout(), {}, evict=True)
        try:
            chain.check_key(hold.head)
            entries, head = self.store.read(thread_id, 0)
            chain.check_same_key(entries)
            digests = [(entry.seq, entry.digest) for entry in entries if entry.content is not None]
            marks = []
            if head.seq:
                marks.append(chain.seal(head.seq + 1, head.hash, "erase", "", "", actor, {}))
            batch = Append(marks, bool(self.audit_key), paused=False, release=True)
            operation = partial(self.store.erase, hold.lease, digests, batch)
            if not await self.committer.run(thread_id, operation, durable=True):
                raise LeaseLostError(f"Thread {thread_id!r} was taken over. Erase it again.")
        except BaseException:
            self.leases.abandon(hold)
            raise
        self.cache.forget(thread_id)
        self.leases.drop(hold)
