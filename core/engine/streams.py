"""What a graph's streams are told. Chunks about a step wait until that step is committed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from ..concurrency.channel import Channel
from ..control import INTERRUPT, Interrupt
from ..errors import InvalidInputError
from ..messages import BaseMessage
from ..values import isolate
from .state.results import Task, Write

if TYPE_CHECKING:
    from ..plan.plan import Plan
    from .state.frames import Frame

MODES = ("values", "updates", "custom", "messages", "tasks")


@dataclass(frozen=True, slots=True)
class Listener:
    """`put` gets the namespace, the mode and the chunk. `paced` makes the run wait for a reader."""

    put: Callable[[tuple[str, ...], str, Any], None]
    modes: frozenset[str]
    subgraphs: bool = False
    paced: Channel | None = None
    depth: int = 0
    seen: set[str | None] = field(default_factory=set)  # the ids of messages already streamed


def listen(channel: Channel, stream_mode: str | Iterable[str], subgraphs: bool) -> Listener:
    """A listener that shapes chunks as `stream` yields them."""
    single = isinstance(stream_mode, str)
    modes = frozenset([stream_mode] if isinstance(stream_mode, str) else stream_mode)
    if unknown := modes.difference(MODES):
        raise InvalidInputError(f"Unknown stream_mode {sorted(unknown)}. The modes are {MODES}.")

    def put(namespace: tuple[str, ...], mode: str, chunk: Any) -> None:
        parts = (*([namespace] if subgraphs else ()), *(() if single else [mode]), chunk)
        channel.put(parts if len(parts) > 1 else chunk)

    return Listener(put, modes, subgraphs, channel)


def inherited(parent: Frame) -> tuple[Listener, ...]:
    return parent.listeners and tuple(each for each in parent.listeners if each.subgraphs)


def emit(frame: Frame, mode: str, make: Callable[[], Any]) -> None:
    for listener in frame.listeners:
        if mode in listener.modes:
            _send(frame, listener, mode, make(), at_once=False)


def custom(frame: Frame, chunk: Any) -> None:
    """Send a node's own chunk at once. A chat's tokens come this way."""
    for listener in frame.listeners:
        if "custom" in listener.modes:
            listener.put(frame.path[listener.depth :], "custom", chunk)


def _send(frame: Frame, listener: Listener, mode: str, chunk: Any, at_once: bool) -> None:
    if at_once:
        listener.put(frame.path[listener.depth :], mode, chunk)
    else:
        frame.run.thread.after_commit(listener.put, frame.path[listener.depth :], mode, chunk)


def as_update(plan: Plan | None, writes: Iterable[Write]) -> Any:
    """Writes as one dict. Several to one key are joined where that needs no reducer."""
    update: dict[str, Any] = {}
    writes = list(writes)
    for key, cell, overwrite in writes:
        declared = plan.keys.get(key) if plan else None
        reducer, value = declared and declared.reducer, isolate(cell.value)
        if key not in update or overwrite or not reducer:
            update[key] = value
        elif reducer is operator.add or type(value) is type(update[key]) is list:
            update[key] += value
        else:
            return [{key: isolate(cell.value)} for key, cell, _ in writes]
    return update


def with_writes(plan: Plan, values: dict[str, Any], writes: Iterable[Write]) -> dict[str, Any]:
    """How `values` look with the writes of an unfinished step. Nothing is stored."""
    shown: dict[str, Any] = isolate(values)
    try:
        for key, cell, overwrite in writes:
            reducer = plan.keys[key].reducer if key in plan.keys else None
            value = isolate(cell.value)
            shown[key] = (
                reducer(shown[key], value) if reducer and key in shown and not overwrite else value
            )
    except Exception:  # the step will report its reducer's failure; the state must stay readable
        return values
    return shown


def early_writes(frame: Frame) -> list[Write]:
    """What the finished tasks of an unfinished step wrote."""
    return [write for task in frame.tasks if task.result for write in task.result.writes]


def all_values(frame: Frame) -> dict[str, Any]:
    cells = frame.cells
    values = {key: isolate(cells[key].value) for key in (*frame.plan.keys, *cells) if key in cells}
    return frame.plan.state.show(values)


def started(frame: Frame, task: Task) -> None:
    from .loop.tasks import task_input

    name = task.node.name
    trigger = f"branch:to:{name}" if isinstance(task.target, str) else "__pregel_push"
    chunk = {"id": task.id, "name": name}
    emit(frame, "tasks", lambda: chunk | {"input": task_input(frame, task), "triggers": (trigger,)})


def finished(frame: Frame, task: Task) -> None:
    writes = task.result.writes if task.result else []
    if any("messages" in listener.modes for listener in frame.listeners):
        for key, cell, _ in writes:
            if key in frame.plan.output.keys:
                for item in cell.value if type(cell.value) is list else [cell.value]:
                    if isinstance(item, BaseMessage):
                        message(frame, task, item)
    emit(frame, "updates", lambda: _update(frame, task))
    task_ended(frame, task)


def task_ended(frame: Frame, task: Task, error: Exception | None = None) -> None:
    def chunk() -> dict[str, Any]:
        pauses = [{"value": isolate(p.value), "id": p.id} for p in frame.run.pauses_under(task)]
        result = as_update(frame.plan, task.result.writes if task.result else [])
        outcome = {"error": error, "result": result, "interrupts": pauses}
        return {"id": task.id, "name": task.node.name} | outcome

    emit(frame, "tasks", chunk)


def message(frame: Frame, task: Task, item: BaseMessage, piece: bool = False) -> None:
    for listener in frame.listeners:
        if "messages" in listener.modes and (piece or not item.id or item.id not in listener.seen):
            listener.seen.add(item.id)
            name = task.node.name
            where = {
                "langgraph_node": name,
                "langgraph_step": frame.step + (piece or task in frame.tasks),
                "langgraph_checkpoint_ns": "|".join([*frame.path, f"{name}:{task.id}"]),
            }
            _send(frame, listener, "messages", (item, where), at_once=piece)


async def after_step(frame: Frame, changed: bool) -> None:
    if changed:
        emit(frame, "values", lambda: all_values(frame))
    for listener in frame.listeners:
        if "messages" in listener.modes:  # what the state holds is not news when a node returns it
            lists = [cell.value for cell in frame.cells.values() if type(cell.value) is list]
            listener.seen.update(m.id for each in lists for m in each if isinstance(m, BaseMessage))
        if listener.paced:
            await frame.run.thread.commit()
            if frame.tasks:
                await listener.paced.caught_up()


async def resumed(frame: Frame) -> None:
    """A stream that joins in the middle of a step is told where that step stands."""
    await after_step(frame, changed=True)
    for task in frame.tasks:
        if task.result:
            emit(frame, "updates", partial(_cached, frame, task))


def _cached(frame: Frame, task: Task) -> dict[str, Any]:
    return _update(frame, task) | {"__metadata__": {"cached": True}}


def _update(frame: Frame, task: Task) -> dict[str, Any]:
    return {
        task.node.name: as_update(frame.plan, task.result.writes if task.result else []) or None
    }


def paused(frame: Frame) -> None:
    if not frame.listeners:
        return
    groups = [tuple(found) for task in frame.tasks if (found := frame.run.pauses_under(task))]
    for group in groups:
        _announce(frame, group)
    if frame.caller:
        return
    if writes := early_writes(frame):
        emit(frame, "values", lambda: with_writes(frame.plan, all_values(frame), writes))
    if not groups:  # a breakpoint, at any depth
        _announce(frame, ())


def _announce(frame: Frame, pauses: tuple[Interrupt, ...]) -> None:
    emit(frame, "updates", lambda: {INTERRUPT: isolate(pauses)})
    if pauses:
        emit(frame, "values", lambda: all_values(frame) | {INTERRUPT: isolate(pauses)})
