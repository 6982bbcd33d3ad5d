"""Calling a child graph. However it is nested, a child hands back its writes, never its state."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from ...concurrency.sync_async import Coro, Gate, on_loop
from ...control import Paused
from ...errors import GraphRecursionError
from ...journal.view import CallLog
from ...plan.plan import Child, Plan
from ...tracing import tracer
from ...values import Cell
from .. import streams, unfinished
from ..children.stored_outputs import Returns, crossing
from ..state.restore import restore
from ..state.results import Result, Task, Write
from ..state.validation import check_writes
from ..writes import to_input, to_result
from . import tasks

if TYPE_CHECKING:
    from ..runtime import TaskRuntime
    from ..state.frames import Frame

MAX_LEVELS = 50

Start = Callable[["Frame"], Coro[list[Write]]]
"""Prepares a new child's state, and returns its input."""


async def run_node(runtime: TaskRuntime, child: Child) -> Result:
    """The shared-key and adapter forms."""
    parent, task, plan = runtime.frame, runtime.task, child.plan
    name = task.node.name
    start, memory = partial(_start, runtime, child), None
    if plan.remembers:
        memory = bare_path(runtime)
    elif child.remember and child.remember(_values(parent, task, plan)):
        memory = f"{parent.where}|{name}" if parent.where else name
    frame = await call(runtime, plan, start, task.calls[0] if task.calls else None, memory)
    if child.from_child:
        returns = Returns(parent)
        output = returns.output_of(frame)
        update = await _map(child.from_child, tasks.task_input(parent, task), output)
        result = to_result(parent, name, update, returns)
    else:
        result = Result(crossing(parent, name, frame))
    if frame.jump:
        result.writes += frame.jump.writes
        result.goto += frame.jump.goto
    if not parent.plan.state.is_dict:
        check_writes(parent, name, result.writes)
    return result


async def _start(runtime: TaskRuntime, child: Child, frame: Frame) -> list[Write]:
    parent, task, sent = runtime.frame, runtime.task, _sent(runtime.task)
    if child.to_child:
        given = await _map(child.to_child, tasks.task_input(parent, task))
        return to_input(frame, given, parent.cells)
    own = {key: cell for key, cell in frame.cells.items() if key not in parent.plan.keys}
    frame.cells = child.plan.empty | own  # memory covers only private keys
    if sent is None or child.inherit:
        frame.cells |= _shared(parent, child.plan)
    if sent is None:
        return []
    like = sent if isinstance(sent, dict) else {}
    return to_input(frame, tasks.task_input(parent, task, copy=False), like)


def _sent(task: Task) -> Cell | dict[str, Cell] | None:
    return None if isinstance(task.target, str) else task.target.arg


def _shared(parent: Frame, plan: Plan) -> dict[str, Cell]:
    return {key: parent.cells[key] for key in plan.input.keys if key in parent.cells}


async def _map(fn: Callable[..., Any], *args: Any) -> Any:
    value = fn(*args)
    return await on_loop(value) if inspect.isawaitable(value) else value


def _values(parent: Frame, task: Task, plan: Plan) -> Mapping[str, Any]:
    cells = _shared(parent, plan) | (sent if isinstance(sent := _sent(task), dict) else {})
    return {key: cell.value for key, cell in cells.items()}


def bare_path(runtime: TaskRuntime) -> str:
    """Where a child with memory lives: its path without task ids, and so the same in every call."""
    names = [part.partition(":")[0] for part in runtime.frame.path if not part.isdigit()]
    return "|".join([*names, runtime.task.node.name])


