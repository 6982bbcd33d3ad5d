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
    metadata: dict[str, str] = field(default_factory=dict)
    head: Head = field(default_factory=Head)
    paused: bool = False
    erased: bool = False


class MemoryStore:
    """Only one saver reaches it, and that saver's own queue keeps writers apart."""

    blocking = False

    def __init__(self) -> None:
        self.address = f"memory:{id(self)}"
        self._threads: dict[str, _Thread] = {}
        self._lock = threading.Lock()

    def transact(self, jobs: Sequence[Callable[[], Any]], durable: bool) -> list[Any]:
        with self._lock:
            return [job() for job in jobs]

    def acquire(self, lease: Lease, seconds: float, metadata: dict[str, str]) -> Head | None:
        thread = self._threads.setdefault(lease.thread_id, _Thread())
        thread.metadata.update(metadata)
        return thread.head

    def renew(self, leases: Sequence[Lease], seconds: float) -> None:
        """A holder here cannot die and leave the store behind, so leases never expire."""

    def append(self, lease: Lease, batch: Append) -> bool:
        thread = self._threads[lease.thread_id]
        if batch.entries:
            thread.entries += map(tuple, batch.entries)
            thread.head = Head(batch.entries[-1].seq, batch.entries[-1].hash, batch.keyed)
        if batch.paused is not None:
            thread.paused = batch.paused
        return True

    def claim(self, thread_id: str, key: str, value: str) -> bool:
        thread = self._threads.setdefault(thread_id, _Thread())
        if not thread.entries:
            thread.metadata.setdefault(key, value)
        return thread.metadata.get(key) == value

    def request_cancel(self, thread_id: str) -> None:
        """The saver stops its own holders directly."""

    def erase(self, lease: Lease, digests: list[tuple[int, bytes]], batch: Append) -> bool:
        thread = self._threads[lease.thread_id]
        for seq, digest in digests:
            entry = Entry(*thread.entries[seq - 1])
            thread.entries[seq - 1] = tuple(entry._replace(salt=digest, content=None))
        thread.metadata.clear()
        thread.erased = True
        return self.append(lease, batch)

    def head(self, thread_id: str) -> Head:
        return self._threads.get(thread_id, _Thread()).head

    def exists(self, thread_id: str) -> bool:
        """Only the saver knows who holds a thread here."""
        thread = self._threads.get(thread_id, _Thread())
        return bool(thread.entries or thread.metadata or thread.erased)

    def read(self, thread_id: str, after: int) -> tuple[list[Entry], Head]:
        with self._lock:
            thread = self._threads.get(thread_id, _Thread())
            return list(map(Entry._make, thread.entries[after:])), thread.head

    def cancelled(self) -> list[Lease]:
        return []

    def threads(
        self, where: dict[str, str], paused: bool, after: str, limit: int, only: str | None = None
    ) -> list[ThreadInfo]:
        with self._lock:
            matches = (
                name
                for name in (self._threads if only is None else [only])
                if name > after
                and (thread := self._threads.get(name))
                and thread.entries
                and (thread.paused or not paused)
                and where.items() <= thread.metadata.items()
            )
            return [self._info(name) for name in heapq.nsmallest(limit, matches)]

    def _info(self, name: str) -> ThreadInfo:
        thread = self._threads[name]
        metadata = {key: json.loads(text) for key, text in thread.metadata.items()}
        last = Entry(*thread.entries[-1])
        return ThreadInfo(name, metadata, last.seq, to_time(last.time), thread.paused)

    def scrub(self) -> None:
        """Nothing is kept but the entries."""

    def close(self) -> None:
        """Nothing is open."""


class InMemorySaver(Saver):
    """Keeps threads until the process ends. It encodes and chains them as the other savers do."""

    def __init__(self, *, busy_timeout: float = 60, audit_key: str | bytes | None = None) -> None:
        super().__init__(MemoryStore(), busy_timeout=busy_timeout, audit_key=audit_key)
