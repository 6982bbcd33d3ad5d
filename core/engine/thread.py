"""A thread while this process holds it: its records, its commits, and the runs made on it."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

from ..cached import cached_property
from ..clock import SYSTEM
from ..concurrency import run_sync, spawn, wait
from ..data_masks import Mask
from ..encoding.codec import Codec, is_plain
from ..ends import PATIENCE
from ..errors import InvalidInputError, LeaseLostError, ThreadBusyError
from ..journal.chain import actor_name, check_label
from ..journal.metadata import to_index
from ..journal.past import newest_first
from ..journal.reader import ThreadReader
from ..journal.records import Note, Record
from ..journal.saver import Saver, journals_of
from ..journal.view import RESERVED, View
from ..journal.writer import Writer
from ..logs import log
from ..values import Cell, isolate

_held: ContextVar[tuple[Writer, ...]] = ContextVar("handoffgraph_held", default=())
"""The writers of the threads that the code around this code holds."""


@lru_cache(maxsize=1024)
def _check_labels(kind: str, name: str) -> None:
    """Raise unless a layer above may give a record this kind and name. A few pairs recur."""
    if check_label("A record's kind", kind) in RESERVED:
        raise InvalidInputError(f"The runtime writes entries of kind {kind!r}. Use another.")
    if name:
        check_label("A record's name", name)


class _Frame(Protocol):
    """The part of a `Frame` that places a record and encodes it."""

    where: str
    codec: Codec
    cells: dict[str, Cell]

    def keep(self, value: Any, what: str, like: Cell | None = None) -> Cell: ...


class Late(NamedTuple):
    """A record of work that may outlive its run, or its process's hold on the thread."""

    frame: _Frame
    task_id: str
    kind: str
    content: Any
    name: str
    key: str


