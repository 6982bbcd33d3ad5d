"""What a graph's streams are told. Chunks about a step wait until that step is committed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

from ..control import INTERRUPT, Interrupt
from ..data_masks import masked, masks
from ..families import is_message
from ..lazy_copy import copy_of
from ..messages import BaseMessage
from ..plan.plan import Plan
from ..spares import copy_of_cell
from ..values import FROZEN, Cell, isolate
from .state.frames import Frame, Task
from .state.preview import as_update, early_writes, shown_update, with_writes
from .state.results import Write

_PLACE = frozenset(
    {
        "checkpoint_id",
        "checkpoint_ns",
        "langgraph_checkpoint_ns",
        "langgraph_node",
        "langgraph_path",
        "langgraph_step",
        "langgraph_triggers",
        "thread_id",
    }
)
"""The keys of a config's metadata that say where a task runs. A child's are its caller's."""


class Values(NamedTuple):
    """What a listener in `values` mode is told: the state of one graph."""

    plan: Plan
    values: dict[str, Any]
    writes: list[Write] | None = None
    """What was just written, or None if all is news to the listener."""
    pauses: tuple[Interrupt, ...] = ()


class StepEvent(NamedTuple):
    """What a listener in `tasks` or `checkpoints` mode is told."""

    plan: Plan
    type: str
    """One of "task", "task_result" and "checkpoint", as the `debug` mode names them."""
    step: int
    payload: dict[str, Any]


def inherit(child: Frame, parent: Frame) -> None:
    """Give a child those of its parent's listeners that hear children, in place of any it had."""
    child.listeners = child.modes = ()
    for listener in parent.listeners:
        if listener.subgraphs:
            child.listen(listener)


# What a node sends


def custom(frame: Frame, chunk: Any) -> None:
    """Send a node's own chunk, such as a token, at once."""
    if masks.get():  # it may be relayed through a database
        chunk = masked(chunk)
    for listener in frame.listeners:
        if "custom" in listener.modes:
            listener.put(frame.path[listener.depth :], "custom", chunk)


def message(
    frame: Frame,
    task: Task,
    item: Any,
    *,
    piece: bool = False,
    metadata: dict[str, Any] | None = None,
) -> None:
    """Send a message to the listeners that have not had it, or a `piece` of one to all, at once."""
    for listener in frame.listeners:
        if "messages" not in listener.modes:
            continue
        if not piece and item.id and item.id in listener.seen:
            continue
        listener.seen.add(item.id)
        namespace = frame.path[listener.depth :]
        if piece:
            about = metadata or _origin(frame, task, frame.step + 1)
            listener.put(namespace, "messages", (item, about))
        else:
            chunk = (isolate(item), _origin(frame, task, _step_of(frame, task)))
            frame.run.thread.after_commit(listener.put, namespace, "messages", chunk)


def _origin(frame: Frame, task: Task, step: int) -> dict[str, Any]:
    """Return the metadata of a message, which says where it comes from."""
    if frame.plan.observer:
        return frame.plan.observer.metadata(frame, task, step)
    name = task.node.name
    return {
        "langgraph_node": name,
        "langgraph_step": step,
        "langgraph_checkpoint_ns": "|".join([*frame.path, f"{name}:{task.id}"]),
    }


# What the loop tells of tasks


def started(frame: Frame, task: Task) -> None:
    """Tell `tasks` streams that a task begins, and with what input."""
    name = task.node.name

    def event() -> StepEvent:
        given = frame.input_of(task)
        triggers = triggers_of(frame.plan, task)
        payload = {"id": task.id, "name": name, "input": given, "triggers": triggers}
        labels = {**(frame.config.get("metadata") or {}), **(task.node.metadata or {})}
        metadata = {key: value for key, value in labels.items() if key not in _PLACE}
        if tags := frame.config.get("tags"):
            metadata["tags"] = list(tags)
        if metadata:
            payload["metadata"] = metadata
        return StepEvent(frame.plan, "task", frame.step + 1, payload)

    emit(frame, "tasks", event)


def triggers_of(plan: Plan, task: Task) -> tuple[str, ...]:
    """Return LangGraph's names for what can start a task like this one."""
    if not isinstance(task.target, str):
        return ("__pregel_push",)
    joins = sorted(join.trigger for join in plan.joins if join.target == task.target)
    return (f"branch:to:{task.target}", *joins)


def finished(frame: Frame, task: Task) -> None:
    """Send the messages that a task wrote, then its update, and then its end."""
    if "messages" in frame.modes:
        _send_written_messages(frame, task)
    result = task.result
    if result and (result.writes or not result.jump):  # a jump's update is its parent's news
        emit(frame, "updates", partial(_update, frame, task))
    task_ended(frame, task)


def jumped(parent: Frame, jump: list[Write]) -> None:
    """Keep LangChain's messages in a jump's update out of `messages` streams, as LangGraph does."""
    if "messages" in parent.modes:
        messages = _messages_in(cell for _, cell, _ in jump)
        ids = [item.id for item in messages if not isinstance(item, BaseMessage)]
        for listener in parent.listeners:
            listener.seen.update(ids)


def _messages_in(cells: Iterable[Cell]) -> Iterator[Any]:
    lists = [cell.value for cell in cells if type(cell.value) is list]
    return (item for items in lists for item in items if is_message(item))


