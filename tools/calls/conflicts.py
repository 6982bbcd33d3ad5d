"""Refusing a reply in which one call's write would silently replace another's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...core import InvalidUpdateError, Overwrite, TaskRuntime, ToolCall, as_mapping
from .outcomes import Outcome


class _Writers(NamedTuple):
    """The calls that have written one key so far."""

    last_tool: str
    all_add: bool
    """Whether each went through the key's reducer, and so replaced nothing."""
    all_in_turn: bool
    """Whether each took its turn, and so saw the writes before it."""


def check_writers(
    runtime: TaskRuntime, requests: Sequence[ToolCall], outcomes: Sequence[Outcome]
) -> None:
    """Raise if two calls wrote one plain key, unless the later saw what the earlier wrote."""
    writers: dict[str, _Writers] = {}
    for request, outcome in zip(requests, outcomes, strict=True):
        command = outcome.command
        if command is None or command.goto or command.graph:  # only one handoff is taken
            continue
        for key, value in (as_mapping(command.update) or {}).items():
            all_add = runtime.has_reducer(key) and not isinstance(value, Overwrite)
            all_in_turn = outcome.in_turn
            if earlier := writers.get(key):
                all_add = all_add and earlier.all_add
                all_in_turn = all_in_turn and earlier.all_in_turn
                if not (all_add or all_in_turn):
                    raise _conflict(earlier.last_tool, request.name, key)
            writers[key] = _Writers(request.name, all_add, all_in_turn)


def _conflict(first: str, second: str, key: str) -> InvalidUpdateError:
    return InvalidUpdateError(
        f"Calls of {first!r} and {second!r} both wrote {key!r} in one "
        "reply. Give the key a reducer, and write only the change, with no Overwrite:\n"
        f"    {key}: Annotated[..., operator.add]"
    )
