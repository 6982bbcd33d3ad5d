"""Putting a frame where a checkpoint left off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...control import START
from ...encoding.objects import migrate
from ...errors import IncompatibleThreadError
from ...journal.checkpoints import Checkpoint, TaskLog
from ...plan.schema import as_mapping
from ...values import Cell
from .frames import Frame, Task
from .reduce import grown_from
from .results import Loader, Write, merge_jumps, unpack, unpack_target, unpack_writes


def loader(frame: Frame) -> Loader:
    """Return a function that decodes stored values, reusing those that this process holds."""
    view = frame.run.thread.view
    held: list[Cell] = [*frame.caller.frame.cells.values()] if frame.caller else []
    types, warm = view.warm.get(frame.where, (None, {}))
    if types == frame.codec.types:
        held += warm.values()
    known = {cell.ref: cell for cell in held}

    def load(ref: int) -> Cell:
        if ref not in known:
            cell = view.pool.cell(ref, frame.codec, known)
            if cell.ref != ref:
                cell = frame.keep(cell.value, "a migrated value")
            known[ref] = cell
        return known[ref]

    return load


def restore_state(frame: Frame, checkpoint: Checkpoint, load: Loader | None = None) -> None:
    """Give a frame the state and the step of a checkpoint, but not its tasks."""
    if load is None:
        load = loader(frame)
    cells = {key: load(ref) for key, ref in checkpoint.refs.items()}
    if not frame.caller:
        _, warm = frame.run.thread.view.warm.get(frame.where, (None, {}))
        for key, earlier in warm.items():
            if cells.get(key, earlier) is not earlier:  # another process has run
                cells[key] = grown_from(cells[key], earlier)
    if not frame.plan.state.is_dict and not cells.keys() <= frame.plan.keys.keys():
        cells = _adopt(frame, cells)
    frame.cells = frame.plan.empty | cells
    frame.checkpoint = checkpoint
    frame.step = checkpoint.step


def _adopt(frame: Frame, cells: dict[str, Cell]) -> dict[str, Cell]:
    """Migrate a state whose class has lost a key. Its aliases or validators must take the value."""
    state = frame.plan.state
    others = {
        key: cell for key, cell in cells.items() if key in frame.plan.keys and key not in state.keys
    }
    fields = {key: cell.value for key, cell in cells.items() if key not in others}
    values = as_mapping(migrate(state.cls, fields)) or {}
    migrated = {key: frame.keep(value, repr(key), cells.get(key)) for key, value in values.items()}
    return others | migrated


def restore(frame: Frame, checkpoint: Checkpoint, *, with_tasks: bool = True) -> None:
    """Restore the state, the tasks with their results so far, and what a child owes its parent.

    Without `with_tasks`, the graph need not still have the nodes that were due.
    """
    load = loader(frame)
    restore_state(frame, checkpoint, load)
    frame.joins = checkpoint.content.get("joins", {})
    frame.deferred = list(checkpoint.content.get("deferred", ()))
    frame.call = checkpoint.call
    frame.seq = int(checkpoint.call.seq)
    frame.resumed = True
    frame.given = unpack_writes(checkpoint.call.input, load)
    if with_tasks:
        for name in checkpoint.content.get("deferred", ()):
            _check_node(frame, name)
        frame.tasks = [_task(frame, log, load) for log in checkpoint.tasks if log.node != START]
    if frame.caller:
        results = [unpack(raw, load) for raw in reversed(list(_results(checkpoint)))]
        frame.writes = [write for result in results for write in result.writes]
        frame.jump = merge_jumps("", [result.jump for result in results])


def replay_input(frame: Frame, checkpoint: Checkpoint) -> list[Write]:
    """Return the writes that begin a call again.

    A child got shared keys and memory besides its input, so it is given the whole state it had.
    """
    if frame.caller is None:
        return frame.given
    load = loader(frame)
    frame.cells = frame.plan.empty
    applied = frame.run.thread.view.checkpoints[2 * checkpoint.call.seq + 1]
    return [(key, load(ref), True) for key, ref in applied.refs.items()]


def _task(frame: Frame, log: TaskLog, load: Loader) -> Task:
    name = log.node
    _check_node(frame, name)
    task = Task(frame.plan.nodes[name], unpack_target(log.target, load), log.id, log)
    result = log.result
    if result is not None:
        task.result = unpack(result, load)
        task.stored = True
    return task


def _check_node(frame: Frame, name: str) -> None:
    if name not in frame.plan.nodes:
        raise IncompatibleThreadError(
            f"Thread {frame.run.thread.id!r} waits at node {name!r}, which graph "
            f"{frame.plan.name!r} no longer has. Put the node back, or close the run with "
            "graph.cancel(config), or chat.cancel()."
        )


def _results(checkpoint: Checkpoint) -> Iterator[dict[str, Any]]:
    """Yield the packed results that were applied since the call began, latest first."""
    while checkpoint.source != "input" and checkpoint.parent:
        if checkpoint.source == "loop":
            tasks = reversed(checkpoint.parent.tasks)
            yield from (task.result or {} for task in tasks if task.node != START)
        elif writes := checkpoint.content.get("writes"):
            yield {"writes": writes}
        checkpoint = checkpoint.parent
