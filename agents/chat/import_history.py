"""Turning a history that was held elsewhere into a chat's conversation and its agent's traffic.

The OpenAI SDK's objects are pydantic models, so they are read by their fields, like dicts.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel

from ...core import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    Image,
    InvalidInputError,
    SystemMessage,
    ToolCall,
    ToolMessage,
    new_id,
)
from ..transcript import mark, spoken

Fields = Mapping[str, Any]
Content = str | tuple[str | Image, ...]

_ROLES = {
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
_AS_TEXT = "Remove it, or put what it held in a message as text."


class _FunctionResult(NamedTuple):
    """A message with the legacy `function` role, which names its function and not its call."""

    name: str
    content: Content


_Item = HumanMessage | AIMessage | ToolMessage | ToolCall | _FunctionResult


def split_history(history: Iterable[Any], agent: str) -> tuple[list[AnyMessage], list[Any]]:
    """Return a history as a public conversation, and the traffic of the `agent` that takes it over.

    Each reply gets that agent's name. With another, its model would read it as someone else's.
    """
    public: list[AnyMessage] = []
    traffic: list[Any] = []
    for message in _messages(history):
        name = agent if isinstance(message, AIMessage) else message.name
        message = replace(message, id=new_id(), name=name)
        said = spoken(message)
        if said is not message:
            traffic.append(message)
        if said:
            public.append(said)
            traffic.append(mark(public, len(public), hidden=said is not message))
    return public, traffic


def _messages(history: Any) -> Iterator[AnyMessage]:
    _check_is_list(history)
    conversation = _Conversation()
    for number, given in enumerate(history, 1):
        try:
            item = _read_item(given)
            if item is not None:
                _check_images(item)
                conversation.add(item, number)
        except InvalidInputError as error:
            raise InvalidInputError(
                f"Item {number} ({_type_of(given)}) cannot be imported. {error}"
            ) from None
    return conversation.messages()


def _check_is_list(history: Any) -> None:
    """Refuse one thing in place of the list. Its letters or keys would pass for messages."""
    is_single = isinstance(history, str | bytes | Mapping | BaseModel) or _is_role_pair(history)
    if isinstance(history, Iterable) and not is_single:
        return
    fix = _fix_for_wrapper(_fields(history)) or "Put a single message in a list: [message]."
    raise InvalidInputError(f"A history is a list of messages, not one {_type_of(history)}. {fix}")


def _check_images(item: _Item) -> None:
    """Refuse an image that no model would be sent."""
    if isinstance(item, HumanMessage | ToolCall) or isinstance(item.content, str):
        return
    if any(isinstance(part, Image) for part in item.content):
        raise InvalidInputError("Only a user's message holds images. Move its image to one.")


def _is_role_pair(value: Any) -> bool:
    match value:
        case tuple((str(role), _)):
            return role in _ROLES
    return False


class _Reply:
    """An assistant's message with its calls and their results, which may be many items."""

    def __init__(self, first: AIMessage) -> None:
        self.first = first
        self.more_text: list[str] = []
        self.calls: dict[str, ToolCall] = {}
        self.waiting: dict[str, int] = {}  # the calls with no result yet, and their items' numbers
        self.results: list[ToolMessage] = []

    def add_call(self, call: ToolCall, number: int) -> None:
        if call.id in self.calls:
            raise InvalidInputError(
                f"Two calls of one reply have the id {call.id!r}. Give each its own, in its "
                "result too."
            )
        self.calls[call.id] = call
        self.waiting[call.id] = number

    def messages(self) -> list[AnyMessage]:
        message = replace(self.first, tool_calls=tuple(self.calls.values()))
        if self.more_text:
            texts = filter(None, [message.text, *self.more_text])
            message = replace(message, content="\n\n".join(texts))
        return [message, *self.results]


