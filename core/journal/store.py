"""What a store does: lease, append, read, index and erase. Encoding and hashing sit above it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

from .chain import Entry, Head

EVICTOR = "!"
"""Begins the `owner` of a cancel or an erasure. It goes first after the holder that it stopped."""


class Lease(NamedTuple):
    """The right to append to a thread. `owner` is new for each holder, which fences the last."""

    thread_id: str
    owner: str


class Append(NamedTuple):
    entries: list[Entry]
    keyed: bool
    paused: bool | None = None  # whether a pause now waits; None leaves the index alone
    release: bool = False


@dataclass(frozen=True, slots=True)
class ThreadInfo:
    """A thread in a listing."""

    thread_id: str
    metadata: dict[str, Any]
    entries: int
    updated: dt.datetime
    paused: bool


class Store(Protocol):
    """Methods above `head` are called only from jobs given to `transact`.

    A store may run a transaction again after losing its connection, so those are idempotent.
    Metadata values come and go as JSON text.
    """

    address: str
    """Equal for two stores that hold the same threads."""
    blocking: bool
    """Whether calls wait on a disk or a network, and so must stay off an event loop."""

    def transact(self, jobs: Sequence[partial[Any]], durable: bool) -> list[Any]:
        """Run calls of the five methods below as one transaction. Durable survives power loss."""

    def acquire(self, lease: Lease, seconds: float, metadata: dict[str, str]) -> Head | None:
        """Take the thread and merge its metadata. None if it has a live holder."""

    def append(self, lease: Lease, batch: Append) -> bool:
        """Add entries to the end of the chain. False if the lease has passed to another."""

    def claim(self, thread_id: str, key: str, value: str) -> bool:
        """Set an item of metadata, unless it is set or the thread has entries. Is it `value`?"""

    def request_cancel(self, thread_id: str) -> None:
        """Flag the thread's current holder, if it has one."""

    def erase(self, lease: Lease, digests: list[tuple[int, bytes]], batch: Append) -> bool:
        """Append, swap each listed entry's salt and content for its digest, and drop metadata."""

    def head(self, thread_id: str) -> Head: ...

    def exists(self, thread_id: str) -> bool:
        """Whether anything is stored under this id, or was until an erasure, or a run holds it."""

    def read(self, thread_id: str, after: int) -> tuple[list[Entry], Head]:
        """The entries past `after`, and the head, as of one moment."""

    def renew(self, leases: Sequence[Lease], seconds: float) -> None: ...

    def cancelled(self) -> list[Lease]:
        """The holders that have been asked to stop."""

    def threads(
        self, where: dict[str, str], paused: bool, after: str, limit: int, only: str | None = None
    ) -> list[ThreadInfo]:
        """Threads that have entries, by id, past `after`."""

    def scrub(self) -> None:
        """Remove erased bytes from wherever the store still keeps them, or raise."""

    def close(self) -> None: ...
