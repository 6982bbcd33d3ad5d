"""Handing a failed task over to its node's error handler.

The handler finishes the same task, in a branch of its own. A record marks the handover, so a later
run goes straight to the handler, and the node never runs once its handler has begun.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..control import END, NodeError
from ..data_masks import masks
from ..ends import End
from ..errors import (
    GraphDefinitionError,
    InvalidUpdateError,
    RepeatedEffectError,
    UndeclaredDestinationError,
    is_fatal,
)
from ..journal.effect_records import CallsWithin, Effect
from ..journal.reader import ThreadReader
from . import stored_errors, unfinished
from .recording import record_key
from .runtime import TaskRuntime
from .state.frames import Frame, Run, Task
from .state.reduce import reduce
from .state.validation import validate_state

_SLOT = "/handler"
"""The branch of a task in which its handler runs."""
_KIND = "handover"

_REFUSALS = (
    GraphDefinitionError,
    InvalidUpdateError,
    RepeatedEffectError,
    UndeclaredDestinationError,
)
"""The engine's refusals of a program. The node may have done its work, and the text has the fix."""


def may_handle(error: Exception) -> bool:
    """Return whether an error is a failure of the node's work, for which a handler is meant."""
    return not (is_fatal(error) or isinstance(error, _REFUSALS))


def node_attempt(frame: Frame, task: Task) -> TaskRuntime:
    """Return a new attempt at a node that has a handler, marked so that its effects are found."""
    runtime = TaskRuntime(frame, task)
    runtime.within = (runtime.key(_KIND),)
    return runtime


async def hand_over(frame: Frame, task: Task, error: Exception) -> NodeError:
    """Close a failed node's pauses, and record that its handler has the task from here on.

    The node's calls end first, or a handler could undo a payment that is yet to be made.
    """
    failed = TaskRuntime(frame, task)
    await failed.wait_for_effects()
    frame.run.check()
    with failed.thread.lock:
        failed.drop_pauses()
        _forget_pauses(frame.run, task)
        if task.log:
            task.children = task.log.children
        stored = stored_errors.store(error)
        content = {"error": stored, "acted": unfinished.has_acted(frame, task)}
        failed.record(_KIND, content, name=task.node.name, key=failed.key(_KIND), now=True)
    if masks.get():  # the handler gets now what it would get on a resume
        error = stored_errors.load(stored)
    return NodeError(task.node.name, error)


def _forget_pauses(run: Run, task: Task) -> None:
    run.pauses.pop(task, None)
    run.left_waiting.pop(task, None)
    for call in task.children:
        for inner in call.tasks if isinstance(call, Frame) else ():
            _forget_pauses(run, inner)


def earlier_failure(frame: Frame, task: Task) -> NodeError | None:
    """Return the failure with which a task was handed over before, if it was."""
    record = TaskRuntime(frame, task).recall(_KIND, _KIND)
    if record is None or _is_forked_inside_node(frame, task):
        return None
    return NodeError(task.node.name, stored_errors.load(record.part("error")))


def handled_error(thread: ThreadReader, task_id: str) -> str | None:
    """Return the type and text of the failure with which a task was handed over, if it was."""
    if not thread.view.records.has_any([_KIND]):
        return None
    note = thread.view.records.first(_KIND, record_key(task_id, "", _KIND))
    if note is None:
        return None
    return stored_errors.describe(thread.view.pool.decode(note.data["error"], thread.codec))


def _is_forked_inside_node(frame: Frame, task: Task) -> bool:
    """Return whether the handover that the task inherits came after the point of its fork."""
    if not (task.log and task.log.origin):
        return False
    runtime = TaskRuntime(frame, task)
    if runtime.recorded(_KIND, runtime.key(_KIND)):
        return False
    return not any(call.slot.startswith(_SLOT) for call in task.log.children)


def handler_attempt(frame: Frame, task: Task, failure: NodeError) -> TaskRuntime:
    """Return a new attempt at handling a failure."""
    runtime = TaskRuntime(frame, task, _SLOT)
    if frame.run.calls_within is None:
        frame.run.calls_within = CallsWithin(runtime.thread, after=runtime.graph_calls[0].seq)
    runtime.failure = failure
    return runtime


def made_by_failed_nodes(runtime: TaskRuntime) -> Iterator[Effect]:
    """Yield the calls of each node whose error handler this code runs in or under.

    They are those that took effect or may have, and one that is still running is among them.
    """
    calls_within = runtime.frame.run.calls_within
    if calls_within is None:
        return
    for each in runtime.lineage():
        if not each.slot.startswith(_SLOT):
            continue
        ids = [each.task.id]
        log = each.task.log
        while log and log.origin:
            log = log.origin
            ids.append(log.id)
        for id in ids:
            calls = calls_within.of(record_key(id, "", _KIND))
            yield from (call for call in calls if call.end is End.DONE or call.doubt)


async def complete(frame: Frame, task: Task, failed: Task) -> None:
    """Make a handler's result, if it has one, fit to store. Drop it and raise if it cannot be.

    The writes of what had acted in the node go first, as when a run is closed. `failed` is the task
    as the node left it.
    """
    result = task.result
    if result is None:
        return
    task.result = None
    record = TaskRuntime(frame, task).recall(_KIND, _KIND)
    if record:
        acted = record.part("acted")
        result.writes[:0] = await unfinished.failed_writes(frame, failed, result.writes, acted)
    if not any(isinstance(target, str) for target in result.goto):
        result.goto.append(END)  # the node's edges say what follows its success

    # The result is stored ahead of its step, and a stored result is not made again.
    cells = reduce(frame, [(task.node.name, result.writes)])
    if len(frame.tasks) == 1 and not frame.plan.state.is_dict:
        validate_state(frame, cells, task.node.name)
    task.result = result
