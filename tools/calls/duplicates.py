"""Calls that one reply holds twice. Each runs once, but every copy needs its answer."""

from __future__ import annotations

import json
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from ...core import ToolCall

_id = attrgetter("id")


def distinct_calls(requests: Sequence[ToolCall]) -> list[ToolCall]:
    """Return the calls without those that repeat another's id, tool and arguments."""
    if len(set(map(_id, requests))) == len(requests):
        return list(requests)
    by_id: dict[str, list[ToolCall]] = {}
    distinct = []
    for request in requests:
        earlier = by_id.setdefault(request.id, [])
        if not any(_is_copy(each, request) for each in earlier):
            earlier.append(request)
            distinct.append(request)
    return distinct


def copies_of(distinct: Sequence[ToolCall], requests: Sequence[ToolCall]) -> list[list[ToolCall]]:
    """Return each of the `distinct` calls with its copies, in their order among `requests`."""
    by_id: dict[str, list[ToolCall]] = {}
    for request in requests:
        by_id.setdefault(request.id, []).append(request)
    return [
        [each for each in by_id[request.id] if each is request or _is_copy(each, request)]
        for request in distinct
    ]


def _is_copy(one: ToolCall, other: ToolCall) -> bool:
    if not one.id or one.id != other.id or one.name != other.name:
        return False
    try:
        return bool(_as_data(one) == _as_data(other))
    except (ValueError, RecursionError):
        return one.arguments == other.arguments


def _as_data(request: ToolCall) -> Any:
    return json.loads(request.arguments, parse_float=str)  # a float would lose digits
