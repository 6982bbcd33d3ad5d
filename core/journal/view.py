"""What a thread's entries add up to. `View.fold` serves live runs, cold loads and history alike.

A view holds only numbers and JSON, so building one runs no user code. Values are decoded later,
by whoever knows their classes.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..control import START
from ..encoding.codec import Codec
from ..encoding.packing import pack, unpack
from ..encoding.pool import Pool
from ..values import Cell
from .chain import Entry
from .records import Note, Ranges, Records

_SOURCES = {
    "input": "loop",
    "step": "loop",
    "handoff": "loop",
    "edit": "update",
    "cancel": "update",
    "fork": "fork",
}
RESERVED = frozenset(
    {*_SOURCES, "task", "failure", "pause", "answer", "withdraw", "run", "end", "erase", "settled"}
)
"""The kinds of entry that only the runtime writes."""


class TaskLog:
    """What the journal knows of one run of one node."""

    __slots__ = ("calls", "checkpoint", "error", "id", "origin", "packed", "pauses", "target")

    def __init__(self, id: str, target: Any, checkpoint: Checkpoint) -> None:
        self.id, self.checkpoint = id, checkpoint
        self.target = target  # the node's name, or [name, argument] for a Send
        self.packed: bytes | None = None
        self.error: Note | None = None
        self.pauses: tuple[Note, ...] = ()
        self.calls: tuple[CallLog, ...] = ()
        self.origin: TaskLog | None = None  # the task that a fork inside it continues

    @property
    def result(self) -> dict[str, Any] | None:
        return None if self.packed is None else unpack(self.packed)

    @property
    def node(self) -> str:
        return self.target if type(self.target) is str else self.target[0]

    def lineage(self) -> Iterator[TaskLog]:
        """This task, and the tasks around it up to the root."""
        task: TaskLog | None = self
        while task:
            yield task
            task = task.checkpoint.call.task


class CallLog:
    """One call of one graph: the root on one input, or a child under `task`."""

    __slots__ = ("head", "packed", "seq", "shape", "slot", "task")
    head: Checkpoint

    def __init__(
        self, task: TaskLog | None, slot: str, shape: Any, seq: int, packed: bytes
    ) -> None:
        self.task, self.slot, self.shape, self.seq, self.packed = task, slot, shape, seq, packed

    @property
    def input(self) -> Any:
        return unpack(self.packed)


class Checkpoint:
    """A graph's state between two steps. `refs` gives each key's number in the pool."""

    abandoned: Ranges
    __slots__ = (
        *("abandoned", "call", "id", "name", "packed", "parent"),
        *("path", "refs", "seq", "source", "step", "tasks", "time"),
    )

    def __init__(
        self, id: int, entry: Entry, source: str, parent: Checkpoint | None, call: CallLog
    ) -> None:
        self.id, self.source, self.parent, self.call = id, source, parent, call
        self.seq, self.time, _, self.path, self.name, _, _, self.packed, _ = entry
        first = 0 if source == "update" and self.name else -1  # an edit stands for a step
        self.step: int = parent.step + 1 if parent else first
        self.refs: dict[str, int] = parent.refs if parent else {}
        self.tasks: tuple[TaskLog, ...] = ()

    @property
    def content(self) -> dict[str, Any]:
        """Its entry's fields. Before a root's input there are only the joins that were half met."""
        if self.source != "input":
            return unpack(self.packed or b"{}")  # type: ignore[no-any-return]
        before = self.parent.content if self.parent and not self.call.task else {}
        return {"joins": before["joins"]} if "joins" in before else {}

    @property
    def is_cancel(self) -> bool:
        """Whether it closed the tasks of the checkpoint before it."""
        follows_tasks = bool(self.parent and self.parent.tasks)
        return follows_tasks and self.source == "update" and not (self.tasks or self.name)

    def cancelled(self) -> tuple[TaskLog, ...]:
        """The tasks that a cancel closed, if no step or edit as a node has been made since."""
        each = self.parent if self.source == "input" else self
        while each and each.source == "update" and not (each.tasks or each.name):
            each = each.parent
        return each.tasks if each and each is not self else ()


class EffectStart(NamedTuple):
    """The start of a call that must not run twice."""

    seq: int
    name: str
    task: TaskLog
    root: Checkpoint


def _memories(task: TaskLog) -> Iterator[int]:
    """The last entry of each call of a child with memory, at any depth under `task`."""
    for call in task.calls:
        if ":" not in call.head.path:
            yield call.head.seq
        checkpoint: Checkpoint | None = call.head
        while checkpoint and checkpoint.seq >= call.seq:
            for inner in checkpoint.tasks:
                yield from _memories(inner)
            checkpoint = checkpoint.parent


class View:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.seq, self.hash = 0, b""
        self.committed = 0
        self.held = False
        self.running: dict[str, bool] = {}
        """The calls that this process waits for, by key, and whether each is read-only."""
        self.erased = 0  # the time of the last erasure
        self._clear()

    def _clear(self) -> None:
        self.size = 0
        self.pool = Pool(self.lock)
        self.records = Records()
        self.checkpoints: dict[int, Checkpoint] = {}
        self.paths: dict[str, list[Checkpoint]] = {}
        self.tasks: dict[str, TaskLog] = {}
        self.effects: list[EffectStart] = []
        self.warm: dict[str, tuple[frozenset[type], dict[str, Cell]]] = {}
        """The last decoded state of the root and of each child with memory."""

    def fold(self, entry: Entry, content: dict[str, Any]) -> Any:
        """Take in the next entry. Return the checkpoint or the note that it makes, if any."""
        self.seq, self.hash = entry.seq, entry.hash
        kind = entry.kind
        if entry.content is None or kind == "erase":
            self.erased = entry.time
            self._clear()
            return None
        self.size += len(entry.content) + 200
        if "values" in content:
            self.pool.load(content.pop("values"))
        if kind in _SOURCES:
            return self._checkpoint(entry, content)
        if kind == "task":
            self.tasks[content["task"]].packed = pack(content)
            return None
        return self._note(entry, content)

    def _note(self, entry: Entry, content: dict[str, Any]) -> Note:
        note = Note._make((*entry[:6], content.get("key"), pack(content.get("data")), None))
        self.records.add(note, content.get("settled"))
        if "task" in content:
            task = self.tasks[content["task"]]
            if entry.kind == "pause":
                task.pauses += (note,)
            elif entry.kind == "withdraw":
                task.pauses = tuple(pause for pause in task.pauses if pause.key != note.key)
            elif entry.kind == "failure":
                task.error = note
            else:
                self.effects.append(EffectStart(entry.seq, entry.name, task, self.paths[""][-1]))
        return note

    def _checkpoint(self, entry: Entry, content: dict[str, Any]) -> Checkpoint:
        parent = self.checkpoints[content["parent"]] if "parent" in content else None
        if "rewind" in content:
            target = self.checkpoints[content["rewind"]]
            self.records.abandoned = (*target.abandoned, (target.seq, entry.seq))
        call = self._call(entry, content, parent)
        prefix = entry.hash[:10].hex()
        if entry.kind == "input":  # one entry makes two: before the input is applied, and after
            parent = self._add(Checkpoint(2 * entry.seq, entry, "input", parent, call))
            parent.tasks = (TaskLog(f"{prefix}ffffffff", START, parent),)
            parent.tasks[0].packed = b'{"writes":%b}' % call.packed
        elif parent and "results" in content:
            for task, result in zip(parent.tasks, content["results"], strict=True):
                task.packed = task.packed if result is None else pack(result)
        made = self._add(Checkpoint(2 * entry.seq + 1, entry, _SOURCES[entry.kind], parent, call))
        if changed := content.get("set"):
            made.refs = made.refs | changed
            if None in changed.values():
                made.refs = {key: ref for key, ref in made.refs.items() if ref is not None}
        if targets := content.get("next"):
            made.tasks = tuple(
                [self._task(f"{prefix}{n:x}", t, made) for n, t in enumerate(targets)]
            )
        return made

    def _call(self, entry: Entry, content: dict[str, Any], parent: Checkpoint | None) -> CallLog:
        if entry.kind == "input":
            given = content.get("input")
            if given is None:
                given = [
                    [key, ref] for key, ref in content.get("set", {}).items() if ref is not None
                ]
            call = CallLog(None, "", None, entry.seq, pack(given))
        elif parent is None:
            return CallLog(None, "", None, entry.seq, b"[]")
        elif "call" in content:
            call = CallLog(None, "", None, parent.call.seq, parent.call.packed)
        else:
            return parent.call
        if "call" in content:
            task_id, call.slot, call.shape = content["call"]
            call.task = self.tasks[task_id]
            call.task.calls += (call,)
        return call

    def _task(self, id: str, target: Any, checkpoint: Checkpoint) -> TaskLog:
        if type(target) is not dict:
            task = self.tasks[id] = TaskLog(id, target, checkpoint)
            return task
        if "keep" in target:  # an edit left it as it was
            return self.tasks[target["keep"]]
        origin = self.tasks[target["from"]]  # a fork inside it, or beside it
        task = self.tasks[id] = TaskLog(id, origin.target, checkpoint)
        if "calls" in target:
            task.origin, task.calls = origin, tuple(origin.calls[i] for i in target["calls"])
        else:
            task.packed = origin.packed
            self.records.spare(_memories(origin))
            checkpoint.abandoned = self.records.abandoned
        return task

    def _add(self, checkpoint: Checkpoint) -> Checkpoint:
        checkpoint.abandoned = self.records.abandoned
        checkpoint.call.head = self.checkpoints[checkpoint.id] = checkpoint
        self.paths.setdefault(checkpoint.path, []).append(checkpoint)
        return checkpoint

    def head(self, path: str = "") -> Checkpoint | None:
        """The latest checkpoint of a namespace on the current branch."""
        for checkpoint in reversed(self.paths.get(path, ())):
            if self.records.is_live(checkpoint.seq):
                return checkpoint
        return None

    def unfinished(self, checkpoint: Checkpoint | None) -> Iterator[TaskLog]:
        """The tasks under `checkpoint` that have no result yet, at any depth."""
        for task in checkpoint.tasks if checkpoint else ():
            if task.packed is None:
                yield task
                for call in task.calls:
                    yield from self.unfinished(call.head)

    def acted(self) -> set[TaskLog]:
        """The tasks in or under which a call began that must not run twice."""
        return {task for effect in self.effects for task in effect.task.lineage()}

    def slot_of(self, pause: Note) -> str:
        """The branch of its task that raised a pause. Like any text, it may be in the pool."""
        slot = pause.data["slot"]
        return slot if type(slot) is str else str(self.pool.decode(slot, Codec()))

    def pauses(self, under: TaskLog | None = None) -> list[Note]:
        """The pauses that wait for an answer, in the order of their tasks."""
        if under is None:
            head = self.head()
            return [note for task in head.tasks for note in self.pauses(task)] if head else []
        if under.packed is not None:
            return []
        own = [note for note in under.pauses if not self.records.last("answer", note.key)]
        own.sort(key=self.slot_of)
        inner = [task for call in under.calls for task in call.head.tasks]
        return own + [note for task in inner for note in self.pauses(task)]
