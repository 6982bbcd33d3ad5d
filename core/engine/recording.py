"""What a running task records, and finds again in a later attempt: keys, records and effects."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from hashlib import blake2b
from typing import Any, TypeVar

from .. import ends
from ..concurrency import Coro, seconds_until, uncancellable, wait
from ..journal import effect_records
from ..journal.effect_records import Effect, Kinds, OpenCall
from ..journal.records import Note, Record
from .children.replaced_calls import check_effect
from .failures import log_task_failure
from .state.frames import Task, TaskState
from .thread import Late

T = TypeVar("T")

_protected: ContextVar[tuple[Task | None, object]] = ContextVar(
    "handoffgraph_protected", default=(None, None)
)
"""The task whose `protect` this code runs under, and its outermost protected work."""


class RecordingTask(TaskState):
    """The part of `TaskRuntime` that writes to the journal and reads from it."""

    held_records: tuple[Callable[[], object], ...] = ()
    """Functions that append the records which are to be committed with the task's result."""
    rehearsed: frozenset[str] = frozenset()
    """The labels that a `rehearsal` has used."""
    _label_counts: dict[str, int] | None = None

    # Keys, by which a later attempt finds what this one did

    def key(self, label: str) -> str:
        """Return 32 hex digits that are this branch's own for `label`, in every attempt."""
        return record_key(self.task.id, self.slot, label)

    def label(self, name: str) -> str:
        """Return `name`, numbered by how often this attempt has asked for it."""
        with self.thread.lock:
            if self._label_counts is None:
                self._label_counts = {}
            counts = self._label_counts
            counts[name] = counts.get(name, 0) + 1
            return f"{name}#{counts[name]}"

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Run again what an earlier attempt ran, and leave its labels to the code that follows."""
        before = dict(self._label_counts or {})
        try:
            yield
        finally:
            after = self._label_counts or {}
            self.rehearsed |= {
                f"{name}#{number + 1}"
                for name, count in after.items()
                for number in range(before.get(name, 0), count)
            }
            self._label_counts = before

    # Records

    def record(
        self,
        kind: str,
        content: Any = None,
        *,
        name: str = "",
        key: str | None = None,
        actor: str | None = None,
        now: bool = False,
        effect: bool = False,
        settled: bool | None = None,
        logs: BaseException | None = None,
    ) -> None:
        """Add an entry to the audit log, to be committed with this task's result.

        Args:
            kind: The kind of entry. The engine's own kinds are refused.
            content: Any value that can be stored.
            name: A label, which survives erasure.
            key: What `recorded` and `recall` find it by.
            actor: Who did it.
            now: Append it at once, so that it stands whether or not the task finishes.
            effect: It marks the start of something that a fork must not repeat. Implies `now`.
            settled: From False until a record with the same key says True, it is among the
                thread's `unsettled`.
            logs: An error that the content describes, to be logged with this entry's number.
        """
        frame = self.frame
        extra: dict[str, Any] = {}
        if effect:
            extra["task"] = self.task.id
            check_effect(self, name)
            if frame.pool is None:
                frame.run.acted.update(each.task.id for each in self.lineage())
        if settled is not None:
            extra["settled"] = settled
        append = self.thread.prepare(kind, content, name, key, actor, frame, extra)
        add = partial(self._append_and_log, append, logs) if logs else append
        if now or effect:
            add()
        else:
            self.held_records += (add,)

    def _append_and_log(self, append: Callable[[], Note], error: BaseException) -> None:
        self.log_failure(error, seq=append().seq)

    def log_failure(
        self, error: BaseException, level: int = logging.WARNING, seq: int | None = None
    ) -> None:
        """Log an error's type and frames. Its text may hold content, and is left to entry `seq`."""
        log_task_failure(self, error, level, seq)

    def recorded(self, kind: str, key: str | None = None) -> list[Record]:
        """Return this thread's records of one kind, oldest first."""
        return self.thread.recorded(kind, key, codec=self.frame.codec)

    def recall(self, kind: str, label: str) -> Record | None:
        """Return the last record under `key(label)`, here or in a task that it forked from."""
        found = self.recorded(kind, self.key(label))
        origin = self.task.log.origin if self.task.log else None
        while origin and not found:
            found = self.recorded(kind, record_key(origin.id, self.slot, label))
            origin = origin.origin
        return found[-1] if found else None

    def commit(self, *, durable: bool = False) -> Coro[None]:
        """Wait until all entries so far are stored; with `durable`, safe from power loss too."""
        return self.thread.commit(durable=durable)

    def commit_soon(self) -> None:
        """Start a commit and do not wait for it."""
        self.thread.commit_soon()

    async def record_late(self, kind: str, content: Any, *, name: str, key: str) -> None:
        """Record and commit from work that may have outlived its run."""
        await self.thread.amend(Late(self.frame, self.task.id, kind, content, name, key))

    def record_if_lost(self, kind: str, content: Any, *, name: str, key: str) -> None:
        """Have this recorded in place of the last entry, should the lease be lost before it."""
        self.thread.if_lost(Late(self.frame, self.task.id, kind, content, name, key))

    # Effects

    def effect(self, kinds: Kinds, label: str, inherited: bool = True) -> Effect:
        """Return what the journal says of the call under `key(label)`.

        If this task has no entry for it and `inherited` is set, the tasks that it was forked from
        are asked too.
        """
        thread = self.thread
        codec = self.frame.codec
        own = Effect(thread, kinds, self.key(label), codec)
        if own.starts or own.ending or not inherited:
            return own
        origin = self.task.log.origin if self.task.log else None
        while origin:
            earlier = Effect(thread, kinds, record_key(origin.id, self.slot, label), codec)
            if earlier.starts or earlier.ending:
                return earlier
            origin = origin.origin
        return own

    def open_calls(self, name: str) -> list[OpenCall]:
        """Return the thread's open calls that have this name, or ran inside a call that has."""
        view = self.thread.view
        if view.records.unsettled.keys() <= view.running.keys():
            return []
        return effect_records.open_calls(self.thread, self.in_call, name)

    def place(self) -> dict[str, Any]:
        """Return what the record of an effect's start must hold for `CallsWithin` to find it."""
        ids = [id for each in self.lineage() for id in each.within]
        return {"within": ids} if ids else {}

    async def protect(self, work: Callable[[], Coro[T]]) -> T:
        """Run `work` to its end even if the run is cancelled. The run waits, for a while."""
        run = self.frame.run
        mark = (self, object())
        run.protected[mark] = None
        task, outer = _protected.get()
        is_nested = task is self.task and outer in run.protected
        token = _protected.set((self.task, outer if is_nested else mark))
        try:
            if not is_nested:  # what has begun goes on to its end, through each of its parts
                run.check()
            return await uncancellable(work(), ends.PATIENCE)
        finally:
            _protected.reset(token)
            with run.thread.lock:
                end = run.protected.pop(mark)
            if end:
                end.set_result(None)

    async def wait_for_effects(self) -> None:
        """Wait, for a while, for the task's calls that go on in threads that it left behind."""
        deadline = time.monotonic() + ends.PATIENCE
        for end in self.frame.run.protected_ends(self.task):
            await wait(end, seconds_until(deadline))


def record_key(task_id: str, slot: str, label: str) -> str:
    """Return the key of what one branch of a task records under `label`."""
    text = f"{task_id}{slot}\0{label}"
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()
