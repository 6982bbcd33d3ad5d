"""Reading a thread's state and history."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from ...control import START, Interrupt
from ...encoding.codec import Codec
from ...journal.audit import to_interrupt
from ...journal.records import Note, to_time
from ...journal.view import Checkpoint, TaskLog
from ...plan.plan import Plan
from ...values import isolate
from ..state.results import Write, unpack_writes
from ..streams import as_update, with_writes
from ..thread import ThreadReader


class PregelTask(NamedTuple):
    """A task of the step that follows a checkpoint. `state` is its child's config, or snapshot."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: str | None = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None
    result: Any = None


class StateSnapshot(NamedTuple):
    values: dict[str, Any]
    next: tuple[str, ...]
    config: dict[str, Any]
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: dict[str, Any] | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]


def checkpoint_id(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.id:016x}"


def _above(checkpoint: Checkpoint) -> dict[str, str]:
    """For each graph around this one, the checkpoint that called it."""
    task = checkpoint.call.task
    outer = [each.checkpoint for each in task.lineage()] if task else []
    return {each.path: checkpoint_id(each) for each in reversed(outer)}


def config_of(thread_id: str | None, checkpoint: Checkpoint) -> dict[str, Any]:
    path, id = checkpoint.path, checkpoint_id(checkpoint)
    settings: dict[str, Any] = {"thread_id": thread_id, "checkpoint_ns": path, "checkpoint_id": id}
    if above := _above(checkpoint):
        settings["checkpoint_map"] = above | {path: id}
    return {"configurable": settings}


def plans_to(root: Plan, checkpoint: Checkpoint) -> list[Plan]:
    """The graphs from the root down to a checkpoint's own. Empty where a wrapper hides one."""
    call = checkpoint.call
    if call.task is None:
        return [root]
    above = plans_to(root, call.task.checkpoint)
    if not above or call.task.node not in above[-1].nodes:
        return []
    found = above[-1].children(call.task.node)
    nodes = {task.node for task in call.head.tasks}
    earlier: Checkpoint | None = checkpoint
    while len(found) > 1 and earlier and earlier.source != "input":
        nodes |= {task.node for task in earlier.tasks}
        earlier = earlier.parent
    fits = [plan for plan in found if len(found) == 1 or nodes - {START} <= plan.nodes.keys()]
    return [*above, fits[0]] if fits else []


def _pauses_in(log: TaskLog) -> Iterator[Note]:
    yield from log.pauses
    for call in log.calls:
        checkpoint: Checkpoint | None = call.head
        while checkpoint and checkpoint.call is call:
            for task in checkpoint.tasks:
                yield from _pauses_in(task)
            checkpoint = checkpoint.parent


