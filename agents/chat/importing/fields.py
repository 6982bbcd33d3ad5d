"""Reading an item's fields, alike from a dict and from an object of the OpenAI SDK."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from ....core import InvalidInputError

Fields = Mapping[str, Any]


def is_filled(value: Any) -> bool:
    """Return whether a field holds anything. Some servers send an object of empties for null."""
    fields = fields_of(value)
    return any(fields.values()) if fields else bool(value)


def text_field(fields: Fields, key: str) -> str:
    """Return a field that must be text, and not empty."""
    value = fields.get(key)
    if not value or not isinstance(value, str):
        raise InvalidInputError(f"It needs a {key!r}, as text.")
    return value


def fields_of(value: Any) -> Fields:
    """Return the fields of a dict or an SDK object. Anything else has none."""
    if isinstance(value, BaseModel):
        extra = value.model_extra
        return {**vars(value), **extra} if extra else dict(vars(value))
    return value if isinstance(value, Mapping) else {}


def type_of(value: Any) -> str:
    """Return what an error calls a value: its own word for its type, or else its class's name."""
    fields = fields_of(value)
    for key in ("type", "role", "object"):
        if isinstance(fields.get(key), str):
            return str(fields[key])
    return type(value).__name__


def fix_for_wrapper(fields: Fields) -> str | None:
    """Say where the messages are, if these are the fields of something that holds them."""
    if "choices" in fields:
        return "It is a whole completion. Put its choices[0].message in the list."
    for key in ("output", "messages", "input", "data"):
        if isinstance(fields.get(key), list) and "type" not in fields:
            return f"It only holds the history. Put the items of its {key!r} in the list."
    return None
