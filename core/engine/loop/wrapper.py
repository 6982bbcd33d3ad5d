"""The wrapper form: a node or a tool calls `child.invoke(...)`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...control import UNSET, Command, Overwrite
from ...errors import IncompatibleThreadError, InvalidInputError
from ...format_1.outputs import with_stored_origin
from ...journal.view import CallLog
from ...messages import add_messages, as_messages
from ...output import Output, peek
from ...plan.plan import Plan
from ...plan.schema import as_mapping
from ...values import same
from ..runner import coerce_context
from ..runtime import TaskRuntime
from ..state.frames import Frame
from ..state.results import Jumped, Write
from ..streams import Listener
from ..writes import to_input, to_result
from . import child_graphs as children


async def invoke(
    runtime: TaskRuntime,
    plan: Plan,
    input: Any,
    config: Mapping[str, Any],
    context: Any,
    listener: Listener | None,
) -> dict[str, Any]:
    parent = runtime.frame
    if isinstance(input, Command):
        raise InvalidInputError(
            "A child takes a dict of its keys, not a Command. Answer its pause at the root: the "
            "wrapper then runs again, and the same call continues the child."
        )

    given = peek(input) if isinstance(input, Output) else input

    async def start(frame: Frame) -> list[Write]:
        return to_input(frame, {} if given is None else given, parent.cells)

    def prepare(frame: Frame) -> None:
        frame.shape = plan.shape
        settings = {
            **(parent.config.get("configurable") or {}),
            **(config.get("configurable") or {}),
        }
        frame.config = {**parent.config, **config, "configurable": settings}
        if context is not UNSET:
            frame.context = coerce_context(plan, context)
        if listener:
            frame.listeners += (replace(listener, depth=len(frame.path)),)

    with runtime.busy():
        earlier = _claim(runtime, plan, as_mapping(given) or {}) if runtime.task.calls else None
        memory = _memory(runtime, plan) if plan.remembers else None
        frame = await children.call(runtime, plan, start, earlier, memory, prepare)
    returns = runtime.outputs()
    if frame.jump:
        output = returns.output_of(frame, input, jumped=True)
        result = to_result(parent, runtime.task.node.name, output, returns)
        result.writes += frame.jump.writes
        result.goto = frame.jump.goto
        raise Jumped(result)
    streamed = listener is not None and "values" in listener.modes
    return returns.output_of(frame, input, streamed=streamed)


def _shape(runtime: TaskRuntime, call: Frame | CallLog) -> str:
    frame = runtime.frame
    stored = isinstance(call, CallLog) and frame.pool
    return str(stored.decode(call.shape, frame.codec) if stored else call.shape)


def _is_version_of(shape: str, plan: Plan) -> bool:
    """Whether a stored shape may be this graph's, from before a deploy."""
    name, *nodes = shape.split("|")
    return name == plan.name and not plan.nodes.keys().isdisjoint(nodes)


def _claim(runtime: TaskRuntime, plan: Plan, given: Mapping[str, Any]) -> Frame | CallLog | None:
    """The call from before a pause, crash or retry that had this graph and this input."""
    with runtime.frame.run.thread.lock:
        calls = (
            (call, _shape(runtime, call))
            for call in runtime.task.calls
            if call.slot == runtime.slot and call not in runtime.claimed
        )
        found = None
        for call, shape in calls:
            if _is_version_of(shape, plan) and _same_input(runtime, plan, call, given):
                if shape == plan.shape:
                    found = call, shape
                    break
                found = found or (call, shape)
        if found is None:
            return None
        call, shape = found
        nodes = set(shape.split("|")[1:])
        if not (nodes <= plan.nodes.keys() or nodes >= plan.nodes.keys()):
            raise IncompatibleThreadError(
                f"Node {runtime.task.node.name!r} had called a graph with the nodes "
                f"{sorted(nodes - plan.nodes.keys())}, which {plan.name!r} lacks. Put them back, "
                "or close the run with graph.cancel(config). If these are two graphs, name them "
                "apart."
            )
        runtime.claimed |= {call}
        return call


def _same_input(
    runtime: TaskRuntime, plan: Plan, call: Frame | CallLog, given: Mapping[str, Any]
) -> bool:
    if isinstance(call, Frame):
        stored = {key: cell.value for key, cell, _ in call.given}
    else:
        pool, codec = runtime.frame.run.thread.view.pool, runtime.frame.codec | plan.codec
        try:
            stored = {key: pool.cell(ref, codec).value for key, ref, *_ in call.input}
        except IncompatibleThreadError:
            if _shape(runtime, call) == plan.shape:
                raise
            return False
    given = {
        key: value.value if isinstance(value, Overwrite) else value
        for key, value in plan.input.by_name(given).items()
        if key in plan.input.keys
    }
    return stored.keys() == given.keys() and all(
        _same_messages(stored[key], value)
        if plan.keys[key].reducer is add_messages
        else same(stored[key], value)
        for key, value in given.items()
    )


def _same_messages(stored: list[Any], given: Any) -> bool:
    messages = as_messages(given)
    return len(stored) == len(messages) and all(map(_same_message, stored, messages))


def _same_message(stored: Any, given: Any) -> bool:
    if not given.id:  # it was given one when it was stored
        given = replace(given, id=stored.id)
    return same(stored, with_stored_origin(given, stored))


def _memory(runtime: TaskRuntime, plan: Plan) -> str:
    """The node's bare name, with a number for each further graph with memory that it calls."""
    run, base = runtime.frame.run, children.bare_path(runtime)
    number, path = 0, base
    while True:
        head = run.thread.view.head(path)
        last = run.memory.get(path) or (head.call if head else None)
        if last is None or last.shape is None or _is_version_of(_shape(runtime, last), plan):
            return path
        number += 1
        path = f"{base}|{number}"
