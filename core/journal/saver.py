"""What every saver offers, over any store."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self
from uuid import UUID

from ..concurrency.sync_async import in_thread, run_sync
from ..errors import InvalidInputError, LeaseLostError, RunCancelledError
from . import audit, export
from .audit import AuditEvent, Request
from .cache import Cache
from .chain import MAX_LABEL, Chain, Entry, Head, check_label
from .group_commit import Committer
from .leases import Leases
from .store import Append, Store, ThreadInfo
from .view import View
from .writer import Writer

Metadata = Mapping[str, Any]
MAX_KEY = 128


def thread_name(thread_id: object) -> str:
    return check_label(
        "The thread id", str(thread_id) if isinstance(thread_id, int | UUID) else thread_id
    )


def storable(metadata: Metadata) -> Metadata:
    """The items that a thread can be found by. A graph's config may carry any others."""
    kept = {}
    for key, value in metadata.items():
        with suppress(InvalidInputError):
            _indexed({key: value})
            kept[key] = value
    return kept


def _indexed(metadata: Metadata | None) -> dict[str, str]:
    if not isinstance(metadata or {}, Mapping):
        raise InvalidInputError(f"Metadata must be a dict, not {type(metadata).__name__}.")
    indexed = {}
    for key, value in (metadata or {}).items():
        try:
            text = json.dumps(value, sort_keys=True, allow_nan=False)
        except (TypeError, ValueError, RecursionError):
            text = ""
        if not 0 < len(text) <= MAX_LABEL:
            raise InvalidInputError(
                f"The metadata value for {key!r} must be JSON of at most {MAX_LABEL} characters."
            )
        if len(check_label("The metadata key", key)) > MAX_KEY:
            raise InvalidInputError(f"A metadata key has at most {MAX_KEY} characters.")
        indexed[key] = text
    return indexed


