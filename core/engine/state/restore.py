"""Putting a frame where a checkpoint left off."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ...control import START
from ...encoding.objects import migrate
from ...errors import IncompatibleThreadError
from ...journal.view import Checkpoint, TaskLog
from ...plan.schema import as_mapping
from ...values import Cell
from ..writes import merge_jumps
from .results import Loader, Task, Write, unpack, unpack_target, unpack_writes

if TYPE_CHECKING:
    from .frames import Frame


def loader(frame: Frame) -> Loader:
    """Decodes stored values, reusing those that this process already holds."""
    view = frame.run.thread.view
    held: list[Cell] = [*frame.caller.frame.cells.values()] if frame.caller else []
    types, warm = view.warm.get(frame.where, (None, {}))
    if types == frame.codec.types:
        held += warm.values()
    known = {cell.ref: cell for cell in held}

    def load(ref: int) -> Cell:
        if ref not in known:
            cell = view.pool.cell(ref, frame.codec)
            known[ref] = cell if cell.ref == ref else frame.keep(cell.value, "a migrated value")
        return known[ref]

    return load


def restore_state(frame: Frame, checkpoint: Checkpoint, load: Loader | None = None) -> None:
    load = load or loader(frame)
    cells = {key: load(ref) for key, ref in checkpoint.refs.items()}
    if not frame.plan.state.is_dict and not cells.keys() <= frame.plan.keys.keys():
        cells = _adopt(frame, cells)
    frame.cells = frame.plan.empty | cells
    frame.checkpoint, frame.step = checkpoint, checkpoint.step


def _adopt(frame: Frame, cells: dict[str, Cell]) -> dict[str, Cell]:
    """The state's class has lost a key. Its aliases or validators must take the stored value."""
    state = frame.plan.state
    others = {k: c for k, c in cells.items() if k in frame.plan.keys and k not in state.keys}
    fields = {key: cell.value for key, cell in cells.items() if key not in others}
    values = as_mapping(migrate(state.cls, fields)) or {}
    return others | {k: frame.keep(v, repr(k), cells.get(k)) for k, v in values.items()}


def restore(frame: Frame, checkpoint: Checkpoint, check: bool = True) -> None:
    """Restore the state, the tasks with their results so far, and what a child owes its parent."""
    load = loader(frame)
    restore_state(frame, checkpoint, load)
    frame.joins = checkpoint.content.get("joins", {})
    frame.deferred = list(checkpoint.content.get("deferred", ()))
    frame.seq, frame.resumed = checkpoint.call.seq, True
    frame.given = unpack_writes(checkpoint.call.input, load)
    if check:
        for name in checkpoint.content.get("deferred", ()):
            _check_node(frame, name)
        frame.tasks = [_task(frame, log, load) for log in checkpoint.tasks if log.node != START]
    if frame.caller:
        results = [unpack(raw, load) for raw in reversed(list(_results(checkpoint)))]
        frame.writes = [write for result in results for write in result.writes]
        frame.jump = merge_jumps("", [result.jump for result in results])


def replay_input(frame: Frame, checkpoint: Checkpoint) -> list[Write]:
    """The writes that begin a call again. A child gets shared keys and memory besides its input."""
    if frame.caller is None:
        return frame.given
    load, frame.cells = loader(frame), frame.plan.empty
    applied = frame.run.thread.view.checkpoints[2 * checkpoint.call.seq + 1]
    return [(key, load(ref), True) for key, ref in applied.refs.items()]


def _task(frame: Frame, log: TaskLog, load: Loader) -> Task:
    _check_node(frame, log.node)
    task = Task(frame.plan.nodes[log.node], unpack_target(log.target, load), log.id, log)
    if log.result is not None:
        task.result, task.stored = unpack(log.result, load), True
    return task


def _check_node(frame: Frame, name: str) -> None:
    if name not in frame.plan.nodes:
        raise IncompatibleThreadError(
            f"Thread {frame.run.thread.id!r} waits at node {name!r}, which graph "
            f"{frame.plan.name!r} no longer has. Put the node back, or close the run with "
            "graph.cancel(config), or chat.cancel()."
        )


def _results(checkpoint: Checkpoint) -> Iterator[dict[str, Any]]:
    """What was applied since the call began, latest first."""
    while checkpoint.source != "input" and checkpoint.parent:
        content: Mapping[str, Any] = checkpoint.content
        if "results" in content:
            tasks = reversed(checkpoint.parent.tasks)
            yield from (task.result or {} for task in tasks if task.node != START)
        elif "writes" in content:
            yield {"writes": content["writes"]}
        checkpoint = checkpoint.parent
