"""Reading and writing JSON with each number as it was written, since a float would lose digits."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple


class Number(NamedTuple):
    """A JSON number."""

    literal: str


def load(text: str, make_object: Callable[[list[tuple[str, Any]]], Any] = dict) -> Any:
    """Return JSON text as data, with a `Number` for each number."""
    return json.loads(
        text,
        parse_int=Number,
        parse_float=Number,
        parse_constant=Number,
        object_pairs_hook=make_object,
    )


def dump(value: Any) -> str:
    """Return the JSON text of data that came from `load`."""
    if isinstance(value, Number):
        return value.literal
    if isinstance(value, list):
        return f"[{','.join(map(dump, value))}]"
    if isinstance(value, dict):
        fields = [f"{dump(key)}:{dump(item)}" for key, item in value.items()]
        return f"{{{','.join(fields)}}}"
    return json.dumps(value)