class Saver:
    """Keeps threads: the checkpoints of their graphs and their audit log, which are one journal.

    `busy_timeout` is how long a run waits for a thread that another holds. With `audit_key`, the
    chain is an HMAC, which nobody can rewrite without the key.
    """

    def __init__(
        self, store: Store, *, busy_timeout: float = 60, audit_key: str | bytes | None = None
    ) -> None:
        if audit_key is not None and not audit_key:
            raise InvalidInputError("audit_key is empty. Give a secret, or None for a plain chain.")
        self.store, self.busy_timeout = store, busy_timeout
        self._key = audit_key
        self.cache = Cache()
        self.committer = Committer(store)
        self.leases = Leases(store, self.committer)

    def threads(
        self, where: Metadata | None = None, *, after: str | None = None, limit: int = 100
    ) -> list[ThreadInfo]:
        """A page of the threads whose metadata has all of `where`, by id, past the id `after`."""
        return self._page(where, False, after, limit)

    def thread(self, thread_id: str) -> ThreadInfo | None:
        """One thread, or None if it has no entries."""
        return next(iter(self.store.threads({}, False, "", 1, thread_name(thread_id))), None)

    def exists(self, thread_id: str) -> bool:
        """Whether there is such a thread, even an erased one or one with no entries yet.

        Before its first entry, a thread may have metadata, a run, or a message for a worker.
        """
        name = thread_name(thread_id)
        return self.leases.is_held(name) or self.store.exists(name)

    def claim(self, thread_id: str, key: str, value: Any) -> bool:
        """Set one item of a new thread's metadata, and return whether the item is now `value`.

        The first caller wins, in any process. A thread that began without the item never gets it.
        """
        return run_sync(self.aclaim(thread_id, key, value))

    async def aclaim(self, thread_id: str, key: str, value: Any) -> bool:
        name, text = thread_name(thread_id), _indexed({key: value})[key]
        return await self.committer.run(name, partial(self.store.claim, name, key, text))

    def pending(
        self, where: Metadata | None = None, *, after: str | None = None, limit: int = 100
    ) -> list[Request]:
        """The pauses of up to `limit` threads, by thread id, past the thread id `after`."""
        found: list[Request] = []
        while not found and (page := self._page(where, True, after, limit)):
            for thread in page:
                after, view = thread.thread_id, self.read(thread.thread_id)
                with view.lock:
                    found += [
                        audit.to_request(after, n, view.pool, audit.ANY) for n in view.pauses()
                    ]
        return found

    def _page(
        self, where: Metadata | None, paused: bool, after: str | None, limit: int
    ) -> list[ThreadInfo]:
        if not isinstance(limit, int) or limit < 1:
            raise InvalidInputError("limit must be a whole number, 1 or more.")
        start = "" if after is None else thread_name(after)
        return self.store.threads(_indexed(where), paused, start, min(limit, 2**62))

    def audit(self, thread_id: str, *, content: bool = False) -> list[AuditEvent]:
        """Everything that happened in a thread, in order. It is not checked: `verify` does that."""
        return list(audit.events(self.store.read(thread_name(thread_id), 0)[0], content))

    def verify(self, thread_id: str, head: str | None = None) -> str:
        """Check the whole chain and return its head. A `head` kept from earlier must be in it."""
        chain = Chain(thread_name(thread_id), self._key)
        entries, end = self.store.read(chain.thread_id, 0)
        verified = chain.verify(entries, end, head)
        chain.check_content(entries)
        return verified

    def export(self, thread_id: str) -> str:
        """The thread's chain as JSON, with no content. `verify_export` checks it offline."""
        name = thread_name(thread_id)
        entries, head = self.store.read(name, 0)
        if not head.seq:
            raise InvalidInputError(f"Thread {name!r} has no entries. Check the id and the store.")
        return export.dump(name, entries, head)

    def erase(self, thread_id: str, *, actor: str | None = None) -> None:
        """Destroy a thread's content and metadata, stopping its run. The chain still verifies.

        An id that names no thread raises, or a misspelt one would pass for an erasure. Erasing a
        thread again is allowed.
        """
        who = "" if actor is None else check_label("The actor", actor)
        if not self.exists(thread_id):
            raise InvalidInputError(
                f"There is no thread {thread_id!r}, so nothing was erased. "
                "Check the id and the store."
            )
        run_sync(self._erase(Chain(thread_name(thread_id), self._key), who))
        self.store.scrub()

    async def _erase(self, chain: Chain, actor: str) -> None:
        hold = await self.leases.take(chain.thread_id, self._patience, {}, evict=True)
        try:
            chain.check_key(hold.head)
            entries, head = self.store.read(chain.thread_id, 0)
            chain.check_same_key(entries)
            digests = [(entry.seq, entry.digest) for entry in entries if entry.content is not None]
            mark = [chain.seal(head.seq + 1, head.hash, "erase", "", "", actor, {})]
            batch = Append(mark if head.seq else [], bool(self._key), paused=False, release=True)
            if not await self.committer.run(
                chain.thread_id, partial(self.store.erase, hold.lease, digests, batch), True
            ):
                raise LeaseLostError(f"Thread {chain.thread_id!r} was taken over. Erase it again.")
        except BaseException:
            self.leases.abandon(hold)
            raise
        self.cache.forget(chain.thread_id)
        self.leases.drop(hold)

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # What follows is for the engine.

    @property
    def _patience(self) -> float:
        """How long to wait for a holder that was told to stop: its tools may have to finish."""
        return max(self.busy_timeout, 60)

    async def open(self, thread_id: str, metadata: Metadata | None, evict: bool = False) -> Writer:
        """Hold a thread for writing."""
        timeout = self._patience if evict else self.busy_timeout
        began, indexed = time.time_ns() // 1000, _indexed(metadata)
        hold = await self.leases.take(thread_id, timeout, indexed, evict)
        try:
            chain = Chain(thread_id, self._key)
            chain.check_key(hold.head)
            view = self.cache.get(thread_id) or View()
            if view.hash != hold.head.hash:
                view = await self.aread(thread_id)
            if hold.waited and view.erased > began and not evict:
                raise RunCancelledError(f"Thread {thread_id!r} was erased while this run waited.")
            if hold.waited and indexed:
                await self.leases.ask(hold, indexed)
            self.cache.keep(thread_id, view)
            return Writer(self, hold, view, chain)
        except BaseException:
            self.leases.abandon(hold)
            raise

    async def aread(self, thread_id: str) -> View:
        return (
            await in_thread(self.read, thread_id) if self.store.blocking else self.read(thread_id)
        )

    def read(self, thread_id: str) -> View:
        """The thread as it stands. Use the view under its lock: a run may be adding to it."""
        view = self.cache.get(thread_id) or View()
        if view.held:
            return view
        known, tip = view.seq, view.hash
        entries, head = self.store.read(thread_id, max(known - 1, 0))
        if known and not view.held and not (entries and entries[0].hash == tip):
            view = View()  # the store was restored from a backup, so what we hold is void
            entries, head = self.store.read(thread_id, 0)
        with view.lock:
            if view.held:
                return view
            entries = [entry for entry in entries if entry.seq > view.seq]
            try:
                self._catch_up(
                    view, Chain(thread_id, self._key if head.keyed else None), entries, head
                )
            except BaseException:
                self.cache.forget(thread_id)
                raise
        if view.seq and not ((cached := self.cache.get(thread_id)) and cached.held):
            self.cache.keep(thread_id, view)
        return view

    def _catch_up(self, view: View, chain: Chain, entries: list[Entry], head: Head) -> None:
        if chain.key or not head.keyed:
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
