"""Storing children's outputs in the result of a `once`, so that they keep their meaning."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ...control import Command
from ...encoding.codec import storable
from ...format_1 import outputs as format_1
from ...output import (
    Change,
    Meaning,
    Output,
    changed_in_place,
    make_output,
    meaning_of,
    peek,
)
from ...values import MAX_DEPTH, isolate
from .doubling import Trace
from .returns import Finished, Returns


class _Caller(Protocol):
    """The part of `TaskRuntime` that knows the children that have returned to it."""

    returns: Returns | None

    def outputs(self) -> Returns: ...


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


def carry(outer: _Caller, branch: _Caller) -> None:
    """Let the branch of a `once` know the children that have returned to its task."""
    if outer.returns:
        returns = branch.outputs()
        returns.calls.update(outer.returns.calls)
        returns.outputs += outer.returns.outputs


def store(branch: _Caller, result: Any) -> dict[str, Any]:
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


def load(runtime: _Caller, stored: dict[str, Any]) -> Any:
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
    """Return a call's traces as data. `shown` are the keys that may yet be read from its output."""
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
                done[id(part)] = _rebuilt(part, after)
        return done[id(part)]

    return visit(value, MAX_DEPTH)


def _rebuilt(container: Any, items: list[Any]) -> Any:
    """Return a dict, list or tuple like `container`, with these items as its values."""
    if type(container) is dict:
        return dict(zip(container, items, strict=True))
    return type(container)(items)
