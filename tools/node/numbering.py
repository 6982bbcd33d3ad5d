"""Knowing a task's calls again after a pause, during which their message may have been edited.

Each call runs in the branch with its number. It keeps that number only if it is unchanged, so
that an edited call gets neither the result nor the approval of the one that it replaced.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...core import TaskRuntime, ToolCall
from ..arguments import parse, repeats
from ..definition import Tool
from ..errors import ToolError

_KNOWN = "tool_calls"
"""The kind of entry that lists the name and the arguments of each call, by its number."""


def number_calls(
    runtime: TaskRuntime, tools: Mapping[str, Tool], requests: Sequence[ToolCall]
) -> list[int]:
    """Number the calls for a run, and close the pauses of those that an edit has taken out."""
    known = _known_calls(runtime)
    count = len(known)
    numbers = _match(tools, requests, known)
    if len(known) > count:
        runtime.record(_KNOWN, known, key=runtime.key("calls"), now=True)
    for number in _missing(numbers, count):
        runtime.numbered(number).drop_pauses()
    return numbers


def numbers_of(
    runtime: TaskRuntime, tools: Mapping[str, Tool], requests: Sequence[ToolCall]
) -> list[int]:
    """Return the numbers that `number_calls` would give, and record nothing."""
    return _match(tools, requests, _known_calls(runtime))


def taken_out(runtime: TaskRuntime, numbers: Sequence[int]) -> list[int]:
    """Return the numbers of the calls that this task has had, other than these."""
    return _missing(numbers, len(_known_calls(runtime)))


def _missing(numbers: Sequence[int], count: int) -> list[int]:
    return sorted(set(range(count)).difference(numbers))


def _known_calls(runtime: TaskRuntime) -> list[list[str]]:
    earlier = runtime.recall(_KNOWN, "calls")
    return earlier.content if earlier else []


def _match(
    tools: Mapping[str, Tool], requests: Sequence[ToolCall], known: list[list[str]]
) -> list[int]:
    """Return each call's number, adding new calls to `known`."""
    unclaimed = dict(enumerate(known))
    numbers = []
    for request in requests:
        number = _find(tools, request, unclaimed)
        if number is None:
            number = len(known)
            known.append([request.name, request.arguments])
        else:
            del unclaimed[number]
        numbers.append(number)
    return numbers


def _find(tools: Mapping[str, Tool], request: ToolCall, calls: dict[int, list[str]]) -> int | None:
    """Return the number of the call that has the same text, or else of one that means the same."""
    for number, call in calls.items():
        if call == [request.name, request.arguments]:
            return number
    for number, (name, arguments) in calls.items():
        if _means_the_same(tools, request, name, arguments):
            return number
    return None


def _means_the_same(
    tools: Mapping[str, Tool], request: ToolCall, name: str, arguments: str
) -> bool:
    """Whether an editor only wrote a call another way, with its defaults spelled out perhaps."""
    if name != request.name or name not in tools:
        return False
    tool = tools[name]
    with suppress(ToolError):
        return repeats(tool, parse(tool, arguments), parse(tool, request.arguments).shown)
    return False
