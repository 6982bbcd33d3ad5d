"""What crosses from a child to the task that called it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...control import Command
from ...encoding.codec import storable
from ...format_1 import outputs as format_1
from ...output import (
    Change,
    Meaning,
    Output,
    changed_in_place,
    join_writes,
    make_output,
    meaning_of,
    peek,
)
from ...plan.schema import as_mapping, from_pairs
from ...values import MAX_DEPTH, isolate
from ..state.results import Write
from ..state.validation import validated_writes
from ..writes import to_write
from .doubling import Trace
from .output_writes import Resolver
from .returns import Finished, Returns

if TYPE_CHECKING:
    from ..runtime import TaskRuntime
    from ..state.frames import Frame

__all__ = ["Returns", "as_writes", "carry", "crossing", "load", "store"]


def crossing(parent: Frame, name: str, child: Frame) -> list[Write]:
    """Return the writes of a child in the shared form, to the keys that both declare."""
    writes = []
    for write in validated_writes(child):
        key, cell, _ = write
        if key not in child.plan.output.keys or not parent.takes(key):
            continue
        if key in parent.plan.reducers and key not in child.plan.reducers:
            write = to_write(parent, name, key, cell.value, cell)
        writes.append(write)
    return writes


def as_writes(runtime: TaskRuntime, command: Command[Any]) -> Command[Any]:
    """Return a tool's command with a child's writes in place of its output.

    The command is stored before its node writes it, so this is where it is checked.
    """
    command = replace(command, update=from_pairs(command.update))
    if runtime.returns is None:
        return command
    frame = runtime.frame
    target = frame.caller.frame if command.graph and frame.caller else frame
    resolver = Resolver(runtime.returns, runtime.about.get("tool") or runtime.task.node.name)
    if not isinstance(command.update, Output):
        for key, value in (as_mapping(command.update) or {}).items():
            resolver.check(target, key, value)
        return command
    changes = resolver.changes(target, command.update)
    resolver.check_nothing_is_lost()
    pairs = [(change.key, isolate(change.value)) for change in changes]
    return replace(command, update=join_writes(pairs, target.plan.reducers))


# Through `once`


@storable("output")
@dataclass(frozen=True)
class _StoredOutput:
    """An `Output` in the result of a `once`. The fields are those of its `Meaning`."""

    values: dict[str, Any]
    changes: list[list[Any]]
    calls: list[str]
    written: list[str]
    builds_on: dict[str, str]
    changed: dict[str, Any]
    """The first values of the keys that have been changed in place."""


def carry(outer: TaskRuntime, branch: TaskRuntime) -> None:
    """Let the branch of a `once` know the children that have returned to its task."""
    if outer.returns:
        returns = branch.outputs()
        returns.calls.update(outer.returns.calls)
        returns.outputs += outer.returns.outputs


def store(branch: TaskRuntime, result: Any) -> dict[str, Any]:
    """Return the fields under which a `once` keeps its result.

    Outputs keep their meaning. The traces of the children are kept too, since the rest of the
    result may have been made from their state.
    """
    returns = branch.returns
    if returns is None:
        return {"result": result}
    returned: set[str] = set()
    shown: set[str] = set()

    def pack(output: Output) -> _StoredOutput:
        returned.update(meaning_of(output).reads)
        shown.update(output)
        return _pack(output)

    packed = _map_parts(result, Output, pack)
    children = {
        id: _pack_call(returns, call, shown)
        for id, call in list(returns.calls.items())
        if call.read or id in returned
    }
    return {"result": packed, "children": children}


def load(runtime: TaskRuntime, stored: dict[str, Any]) -> Any:
    """Return the result that `store` kept."""
    if format_1.holds_outputs(stored):
        return format_1.load(runtime.outputs(), stored)
    if "children" not in stored:
        return stored["result"]
    returns = runtime.outputs()
    for id, raw in stored["children"].items():
        call = returns.calls.setdefault(id, _unpack_call(raw))
        call.read.update(raw["read"])
    return _map_parts(stored["result"], _StoredOutput, lambda part: _unpack(returns, part))


def _pack(output: Output) -> _StoredOutput:
    meaning = meaning_of(output)
    return _StoredOutput(
        values=peek(output),
        changes=[list(change) for change in meaning.changes],
        calls=list(meaning.reads),
        written=sorted(meaning.written),
        builds_on=meaning.builds_on,
        changed={key: meaning.shown[key] for key in changed_in_place(output)},
    )


def _unpack(returns: Returns, stored: _StoredOutput) -> Output:
    meaning = Meaning(
        changes=[Change(*isolate(change)) for change in stored.changes],
        reducers=returns.parent.plan.reducers,
        shown=isolate(stored.values) | stored.changed,
        reads={id: returns.calls[id].read for id in stored.calls if id in returns.calls},
        written=frozenset(stored.written),
        builds_on=stored.builds_on,
    )
    output = make_output(stored.values, meaning)
    returns.outputs.append(output)
    return output


def _pack_call(returns: Returns, call: Finished, shown: set[str]) -> dict[str, Any]:
    """`shown` are the keys that may yet be read, from the outputs that are stored."""
    sources = call.read | shown
    traces = {key: call.traces(key, sources) for key in returns.parent.plan.reducers}
    return {
        "read": sorted(call.read),
        "traces": {key: [each._asdict() for each in found] for key, found in traces.items()},
    }


def _unpack_call(raw: dict[str, Any]) -> Finished:
    def traces(key: str, sources: Container[str]) -> list[Trace]:
        return [Trace(**each) for each in raw["traces"].get(key, ()) if each["source"] in sources]

    return Finished(traces)


def _map_parts(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """Return `value` with each `kind` in its dicts, lists, tuples and commands converted.

    A part that holds none is left as the object that it is.
    """
    done: dict[int, Any] = {}

    def visit(part: Any, depth: int) -> Any:
        if isinstance(part, kind):
            return convert(part)
        if isinstance(part, Command):
            update = visit(part.update, depth)
            return part if update is part.update else replace(part, update=update)
        if not depth or type(part) not in (dict, list, tuple):
            return part
        if id(part) not in done:
            done[id(part)] = part  # it may contain itself
            before = list(part.values() if type(part) is dict else part)
            after = [visit(item, depth - 1) for item in before]
            if not all(map(operator.is_, before, after)):
                items = zip(part, after, strict=True) if type(part) is dict else after
                done[id(part)] = type(part)(items)
        return done[id(part)]

    return visit(value, MAX_DEPTH)
