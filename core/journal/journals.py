"""The engine's side of a saver: reading a thread, holding it for writing, and erasing it."""

from __future__ import annotations

import time
from functools import partial

from ..concurrency import in_thread
from ..errors import LeaseLostError, RunCancelledError
from .cache import Cache
from .chain import Chain, Entry, Head
from .group_commit import Committer
from .leases import Leases
from .metadata import Metadata, to_index
from .store import Append, Store
from .view import View
from .writer import Writer

EVICTION_SECONDS = 60
"""The least time to wait for a holder that was told to stop: its tools may have to finish."""


class Journals:
    """The journals of one store's threads, with the cache, commits and leases that they share."""

    def __init__(self, store: Store, busy_timeout: float, audit_key: str | bytes | None) -> None:
        self.store = store
        self.busy_timeout = busy_timeout
        self.audit_key = audit_key
        self.cache = Cache()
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
            view = self.cache.get(thread_id)
            if view is None:
                view = View()
            if view.hash != hold.head.hash:
                view = await self.aread(thread_id)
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

    async def aread(self, thread_id: str) -> View:
        """The async form of `read`."""
        if self.store.blocking:
            return await in_thread(self.read, thread_id)
        return self.read(thread_id)

    def read(self, thread_id: str) -> View:
        """Return the thread as it stands, reading only the entries that the cache lacks.

        Use the view under its lock, since a run may be adding to it.

        Raises:
            AuditError: An entry is damaged or missing.
        """
        view = self.cache.get(thread_id)
        if view is None:
            view = View()
        if view.held:
            return view

        last_seq = view.seq
        last_hash = view.hash
        # The last entry that we know is read again, to see that the store still has it.
        entries, head = self.store.read(thread_id, max(last_seq - 1, 0))
        continues = bool(entries) and entries[0].hash == last_hash
        if last_seq and not view.held and not continues:
            view = View()  # the store was restored from a backup, so what we hold is void
            entries, head = self.store.read(thread_id, 0)

        with view.lock:
            if view.held:
                return view
            new_entries = [entry for entry in entries if entry.seq > view.seq]
            try:
                chain = Chain(thread_id, self.audit_key if head.keyed else None)
                _catch_up(view, chain, new_entries, head)
            except BaseException:
                self.cache.forget(thread_id)
                raise

        if view.seq:
            cached = self.cache.get(thread_id)
            if cached is None or not cached.held:
                self.cache.keep(thread_id, view)
        return view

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


def _catch_up(view: View, chain: Chain, entries: list[Entry], head: Head) -> None:
    """Check the entries that follow the view's last, and fold them in."""
    if chain.key or not head.keyed:  # without its key, a keyed thread is read with links unchecked
        chain.check(entries, view.seq, view.hash)
    if entries or view.seq < head.seq:
        chain.check_end(entries, head)
        chain.check_content(entries)
    for entry in entries:
        try:
            view.fold(entry, entry.parse())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise chain.broken(entry.seq, "cannot be read") from None
    view.committed = view.seq