async def call(
    runtime: TaskRuntime,
    plan: Plan,
    start: Start,
    earlier: Frame | CallLog | None,
    memory: str | None,
    prepare: Callable[[Frame], None] | None = None,
) -> Frame:
    """Run a child to its end or its jump, continuing the `earlier` attempt if there is one."""
    run = runtime.frame.run
    _check_depth(runtime, plan)
    if memory is None:
        return await _call(runtime, plan, start, earlier, None, prepare)
    if memory in [outer.where for outer in runtime.calls]:
        raise GraphRecursionError(f"Graph {plan.name!r} has memory, and so cannot call itself.")
    async with run.turns.get(memory) or run.turns.setdefault(memory, Gate()):
        if earlier is None and (is_free := _busy(runtime, memory)):
            for outer in runtime.lineage():
                outer.task.awaits = is_free
            raise Paused
        return await _call(runtime, plan, start, earlier, memory, prepare)


async def _call(
    runtime: TaskRuntime,
    plan: Plan,
    start: Start,
    earlier: Frame | CallLog | None,
    memory: str | None,
    prepare: Callable[[Frame], None] | None,
) -> Frame:
    frame, content = _place(runtime, plan, earlier, memory), {}
    frame.listeners = streams.inherited(runtime.frame)
    if prepare:
        prepare(frame)
    if memory and (earlier is None or frame.tasks):
        last, frame.run.memory[memory] = frame.run.memory.get(memory), frame
        if earlier is None:
            await unfinished.recall(frame, last)
    if earlier is None:
        try:
            given = await start(frame)
            if frame.pool:
                shape = frame.shape and frame.pool.encode(
                    frame.shape, frame.codec, "a graph's name"
                )
                content["call"] = [runtime.task.id, runtime.slot, shape]
            await frame.begin(given, content)
        except BaseException:
            runtime.forget(frame)
            raise
    await (frame.traced_loop() if tracer.on else frame.loop())
    return frame


def _place(
    runtime: TaskRuntime, plan: Plan, earlier: Frame | CallLog | None, memory: str | None
) -> Frame:
    """The child's frame, entered among its task's calls."""
    parent, task = runtime.frame, runtime.task
    if earlier is not None and not isinstance(earlier, CallLog):
        earlier.caller, earlier.resumed = runtime, True
        return earlier
    with parent.run.thread.lock:
        own = f"{task.node.name}:{task.id}"
        own = f"{parent.where}|{own}" if parent.where else own
        where = memory or (f"{own}|{len(task.calls)}" if task.calls else own)
        frame = type(parent)(parent.run, plan, earlier.head.path if earlier else where, runtime)
        frame.slot = runtime.slot
        if earlier:
            restore(frame, earlier.head)
            task.calls = tuple(frame if each is earlier else each for each in task.calls)
        else:
            task.calls += (frame,)
        runtime.claimed |= {frame}
    return frame


def _busy(runtime: TaskRuntime, memory: str) -> Callable[[], bool] | None:
    """If another task's call of this child is paused, a test of whether that call has finished."""
    run, view = runtime.frame.run, runtime.frame.run.thread.view
    if last := run.memory.get(memory):
        if not last.tasks or not last.caller or not _is_pending(last.caller):
            return None
        owner, claimed = (last.caller.task.id, last.slot), last in runtime.claimed
    elif (head := view.head(memory)) and head.tasks and head.call.task:
        if head.call.task not in view.unfinished(view.head()):
            return None
        owner, claimed = (head.call.task.id, head.call.slot), False
    else:
        return None
    if owner == (runtime.task.id, runtime.slot) and not (
        claimed and run.pauses_under(runtime.task)
    ):
        return None  # this wrapper has moved on from that call
    return lambda: memory in run.memory and not run.memory[memory].tasks


def _is_pending(runtime: TaskRuntime) -> bool:
    return all(each.task.result is None for each in runtime.lineage())


def _check_depth(runtime: TaskRuntime, plan: Plan) -> None:
    parent = runtime.frame
    limit = min(MAX_LEVELS, parent.config.get("recursion_limit") or MAX_LEVELS)
    if parent.depth >= limit:
        raise GraphRecursionError(
            f"Node {runtime.task.node.name!r} called graph {plan.name!r} past {limit} levels of "
            "nesting. A graph that embeds itself needs a case that ends the recursion."
        )
