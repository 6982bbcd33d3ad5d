"""What the two wire formats share."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Protocol

from pydantic_core import from_json

from ...core import AIMessage, ToolCall
from .base import ModelRequest
from .schemas import Json

Piece = tuple[Literal["text", "reasoning"], str]

_MAX_CALL_ID = 40
_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


@dataclass(frozen=True, slots=True)
class Dialect:
    """How one model is spoken to. `source` marks its replies, so opaque fields find their way."""

    source: str
    strict: bool
    replay_reasoning: bool
    signs_calls: bool = False
    """Whether the model refuses a call that has no thought signature, as Gemini does."""

    def opaque(self, message: AIMessage) -> Any:
        """The message's opaque fields, if they came from this model."""
        own = message.opaque and message.source == self.source
        return json.loads(message.opaque or "") if own else None

    def call_id(self, call_id: str, source: str | None) -> str:
        """The id to send. Some providers give ids longer than OpenAI takes."""
        if len(call_id) <= _MAX_CALL_ID or source == self.source:
            return call_id
        return "call_" + hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:24]


class Exchange(Protocol):
    """One request and its streamed reply, in one wire format."""

    path: str

    def __init__(self, request: ModelRequest, dialect: Dialect) -> None: ...

    def body(self, settings: Json) -> Json:
        """The request's JSON."""

    def feed(self, event: Json) -> Iterator[Piece]:
        """Take one event of the stream, and give the text in it."""

    def reply(self) -> AIMessage:
        """The whole reply once the stream has ended. Raises if it is not whole."""


@lru_cache(maxsize=256)
def safe_name(name: str) -> str:
    """A name that OpenAI takes. One invented tool name would otherwise spoil a history for good."""
    return _NOT_IN_NAMES.sub("_", name)[:64] or "_"


def arguments_text(arguments: Any) -> str:
    """A call's arguments as JSON text. Some servers send an object."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def is_object(text: str) -> bool:
    """Whether `text` is one whole JSON object."""
    try:
        return isinstance(from_json(text, cache_strings=False), dict)
    except (ValueError, TypeError):  # a lone surrogate is the second
        return False


def safe_arguments(arguments: str) -> str:
    """Arguments to send back. Servers that parse a history's calls fail on broken JSON."""
    if is_object(arguments):
        return arguments
    return json.dumps({"invalid_json": arguments}) if arguments else "{}"


def tool_calls(calls: Iterable[tuple[Any, Any, str]]) -> tuple[ToolCall, ...]:
    """Calls from (id, name, arguments), each with an id of its own."""
    by_id: dict[str, ToolCall] = {}
    for given, name, arguments in calls:
        call_id = str(given or "")
        if not call_id or call_id in by_id:
            call_id = f"call_{os.urandom(8).hex()}"
        by_id[call_id] = ToolCall(call_id, str(name or ""), arguments.strip() or "{}")
    return tuple(by_id.values())
