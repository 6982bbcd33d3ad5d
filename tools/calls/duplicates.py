"""Calls that one reply holds twice. Each runs once, but every copy needs its answer."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

from ...core import ToolCall


def distinct_calls(requests: Iterable[ToolCall]) -> list[ToolCall]:
    """Return the calls without those that repeat another's id, tool and arguments."""
    by_id: dict[str, list[ToolCall]] = {}
    distinct = []
    for request in requests:
        earlier = by_id.setdefault(request.id, [])
        if not any(_is_copy(each, request) for each in earlier):
            earlier.append(request)
            distinct.append(request)
    return distinct


def copies_of(request: ToolCall, requests: Sequence[ToolCall]) -> list[ToolCall]:
    """Return `request` and its copies, in their order among `requests`."""
    return [each for each in requests if each is request or _is_copy(each, request)]


def _is_copy(one: ToolCall, other: ToolCall) -> bool:
    if not one.id or one.id != other.id or one.name != other.name:
        return False
    try:
        return bool(_as_data(one) == _as_data(other))
    except (ValueError, RecursionError):
        return one.arguments == other.arguments


def _as_data(request: ToolCall) -> Any:
    return json.loads(request.arguments, parse_float=str)  # a float would lose digits
