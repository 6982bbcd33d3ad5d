"""Chat messages. They are frozen all the way down, so the runtime shares them and never copies."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypedDict

from .citations import Citation
from .errors import InvalidInputError
from .families import REMOVAL, MessageFamily, add_family
from .families import new_id as new_id
from .parts import Part, part_from_base64, part_from_url, parts_in
from .unported import advice_for_langchain
from .usage import Usage


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool.

    Its attributes can also be read as keys, as in `call["args"]`.

    Attributes:
        id: Pairs the call with the `ToolMessage` that answers it.
        name: The tool's name.
        arguments: The JSON text that the model wrote, valid or not.
    """

    id: str
    name: str
    arguments: str = "{}"

    @property
    def args(self) -> Any:
        """The arguments, parsed. Reading this raises `ValueError` if they are not JSON."""
        return json.loads(self.arguments or "{}")

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)


_CALL = frozenset({ToolCall})
_GivenContent = str | Sequence[str | Part | Mapping[str, Any]]
"""What a message's constructor takes as `content`, which is more than the attribute holds."""


@dataclass(frozen=True, slots=True)
class BaseMessage:
    """What all messages share. They are frozen, so change one with `dataclasses.replace`.

    Attributes:
        role: OpenAI's name for the kind of message, such as `"assistant"`.
        type: LangChain's name for it, such as `"ai"`.
        content: The text, or a tuple of texts, `Image`s and `File`s. A list is taken too, and its
            parts may be dicts in OpenAI's form.
        id: Identifies the message in its thread. `add_messages` gives one to a message with none.
        name: The name of its author, if it has one.

    Raises:
        InvalidInputError: `content` holds something that is not text, an image or a file.
    """

    role: ClassVar[str]
    type: ClassVar[str]

    content: str | tuple[str | Part, ...] = ""
    _: KW_ONLY
    id: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if type(self.content) is not str:
            object.__setattr__(self, "content", _content(self.content))

    @property
    def text(self) -> str:
        """The content without its images and files. Several texts are joined by line breaks."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part for part in self.content if isinstance(part, str))

    @property
    def parts(self) -> tuple[Part, ...]:
        """The images and files in the content."""
        return parts_in(self.content)


@dataclass(frozen=True, slots=True)
class SystemMessage(BaseMessage):
    """Instructions to a model. It has the attributes of `BaseMessage`."""

    role: ClassVar[Literal["system"]] = "system"
    type: ClassVar[Literal["system"]] = "system"


@dataclass(frozen=True, slots=True, kw_only=True)
class HumanMessage(BaseMessage):
    """A message to a model, in the user's role. It has the attributes of `BaseMessage` too.

    Attributes:
        origin: Who wrote it: `"user"` for the user's own words, `"task"` for a task that an agent
            was given, and `"note"` for the framework's words about a handoff, a retry or a summary.
    """

    role: ClassVar[Literal["user"]] = "user"
    type: ClassVar[Literal["human"]] = "human"

    origin: Literal["user", "task", "note"] = "user"

    if TYPE_CHECKING:

        def __init__(
            self,
            content: _GivenContent = "",
            *,
            id: str | None = None,
            name: str | None = None,
            origin: Literal["user", "task", "note"] = "user",
        ) -> None:
            """Take lists and dicts too."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AIMessage(BaseMessage):
    """A model's reply. It has the attributes of `BaseMessage` too, and `name` is its agent's.

    Attributes:
        tool_calls: The tools that the model asks to run. Dicts in OpenAI's or LangChain's form are
            taken too.
        usage: The tokens that the call used, if the provider said.
        source: Names the provider that understands `opaque`.
        opaque: JSON text that only that provider understands, such as encrypted reasoning. It is
            sent back to that source and to no other.
        staff: Whether a person said it, with `Chat.say`. Its `name` is then `"staff"`.
        citations: The sources that the model names for its text.

    Raises:
        InvalidInputError: One of `tool_calls` is neither a `ToolCall` nor a dict with a name.
    """

    role: ClassVar[Literal["assistant"]] = "assistant"
    type: ClassVar[Literal["ai"]] = "ai"

    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None
    source: str | None = None
    opaque: str | None = None
    staff: bool = False
    citations: tuple[Citation, ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self,
            content: _GivenContent = "",
            *,
            id: str | None = None,
            name: str | None = None,
            tool_calls: Sequence[ToolCall | Mapping[str, Any]] = (),
            usage: Usage | None = None,
            source: str | None = None,
            opaque: str | None = None,
            staff: bool = False,
            citations: Sequence[Citation] = (),
        ) -> None:
            """Take lists and dicts too."""

    def __post_init__(self) -> None:
        if type(self.content) is not str:
            BaseMessage.__post_init__(self)
        calls = self.tool_calls
        if type(calls) is not tuple or not _CALL.issuperset(map(type, calls)):
            object.__setattr__(self, "tool_calls", tuple(map(_tool_call, calls or ())))
        if type(self.citations) is not tuple:
            object.__setattr__(self, "citations", tuple(self.citations))


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolMessage(BaseMessage):
    """The result of one tool call. It has the attributes of `BaseMessage` too.

    Attributes:
        tool_call_id: The `id` of the `ToolCall` that it answers.
        status: `"success"` or `"error"`.
    """

    role: ClassVar[Literal["tool"]] = "tool"
    type: ClassVar[Literal["tool"]] = "tool"

    tool_call_id: str
    status: str = "success"

    if TYPE_CHECKING:

        def __init__(
            self,
            content: _GivenContent = "",
            *,
            id: str | None = None,
            name: str | None = None,
            tool_call_id: str,
            status: str = "success",
        ) -> None:
            """Take lists and dicts too."""


