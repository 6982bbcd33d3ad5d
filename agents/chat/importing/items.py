"""Reading one item of a history: a message, a tool call or a result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ....core import (
    AIMessage,
    HumanMessage,
    InvalidInputError,
    SystemMessage,
    ToolCall,
    ToolMessage,
)
from .calls import read_call, read_calls
from .content import AS_TEXT, Content, read_result, read_said
from .fields import Fields, fields_of, fix_for_wrapper, is_filled, text_field

ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "function",
}
_LABELS = frozenset({"role", "type", "id", "name", "status", "phase"})
"""The fields of a message that hold nothing that was said."""

_UNSUPPORTED_FIELDS = ("audio", "images", "executed_tools", "invalid_tool_calls")


class FunctionResult(NamedTuple):
    """A message with the legacy `function` role, which names its function and not its call."""

    name: str
    content: Content


Item = HumanMessage | AIMessage | ToolMessage | ToolCall | FunctionResult


def read_item(given: Any) -> Item | None:
    """Read one item of a history. Return None for one that is left out."""
    match given:
        case SystemMessage():
            return None
        case HumanMessage() | AIMessage() | ToolMessage():
            return given
        case str():
            return HumanMessage(given)
        case (str(role), content):
            return _read_message(role, {"content": content})
        case list() | tuple():
            raise InvalidInputError("It is a list inside the history. Add its items one by one.")
    return _read_object(given)


def _read_object(given: Any) -> Item | None:
    """Read an item that is a dict or an SDK's object, by its `type` and its `role`."""
    fields = fields_of(given)
    match fields.get("type"), fields.get("role"):
        case "reasoning", _:
            return None
        case "function_call", _:
            return read_call(text_field(fields, "call_id"), fields)
        case "function_call_output", _:
            call_id = text_field(fields, "call_id")
            return ToolMessage(read_result(fields, "output"), tool_call_id=call_id)
        case "item_reference", _:
            raise InvalidInputError("Put the item that it refers to in its place.")
        case str(kind), None if kind in ROLES:
            if not isinstance(given, Mapping):
                raise InvalidInputError(
                    f"It is another library's {type(given).__name__}. Convert it to OpenAI's "
                    "form, as LangChain's convert_to_openai_messages does."
                )
            return _read_message(kind, fields)
        case kind, str(role) if _is_message(kind, fields):
            return _read_message(role, fields)
    fix = fix_for_wrapper(fields)
    if fix:
        raise InvalidInputError(fix)
    raise InvalidInputError(
        "A history holds text, messages with a role and content, and calls of functions with "
        f"their results. {AS_TEXT}"
    )


def _is_message(kind: Any, fields: Fields) -> bool:
    """Return whether an item with a role is a message.

    An application may give its messages a `type` of its own. Other items have no content.
    """
    return kind in (None, "message", *ROLES) or bool(fields.get("content"))


def _read_message(given_role: str, fields: Fields) -> Item | None:
    role = ROLES.get(given_role)
    if role is None:
        raise InvalidInputError(
            f"Unknown role {given_role!r}. Use system, user, assistant or tool."
        )
    if role == "system":
        return None
    _check_is_supported(fields)

    calls = read_calls(fields)
    if calls and role != "assistant":
        raise InvalidInputError("Only an assistant calls tools. Move its calls to such a message.")
    if role == "function":
        return FunctionResult(text_field(fields, "name"), read_result(fields, "content"))
    name = text_field(fields, "name") if fields.get("name") else None
    if role == "tool":
        call_id = text_field(fields, "tool_call_id")
        return ToolMessage(read_result(fields, "content"), name=name, tool_call_id=call_id)

    content = read_said(fields)
    if not content and not calls:
        _check_is_blank(fields)
        return None
    if role == "user":
        return HumanMessage(content, name=name)
    return AIMessage(content, tool_calls=calls)


def _check_is_supported(fields: Fields) -> None:
    for key in _UNSUPPORTED_FIELDS:
        if is_filled(fields.get(key)):
            raise InvalidInputError(f"A chat cannot hold its {key!r}. {AS_TEXT}")


def _check_is_blank(fields: Fields) -> None:
    """Refuse a message without content whose words may be in a field that is not read."""
    filled = [key for key, value in fields.items() if is_filled(value)]
    unread = [key for key in filled if key not in _LABELS and not str(key).startswith("reasoning")]
    if unread:
        raise InvalidInputError(
            f"It has no content, only {unread}. Put its text in 'content', or remove it."
        )
