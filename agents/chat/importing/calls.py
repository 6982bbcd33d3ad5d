"""Reading the tool calls of an assistant's message."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from ....core import InvalidInputError, ToolCall, new_id
from .fields import Fields, fields_of, is_filled, text_field, type_of


def read_calls(message: Fields) -> tuple[ToolCall, ...]:
    """Return a message's `tool_calls`, and its legacy `function_call` if it has one."""
    listed = message.get("tool_calls") or ()
    if not isinstance(listed, Iterable) or isinstance(listed, str | Mapping | BaseModel):
        raise InvalidInputError("Its tool_calls are no list. Put them in one.")
    calls = [_listed_call(call) for call in listed]
    legacy = message.get("function_call")
    if is_filled(legacy):
        calls.append(read_call(f"call_{new_id()}", fields_of(legacy)))
    return tuple(calls)


def _listed_call(call: Any) -> ToolCall:
    if isinstance(call, ToolCall):
        return call
    fields = fields_of(call)
    if fields.get("type") not in (None, "", "function", "tool_call"):
        raise InvalidInputError(
            f"It has a tool call ({type_of(call)}) that is not a function's. Remove it with its "
            "result, or rewrite it as a function call."
        )
    call_id = text_field(fields, "id") if fields.get("id") else f"call_{new_id()}"
    nested = fields_of(fields.get("function"))
    return read_call(call_id, nested if nested else fields)


def read_call(call_id: str, function: Fields) -> ToolCall:
    """Return a call from its function's name and arguments, which are JSON text or data."""
    name = text_field(function, "name")
    arguments = function.get("arguments", function.get("args"))
    if isinstance(arguments, str):
        return ToolCall(call_id, name, arguments)
    try:
        return ToolCall(call_id, name, "{}" if arguments is None else json.dumps(arguments))
    except (TypeError, ValueError, RecursionError):
        raise InvalidInputError(
            f"The arguments of {name!r} are not JSON data. Give them as JSON text."
        ) from None