@dataclass(frozen=True, slots=True)
class RemoveMessage:
    """A write that removes a message from a key whose reducer is `add_messages`.

    Attributes:
        id: The id of the message to remove, or `REMOVE_ALL_MESSAGES`.
    """

    type: ClassVar[str] = REMOVAL

    id: str


AnyMessage = HumanMessage | AIMessage | ToolMessage | SystemMessage
"""A message of any of the four kinds."""

_KINDS = frozenset({HumanMessage, AIMessage, ToolMessage, SystemMessage})
_FIELDS = {kind: [getattr(kind, field.name) for field in fields(kind)] for kind in _KINDS}
"""The descriptors of each kind's fields."""
_BY_ROLE: dict[str, type[AnyMessage]] = {"developer": SystemMessage} | {
    name: kind
    for kind in (SystemMessage, HumanMessage, AIMessage, ToolMessage)
    for name in (kind.role, kind.type)
}


def _content(content: Any) -> str | tuple[str | Part, ...]:
    """Return content as a plain `str`, also for a subclass of it, or as a tuple of parts."""
    if content is None or isinstance(content, str):
        return str.__str__(content or "")
    if not isinstance(content, list | tuple):
        raise InvalidInputError(
            f"A message's content is text or a list of text, Images and Files, "
            f"not {type(content).__name__}."
        )
    return tuple(map(_part, content))


def _part(part: Any) -> str | Part:
    if isinstance(part, str | Part):
        return part
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image_url", "image_url": {"url": url, **rest}}:
            return part_from_url(url, detail=str(rest.get("detail", "auto")))
        case {"type": "file", "file": {"file_data": url, **rest}}:
            return part_from_url(url, str(rest.get("filename") or ""))
        case {"type": "input_audio", "input_audio": {"data": data, "format": str(form)}}:
            return part_from_base64(data, "audio/mpeg" if form == "mp3" else f"audio/{form}")
    raise InvalidInputError(
        f"A part of a message is text, an Image or a File, not {type(part).__name__}."
    )