class Snapshots:
    def __init__(self, thread: ThreadReader, root: Plan) -> None:
        self._thread, self._root, self._view = thread, root, thread.view

    def empty(self, config: Mapping[str, Any]) -> StateSnapshot:
        return StateSnapshot({}, (), dict(config), None, None, None, (), ())

    def of(
        self, checkpoint: Checkpoint, subgraphs: bool = False, latest: bool = False
    ) -> StateSnapshot:
        """With `latest`, finished tasks are no longer `next`, and their writes are in `values`."""
        with self._view.lock:
            plans = plans_to(self._root, checkpoint)
            plan, codec = plans[-1] if plans else None, self._codec(plans)
            cells = {key: self._view.pool.cell(ref, codec) for key, ref in checkpoint.refs.items()}
            tasks = self._tasks(checkpoint, plan, codec, subgraphs, latest)
            early = [log for log in checkpoint.tasks if latest and log.node != START]
            writes = [write for log in early for write in self._writes(log, codec)]
        cells = (plan.empty if plan else {}) | cells
        keys = [key for key in (*(plan.keys if plan else ()), *cells) if key in cells]
        values = {key: isolate(cells[key].value) for key in keys}
        if plan and writes:
            values = with_writes(plan, values, writes)
        waiting = [
            task for task in tasks if not latest or task.result is None or task.name == START
        ]
        parent, thread_id = checkpoint.parent, self._thread.id
        return StateSnapshot(
            values=plan.state.show(values) if plan else values,
            next=tuple(task.name for task in waiting or tasks),
            config=config_of(thread_id, checkpoint),
            metadata={
                "source": checkpoint.source,
                "step": checkpoint.step,
                "parents": _above(checkpoint),
            },
            created_at=to_time(checkpoint.time).isoformat(),
            parent_config=config_of(thread_id, parent) if parent else None,
            tasks=tuple(tasks),
            interrupts=tuple(pause for task in tasks for pause in task.interrupts),
        )

    def _codec(self, plans: list[Plan]) -> Codec:
        types = self._root.codec.types.union(*(plan.codec.types for plan in plans))
        return Codec(types, lenient=not plans)

    def _tasks(
        self, checkpoint: Checkpoint, plan: Plan | None, codec: Codec, subgraphs: bool, latest: bool
    ) -> list[PregelTask]:
        """`Send`s first, and then named nodes in the order in which they were added."""
        order = {name: index for index, name in enumerate(plan.nodes if plan else ())}
        sent = [log for log in checkpoint.tasks if not isinstance(log.target, str)]
        named = [log for log in checkpoint.tasks if isinstance(log.target, str)]
        named.sort(key=lambda log: order.get(log.node, 0))
        paths: list[tuple[Any, ...]] = [("__pregel_push", i, False) for i in range(len(sent))]
        paths += [("__pregel_pull", log.node) for log in named]
        logs = zip(sent + named, paths, strict=True)
        return [self._task(log, path, plan, codec, subgraphs, latest) for log, path in logs]

    def _writes(self, log: TaskLog, codec: Codec) -> list[Write]:
        stored = (log.result or {}).get("writes", ())
        return unpack_writes(stored, lambda ref: self._view.pool.cell(ref, codec))

    def _task(
        self,
        log: TaskLog,
        path: tuple[Any, ...],
        plan: Plan | None,
        codec: Codec,
        subgraphs: bool,
        latest: bool,
    ) -> PregelTask:
        view = self._view
        result = None if log.result is None else as_update(plan, self._writes(log, codec))
        notes = view.pauses(log) if latest or log.result is None else self._last_pauses(log)
        shown = Codec(codec.types, lenient=True)  # a wrapped child's pause may hold its own classes
        pauses = tuple(to_interrupt(note, view.pool, shown) for note in notes)
        state = self._child(log, plan, subgraphs)
        return PregelTask(log.id, log.node, path, self._error(log), pauses, state, result)

    def _last_pauses(self, log: TaskLog) -> list[Note]:
        """What a finished task last waited for, so that history shows where a thread paused."""
        notes = list({note.key: note for note in _pauses_in(log)}.values())
        last = max((note.seq for note in notes), default=0)
        answer = partial(self._view.records.first, "answer")
        return [note for note in notes if not (given := answer(note.key)) or given.seq > last]

    def _child(self, log: TaskLog, plan: Plan | None, subgraphs: bool) -> Any:
        if log.calls:
            call = next((call for call in log.calls if call.head.tasks), log.calls[-1])
            if subgraphs:
                return self.of(call.head, subgraphs, latest=True)
            path = call.head.path
        elif plan and log.node in plan.nodes and plan.children(log.node):
            path = "|".join(filter(None, [log.checkpoint.path, f"{log.node}:{log.id}"]))
        else:
            return None
        config = {"configurable": {"thread_id": self._thread.id, "checkpoint_ns": path}}
        return self.empty(config) if subgraphs else config

    def _error(self, log: TaskLog) -> str | None:
        if log.result is not None:
            return None
        if log.error:
            error = self._view.pool.decode(log.error.data, self._root.codec)
            return f"{error['type']}({error['text']!r})"
        inner = (self._error(task) for call in log.calls for task in call.head.tasks)
        return next(filter(None, inner), None)
