"""Chat messages. They are frozen all the way down, so the runtime shares them and never copies."""

from __future__ import annotations

import base64
import json
import mimetypes
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypedDict

from .control import Writes
from .errors import InvalidInputError, InvalidUpdateError

REMOVE_ALL_MESSAGES = "__remove_all__"


def new_id() -> str:
    """An id for a message, unique within any thread."""
    return os.urandom(8).hex()


@dataclass(frozen=True, slots=True)
class Image:
    """An image in a user's message: an http(s) URL or a `data:` URL."""

    url: str
    detail: str = "auto"

    def __post_init__(self) -> None:
        if not isinstance(self.url, str) or not self.url.startswith(
            ("http://", "https://", "data:")
        ):
            raise InvalidInputError(
                "Image takes an http(s) or data: URL. For a file use Image.from_file(path), "
                "and for bytes Image.from_bytes(data, media_type)."
            )

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str, detail: str = "auto") -> Image:
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}", detail)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], detail: str = "auto") -> Image:
        media_type = mimetypes.guess_type(path)[0] or ""
        if not media_type.startswith("image/"):
            raise InvalidInputError(
                f"{os.fspath(path)!r} is not named as an image. "
                "Use Image.from_bytes(data, media_type)."
            )
        return cls.from_bytes(Path(path).read_bytes(), media_type, detail)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool. `arguments` is its JSON text, valid or not."""

    id: str
    name: str
    arguments: str = "{}"

    @property
    def args(self) -> Any:
        """The arguments, parsed."""
        return json.loads(self.arguments or "{}")

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)


@dataclass(frozen=True, slots=True)
class Usage:
    """What model calls cost. `cached_tokens` are part of `input_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def sum_usage(usages: Sequence[Usage]) -> Usage:
    """Return what several calls cost together."""
    return Usage(
        sum(usage.input_tokens for usage in usages),
        sum(usage.output_tokens for usage in usages),
        sum(usage.cached_tokens for usage in usages),
    )


@dataclass(frozen=True, slots=True)
class BaseMessage:
    """What all messages share. `role` is OpenAI's name for the kind, `type` LangChain's."""

    role: ClassVar[str]
    type: ClassVar[str]

    content: str | tuple[str | Image, ...] = ""
    _: KW_ONLY
    id: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if type(self.content) is not str:
            object.__setattr__(self, "content", _content(self.content))

    @property
    def text(self) -> str:
        """The content without its images."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part for part in self.content if isinstance(part, str))


@dataclass(frozen=True, slots=True)
class SystemMessage(BaseMessage):
    role: ClassVar[str] = "system"
    type: ClassVar[str] = "system"


@dataclass(frozen=True, slots=True, kw_only=True)
class HumanMessage(BaseMessage):
    """A message to a model. `origin` says who wrote it.

    It is "user" for the user's own words, "task" for a task that an agent was given, and "note"
    for the framework's words about a handoff, a retry or a summary.
    """

    role: ClassVar[str] = "user"
    type: ClassVar[str] = "human"

    origin: Literal["user", "task", "note"] = "user"


@dataclass(frozen=True, slots=True, kw_only=True)
class AIMessage(BaseMessage):
    """A model's reply. `name` is the agent that gave it.

    `opaque` is JSON text that only the provider named by `source` understands, such as encrypted
    reasoning. It is sent back to that source and to no other.
    """

    role: ClassVar[str] = "assistant"
    type: ClassVar[str] = "ai"

    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None
    source: str | None = None
    opaque: str | None = None

    def __post_init__(self) -> None:
        BaseMessage.__post_init__(self)
        if self.tool_calls != ():
            object.__setattr__(self, "tool_calls", tuple(map(_tool_call, self.tool_calls or ())))


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolMessage(BaseMessage):
    """The result of one tool call. `status` is "success" or "error"."""

    role: ClassVar[str] = "tool"
    type: ClassVar[str] = "tool"

    tool_call_id: str
    status: str = "success"


@dataclass(frozen=True, slots=True)
class RemoveMessage:
    """Written to an `add_messages` key, removes the message with this id."""

    id: str


AnyMessage = HumanMessage | AIMessage | ToolMessage | SystemMessage

_BY_ROLE: dict[str, type[AnyMessage]] = {"developer": SystemMessage} | {
    name: kind
    for kind in (SystemMessage, HumanMessage, AIMessage, ToolMessage)
    for name in (kind.role, kind.type)
}


def _content(content: Any) -> str | tuple[str | Image, ...]:
    if content is None or isinstance(content, str):
        return str.__str__(content or "")
    if not isinstance(content, list | tuple):
        raise InvalidInputError(
            f"A message's content is text or a list of text and Images, "
            f"not {type(content).__name__}."
        )
    return tuple(map(_part, content))


def _part(part: Any) -> str | Image:
    match part:
        case str() | Image():
            return part
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image_url", "image_url": {"url": url, **rest}}:
            return Image(url, str(rest.get("detail", "auto")))
    raise InvalidInputError(f"A part of a message is text or an Image, not {type(part).__name__}.")


def _tool_call(call: Any) -> ToolCall:
    match call:
        case ToolCall():
            return call
        case {"function": {"name": name, **rest}} | {"name": name, **rest}:
            given = rest.get("arguments", rest.get("args", {}))
            text = given if isinstance(given, str) else json.dumps(given)
            return ToolCall(call.get("id") or f"call_{new_id()}", name, text)
    raise InvalidInputError("A tool call is a ToolCall, or a dict with a name, args and an id.")


def to_message(value: Any) -> AnyMessage:
    """A message from text, a `(role, content)` pair or an OpenAI message dict."""
    if isinstance(value, AnyMessage):
        return value
    match value:
        case str():
            return HumanMessage(value)
        case (str(role), content):
            return to_message({"role": role, "content": content})
        case {"role": str(role)} | {"type": str(role)}:
            return _from_dict(role, value)
    raise InvalidInputError(
        f"Cannot make a message of this {type(value).__name__}. Give a message, text, "
        "a (role, content) pair, or a dict with a role and content."
    )


def _from_dict(role: str, fields: Mapping[str, Any]) -> AnyMessage:
    kind = _BY_ROLE.get(role)
    if kind is None:
        raise InvalidInputError(f"Unknown role {role!r}. Use system, user, assistant or tool.")
    known = {"id": fields.get("id"), "name": fields.get("name")}
    if kind is AIMessage:
        known["tool_calls"] = fields.get("tool_calls") or ()
    elif kind is ToolMessage:
        if not fields.get("tool_call_id"):
            raise InvalidInputError("A tool message needs the tool_call_id that it answers.")
        known["tool_call_id"] = fields["tool_call_id"]
    return kind(fields.get("content", ""), **known)  # type: ignore[arg-type]


def as_messages(value: Any) -> list[AnyMessage | RemoveMessage]:
    """One message or several, in any accepted form, as a list."""
    if type(value) is Writes:
        return [message for each in value.values for message in as_messages(each)]
    single = not isinstance(value, list | tuple) or (
        isinstance(value, tuple)
        and len(value) == 2
        and type(value[0]) is str
        and value[0] in _BY_ROLE
    )
    items = [value] if single else value
    return [item if isinstance(item, RemoveMessage) else to_message(item) for item in items]


def with_ids(value: Any) -> list[Any]:
    """`as_messages`, with an id on each."""
    return [item if item.id else replace(item, id=new_id()) for item in as_messages(value)]


def merge_messages(old: Sequence[Any], new: Sequence[Any]) -> list[AnyMessage]:
    """`add_messages` for messages that have their ids."""
    merged = {message.id: message for message in old}
    removed = set()
    for message in new:
        if not isinstance(message, RemoveMessage):
            merged[message.id] = message
            removed.discard(message.id)
        elif message.id == REMOVE_ALL_MESSAGES:
            merged.clear()
        elif message.id in merged:
            removed.add(message.id)
        else:
            raise InvalidUpdateError(
                f"Cannot remove message {message.id!r}: no message has that id."
            )
    return [message for key, message in merged.items() if key not in removed]


def add_messages(left: Any, right: Any) -> list[AnyMessage]:
    """The reducer for messages: a new id appends, a known id replaces, `RemoveMessage` removes."""
    return merge_messages(with_ids(left), with_ids(right))


class MessagesState(TypedDict):
    """A state that is a conversation."""

    messages: Annotated[list[AnyMessage], add_messages]
