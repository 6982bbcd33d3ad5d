"""A child's output that reaches its node through the journal: from `once`, or from a tool.

A stored value has no identity to know it by, so the child's writes are worked out before it is
stored. See `wrappers`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from ..control import Command, Overwrite, Writes
from ..graph.schema import as_mapping
from ..values import distinct, isolate
from .results import Write

if TYPE_CHECKING:
    from .frame import Frame
    from .wrappers import Returns

Passed = tuple[list[Any] | None, dict[str, list[Any]]]
"""The way to an output in a result, or None if the result is one value of an output; and for each
key, the writes that stand in for it."""

_LEVELS = 4
"""How deep in a result's lists and dicts outputs are looked for."""


def find(returns: Returns, result: Any) -> list[Passed]:
    """The children's outputs in a result."""
    for key in returns.parent.plan.keys:
        if returns.gave(key, result) and (found := _stand_ins(returns, {key: result})):
            return [(None, found)]
    return list(_find(returns, result, []))


def _find(returns: Returns, part: Any, path: list[Any]) -> Iterator[Passed]:
    part = _unwrapped(part)
    if found := _stand_ins(returns, part):
        yield path, found
    if len(path) < _LEVELS and type(part) in (dict, list, tuple):
        for step, inner in part.items() if type(part) is dict else enumerate(part):
            if step not in found:
                yield from _find(returns, inner, [*path, step])


def _unwrapped(part: Any) -> Any:
    return part.update if isinstance(part, Command) else part


def _stand_ins(returns: Returns, update: Any) -> dict[str, list[Any]]:
    return {
        key: _as_values(writes)
        for key, value in (as_mapping(update) or {}).items()
        if (writes := returns.writes_for(update, key, value)) is not None
    }


def _as_values(writes: list[Write]) -> list[Any]:
    return [Overwrite(cell.value) if overwrite else cell.value for _, cell, overwrite in writes]


def adopt(returns: Returns, result: Any, passed: list[Passed]) -> Any:
    """Have `returns` know the outputs that were found in `result`, and return it."""
    for path, stand_ins in passed:
        if path is None:
            result = distinct(result)
            returns.adopt(dict.fromkeys(stand_ins, result), stand_ins)
            continue
        output = reduce(lambda part, step: _unwrapped(part[step]), path, _unwrapped(result))
        if type(output) is dict:
            output.update({key: distinct(output[key]) for key in stand_ins})
        returns.adopt(output, stand_ins)
    return result


def rewrite(returns: Returns, command: Command[Any]) -> Command[Any]:
    """The command with each child's writes, as one write, in place of that child's output."""
    frame, given, stand_in = returns.parent, as_mapping(command.update), returns.writes_for
    if given is None:
        return command
    outer = partial(returns.writes_above, frame.caller.frame) if frame.caller else stand_in
    update = {}
    for key, value in given.items():
        writes = (outer if command.graph else stand_in)(command.update, key, value)
        if writes is None:
            update[key] = value
        elif writes:
            update[key] = _as_one(frame, key, _as_values(writes))
    return replace(command, update=update)


def _as_one(frame: Frame, key: str, values: list[Any]) -> Any:
    """One write that does what `values` do in turn."""
    reducer = frame.plan.keys[key].reducer
    if len(values) == 1 or reducer is None:
        return isolate(values[-1])
    if Overwrite in map(type, values):
        last = max(index for index, value in enumerate(values) if type(value) is Overwrite)
        return Overwrite(frame.plan.preview({}, {key: Writes(tuple(values[last:]))})[key])
    return Writes(tuple(isolate(values)))
