"""What a thread's entries add up to. `View.fold` serves live runs, cold loads and history alike.

A view holds only numbers and JSON, so building one runs no user code. Values are decoded later,
by whoever knows their classes.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

from ..encoding.codec import Codec
from ..encoding.packing import pack
from ..encoding.pool import Pool
from ..values import Cell
from . import moves
from .chain import Entry, Header
from .checkpoints import BeforeInput, CallLog, Checkpoint, EffectStart, Place, TaskLog, memories
from .records import Note, Records
from .summary import SNAPSHOT, Summary
from .waiting import Waiting

_SOURCES = {
    "input": "loop",
    "step": "loop",
    "handoff": "loop",
    "edit": "update",
    "cancel": "update",
    "fork": "fork",
}
"""The kinds of entry that make a checkpoint, each with the `source` that history shows for it."""
STRETCH = 128
"""A snapshot is due after this many entries."""
_LARGE_ENTRY = 2**16
_LARGE_ENTRIES = 8
"""An entry of `_LARGE_ENTRY` bytes or more counts as one in so many of a stretch."""
_ENTRY_OVERHEAD = 200
"""About how many bytes an entry takes besides its content."""
RESERVED = frozenset(
    {*_SOURCES, "task", "failure", "pause", "answer", "withdraw", "run", "end", "erase", "settled"}
    | {SNAPSHOT, "metadata", "approval", "signal", "signal_given", "signal_taken"}
)
"""The kinds of entry that only the runtime writes."""


class View:
    """A thread as its entries so far leave it. Use it under its `lock`.

    One that began at a snapshot has only the checkpoints, tasks and effects since then, and the
    heads that the snapshot names. Its records and its pool read older entries as they need them.

    Attributes:
        seq: The number of the last entry that was folded in, and `hash` is that entry's.
        committed: The number of the last entry that is known to be in the store.
        held: Whether a writer in this process is adding to it.
        spoiled: Whether a reader failed to fold entries into it, so that nobody may go on from it.
        running: The calls that this process waits for, by key, and whether each is read-only.
        erased: The time of the last erasure, or 0. An erasure empties all that follows here.
        metadata: The thread's metadata as JSON texts, or None if no entry has told of it yet.
        size: About how many bytes of entries it holds, without the large ones.
        large: How many bytes of large entries and values it holds.
        summary: What the thread's snapshots say, if it has any.
        due: The number of the entry after which the next snapshot is due.
        stretch_start: The number and the hash of the last snapshot or erasure, and how many
            checkpoints the view had then.
        derived: What other code works out from the thread, and keeps as long as the view.
        pool: The thread's values.
        records: The entries that are neither checkpoints nor tasks' results.
        checkpoints: Every checkpoint by id, on any branch.
        paths: The checkpoints of each namespace, oldest first, on any branch.
        tasks: Every task by id.
        effects: The starts of calls that must not run twice, oldest first.
        warm: The last decoded state of the root and of each child with memory, by namespace, with
            the classes that decoded it.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.seq = 0
        self.hash = b""
        self.committed = 0
        self.held = False
        self.spoiled = False
        self.running: dict[str, bool] = {}
        self.erased = 0
        self._clear()

    def __del__(self) -> None:
        """Break the cycles among its checkpoints, tasks and calls, so that they are freed now.

        Left to the garbage collector, the views that the cache drops lengthen its longest pause.
        """
        for checkpoint in self.checkpoints.values():
            checkpoint.tasks = ()
            checkpoint.call.head = None  # type: ignore[assignment]
            checkpoint.call.task = None

    def _clear(self) -> None:
        self.metadata: dict[str, str] | None = None
        self.size = 0
        self.large = 0
        self.summary: Summary | None = None
        self.due = self.seq + STRETCH
        self.stretch_start = (self.seq, self.hash, 0)
        self.derived: dict[Any, Any] = {}
        self.pool = Pool(self.lock)
        self.records = Records()
        self.checkpoints: dict[float, Checkpoint] = {}
        self.paths: dict[str, list[Checkpoint]] = {}
        self.tasks: dict[str, TaskLog] = {}
        self.effects: list[EffectStart] = []
        self._unanswered: dict[str, Waiting] = {}  # where each pause waits, by its id
        self.warm: dict[str, tuple[frozenset[type], dict[str, Cell]]] = {}

    def fold(self, entry: Entry, content: dict[str, Any]) -> Any:
        """Take in the next entry. Return the checkpoint or the note that it makes, if any."""
        self.seq = entry.seq
        self.hash = entry.hash
        kind = entry.kind
        if entry.content is None or kind == "erase":
            self.erased = entry.time
            self._clear()
            self.metadata = content.get("metadata")
            return None
        if "values" in content:  # any kind of entry may carry them
            self.pool.load(content.pop("values"))
        if "metadata" in content:
            self.metadata = content["metadata"]
            if kind == "metadata":
                return None
        self.count(entry.content)
        if kind in _SOURCES:
            return self._fold_checkpoint(entry, content)
        if kind == "task":
            self.tasks[content["task"]].packed = pack(content)
            return None
        if kind == SNAPSHOT:
            self._fold_snapshot(entry, content)
            return None
        return self._fold_with_riders(entry, content)

    def _fold_with_riders(self, entry: Entry, content: dict[str, Any]) -> Note:
        """Take in a record, and then what rides in it."""
        header = entry[:6]
        note = self.fold_record(header, content)
        if "run" in content:
            self.fold_run(header, content["run"])
        if "moves" in content:
            carrier = moves.Carrier(header, entry.salt)
            for move in moves.expand(content["moves"], entry.path):
                self.fold_move(carrier, move, self.head(move[0]))
        return note

    def count(self, content: bytes) -> None:
        """Add an entry's content to the view's size."""
        if len(content) < _LARGE_ENTRY:
            self.size += len(content) + _ENTRY_OVERHEAD
        else:
            self.size += _ENTRY_OVERHEAD
            self.large += len(content)
            self.due -= STRETCH // _LARGE_ENTRIES

    def _fold_snapshot(self, entry: Entry, content: dict[str, Any]) -> None:
        if self.summary is None:
            self.summary = Summary()
        self.summary.add(entry, content)
        self.pool.add_snapshot(content)
        self.begin_stretch()

    def begin_stretch(self) -> None:
        """Note that the view stands at a snapshot."""
        self.due = self.seq + STRETCH
        self.stretch_start = (self.seq, self.hash, len(self.checkpoints))

    def fold_record(self, header: Header, content: dict[str, Any]) -> Note:
        """Take in what a record says itself. A writer does so before it seals the entry."""
        row = (*header, content.get("key"), pack(content.get("data")), None)
        self.records.add(row, content.get("settled"))
        note = tuple.__new__(Note, row)
        if note.key in self._unanswered and note.kind in ("answer", "withdraw"):
            self._unanswered.pop(note.key).close(note.key)
        if "task" in content:
            self._fold_into_task(self.tasks[content["task"]], note)
        return note

    def _fold_into_task(self, task: TaskLog, note: Note) -> None:
        if note.kind == "pause":
            self._add_pause(task, note)
        elif note.kind == "withdraw":
            task.pauses = tuple(pause for pause in task.pauses if pause.key != note.key)
        elif note.kind == "failure":
            task.error = note
        else:
            root = self.paths[""][-1]
            self.effects.append(EffectStart(note.seq, note.name, task, root))
            for each in task.lineage():
                each.acted = True

    def fold_run(self, header: Header, had_context: bool) -> None:
        """Take in the start of a run that rides in a record, as its own entry would have it."""
        data = b'{"had_context":true}' if had_context else b"null"
        self.records.add((header[0], header[1], "run", "", "", "", None, data, None), None)

    def _add_pause(self, task: TaskLog, note: Note) -> None:
        id = note.key or ""
        task.pauses += (note,)
        if task.waiting is None:
            task.waiting = Waiting()
        task.waiting.add(id, note, self.slot_of(note))
        self._unanswered[id] = task.waiting

    def _fold_checkpoint(self, entry: Entry, content: dict[str, Any]) -> Checkpoint:
        parent = self.checkpoints[content["parent"]] if "parent" in content else None
        if "rewind" in content:
            if self.records.older:
                raise LookupError("A fork is folded only with all that came before it.")
            target = self.checkpoints[content["rewind"]]
            self.records.abandoned = (*target.abandoned, (target.seq, entry.seq))
        call = self._call_of(entry, content, parent)
        id_prefix = entry.hash[:10].hex()
        place = (entry.seq, entry.time, entry.path, entry.name, entry.content)
        if entry.kind == "input":
            parent = self._add_start(2 * entry.seq, place, parent, call, id_prefix)
        elif parent and "results" in content:
            for task, result in zip(parent.tasks, content["results"], strict=True):
                if result is not None:  # or an entry of its own has given it
                    task.packed = pack(result)
        made = Checkpoint(2 * entry.seq + 1, place, _SOURCES[entry.kind], parent, call)
        return self._add(made, content.get("set"), content.get("next"), id_prefix)

    def fold_move(
        self, carrier: moves.Carrier, move: moves.Move, head: Checkpoint | None
    ) -> Checkpoint:
        """Take in a record's next move. `head` is that of the move's namespace."""
        path, targets, changed, writes, more = move
        carrier.count += 1
        carrier.path = path
        seq = carrier.seq + carrier.count * moves.SPACING
        id_prefix = carrier.task_prefix + moves.DIGITS[carrier.count]
        waiting = pack(more) if "joins" in more or "deferred" in more else b"{}"
        if "call" in more:
            place = (seq, carrier.time, path, "", waiting)
            call = CallLog(seq, pack(writes) if writes else b"[]")
            if path:
                call.task = self._caller(path, more["call"])
                call.task.children += (call,)
            head = self._add_start(2 * seq + 1 - moves.SPACING, place, head, call, id_prefix)
        elif head:
            [task] = head.tasks
            result = {"writes": writes} if writes else {}
            if "jump" in more:
                result["jump"] = more["jump"]
            task.packed = pack(result) if result else b"{}"
            place = (seq, carrier.time, path, task.node, waiting)
        else:
            raise LookupError(path)
        made = Checkpoint(2 * seq + 1, place, "loop", head, head.call)
        return self._add(made, changed, targets, id_prefix)

    def _caller(self, path: str, named: int | str) -> TaskLog:
        """Return the task that a move names: by its id, or by its place in the graph above."""
        if isinstance(named, str):
            return self.tasks[named]
        return self.tasks_above(path)[named]

    def tasks_above(self, path: str) -> tuple[TaskLog, ...]:
        """Return the tasks at the head of the namespace that is one part shorter than `path`."""
        above = self.head(path.rpartition("|")[0])
        return above.tasks if above else ()

    def _add_start(
        self, id: float, place: Place, parent: Checkpoint | None, call: CallLog, id_prefix: str
    ) -> Checkpoint:
        """Add the first of the two checkpoints that an input makes: that before it is applied."""
        before = BeforeInput(id, place, "input", parent, call)
        before.id_prefix = id_prefix
        del before.tasks
        return self._add(before, None, None, "")

    def _call_of(self, entry: Entry, content: dict[str, Any], parent: Checkpoint | None) -> CallLog:
        """Return the call that a checkpoint belongs to: its parent's, or one that it begins."""
        if entry.kind == "input":
            given = content.get("input")
            if given is None:  # it was stored only as the keys that it set
                changed = content.get("set", {})
                given = [[key, ref] for key, ref in changed.items() if ref is not None]
            call = CallLog(entry.seq, pack(given))
        elif parent is None:  # an edit of a thread that has never run
            return CallLog(entry.seq, b"[]")
        elif "call" in content:  # a fork has moved the child under a new task
            call = CallLog(parent.call.seq, parent.call.packed)
        else:
            return parent.call
        if "call" in content:
            task_id, call.slot, call.shape = content["call"]
            call.task = self.tasks[task_id]
            call.task.children += (call,)
        return call

    def _carried_task(self, id: str, target: dict[str, Any], checkpoint: Checkpoint) -> TaskLog:
        """Return the task for an item of an entry's `next` that names an earlier task."""
        if "keep" in target:  # an edit left it as it was
            return self.tasks[target["keep"]]

        origin = self.tasks[target["from"]]
        task = TaskLog(id, origin.target, checkpoint)
        self.tasks[id] = task
        if "calls" in target:  # a fork inside it, which keeps these of its children
            task.origin = origin
            task.children = tuple(origin.children[index] for index in target["calls"])
        else:  # a fork beside it, which keeps its result
            task.packed = origin.packed
            self.records.spare(memories(origin))
            checkpoint.abandoned = self.records.abandoned
        return task

    def _add(
        self,
        checkpoint: Checkpoint,
        changed: dict[str, Any] | None,
        targets: list[Any] | None,
        id_prefix: str,
    ) -> Checkpoint:
        """Index a new checkpoint, and give it the keys that have `changed` and its tasks."""
        checkpoint.abandoned = self.records.abandoned
        checkpoint.call.head = checkpoint
        self.checkpoints[checkpoint.id] = checkpoint
        self.paths.setdefault(checkpoint.path, []).append(checkpoint)
        if changed:
            refs = checkpoint.refs | changed
            if None in changed.values():  # those keys have no value any more
                refs = {key: ref for key, ref in refs.items() if ref is not None}
            checkpoint.refs = refs
        if targets:
            tasks: list[TaskLog] = []
            for target in targets:
                id = f"{id_prefix}{len(tasks):x}"
                if type(target) is dict:
                    task = self._carried_task(id, target, checkpoint)
                else:
                    task = TaskLog(id, target, checkpoint)
                    self.tasks[id] = task
                tasks.append(task)
            checkpoint.tasks = tuple(tasks)
        return checkpoint

    def head(self, path: str = "") -> Checkpoint | None:
        """Return the latest checkpoint of a namespace on the current branch, if it has one."""
        checkpoints = self.paths.get(path)
        if not checkpoints:
            return None
        if not self.records.abandoned:
            return checkpoints[-1]
        return next(
            (each for each in reversed(checkpoints) if self.records.is_live(each.seq)), None
        )

    def unfinished(self, checkpoint: Checkpoint | None) -> Iterator[TaskLog]:
        """Yield the tasks under `checkpoint` that have no result yet, at any depth."""
        if checkpoint is None:
            return
        for task in checkpoint.tasks:
            if task.packed is None:
                yield task
                for call in task.children:
                    yield from self.unfinished(call.head)

    def slot_of(self, pause: Note) -> str:
        """Return the branch of its task that raised a pause."""
        slot = pause.data["slot"]
        if type(slot) is str:
            return slot
        return str(self.pool.decode(slot, Codec()))  # like any long text, it is in the pool

    def waiting(self) -> dict[str, Note]:
        """Return the unanswered pauses by id, in no order. It does no work for each pause."""
        found: dict[str, Note] = {}
        if self._unanswered:
            for task in self.unfinished(self.head()):
                if task.waiting:
                    found |= task.waiting.notes
        return found

    def pauses(self, under: TaskLog | None = None) -> list[Note]:
        """Return the unanswered pauses in the order of their tasks: all, or those `under` one."""
        if under is None:
            head = self.head()
            if head is None:
                return []
            return [note for task in head.tasks for note in self.pauses(task)]
        if under.packed is not None:
            return []
        own = under.waiting.inside() if under.waiting else []
        inner = [task for call in under.children for task in call.head.tasks]
        return own + [note for task in inner for note in self.pauses(task)]
