"""What a graph's streams are told. Chunks about a step wait until that step is committed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..control import INTERRUPT, Interrupt
from ..messages import BaseMessage
from ..values import isolate
from .listener import Listener
from .state.frames import Frame, Task
from .state.preview import as_update, early_writes, with_writes


def inherited(parent: Frame) -> tuple[Listener, ...]:
    """Return those of a frame's listeners that hear its children too."""
    if not parent.listeners:
        return ()
    return tuple(listener for listener in parent.listeners if listener.subgraphs)


# What a node sends


def custom(frame: Frame, chunk: Any) -> None:
    """Send a node's own chunk, such as a token, at once."""
    for listener in frame.listeners:
        if "custom" in listener.modes:
            listener.put(frame.path[listener.depth :], "custom", chunk)


def message(frame: Frame, task: Task, item: BaseMessage, *, piece: bool = False) -> None:
    """Send a message to the listeners that have not had it, or a `piece` of one to all, at once."""
    for listener in frame.listeners:
        if "messages" not in listener.modes:
            continue
        if not piece and item.id and item.id in listener.seen:
            continue
        listener.seen.add(item.id)
        name = task.node.name
        step_is_running = piece or task in frame.tasks
        metadata = {
            "langgraph_node": name,
            "langgraph_step": frame.step + 1 if step_is_running else frame.step,
            "langgraph_checkpoint_ns": "|".join([*frame.path, f"{name}:{task.id}"]),
        }
        namespace = frame.path[listener.depth :]
        if piece:
            listener.put(namespace, "messages", (item, metadata))
        else:
            frame.run.thread.after_commit(listener.put, namespace, "messages", (item, metadata))


# What the loop tells of tasks


def started(frame: Frame, task: Task) -> None:
    """Tell `tasks` streams that a task begins, and with what input."""
    name = task.node.name
    trigger = f"branch:to:{name}" if isinstance(task.target, str) else "__pregel_push"

    def chunk() -> dict[str, Any]:
        return {"id": task.id, "name": name, "input": frame.input_of(task), "triggers": (trigger,)}

    _emit(frame, "tasks", chunk)


def finished(frame: Frame, task: Task) -> None:
    """Send the messages that a task wrote, then its update, and then its end."""
    if any("messages" in listener.modes for listener in frame.listeners):
        _send_written_messages(frame, task)
    _emit(frame, "updates", partial(_update, frame, task))
    task_ended(frame, task)


def _send_written_messages(frame: Frame, task: Task) -> None:
    writes = task.result.writes if task.result else []
    for key, cell, _ in writes:
        if key not in frame.plan.output.keys:
            continue
        items = cell.value if type(cell.value) is list else [cell.value]
        for item in items:
            if isinstance(item, BaseMessage):
                message(frame, task, item)


def task_ended(frame: Frame, task: Task, error: Exception | None = None) -> None:
    """Tell `tasks` streams that a task has finished, paused or failed with `error`."""

    def chunk() -> dict[str, Any]:
        pauses = [
            {"value": isolate(pause.value), "id": pause.id}
            for pause in frame.run.pauses_under(task)
        ]
        writes = task.result.writes if task.result else []
        return {
            "id": task.id,
            "name": task.node.name,
            "error": error,
            "result": as_update(frame.plan, writes),
            "interrupts": pauses,
        }

    _emit(frame, "tasks", chunk)


# What the loop tells of steps


async def after_step(frame: Frame, ran: list[Task], *, changed: bool) -> None:
    """Report the tasks that `ran` and the state if it has `changed`, and wait for slow readers."""
    for task in ran:
        if not task.stored:  # or else it was reported when it was stored
            finished(frame, task)
    if changed:
        _emit(frame, "values", partial(_all_values, frame))
    for listener in frame.listeners:
        if "messages" in listener.modes:
            # What the state holds is not news when a node returns it.
            lists = [cell.value for cell in frame.cells.values() if type(cell.value) is list]
            listener.seen.update(
                item.id for items in lists for item in items if isinstance(item, BaseMessage)
            )
        if listener.paced:
            await frame.run.thread.commit()
            if frame.tasks:
                await listener.paced.caught_up()


async def resumed(frame: Frame) -> None:
    """Tell streams that join in the middle of a step where that step stands."""
    await after_step(frame, [], changed=True)
    for task in frame.tasks:
        if task.result:
            _emit(frame, "updates", partial(_cached_update, frame, task))


def paused(frame: Frame) -> None:
    """Announce a frame's pauses, task by task. The root adds what finished tasks wrote."""
    if not frame.listeners:
        return
    by_task = [tuple(frame.run.pauses_under(task)) for task in frame.tasks]
    groups = [pauses for pauses in by_task if pauses]
    for pauses in groups:
        _announce(frame, pauses)
    if frame.caller:
        return
    if writes := early_writes(frame):
        _emit(frame, "values", lambda: with_writes(frame.plan, _all_values(frame), writes))
    if not groups:  # a breakpoint, at any depth
        _announce(frame, ())


def _announce(frame: Frame, pauses: tuple[Interrupt, ...]) -> None:
    _emit(frame, "updates", lambda: {INTERRUPT: isolate(pauses)})
    if pauses:
        _emit(frame, "values", lambda: _all_values(frame) | {INTERRUPT: isolate(pauses)})


# Making and sending chunks


def _emit(frame: Frame, mode: str, make: Callable[[], Any]) -> None:
    """Make a chunk for each listener in `mode`, to be sent once all so far is committed."""
    for listener in frame.listeners:
        if mode in listener.modes:
            chunk = make()
            frame.run.thread.after_commit(listener.put, frame.path[listener.depth :], mode, chunk)


def _all_values(frame: Frame) -> dict[str, Any]:
    cells = frame.cells
    values = {key: isolate(cells[key].value) for key in (*frame.plan.keys, *cells) if key in cells}
    return frame.plan.state.show(values)


def _update(frame: Frame, task: Task) -> dict[str, Any]:
    writes = task.result.writes if task.result else []
    update = as_update(frame.plan, writes)
    return {task.node.name: update if update else None}


def _cached_update(frame: Frame, task: Task) -> dict[str, Any]:
    return _update(frame, task) | {"__metadata__": {"cached": True}}
