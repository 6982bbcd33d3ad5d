"""Children's outputs and inputs, as format 1 stored them.

A `once` kept an output as a plain dict. Beside it, `passed` lists pairs of a path and, for each
key, the writes that stood in for that key's value. The path leads to the output within the result.
It is None where the result is a single value of an output.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..control import Command
from ..engine.children.doubling import Passage, Trace
from ..engine.children.returns import Finished
from ..messages import HumanMessage, new_id
from ..output import Change, Meaning, make_output
from ..plan.schema import as_mapping
from ..values import isolate

if TYPE_CHECKING:
    from ..engine.children.returns import Returns

StandIns = dict[str, list[Any]]


def with_stored_origin(given: Any, stored: Any) -> Any:
    """Return a child's input message for comparing with a stored one, which had no `origin`."""
    if isinstance(stored, HumanMessage) and isinstance(given, HumanMessage):
        return replace(given, origin=stored.origin)
    return given


def holds_outputs(stored: dict[str, Any]) -> bool:
    """Return whether a `once` entry of format 1 has children's outputs in its result."""
    return "passed" in stored


def load(returns: Returns, stored: dict[str, Any]) -> Any:
    """Return the result of such an entry, with an `Output` for each dict that stood for one.

    A single value or a model cannot be an `Output`. Its traces let a write of it be refused.
    """
    result = stored["result"]
    for path, stand_ins in reversed(stored["passed"]):  # the innermost first
        if path is None:
            id = _note_call(returns, dict.fromkeys(stand_ins, result), stand_ins)
            returns.calls[id].read.update(stand_ins)
        else:
            result = _convert_at(returns, result, path, stand_ins)
    return result


def _convert_at(returns: Returns, part: Any, path: list[Any], stand_ins: StandIns) -> Any:
    if isinstance(part, Command):
        return replace(part, update=_convert_at(returns, part.update, path, stand_ins))
    if not path:
        return _convert(returns, part, stand_ins)
    step, *rest = path
    items = dict(part) if isinstance(part, dict) else list(part)
    items[step] = _convert_at(returns, part[step], rest, stand_ins)
    return type(part)(items)


def _convert(returns: Returns, part: Any, stand_ins: StandIns) -> Any:
    values = dict(as_mapping(part) or {})
    id = _note_call(returns, values, stand_ins)
    call = returns.calls[id]
    if type(part) is not dict:
        call.read.update(stand_ins)
        return part
    changes = []
    for key, value in values.items():
        if key in stand_ins:
            changes += [Change(new_id(), key, write) for write in stand_ins[key]]
        else:
            changes.append(Change(new_id(), key, value, plain=True))
    meaning = Meaning(
        changes=changes,
        reducers=returns.parent.plan.reducers,
        shown={key: isolate(values[key]) for key in stand_ins},
        reads={id: call.read},
        written=frozenset(change.key for change in changes),
    )
    output = make_output(values, meaning)
    returns.outputs.append(output)
    return output


def _note_call(returns: Returns, values: dict[str, Any], stand_ins: StandIns) -> str:
    """Let the task know a child, and return its id. Its input is taken to be the task's state."""
    finals = isolate(values)

    def traces(key: str, sources: Container[str]) -> list[Trace]:
        if key not in stand_ins or key not in sources:
            return []
        passage = Passage(key, returns.held(key), finals[key], stand_ins[key], shared=True)
        return [returns.trace(key, passage, returns.held(key))]

    id = new_id()
    returns.calls[id] = Finished(traces)
    return id