class _Conversation:
    """Gathers items into messages in which each call is followed by its one result."""

    def __init__(self) -> None:
        self._turns: list[HumanMessage | _Reply] = []

    def add(self, item: _Item, number: int) -> None:
        match item:
            case HumanMessage():
                self._begin(item)
            case AIMessage():
                self._add_reply(item, number)
            case ToolCall():
                self._add_call(item, number)
            case ToolMessage():
                self._add_result(item)
            case _FunctionResult(name, content):
                self._add_result(ToolMessage(content, name=name, tool_call_id=self._call_of(name)))

    def messages(self) -> Iterator[AnyMessage]:
        if reply := self._unanswered():
            raise InvalidInputError(
                f"The history ends before the results of {list(reply.waiting)}, which item "
                f"{min(reply.waiting.values())} began to call. Add or drop them."
            )
        for turn in self._turns:
            yield from turn.messages() if isinstance(turn, _Reply) else [turn]

    def _last_reply(self) -> _Reply | None:
        last = self._turns[-1] if self._turns else None
        return last if isinstance(last, _Reply) else None

    def _unanswered(self) -> _Reply | None:
        reply = self._last_reply()
        return reply if reply and reply.waiting else None

    def _begin(self, turn: HumanMessage | _Reply) -> None:
        if self._unanswered():
            raise self._unpaired()
        self._turns.append(turn)

    def _add_reply(self, message: AIMessage, number: int) -> None:
        reply = self._unanswered()
        if reply and _continues(reply, message):
            reply.more_text.append(message.text)
            return
        reply = _Reply(message)
        self._begin(reply)
        for call in message.tool_calls:
            reply.add_call(call, number)

    def _add_call(self, call: ToolCall, number: int) -> None:
        """Join a Responses call to the message or the calls before it, unless those are done."""
        reply = self._last_reply()
        if reply is None or (reply.results and not reply.waiting):
            reply = _Reply(AIMessage())
            self._begin(reply)
        reply.add_call(call, number)

    def _add_result(self, result: ToolMessage) -> None:
        reply = self._unanswered()
        if reply is None or result.tool_call_id not in reply.waiting:
            raise self._unpaired()
        del reply.waiting[result.tool_call_id]
        reply.results.append(result)

    def _call_of(self, function: str) -> str:
        """Return the id of the call that a legacy result answers. That API made one at a time."""
        reply = self._unanswered()
        if reply and len(reply.waiting) == 1:
            [call_id] = reply.waiting
            if reply.calls[call_id].name == function:
                return call_id
        raise self._unpaired()

    def _unpaired(self) -> InvalidInputError:
        reply = self._unanswered()
        if reply is None:
            return InvalidInputError(
                "It breaks the pairing of tool calls and results; no call waits there. Put its "
                "call before it, also one that previous_response_id stood for, or remove it."
            )
        return InvalidInputError(
            "It breaks the pairing of tool calls and results; the calls that wait there are "
            f"{list(reply.waiting)}. Each call needs one result, straight after it."
        )


def _continues(reply: _Reply, message: AIMessage) -> bool:
    """Whether this is text among the call items of one Responses output."""
    return not (reply.first.tool_calls or reply.results or message.tool_calls)


def _read_item(given: Any) -> _Item | None:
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

    fields = _fields(given)
    match fields.get("type"), fields.get("role"):
        case "reasoning", _:
            return None
        case "function_call", _:
            return _call(_text_field(fields, "call_id"), fields)
        case "function_call_output", _:
            call_id = _text_field(fields, "call_id")
            return ToolMessage(_result(fields, "output"), tool_call_id=call_id)
        case "item_reference", _:
            raise InvalidInputError("Put the item that it refers to in its place.")
        case str(kind), None if kind in _ROLES:
            if not isinstance(given, Mapping):
                raise InvalidInputError(
                    f"It is another library's {type(given).__name__}. Convert it to OpenAI's "
                    "form, as LangChain's convert_to_openai_messages does."
                )
            return _read_message(kind, fields)
        case kind, str(role) if _is_message(kind, fields):
            return _read_message(role, fields)
    raise InvalidInputError(
        _fix_for_wrapper(fields)
        or "A history holds text, messages with a role and content, and calls of functions with "
        f"their results. {_AS_TEXT}"
    )


def _is_message(kind: Any, fields: Fields) -> bool:
    """An application may give its messages a `type` of its own. Other items have no content."""
    return kind in (None, "message", *_ROLES) or bool(fields.get("content"))


def _read_message(given_role: str, fields: Fields) -> _Item | None:
    role = _ROLES.get(given_role)
    if role is None:
        raise InvalidInputError(
            f"Unknown role {given_role!r}. Use system, user, assistant or tool."
        )
    if role == "system":
        return None
    for key in _UNSUPPORTED_FIELDS:
        if _is_filled(fields.get(key)):
            raise InvalidInputError(f"A chat cannot hold its {key!r}. {_AS_TEXT}")

    calls = _calls(fields)
    if calls and role != "assistant":
        raise InvalidInputError("Only an assistant calls tools. Move its calls to such a message.")
    if role == "function":
        return _FunctionResult(_text_field(fields, "name"), _result(fields, "content"))
    name = _text_field(fields, "name") if fields.get("name") else None
    if role == "tool":
        call_id = _text_field(fields, "tool_call_id")
        return ToolMessage(_result(fields, "content"), name=name, tool_call_id=call_id)

    content = _said(fields)
    if not content and not calls:
        _check_is_blank(fields)
        return None
    if role == "user":
        return HumanMessage(content, name=name)
    return AIMessage(content, tool_calls=calls)


