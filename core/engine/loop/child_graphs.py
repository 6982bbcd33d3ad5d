"""Calling a child graph. However it is nested, a child hands back its writes, never its state."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn

from ...concurrency import Coro, Gate, on_loop
from ...control import Paused
from ...data_masks import MASKS_TAG, masking, masks
from ...errors import GraphDefinitionError, GraphRecursionError
from ...journal.checkpoints import CallLog, TaskLog, memory_path
from ...plan.plan import Child, Plan
from ...tracing import tracer
from ...values import Cell
from .. import streams, unfinished
from ..children.returns import Returns
from ..children.sent_children import check_not_doubled
from ..children.whole_states import with_keys
from ..state.frames import Frame, Task, TaskState
from ..state.restore import restore
from ..state.results import Result, Write
from ..state.validation import check_writes
from ..writes import crossing, to_input, to_result
from . import steps

MAX_LEVELS = 50
"""How deep graphs may be nested."""

_where = attrgetter("where")

Start = Callable[[Frame], Coro[list[Write]]]
"""Prepares a new child's state, and returns its input."""


async def run_node(caller: TaskState, child: Child) -> Result:
    """Run a graph that is a node, with shared keys or with `to_child` and `from_child`."""
    parent = caller.frame
    task = caller.task
    name = task.node.name
    is_sent_only = name in parent.plan.sent_only
    if is_sent_only and isinstance(task.target, str):
        raise GraphDefinitionError(parent.plan.sent_only[name])
    cells = parent.cells
    shared = {key: cells[key] for key in child.plan.input.keys if key in cells}
    memory = None
    if child.plan.remembers:
        memory = bare_path(caller)
    elif child.remember and child.remember(_input_values(shared, task)):
        memory = f"{parent.where}|{name}" if parent.where else name
    earlier = task.children[0] if task.children else None
    start = partial(_start, caller, child, shared)
    if observer := parent.plan.observer:
        run = partial(_call_with_config, caller, child.plan, start, earlier, memory)
        frame = await observer.child(caller, child.plan, run)
    else:
        frame = await call(caller, child.plan, start, earlier, memory)

    if child.from_child:
        returns = Returns(parent)
        output = shown_output(returns, frame)
        update = await _call_adapter(child.from_child, parent.input_of(task), output)
        result = to_result(parent, name, update, returns)
    else:
        result = Result(crossing(parent, name, frame))
        if is_sent_only:
            check_not_doubled(parent, name, frame, result.writes)
    if frame.jump:
        result.writes += frame.jump.writes
        result.goto += frame.jump.goto
    if not parent.plan.state.is_dict:
        check_writes(parent, name, result.writes)
    return result


def _call_with_config(
    caller: TaskState,
    plan: Plan,
    start: Start,
    earlier: Frame | CallLog | None,
    memory: str | None,
    config: Mapping[str, Any],
) -> Coro[Frame]:
    def prepare(frame: Frame) -> None:
        frame.config = config

    return call(caller, plan, start, earlier, memory, prepare)


def shown_output(returns: Returns, child: Frame, given: Any = None, streamed: bool = False) -> Any:
    """Return what users' code gets from a finished child: an `Output`, or its one value."""
    child = with_keys(returns.parent, child)
    output = returns.output_of(child, given, streamed=streamed)
    return child.plan.output.unwrap(output)


async def _start(
    caller: TaskState, child: Child, shared: dict[str, Cell], frame: Frame
) -> list[Write]:
    """The `Start` of a graph that is a node. Shared keys are put in its state, not written."""
    parent = caller.frame
    task = caller.task
    sent = _sent(task)
    if child.to_child:
        given = await _call_adapter(child.to_child, parent.input_of(task))
        return to_input(frame, given, parent.cells)
    if child.plan.is_whole != parent.plan.is_whole and (sent is None or child.inherit):
        state = parent.plan.state.unwrap(parent.values(parent.plan.state, parent.cells, copy=False))
        shared = {key: cell for key, cell, _ in to_input(frame, state or {}, parent.cells)}
    cells = child.plan.empty.copy()
    for key, cell in frame.cells.items():
        if key not in parent.plan.keys:  # memory covers only private keys
            cells[key] = cell
    if sent is None or child.inherit:
        cells |= shared
    frame.cells = cells
    if sent is None:
        return []
    like = sent if isinstance(sent, dict) else {}
    return to_input(frame, parent.input_of(task, copy=False), like)


def _sent(task: Task) -> Cell | dict[str, Cell] | None:
    """Return the argument of the `Send` that made a task, or None if none did."""
    return None if isinstance(task.target, str) else task.target.arg


async def _call_adapter(adapter: Callable[..., Any], *args: Any) -> Any:
    value = adapter(*args)
    if inspect.isawaitable(value):
        return await on_loop(value)
    return value


def _input_values(shared: dict[str, Cell], task: Task) -> Mapping[str, Any]:
    """Return what `remember` is asked about: the shared keys, with those of a `Send` over them."""
    sent = _sent(task)
    cells = shared | sent if isinstance(sent, dict) else shared
    return {key: cell.value for key, cell in cells.items()}


def bare_path(caller: TaskState) -> str:
    """Return the path of the child with memory that a task calls."""
    return memory_path(caller.frame.path, caller.task.node.name)