def _tool_call(call: Any) -> ToolCall:
    match call:
        case ToolCall():
            return call
        case {"function": {"name": name, **rest}} | {"name": name, **rest}:
            given = rest.get("arguments", rest.get("args", {}))
            text = given if isinstance(given, str) else json.dumps(given)
            call_id = call.get("id") or f"call_{new_id()}"
            return ToolCall(call_id, name, text)
    raise InvalidInputError("A tool call is a ToolCall, or a dict with a name, args and an id.")


def to_message(value: Any) -> AnyMessage:
    """Return a message for text, a `(role, content)` pair or an OpenAI message dict."""
    if isinstance(value, AnyMessage):
        return value
    match value:
        case str():
            return HumanMessage(value)
        case (str(role), content):
            return to_message({"role": role, "content": content})
        case {"role": str(role)} | {"type": str(role)}:
            return _from_dict(role, value)
    if advice := advice_for_langchain(value, "StateGraph, MessagesState and add_messages"):
        raise InvalidInputError(
            f"This {type(value).__name__} is not handoffgraph's. {advice} For an agent or a chat, "
            "convert it with from_langchain."
        )
    raise InvalidInputError(
        f"Cannot make a message of this {type(value).__name__}. Give a message, text, "
        "a (role, content) pair, or a dict with a role and content."
    )


def _from_dict(role: str, given: Mapping[str, Any]) -> AnyMessage:
    kind = _BY_ROLE.get(role)
    if kind is None:
        raise InvalidInputError(f"Unknown role {role!r}. Use system, user, assistant or tool.")
    known = {"id": given.get("id"), "name": given.get("name")}
    if kind is AIMessage:
        known["tool_calls"] = given.get("tool_calls") or ()
    elif kind is ToolMessage:
        if not given.get("tool_call_id"):
            raise InvalidInputError("A tool message needs the tool_call_id that it answers.")
        known["tool_call_id"] = given["tool_call_id"]
    return kind(given.get("content", ""), **known)  # type: ignore[arg-type]


def _convert(items: Sequence[Any]) -> list[Any]:
    if _KINDS.issuperset(map(type, items)):
        return [*items]
    return [item if isinstance(item, RemoveMessage) else to_message(item) for item in items]


def _with_id(message: Any, id: str) -> Any:
    """Return a copy with this id. One of our own kinds has been checked, and is not made anew."""
    kind = type(message)
    if kind not in _FIELDS:
        return replace(message, id=id)
    copied = object.__new__(kind)
    for field in _FIELDS[kind]:
        field.__set__(copied, field.__get__(message))
    object.__setattr__(copied, "id", id)
    return copied


def as_messages(value: Any) -> list[AnyMessage | RemoveMessage]:
    """Return one message or several, in any accepted form, as a list of messages."""
    return _OURS.as_messages(value)


def add_messages(left: Any, right: Any) -> list[AnyMessage]:
    """Merge a write into a list of messages. This is the reducer for a conversation.

    A message with a new id, or with none, is appended. One with a known id replaces that message in
    its place. A `RemoveMessage` removes one.

    Args:
        left: The messages so far.
        right: One message or a list of them. Each may be a message, a user's text, a
            `(role, content)` pair or a dict in OpenAI's form.

    Returns:
        A new list, in which every message has an id.

    Raises:
        InvalidInputError: An item cannot be made into a message.
        InvalidUpdateError: A `RemoveMessage` names an id that no message has.
    """
    return _OURS.add(left, right)


_OURS = add_family(
    MessageFamily(
        add_messages,
        BaseMessage,
        _convert,
        with_id=_with_id,
        has_chosen_id=lambda message: bool(message.id),
    )
)


class MessagesState(TypedDict):
    """A state that is a conversation. Subclass it to add keys.

    Attributes:
        messages: The conversation. Its reducer is `add_messages`.
    """

    messages: Annotated[list[AnyMessage], add_messages]
