"""A store in this process's memory."""

from __future__ import annotations

import heapq
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..journal.chain import Entry, Head
from ..journal.records import to_time
from ..journal.saver import Saver
from ..journal.store import Append, Lease, ThreadInfo


@dataclass(slots=True)
class _Thread:
    entries: list[tuple[Any, ...]] = field(default_factory=list)
    """Plain tuples, which the garbage collector stops visiting. It never does that for `Entry`."""
    snapshots: tuple[int, ...] = ()
    """The `seq` of each snapshot that has content."""
    metadata: dict[str, str] = field(default_factory=dict)
    head: Head = field(default_factory=Head)
    paused: bool = False
    erased: bool = False


class MemoryStore:
    """A `Store` in a dict.

    It keeps no leases: only one saver reaches it, and that saver's own queue keeps writers apart.

    Args:
        threads_of: Another store whose threads this one shares, as a process that starts after a
            crash shares the database of the one before.
    """

    blocking = False

    def __init__(self, threads_of: MemoryStore | None = None) -> None:
        self.address = f"memory:{id(self)}"
        self._threads: dict[str, _Thread] = {} if threads_of is None else threads_of._threads
        self._lock = threading.Lock()

    def transact(self, operations: Sequence[Callable[[], Any]], durable: bool) -> list[Any]:
        """Run the operations under one lock, and return their results."""
        with self._lock:
            return [operation() for operation in operations]

    def acquire(self, lease: Lease, seconds: float, metadata: dict[str, str]) -> Head | None:
        """Merge the thread's metadata and return its head. It is never refused."""
        thread = self._threads.setdefault(lease.thread_id, _Thread())
        thread.metadata.update(metadata)
        return thread.head

    def renew(self, leases: Sequence[Lease], seconds: float) -> None:
        """Do nothing: a holder cannot die and leave this store behind, so no lease runs out."""

    def append(self, lease: Lease, batch: Append) -> bool:
        """Add the batch to the thread. It is never refused."""
        thread = self._threads[lease.thread_id]
        if batch.entries:
            last = batch.entries[-1]
            for entry in batch.entries:
                thread.entries.append(tuple(entry))
                if entry.kind == "snapshot":
                    thread.snapshots += (entry.seq,)
            thread.head = Head(last.seq, last.hash, batch.keyed)
        if batch.paused is not None:
            thread.paused = batch.paused
        return True

    def claim(self, thread_id: str, key: str, value: str) -> bool:
        """Set an unset item of a new thread's metadata, and return whether it is now `value`."""
        thread = self._threads.setdefault(thread_id, _Thread())
        if not thread.entries:
            thread.metadata.setdefault(key, value)
        return thread.metadata.get(key) == value

    def request_cancel(self, thread_id: str) -> None:
        """Do nothing: the saver stops its own holders directly."""

    def erase(self, lease: Lease, digests: list[tuple[int, bytes]], batch: Append) -> bool:
        """Swap each entry's content for its digest, drop the metadata, and append the batch."""
        thread = self._threads[lease.thread_id]
        for seq, digest in digests:
            entry = Entry(*thread.entries[seq - 1])
            thread.entries[seq - 1] = tuple(entry._replace(salt=digest, content=None))
        thread.snapshots = ()
        thread.metadata.clear()
        thread.erased = True
        return self.append(lease, batch)

    def head(self, thread_id: str) -> Head:
        """Return where the thread's chain ends."""
        return self._threads.get(thread_id, _Thread()).head

    def exists(self, thread_id: str) -> bool:
        """Return whether anything is or was stored. Only the saver knows who holds a thread."""
        thread = self._threads.get(thread_id, _Thread())
        return bool(thread.entries or thread.metadata or thread.erased)

    def read(
        self, thread_id: str, after: int, until: int | None = None
    ) -> tuple[list[Entry], Head]:
        """Return the entries past `after` and up to `until`, and the head."""
        with self._lock:
            thread = self._threads.get(thread_id, _Thread())
            entries = list(map(Entry._make, thread.entries[after:until]))
            return entries, thread.head

    def read_snapshots(self, thread_id: str, after: int = 0) -> tuple[list[Entry], Head]:
        """Return the snapshots past `after`, the entries that follow them, and the head."""
        with self._lock:
            thread = self._threads.get(thread_id, _Thread())
            snapshots = [seq for seq in thread.snapshots if seq > after]
            rows = [thread.entries[seq - 1] for seq in snapshots]
            rows += thread.entries[max(snapshots, default=after) :]
            return list(map(Entry._make, rows)), thread.head

    def cancelled(self) -> list[Lease]:
        """Return no leases, since no other process can ask for a cancel."""
        return []

    def threads(
        self, where: dict[str, str], paused: bool, after: str, limit: int, only: str | None = None
    ) -> list[ThreadInfo]:
        """Return a page of the threads that match, by looking at each."""
        with self._lock:
            candidates = self._threads if only is None else [only]
            matches = []
            for name in candidates:
                thread = self._threads.get(name)
                if thread is None or not thread.entries or name <= after:
                    continue
                if paused and not thread.paused:
                    continue
                if where.items() <= thread.metadata.items():
                    matches.append(name)
            return [self._info(name) for name in heapq.nsmallest(limit, matches)]

    def _info(self, name: str) -> ThreadInfo:
        thread = self._threads[name]
        metadata = {key: json.loads(text) for key, text in thread.metadata.items()}
        last = Entry(*thread.entries[-1])
        return ThreadInfo(name, metadata, last.seq, to_time(last.time), thread.paused)

    def scrub(self) -> None:
        """Do nothing: no copy of an entry is kept."""

    def close(self) -> None:
        """Do nothing: nothing is open."""


class InMemorySaver(Saver):
    """Keeps threads in memory, until the process ends or the saver is dropped.

    It encodes and chains them as the other savers do, so a value that it can store, they can too.

    Args:
        busy_timeout: How many seconds a run waits for a thread that another run holds.
        audit_key: A secret that seals each thread's chain, as in `Saver`.

    Raises:
        InvalidInputError: `audit_key` is empty.
    """

    def __init__(self, *, busy_timeout: float = 60, audit_key: str | bytes | None = None) -> None:
        super().__init__(MemoryStore(), busy_timeout=busy_timeout, audit_key=audit_key)