async def call(
    caller: TaskState,
    plan: Plan,
    start: Start,
    earlier: Frame | CallLog | None,
    memory: str | None,
    prepare: Callable[[Frame], None] | None = None,
) -> Frame:
    """Run a child to its end or its jump, and return its frame.

    Args:
        caller: The attempt that calls it.
        plan: The child's graph.
        start: Gives a new call its input.
        earlier: The call to continue, from before a pause, a crash or a retry.
        memory: The path of a child with memory. Calls at one such path take turns.
        prepare: Sets up the frame before it runs, whether it is new or continued.
    """
    own = plan.tags.get(MASKS_TAG)
    if own and not set(own).issubset(masks.get()):
        with masking(own):
            return await call(caller, plan, start, earlier, memory, prepare)
    _check_depth(caller, plan)
    gate = None if memory is None else _gate_of(caller, plan, memory)
    if gate:
        await gate.enter()
    try:
        if memory and earlier is None and _is_taken(caller, memory):
            _queue(caller, memory)
        frame = await _set_up(caller, plan, start, earlier, memory, prepare)
        await (steps.traced_loop(frame) if tracer.on else steps.loop(frame))
    finally:
        if gate:
            gate.leave()
    if frame.jump and caller.frame.listeners:
        streams.jumped(caller.frame, frame.jump.writes)
    return frame


def _gate_of(caller: TaskState, plan: Plan, memory: str) -> Gate:
    """Return the gate at which the calls of a child with memory take turns."""
    if memory in map(_where, caller.graph_calls):
        raise GraphRecursionError(f"Graph {plan.name!r} has memory, and so cannot call itself.")
    gates = caller.frame.run.memory_gates
    if memory not in gates:
        gates.setdefault(memory, Gate())  # another thread may have just added one
    return gates[memory]


def _queue(caller: TaskState, memory: str) -> NoReturn:
    """Stop a task until the child with memory that it calls is free."""
    is_free = partial(_is_free, caller, memory)
    for outer in caller.lineage():
        outer.task.awaits = is_free
    raise Paused


async def _set_up(
    caller: TaskState,
    plan: Plan,
    start: Start,
    earlier: Frame | CallLog | None,
    memory: str | None,
    prepare: Callable[[Frame], None] | None,
) -> Frame:
    """Return a child's frame, ready for its next step: with its input applied, if it is new."""
    frame = _place(caller, plan, earlier, memory)
    if frame.listeners or caller.frame.listeners:
        streams.inherit(frame, caller.frame)
    if prepare:
        prepare(frame)
    if memory and (earlier is None or frame.tasks):
        last = frame.run.memory.get(memory)
        frame.run.memory[memory] = frame
        if earlier is None:
            await unfinished.load_memory(frame, last)
    if earlier is None:
        try:
            await steps.begin(frame, await start(frame))
        except BaseException:
            _forget_if_not_begun(caller.task, frame)
            raise
    return frame


def _place(
    caller: TaskState, plan: Plan, earlier: Frame | CallLog | None, memory: str | None
) -> Frame:
    """Return the child's frame, entered among its task's calls."""
    parent = caller.frame
    task = caller.task
    if earlier is not None and not isinstance(earlier, CallLog):
        earlier.caller = caller
        earlier.resumed = True
        return earlier
    with parent.run.thread.lock:
        if earlier:
            where = earlier.head.path
        elif memory:
            where = memory
        else:
            where = f"{task.node.name}:{task.id}"
            if parent.where:
                where = f"{parent.where}|{where}"
            if task.children:
                where = f"{where}|{len(task.children)}"
        frame = Frame(parent.run, plan, where, caller)
        frame.slot = caller.slot
        if earlier:
            restore(frame, earlier.head)
            task.children = tuple(frame if each is earlier else each for each in task.children)
        else:
            task.children += (frame,)
        caller.claimed |= {frame}
    return frame


def _forget_if_not_begun(task: Task, frame: Frame) -> None:
    """Drop a child from its task's calls, unless the entry of its input was appended."""
    with frame.run.thread.lock:
        if frame.call is None:
            task.children = tuple(each for each in task.children if each is not frame)


def _is_taken(caller: TaskState, memory: str) -> bool:
    """Return whether a child with memory is paused in another call, which this one must await."""
    run = caller.frame.run
    ours = (caller.task.id, caller.slot)
    last = run.memory.get(memory)
    if last:
        if not last.tasks or not last.caller or not _is_pending(last.caller):
            return False
        if (last.caller.task.id, last.slot) != ours:
            return True
        # The call is this wrapper's own, and it has moved on unless this attempt paused there.
        return last in caller.claimed and bool(run.pauses_under(caller.task))
    view = run.thread.view
    head = view.head(memory)
    if not (head and head.tasks and head.call.task):
        return False
    if head.call.task not in view.unfinished(view.head()) or _is_dropped(caller, head.call.task):
        return False
    return (head.call.task.id, head.call.slot) != ours


def _is_dropped(caller: TaskState, holder: TaskLog) -> bool:
    """Return whether a task is inside a call that a wrapper around `caller` no longer makes."""
    dropped = caller.frame.run.dropped_calls
    if not dropped:
        return False
    ours = {each.task.log for each in caller.lineage()}
    calls = (task.checkpoint.call for task in holder.lineage())
    return any(call in dropped and call.task in ours for call in calls)


def _is_free(caller: TaskState, memory: str) -> bool:
    """Return whether the call that this one waits for has finished, or its task has without it."""
    return not _is_taken(caller, memory)


def _is_pending(attempt: TaskState) -> bool:
    return all(each.task.result is None for each in attempt.lineage())


def _check_depth(caller: TaskState, plan: Plan) -> None:
    parent = caller.frame
    limit = min(MAX_LEVELS, parent.config.get("recursion_limit") or MAX_LEVELS)
    if parent.depth >= limit:
        raise GraphRecursionError(
            f"Node {caller.task.node.name!r} called graph {plan.name!r} past {limit} levels of "
            "nesting. A graph that embeds itself needs a case that ends the recursion."
        )
