"""Reading a thread's records, pauses and state, without holding it."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from ..concurrency import in_thread
from ..encoding.codec import Codec
from .checkpoints import Checkpoint
from .past import needs_reading
from .records import Note, Record, split_path
from .requests import Request, to_request
from .snapshots import first_refs
from .stalls import stall_of
from .view import View

T = TypeVar("T")


class ThreadReader:
    """Reads a thread's records, pauses and root state, without holding it."""

    def __init__(self, id: str | None, view: View, codec: Codec, *, stored: bool = True) -> None:
        self.id = id
        self.view = view
        self.codec = codec
        self.lock = view.lock
        self.pool = view.pool if stored else None

    @property
    def seq(self) -> int:
        """The number of the last entry."""
        return self.view.seq

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the thread's metadata."""
        stored = self.view.metadata or {}
        return {key: json.loads(text) for key, text in stored.items()}

    @property
    def unfinished(self) -> bool:
        """Whether the last run left tasks to do: it paused, failed or was cut off."""
        head = self.view.head()
        return bool(head and head.tasks)

    @property
    def is_stalled(self) -> bool:
        """Whether it has work left that waits for no answer. A process may be doing it."""
        with self.lock:
            return stall_of(self.view) is not None

    @property
    def had_context(self) -> bool:
        """Whether the last run was given a context."""
        run = self.last("run")
        return bool(run and run.content)

    @property
    def lenient_codec(self) -> Codec:
        """A codec that reads a value of an unknown class as plain data."""
        return Codec(self.codec.types, lenient=True)

    def recorded(
        self,
        kind: str,
        key: str | None = None,
        *,
        after: float = 0,
        name: str | None = None,
        codec: Codec | None = None,
    ) -> list[Record]:
        """Return the records of one kind past entry `after`, oldest first.

        `key` and `name` take only those that have that one.
        """
        notes = self.view.records.find(kind, key, after, name)
        return [self._record(note, codec) for note in notes] if notes else []

    def latest(
        self,
        kind: str,
        *,
        after: float = 0,
        before: float = math.inf,
        name: str | None = None,
        codec: Codec | None = None,
    ) -> Iterator[Record]:
        """Yield what `recorded` would return, newest first, reading old entries on the way."""
        for note in self.view.records.latest(kind, None, after, name, before):
            yield self._record(note, codec)

    async def fetch(
        self,
        kinds: Collection[str],
        key: str | None = None,
        *,
        after: float = 0,
        name: str | None = None,
        most: int | None = None,
    ) -> None:
        """Read the old entries that have such records, so that asking for them blocks no loop.

        With `most`, only that many of each kind are wanted, from the newest back.
        """
        records = self.view.records
        if records.older:
            wanted = partial(records.latest, key=key, after=after, name=name)
            await self.prefetch(lambda: [list(islice(wanted(kind), most)) for kind in kinds])

    async def prefetch(self, question: Callable[[], object]) -> None:
        """Read the old entries that `question` needs, so that asking it blocks no loop.

        It is asked once or twice meanwhile, so it must change nothing.
        """
        older = self.view.records.older
        if older and older.is_blocking and needs_reading(question):
            await in_thread(question)

    async def looking_back(self, read: Callable[..., T], *args: Any) -> T:
        """Return `read(*args)`, which may read old entries, without blocking an event loop."""
        older = self.view.records.older
        if older and older.is_blocking:
            return await in_thread(read, *args)
        return read(*args)

    def committed(self, kinds: Iterable[str], after: float = 0) -> list[Record]:
        """Return the committed records of these kinds past entry `after`, in order.

        A value of an unknown class is read as plain data.
        """
        view = self.view
        codec = self.lenient_codec
        with self.lock:
            notes = sorted(note for kind in kinds for note in view.records.find(kind, None, after))
        return [self._record(note, codec) for note in notes if note.seq <= view.committed]

    def unsettled(self) -> list[Record]:
        """Return the records on the current branch that wait for another to settle them."""
        records = self.view.records
        notes = list(records.unsettled.values())
        return [self._record(note) for note in notes if records.is_live(note.seq)]

    def last(
        self, kind: str, key: str | None = None, *, codec: Codec | None = None
    ) -> Record | None:
        """Return the latest record of one kind, if there is one."""
        note = self.view.records.last(kind, key)
        return self._record(note, codec) if note else None

    def _record(self, note: Note, codec: Codec | None = None) -> Record:
        return Record(note, self.pool, codec or self.codec)

    def pending(self, ids: Iterable[Any] | None = None) -> list[Request]:
        """Return the pauses that wait for an answer: all in the order of their tasks, or `ids`."""
        view = self.view
        thread_id = self.id or ""
        with self.lock:
            if ids is None:
                notes = view.pauses()
            else:
                waiting = view.waiting()
                notes = [waiting[id] for id in ids if id in waiting]
            return [to_request(thread_id, note, view, self.codec) for note in notes]

    def value(self, key: str, default: Any = None) -> Any:
        """Return one key of the root's state, or `default` if it has no value."""
        head = self.view.head()
        if head is None or key not in head.refs:
            return default
        return self.view.pool.cell(head.refs[key], self.codec).value

    def values_so_far(
        self, keys: Collection[str], looks_inside: Callable[[tuple[str, ...]], bool]
    ) -> dict[str, Any]:
        """Return keys of the root's state, as its unfinished children have changed them.

        `looks_inside` says, for the path of such a child, whether its own children count too.
        """
        with self.lock:
            head = self.view.head()
            refs = {} if head is None else head.refs | _changed_below(head, looks_inside)
            pool = self.view.pool
            return {key: pool.cell(refs[key], self.codec).value for key in keys if key in refs}

    def peek(self, key: str, default: Any = None) -> Any:
        """Return what `value` would, but not as a copy: the caller must not change it."""
        view = self.view
        head = view.head()
        if head is None or key not in head.refs:
            return default
        ref = head.refs[key]
        types, cells = view.warm.get("", (None, {}))
        cell = cells.get(key)
        if cell and types == self.codec.types and cell.ref == ref:
            return cell.value
        # A process that only reads the thread has no warm state, so the last answer is kept.
        asked = (self.codec.types, ref)
        last_asked, value = view.derived.get(("peek", key), (None, None))
        if last_asked != asked:
            value = self.value(key)
            view.derived["peek", key] = (asked, value)
        return value

    def first_value(self, key: str) -> Any:
        """Return what the root's input first gave a key, or else the first value that it had."""
        view = self.view
        firsts = view.summary.firsts if view.summary else {}
        if key not in firsts:
            first = next(each for each in view.paths[""] if key in each.refs)
            firsts = first_refs([first], {})
        return view.pool.cell(firsts[key], self.codec).value

    def has(self, key: str) -> bool:
        """Return whether a key of the root's state has a value."""
        head = self.view.head()
        return head is not None and key in head.refs


def _changed_below(
    parent: Checkpoint, looks_inside: Callable[[tuple[str, ...]], bool]
) -> dict[str, int]:
    """Return the references in which the children of unfinished tasks differ from their parent."""
    changed: dict[str, int] = {}
    calls = [call for task in parent.tasks if task.packed is None for call in task.children]
    for child in [call.head for call in calls if call.head]:
        changed |= {key: ref for key, ref in child.refs.items() if parent.refs.get(key) != ref}
        if looks_inside(split_path(child.path)):
            changed |= _changed_below(child, looks_inside)
    return changed