def _check_is_blank(fields: Fields) -> None:
    """Refuse a message without content whose words may be in a field that is not read."""
    filled = [key for key, value in fields.items() if _is_filled(value)]
    unread = [key for key in filled if key not in _LABELS and not str(key).startswith("reasoning")]
    if unread:
        raise InvalidInputError(
            f"It has no content, only {unread}. Put its text in 'content', or remove it."
        )


def _is_filled(value: Any) -> bool:
    """Some servers send an object of empty values where others send null."""
    fields = _fields(value)
    return any(fields.values()) if fields else bool(value)


def _said(fields: Fields) -> Content:
    """Return a message's content, with the text of its refusal if it has one."""
    content = _content(fields.get("content"))
    if not fields.get("refusal"):
        return content
    refusal = _text_field(fields, "refusal")
    if content in ("", refusal):
        return refusal
    return (content, refusal) if isinstance(content, str) else (*content, refusal)


def _result(fields: Fields, key: str) -> Content:
    if key not in fields:
        raise InvalidInputError(f'It needs its result in {key!r}. Use "" if there was none.')
    return _content(fields[key])


def _content(content: Any) -> Content:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | tuple):
        raise InvalidInputError(
            f"Its content is a {type(content).__name__}. Give text, such as JSON, or a list of "
            "parts."
        )
    parts = tuple(map(_part, content))
    match parts:
        case ():
            return ""
        case (str(text),):
            return text
    return parts


def _part(part: Any) -> str | Image:
    if isinstance(part, str | Image):
        return part
    fields = _fields(part)
    match fields:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return text
        case {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": "image_url" | "input_image"}:
            return _image(fields)
    raise InvalidInputError(
        f"It has a part ({_type_of(part)}) that is not plain text or an image. {_AS_TEXT}"
    )


def _image(part: Fields) -> Image:
    """Chat Completions nests an image's URL and detail, and Responses does not."""
    nested = _fields(part.get("image_url"))
    url = nested.get("url") if nested else part.get("image_url")
    if not url:
        raise InvalidInputError(
            f"Its {part['type']} part has no URL, and a file id cannot be read here. "
            "Give its image_url an http(s) or data: URL."
        )
    detail = nested.get("detail") or part.get("detail") or "auto"
    return Image(url, str(detail))


def _calls(message: Fields) -> tuple[ToolCall, ...]:
    listed = message.get("tool_calls") or ()
    if not isinstance(listed, Iterable) or isinstance(listed, str | Mapping | BaseModel):
        raise InvalidInputError("Its tool_calls are no list. Put them in one.")
    calls = [_listed_call(call) for call in listed]
    legacy = message.get("function_call")
    if _is_filled(legacy):
        calls.append(_call(f"call_{new_id()}", _fields(legacy)))
    return tuple(calls)


def _listed_call(call: Any) -> ToolCall:
    if isinstance(call, ToolCall):
        return call
    fields = _fields(call)
    if fields.get("type") not in (None, "", "function", "tool_call"):
        raise InvalidInputError(
            f"It has a tool call ({_type_of(call)}) that is not a function's. Remove it with its "
            "result, or rewrite it as a function call."
        )
    call_id = _text_field(fields, "id") if fields.get("id") else f"call_{new_id()}"
    return _call(call_id, _fields(fields.get("function")) or fields)


def _call(call_id: str, function: Fields) -> ToolCall:
    name = _text_field(function, "name")
    arguments = function.get("arguments", function.get("args"))
    if isinstance(arguments, str):
        return ToolCall(call_id, name, arguments)
    try:
        return ToolCall(call_id, name, "{}" if arguments is None else json.dumps(arguments))
    except (TypeError, ValueError, RecursionError):
        raise InvalidInputError(
            f"The arguments of {name!r} are not JSON data. Give them as JSON text."
        ) from None


def _text_field(fields: Fields, key: str) -> str:
    value = fields.get(key)
    if not value or not isinstance(value, str):
        raise InvalidInputError(f"It needs a {key!r}, as text.")
    return value


def _fields(value: Any) -> Fields:
    """Return the fields of a dict or an SDK object. Anything else has none."""
    if isinstance(value, BaseModel):
        return {**vars(value), **(value.model_extra or {})}
    return value if isinstance(value, Mapping) else {}


def _type_of(value: Any) -> str:
    fields = _fields(value)
    for key in ("type", "role", "object"):
        if isinstance(fields.get(key), str):
            return str(fields[key])
    return type(value).__name__


def _fix_for_wrapper(fields: Fields) -> str | None:
    """Say where the messages are, if these are the fields of something that holds them."""
    if "choices" in fields:
        return "It is a whole completion. Put its choices[0].message in the list."
    for key in ("output", "messages", "input", "data"):
        if isinstance(fields.get(key), list) and "type" not in fields:
            return f"It only holds the history. Put the items of its {key!r} in the list."
    return None
