"""A view that begins at a snapshot, and reads the entries before it only if it is asked for them.

Old entries are read a stretch at a time. Each stretch is checked against the snapshots at its two
ends, and folded into a view of its own, which begins at a snapshot too.
"""

from __future__ import annotations

import math
import threading
import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any

from ..encoding.kept import Kept
from ..encoding.packing import pack
from ..errors import AuditError, StoreError
from .chain import Chain, Entry, Head
from .checkpoints import CallLog, Checkpoint, TaskLog
from .records import Records
from .snapshots import fold_all, refs_of
from .store import Store
from .summary import Summary
from .view import View

_may_not_read: ContextVar[bool] = ContextVar("handoffgraph_may_not_read", default=False)


class _NotRead(BaseException):
    """Ends a trial in `needs_reading`."""


def needs_reading(question: Callable[[], object]) -> bool:
    """Return whether `question` asks for a stretch that has not been read. It reads none."""
    token = _may_not_read.set(True)
    try:
        question()
    except _NotRead:
        return True
    finally:
        _may_not_read.reset(token)
    return False


class Past:
    """The stretches of one thread, each read at most once.

    Args:
        store: Where the entries are.
        chain: Checks their links, if `is_checked`.
        is_checked: False if the thread has an audit key and we have none.
        summary: What the snapshots say. They have been checked back from the thread's head.
        kept: The values that they keep.
    """

    _resumed: weakref.ref[View]
    """The view whose past this is. Its size includes the stretches that have been read.

    A cycle would leave a long thread's whole state to the garbage collector.
    """

    def __init__(
        self, store: Store, chain: Chain, is_checked: bool, summary: Summary, kept: Kept
    ) -> None:
        self.summary = summary
        self.kept = kept
        self.store = store
        self._chain = chain
        self._is_checked = is_checked
        self._stretches: dict[int, View] = {}
        self._values: dict[int, list[Any]] = {}  # those that each stretch's entries carry
        self._lock = threading.RLock()

    def resume(self) -> View:
        """Return a view that stands at the last snapshot, with all that a run is sure to need."""
        summary = self.summary
        view = self._view_at(len(summary.marks), summary.heads)
        self._resumed = weakref.ref(view)
        view.summary = summary
        view.size = summary.size
        view.metadata = summary.metadata
        view.records.unsettled = summary.unsettled.copy()
        live = [ref for head in summary.heads.values() for ref in refs_of(head)]
        large = view.pool.hold_large([*live, *summary.firsts.values()])
        view.large = max(view.large, large)
        return view

    @property
    def stretches_read(self) -> int:
        """How many stretches it has read."""
        return len(self._stretches)

    def _view_at(self, end: int, heads: dict[str, Any]) -> View:
        """Return a view that stands after the first `end` stretches."""
        view = View()
        view.erased = self.summary.erased
        if not end:
            view.seq, view.hash = self.summary.origin
            return view
        mark = self.summary.marks[end - 1]
        view.seq = mark.seq
        view.hash = mark.hash
        view.committed = mark.seq
        view.pool.start_at(mark.count, self.kept, self._item)
        view.records.abandoned = mark.abandoned
        view.records.older = Before(self, end)
        for path, described in heads.items():
            if described:
                head = _Resting(path, described, self)
                head.abandoned = mark.abandoned
                view.checkpoints[head.id] = head
                view.paths[path] = [head]
                if "tasks" in described:
                    view.tasks.update((task.id, task) for task in head.tasks)
        view.begin_stretch()
        return view

    def stretch(self, index: int) -> View:
        """Return a view that has folded one stretch.

        Raises:
            AuditError: One of its entries is damaged or missing.
            StoreError: The thread has been erased meanwhile.
        """
        found = self._stretches.get(index)
        if found is not None:
            return found
        if _may_not_read.get():
            raise _NotRead
        with self._lock:
            if index not in self._stretches:
                self._read(index)
            return self._stretches[index]

    def _read(self, index: int) -> None:
        heads: dict[str, Any] = {}
        for mark in self.summary.marks[:index]:
            heads |= mark.heads
        first = index
        view = self._view_at(index, heads)
        entries = self._entries(view, index)
        try:
            fold_all(view, self._chain, entries)
        except AuditError:  # it holds a fork, or else this fails in the same way
            first = 0
            view = self._view_at(0, {})
            fold_all(view, self._chain, self._entries(view, index))
        for each in range(first, index + 1):
            values = view.pool.items[self._first_ref(each) : self._first_ref(each + 1)]
            self._values[each] = values
            self._stretches.setdefault(each, view)  # one that is there may be in use
        view.pool.items = []  # it has a place for each older value, and is not read again
        if resumed := self._resumed():
            resumed.size += view.size
            resumed.large += view.large

    def _first_ref(self, index: int) -> int:
        return self.summary.marks[index - 1].count if index else 0

    def _entries(self, view: View, index: int) -> list[Entry]:
        """Return the checked entries from the view's last to the end of a stretch."""
        mark = self.summary.marks[index]
        chain = self._chain
        entries, _ = self.store.read(chain.thread_id, view.seq, mark.seq - 1)
        if self._is_checked:
            chain.check(entries, view.seq, view.hash)
        chain.check_end(entries, Head(mark.seq - 1, mark.before))
        if any(entry.content is None for entry in entries):
            chain.check_content(self.store.read(chain.thread_id, view.seq)[0])
            raise StoreError(f"Thread {chain.thread_id!r} was erased meanwhile. Read it again.")
        return entries

    def _item(self, ref: int) -> Any:
        index = self.summary.stretch_of_value(ref)
        self.stretch(index)
        return self._values[index][ref - self._first_ref(index)]

    def checkpoint(self, id: float) -> Checkpoint:
        """Return a checkpoint as its own stretch has it, or raise `KeyError`."""
        return self.stretch(self.summary.stretch_of_entry(int(id // 2))).checkpoints[id]


class Before:
    """The first `end` stretches of a thread, which come before a view. It is an `Older`."""

    def __init__(self, past: Past, end: int) -> None:
        self.past = past
        self.end = end
        self.seq = past.summary.marks[end - 1].seq
        self.kinds = past.summary.kinds
        self.may_have = past.summary.may_have
        self.is_blocking = past.store.blocking

    def records_with(
        self, kind: str, key: str | None, name: str | None, after: float, before: float
    ) -> Iterator[Records]:
        """Read and yield the records of each stretch that may have such a one, newest first."""
        summary = self.past.summary
        if key in summary.copies:
            yield summary.copies[key]
            return
        end = self.end if before > self.seq else summary.stretch_of_entry(int(before)) + 1
        for index in summary.stretches_with(kind, key, name, after, end):
            yield self.past.stretch(index).records

    def records_around(self, seq: int) -> Records:
        """Read and return the records of the stretch that has this entry."""
        return self.past.stretch(self.past.summary.stretch_of_entry(seq)).records


def before(view: View) -> Before | None:
    """Return the stretches that a view has not folded, or None if it began with the thread."""
    older = view.records.older
    return older if isinstance(older, Before) else None


def newest_first(view: View, up_to: float | None = None) -> Iterator[View]:
    """Yield a view, and then each stretch before it, which is read as it is reached.

    With `up_to`, begin at the stretch that follows that entry's, if the view does not. The next one
    after a checkpoint's own has what became of its tasks.
    """
    earlier = before(view)
    if earlier is None:
        yield view
        return
    end = earlier.end
    if up_to is not None:
        end = earlier.past.summary.stretch_of_entry(int(up_to)) + 2
    if up_to is None or end > earlier.end:
        yield view
    for index in reversed(range(min(end, earlier.end))):
        yield earlier.past.stretch(index)


def checkpoints_in(view: View, path: str, below: float | None = None) -> Iterator[Checkpoint]:
    """Yield a namespace's checkpoints on any branch, latest first: all, or those `below` an id."""
    passed = math.inf if below is None else below
    resting: dict[float, Checkpoint] = {}  # the root's, with what became of their tasks
    for part in newest_first(view, None if below is None else below // 2):
        checkpoints = part.paths.get(path, [])
        for index in reversed(range(bisect_left(checkpoints, passed, key=attrgetter("id")))):
            checkpoint = checkpoints[index]
            if not isinstance(checkpoint, _Resting):
                passed = checkpoint.id
                yield resting.pop(passed, checkpoint)
            elif not path:
                resting.setdefault(checkpoint.id, checkpoint)


def find_checkpoint(view: View, id: float) -> Checkpoint | None:
    """Return the checkpoint with this id, from whichever stretch has it."""
    for part in islice(newest_first(view, id // 2), 2):
        if id in part.checkpoints:
            return part.checkpoints[id]
    return None


class _Resting(Checkpoint):
    """A head that a snapshot names. What the snapshot does not say is read from its stretch."""

    __slots__ = ("_original",)

    def __init__(self, path: str, described: dict[str, Any], past: Past) -> None:
        self._original = partial(past.checkpoint, described["id"])
        self.path = path
        self.id = described["id"]
        self.seq = described["seq"]
        self.step = described["step"]
        self.refs = described["state"]
        self.call = _RestingCall(self, described)
        if "unfinished" in described:
            return
        self.source = "loop"
        self.packed = pack(
            {key: described[key] for key in ("joins", "deferred") if key in described}
        )
        self.tasks = tuple(TaskLog(id, target, self) for id, target in described.get("tasks", ()))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original(), name)


class _RestingCall(CallLog):
    """The call that such a head belongs to."""

    __slots__ = ("_original",)

    def __init__(self, head: _Resting, described: dict[str, Any]) -> None:
        self._original = head._original
        self.head = head
        self.seq, self.shape = described["call"]
        if not head.path:
            self.task = None
            self.slot = ""
        if "input" in described:
            self.packed = pack(described["input"])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original().call, name)
