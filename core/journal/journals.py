"""The engine's side of a saver: reading a thread, holding it for writing, and erasing it."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial

from ..clock import Time
from ..concurrency import after_fork, in_thread, sleep
from ..errors import LeaseLostError, RunCancelledError, ThreadBusyError
from . import status
from .cache import Cache
from .chain import Chain
from .group_commit import Committer
from .leases import Leases, busy
from .listing import Indexed
from .loading import Loader
from .metadata import Metadata, RunMetadata, check_unchanged, to_index
from .store import Append, Store
from .view_status import standing_of
from .writer import Writer

_CLAIM_SECONDS = 0.05
"""How long a claim waits for a thread, before it looks whether the holder has settled it."""
EVICTION_SECONDS = 60
"""The least time to wait for a holder that was told to stop: its tools may have to finish."""


class Journals(Loader):
    """The journals of one store's threads, with the cache, commits and leases that they share."""

    def __init__(
        self, store: Store, busy_timeout: float, audit_key: str | bytes | None, time: Time
    ) -> None:
        super().__init__(store, audit_key)
        self.time = time
        self.busy_timeout = busy_timeout
        self._begin()
        after_fork(self._begin)

    def _begin(self) -> None:
        """Start with no thread held or cached. A forked child does too: those are its parent's."""
        self.cache = Cache()
        self.committer = Committer(self.store)
        self.leases = Leases(self.store, self.committer)

    async def open(self, thread_id: str, metadata: Metadata | None, evict: bool = False) -> Writer:
        """Wait for a thread, add `metadata` to its own, and return its only writer.

        With `evict`, whoever holds the thread is told to stop.

        Raises:
            ThreadBusyError: Another run still holds the thread after `busy_timeout`.
            RunCancelledError: The thread was erased during the wait.
            InvalidInputError: `metadata` would change a value, and is no `RunMetadata`.
            AuditError: The thread is damaged, or was written with another audit key.
        """
        timeout = self._eviction_timeout() if evict else self.busy_timeout
        given = to_index(metadata)
        writer = await self._take(thread_id, timeout, evict)
        if not given:
            return writer
        stored = writer.view.metadata or {}
        if not given.items() <= stored.items():
            try:
                if not isinstance(metadata, RunMetadata):
                    check_unchanged(thread_id, stored, given)
                writer.set_metadata(stored | given)
            except BaseException:
                await writer.close()
                raise
        return writer

    async def _take(self, thread_id: str, timeout: float, evict: bool = False) -> Writer:
        began = self.time.stamp_ns() // 1000
        hold = await self.leases.take(thread_id, timeout, evict)
        try:
            chain = Chain(thread_id, self.audit_key, self.time)
            chain.check_key(hold.head)
            view = await self.view_at(thread_id, hold.head)
            if hold.waited and view.erased > began and not evict:
                raise RunCancelledError(f"Thread {thread_id!r} was erased while this run waited.")
            inherited = None
            if hold.head.inherited and view.metadata is None:
                inherited = await self.indexed(thread_id)
            self.cache.keep(thread_id, view)
            writer = Writer(hold, view, chain, self.store, self.committer, self.leases, self.cache)
        except BaseException:
            self.leases.abandon(hold)
            raise
        if inherited:
            writer.set_metadata(inherited.metadata, name="inherited")
        return writer

    async def indexed(self, thread_id: str) -> Indexed:
        """Return what the index holds for a thread, without blocking an event loop."""
        if self.store.blocking:
            found = await in_thread(self.store.indexed, thread_id)
        else:
            found = self.store.indexed(thread_id)
        return found or Indexed(thread_id, {})

    def _eviction_timeout(self) -> float:
        return max(self.busy_timeout, EVICTION_SECONDS)

    async def stop_work(
        self, thread_id: str, work: int, is_open: Callable[[], Awaitable[bool]]
    ) -> None:
        """Stop what began at entry `work`, and nothing else. Wait until it is closed, or not held.

        Raises:
            ThreadBusyError: Its holder did not let go of the thread in time.
        """
        timeout = self._eviction_timeout()
        deadline = time.monotonic() + timeout
        delay = 0.002
        while await is_open() and await self._is_held(thread_id):
            if time.monotonic() > deadline:
                raise busy(thread_id, timeout)
            await self.leases.stop_holder(thread_id, work)
            await sleep(delay)
            delay = min(2 * delay, 0.05)

    async def _is_held(self, thread_id: str) -> bool:
        return self.leases.is_wanted(thread_id) or (await self.indexed(thread_id)).running

    async def claim(self, thread_id: str, items: dict[str, str]) -> bool:
        """Set the unset items of a new thread's metadata, and return whether it has them all."""
        deadline = time.monotonic() + self.busy_timeout
        while True:
            found = await self.indexed(thread_id)
            if not _can_add(items, found.metadata) or found.status != status.NEW:
                return items.items() <= found.metadata.items()
            try:
                writer = await self._take(thread_id, _CLAIM_SECONDS)
                break
            except ThreadBusyError:
                if time.monotonic() > deadline:
                    raise busy(thread_id, self.busy_timeout) from None
        try:
            stored = writer.view.metadata or {}
            with writer.view.lock:
                current, _ = standing_of(writer.view, thread_id)
            if not _can_add(items, stored) or current != status.NEW:
                return items.items() <= stored.items()
            writer.set_metadata(stored | items)
            return True
        finally:
            await writer.close()

    async def update_metadata(
        self, thread_id: str, items: dict[str, str], remove: Collection[str], actor: str
    ) -> None:
        """Wait for the thread, and record its metadata with `items` and without `remove`."""
        writer = await self._take(thread_id, self.busy_timeout)
        try:
            stored = writer.view.metadata or {}
            kept = {key: text for key, text in stored.items() if key not in remove}
            if kept | items != stored:
                writer.set_metadata(kept | items, actor)
        finally:
            await writer.close()

    async def erase(
        self,
        thread_id: str,
        actor: str,
        is_due: Callable[[], bool] | None = None,
        evict: bool = True,
    ) -> bool:
        """Destroy the thread's content, append an `erase` entry, and return whether it did.

        A thread that has no entries gets none.

        Args:
            thread_id: The thread's id.
            actor: Who erases it, or empty.
            is_due: Asked once the thread is held, when nobody can write to it. It may call it off.
            evict: Whether to stop the thread's run. Otherwise a held thread is left as it is.
        """
        chain = Chain(thread_id, self.audit_key, self.time)
        try:
            hold = await self.leases.take(
                thread_id, self._eviction_timeout() if evict else 0, evict
            )
        except ThreadBusyError:
            if evict:
                raise
            return False
        try:
            if is_due and not is_due():
                self.leases.abandon(hold)
                return False
            chain.check_key(hold.head)
            operation = partial(self.store.erase, hold.lease, *self._erasure(chain, actor))
            if not await self.committer.run(thread_id, operation, durable=True):
                raise LeaseLostError(f"Thread {thread_id!r} was taken over. Erase it again.")
        except BaseException:
            self.leases.abandon(hold)
            raise
        self.cache.forget(thread_id)
        self.leases.drop(hold)
        return True

    def _erasure(self, chain: Chain, actor: str) -> tuple[list[tuple[int, bytes]], Append]:
        """Return the digests and the batch that `Store.erase` takes."""
        entries, head = self.store.read(chain.thread_id, 0)
        chain.check_same_key(entries)
        digests = [(entry.seq, entry.digest) for entry in entries if entry.content is not None]
        keyed = bool(self.audit_key)
        if not head.seq:
            return digests, Append([], keyed, release=True)
        mark = chain.seal(head.seq + 1, head.hash, "erase", "", "", actor, {"metadata": {}})
        return digests, Append([mark], keyed, status.ERASED, release=True, metadata={}, inbox=())


def _can_add(items: dict[str, str], stored: Mapping[str, str]) -> bool:
    """Return whether some of these items are not stored, and none is with another value."""
    agrees = all(stored.get(key, text) == text for key, text in items.items())
    return agrees and not items.keys() <= stored.keys()