def _send_written_messages(frame: Frame, task: Task) -> None:
    writes = task.result.writes if task.result else []
    for key, cell, _ in writes:
        if key not in frame.plan.output.keys:
            continue
        items = cell.value if type(cell.value) is list else [cell.value]
        for item in items:
            if is_message(item):
                message(frame, task, item)


def task_ended(frame: Frame, task: Task, error: Exception | None = None) -> None:
    """Tell `tasks` streams that a task has finished, paused or failed with `error`."""
    if "tasks" not in frame.modes:
        return

    def event() -> StepEvent:
        writes = task.result.writes if task.result else []
        payload = {
            "id": f"{task.id}/handler" if task.node.handles else task.id,
            "name": task.node.name,
            "error": error,
            "result": _as_given(task, as_update(frame.plan, writes)),
            "interrupts": [pause_as_dict(pause) for pause in frame.run.pauses_under(task)],
        }
        return StepEvent(frame.plan, "task_result", _step_of(frame, task), payload)

    emit(frame, "tasks", event)


def _step_of(frame: Frame, task: Task) -> int:
    """Return a task's step. A result with no entry of its own is told of after the step's."""
    has_moved = task.result is not None and not task.stored
    return frame.step if has_moved else frame.step + 1


def pause_as_dict(pause: Interrupt) -> dict[str, Any]:
    """Return a pause as `tasks` and `checkpoints` streams show it."""
    return {field.name: isolate(getattr(pause, field.name)) for field in fields(pause)}


# What the loop tells of steps


def after_step(frame: Frame, ran: list[Task], writes: list[Write] | None) -> None:
    """Report the tasks that `ran`, and the state unless they made no `writes`.

    After an input no task ran. After a resume the writes are not known either.
    """
    for task in ran:
        if not task.stored:  # or else it was reported when it was stored
            finished(frame, task)
    if "values" in frame.modes and (writes or not ran):
        emit(frame, "values", partial(_values, frame, writes))
    for listener in frame.listeners:
        if "messages" in listener.modes:
            # What the state holds is not news when a node returns it.
            listener.seen.update(item.id for item in _messages_in(frame.cells.values()))


async def keep_pace(frame: Frame) -> None:
    """Commit, so that readers get what they were told, and wait for the slow ones."""
    for listener in frame.listeners:
        if listener.paced:
            await frame.run.thread.commit()
            if frame.tasks:
                await listener.paced.caught_up()


def resumed(frame: Frame) -> None:
    """Tell streams that join in the middle of a step which of its tasks have finished."""
    for task in frame.tasks:
        if task.result:
            emit(frame, "updates", partial(_cached_update, frame, task))
            started(frame, task)


def paused(frame: Frame) -> None:
    """Announce a frame's pauses, task by task. The root adds what finished tasks wrote."""
    if not frame.listeners:
        return
    is_breakpoint = True
    for task in frame.tasks:
        if pauses := tuple(frame.run.pauses_under(task)):
            is_breakpoint = False
            _announce(frame, pauses)
            task_ended(frame, task)
    if frame.caller:
        return
    if writes := early_writes(frame):
        emit(frame, "values", partial(_early_values, frame, writes))
    if is_breakpoint:  # at any depth
        _announce(frame, ())


def _announce(frame: Frame, pauses: tuple[Interrupt, ...]) -> None:
    emit(frame, "updates", lambda: {INTERRUPT: isolate(pauses)})
    if pauses:
        emit(frame, "values", lambda: _values(frame, None)._replace(pauses=isolate(pauses)))


# Making and sending chunks


def emit(frame: Frame, mode: str, make: Callable[[], Any]) -> None:
    """Make a chunk for each listener in `mode`, to be sent once all so far is committed."""
    for listener in frame.listeners:
        if mode in listener.modes:
            chunk = make()
            frame.run.thread.after_commit(listener.put, frame.path[listener.depth :], mode, chunk)


def all_values(plan: Plan, cells: dict[str, Cell], *, lazily: bool = False) -> dict[str, Any]:
    """Return a copy of a graph's whole state, its declared keys first.

    If it is made `lazily`, a large value is copied only when it is read.
    """
    values = {key: cells[key].value for key in (*plan.keys, *cells) if key in cells}
    if lazily:
        return plan.state.show(copy_of(values, cells))
    for key, value in values.items():
        if type(value) not in FROZEN:
            values[key] = copy_of_cell(cells[key])
    return plan.state.show(values)


def _values(frame: Frame, writes: list[Write] | None) -> Values:
    return Values(frame.plan, all_values(frame.plan, frame.cells), writes)


def _early_values(frame: Frame, writes: list[Write]) -> Values:
    event = _values(frame, writes)
    return event._replace(values=with_writes(frame.plan, event.values, writes))


def _update(frame: Frame, task: Task) -> dict[str, Any]:
    writes = task.result.writes if task.result else []
    return {task.node.name: _as_given(task, shown_update(frame.plan, writes))}


def _as_given(task: Task, update: Any) -> Any:
    as_given = task.result.as_given if task.result else None
    return update | isolate(as_given) if as_given and type(update) is dict else update


def _cached_update(frame: Frame, task: Task) -> dict[str, Any]:
    return _update(frame, task) | {"__metadata__": {"cached": True}}