class Thread(ThreadReader):
    """A thread that this process holds and writes to, for the length of an `async with`.

    Without a saver it lasts for one run, and stores nothing. `evict` stops whoever holds it now.
    """

    masks: tuple[Mask, ...] = ()
    """Those of its graph, for a worker thread that users' code starts: it has none in force."""

    def __init__(
        self,
        id: str | None,
        codec: Codec,
        saver: Saver | None = None,
        metadata: Mapping[str, Any] | None = None,
        evict: bool = False,
    ) -> None:
        self.id = id
        self.codec = codec
        self.writer: Writer | None = None
        self.discard = False
        """If set, the entries that are not yet committed are dropped at the end."""
        self.on_record: Callable[[Record], None] | None = None
        """Called with each new record, once it is committed."""
        self._saver = saver
        self._metadata = metadata
        self._evict = evict
        # Each item of these two has the number of the entry whose commit it depends on.
        self._outbox: deque[tuple[int, Callable[..., None], tuple[Any, ...]]] = deque()
        self._if_lost: list[tuple[int, Late]] = []

    async def __aenter__(self) -> Thread:
        saver = self._saver
        id = self.id or ""
        if saver is None:
            super().__init__(self.id, View(), self.codec, stored=False)
            if self._metadata:
                self.view.metadata = to_index(self._metadata)
            return self
        held = _held.get()
        for other in held:
            same_store = other.store.address == saver.store.address
            if other.open and same_store and other.hold.lease.thread_id == id:
                raise ThreadBusyError(
                    f"A run on thread {id!r} tried to enter that thread again, and would wait for "
                    "itself. Give the inner call another thread_id, or none to make it a child."
                )
        self.writer = await journals_of(saver).open(id, self._metadata, self._evict)
        self._token = _held.set((*held, self.writer))
        super().__init__(id, self.writer.view, self.codec)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.writer:
            _held.reset(self._token)
            try:
                await self.writer.close(discard=self.discard)
            finally:
                if self.writer.lost:
                    await wait(spawn(run_sync, self._salvage(self._if_lost)), PATIENCE)
                self._if_lost = []  # each refers to this thread, which can now be freed at once
            if self._outbox:
                self._deliver()

    async def read_all(self) -> None:
        """Go on with a view that has folded the whole thread. No run may have begun on it."""
        if not (self.writer and self._saver and self.view.records.older):
            return
        await self.commit()
        journals = journals_of(self._saver)
        view = await self.looking_back(journals.whole, self.id)
        if view.hash != self.view.hash:
            raise LeaseLostError(f"Another run took thread {self.id!r} over. Read it again.")
        view.held = True
        self.writer.view = view
        journals.cache.keep(self.id or "", view)
        super().__init__(self.id, view, self.codec)

    @property
    def memory(self) -> Any:
        """The long-term memory in the saver's database, or None if there is no saver."""
        return None if self._saver is None else self._saver.memory

    @property
    def is_held(self) -> bool:
        """Whether entries can still be added."""
        return self.writer is None or self.writer.open

    def now(self) -> int:
        """Return the time by the saver's clock, in microseconds since 1970."""
        return (journals_of(self._saver).time if self._saver else SYSTEM).now()

    @cached_property
    def decided_at(self) -> int:
        """The one moment by which this hold tells what is in time from what is late.

        With two, an answer could pass one check and fail the next.
        """
        return self.now()

    def record(
        self,
        kind: str,
        content: Any = None,
        *,
        name: str = "",
        key: str | None = None,
        actor: str | None = None,
    ) -> None:
        """Add an entry outside any run. It is stored with the next commit."""
        self.prepare(kind, content, name, key, actor)()

    def prepare(
        self,
        kind: str,
        content: Any,
        name: str = "",
        key: str | None = None,
        actor: str | None = None,
        frame: _Frame | None = None,
        extra: dict[str, Any] | None = None,
        *,
        ours: bool = False,
    ) -> Callable[[], Note]:
        """Check and encode a record now, and return a function that appends it.

        Args:
            kind: The kind of entry.
            content: Any value that can be stored, or None.
            name: A label, which survives erasure.
            key: What `recorded` finds it by.
            actor: Who did it.
            frame: The graph call that it belongs to, if not the root.
            extra: Fields for the fold to read, such as `task` and `settled`. It is taken over.
            ours: The engine writes it, and so may use a reserved kind and an unchecked name.
        """
        if not ours:
            _check_labels(kind, name)
        who = actor_name(actor)
        body = extra if extra else {}
        if key is not None:
            body["key"] = key
        if content is not None:
            body["data"] = self._encode(kind, content, frame)
        return partial(self._append, kind, frame, name, body, who)

    def _encode(self, kind: str, content: Any, frame: _Frame | None) -> Any:
        """Encode a record's content. A part named like a state key is stored as a change to it."""
        pool = self.pool
        if pool is None:
            return isolate(content)
        what = f"the {kind} entry"
        if frame is None:
            return pool.encode(content, self.codec, what)
        names_state_keys = type(content) is dict and not frame.cells.keys().isdisjoint(content)
        if not (names_state_keys and is_plain(content)):
            return pool.encode(content, frame.codec, what)
        encoded = {}
        for key, value in content.items():
            if key in frame.cells:
                encoded[key] = {"$": frame.keep(value, what, frame.cells[key]).ref}
            else:
                encoded[key] = pool.encode(value, frame.codec, what)
        return encoded

    def _append(
        self, kind: str, frame: _Frame | None, name: str, body: dict[str, Any], actor: str
    ) -> Note:
        where = frame.where if frame else ""
        with self.lock:
            if self.writer:
                note = self.writer.record(kind, where, name, body, actor)
            else:
                self.view.seq += 1
                note = Note(
                    seq=self.view.seq,
                    time=time.time_ns() // 1000,
                    kind=kind,
                    path=where,
                    name=name,
                    actor=actor,
                    key=body.get("key"),
                    packed=None,
                    given=body.get("data"),
                )
                self.view.records.add(tuple(note), body.get("settled"))
            if self.on_record:
                codec = frame.codec if frame else None
                self.after_commit(self.on_record, self._record(note, codec))
        return note

    def cancel(self, actor: str | None = None) -> bool:
        """Close whatever the last run left open, pauses included. Return whether there was any."""
        head = self.view.head()
        if not (self.writer and head and head.tasks):
            return False
        who = actor_name(actor)
        self.writer.append("cancel", "", "", {"parent": head.id}, who)
        return True

    async def commit(self, *, durable: bool = False) -> None:
        """Wait until all entries so far are stored; with `durable`, safe from power loss too."""
        if self.writer:
            await self.writer.commit(durable=durable)
            if self._outbox:
                self._deliver()

    def commit_soon(self) -> None:
        """Start a commit on a worker thread, and do not wait for it."""
        if self.writer:
            spawn(run_sync, self.commit())  # a failure stays with the writer, and ends the run

    def after_commit(self, fn: Callable[..., None], *args: Any) -> None:
        """Call `fn(*args)` once all entries so far are committed. Such calls keep their order."""
        with self.lock:
            seq = self.view.seq if self.writer else 0
            self._outbox.append((seq, fn, args))
            self._deliver()

    def _deliver(self) -> None:
        with self.lock:
            while self._outbox and self._outbox[0][0] <= self.view.committed:
                _, fn, args = self._outbox.popleft()
                fn(*args)

    def if_lost(self, late: Late) -> None:
        """Have `late` recorded in place of the last entry, should the lease be lost before it."""
        if self.writer:
            self._if_lost.append((self.view.seq, late))

    async def _salvage(self, at_risk: list[tuple[int, Late]]) -> None:
        """Record what `if_lost` was given for each entry that was lost with the lease."""
        for seq, late in at_risk:
            if seq > self.view.committed:
                await self._record_later(late)

    async def amend(self, late: Late) -> None:
        """Add a record here if the thread is still held, or else as soon as it can be."""
        with self.lock:
            was_held = self.is_held
            if was_held:
                self.prepare(late.kind, late.content, late.name, late.key, frame=late.frame)()
                self.if_lost(late)
        if not was_held:
            await self._record_later(late)
            return
        with suppress(LeaseLostError):
            await self.commit(durable=True)

    async def _record_later(self, late: Late) -> None:
        outer = _held.set(())
        try:
            while not await self._try_to_record(late):
                log(logging.INFO, "late_record_waits", thread=self.id, kind=late.kind)
        finally:
            _held.reset(outer)

    async def _try_to_record(self, late: Late) -> bool:
        """Hold the thread anew to add a record. Return False if someone else still holds it."""
        try:
            async with Thread(self.id, late.frame.codec, self._saver) as later:
                knows_task = any(late.task_id in part.tasks for part in newest_first(later.view))
                if later.writer and knows_task:  # else it was erased
                    body = {"key": late.key, "data": later._encode(late.kind, late.content, None)}
                    later.writer.append(late.kind, late.frame.where, late.name, body)
        except ThreadBusyError:
            return False
        return True
