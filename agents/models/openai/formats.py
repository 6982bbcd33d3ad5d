"""What Chat Completions and Responses share, in writing a request and in reading a reply."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Protocol

from pydantic_core import from_json

from ....core import AIMessage, ToolCall, Usage
from ..common.conversation import Kept, Write, write_messages
from ..common.schemas import Json
from ..common.typed_output import PreparedRequest
from ..http import Reader
from ..profiles import CACHED_TOKENS, Profile
from ..protocol import Attempt, OutputSpec
from .strict_schemas import prepare

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
"""The names that the limit on a reply has on Chat Completions."""

_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


@dataclass(slots=True)
class Dialect:
    """What the writers and readers need to know of the model that is asked."""

    source: str
    """Its API, server and name. A reply's opaque fields go back only to the same source."""
    profile: Profile
    strict: bool
    replay_reasoning: bool

    def opaque(self, message: AIMessage) -> Any:
        """Return the message's opaque fields if they came from this model, or else None."""
        if message.opaque and message.source == self.source:
            return json.loads(message.opaque)
        return None

    def write(self, prepared: PreparedRequest, write: Write, kept: Kept) -> list[Any]:
        """Return the items of a request's messages, of which `write` writes the new ones."""
        form = (self.source, self.profile.name, self.replay_reasoning)
        return write_messages(prepared.request, self.profile, self.source, write, kept, form)


class FormatReader(Reader, Protocol):
    """Reads the reply to one request, in one of the two formats."""

    def __init__(
        self, prepared: PreparedRequest, dialect: Dialect, body: Json, attempt: Attempt
    ) -> None: ...


class Writer(Protocol):
    """Writes one request in one of the two formats, and names its path and its reply's reader."""

    path: ClassVar[str]
    reader: ClassVar[type[FormatReader]]

    def __init__(self, prepared: PreparedRequest, dialect: Dialect, kept: Kept) -> None: ...

    def body(self, settings: Json) -> Json:
        """Return the request's JSON."""


@lru_cache(maxsize=256)
def safe_name(name: str) -> str:
    """Return `name` in a form that OpenAI takes.

    Otherwise, one tool name that a model invented would have every later request refused.
    """
    return _NOT_IN_NAMES.sub("_", name)[:64] or "_"


def arguments_text(arguments: Any) -> str:
    """Return a call's arguments as JSON text. Some servers send an object."""
    if arguments is None:
        return ""
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments, ensure_ascii=False)


def is_object(text: str) -> bool:
    """Return whether `text` is one whole JSON object."""
    try:
        return isinstance(from_json(text, cache_strings=False), dict)
    except (ValueError, TypeError):  # a lone surrogate raises TypeError
        return False


def safe_arguments(arguments: str) -> str:
    """Return a call's arguments as a JSON object. Some servers fail on a call with broken JSON."""
    if is_object(arguments):
        return arguments
    return json.dumps({"invalid_json": arguments}) if arguments else "{}"


def tool_calls(calls: Iterable[tuple[Any, Any, str]]) -> tuple[ToolCall, ...]:
    """Return calls from (id, name, arguments), each with an id of its own."""
    by_id: dict[str, ToolCall] = {}
    for given, name, arguments in calls:
        call_id = str(given or "")
        if not call_id or call_id in by_id:
            call_id = os.urandom(5).hex()[:9]  # a form that every provider takes
        by_id[call_id] = ToolCall(call_id, str(name or ""), arguments.strip() or "{}")
    return tuple(by_id.values())


def response_format(output: OutputSpec, strict: bool) -> Json:
    """Return what asks for the provider's own structured output, as Chat Completions has it."""
    schema, strict = prepare(output.schema, strict)
    spec = {"name": safe_name(output.name), "schema": schema, "strict": strict}
    return {"type": "json_schema", "json_schema": spec}


def answer_text(arguments: Iterable[str]) -> str:
    """Return the answer in calls of the answer tool. Two that differ make no valid answer."""
    return "\n".join(dict.fromkeys(each.strip() or "{}" for each in arguments))


def read_usage(usage: Json, input_field: str, output_field: str) -> Usage:
    """Return what a call cost.

    xAI and Gemini bill reasoning but leave it out of the output's count, so the total has a say.
    """
    input_tokens = _count(usage, (input_field,))
    reported_output = _count(usage, (output_field,))
    rest_of_total = _count(usage, ("total_tokens",)) - input_tokens
    cached = 0
    for path in CACHED_TOKENS:
        if path[0] in usage:
            cached = max(cached, _count(usage, path))
    return Usage(input_tokens, max(reported_output, rest_of_total), cached)


def _count(usage: Any, path: tuple[str, ...]) -> int:
    """Return the number at `path` in a reply's usage, or 0 if it is missing or negative."""
    for name in path:
        usage = usage.get(name) if usage else None
    return max(int(usage or 0), 0)


def reached_limit(written: int | None, body: Json) -> bool:
    """Return whether a reply of `written` tokens used all that its request allowed."""
    names = (*TOKEN_LIMITS, "max_output_tokens")
    used = written or 0
    return any(0 < body.get(name, 0) <= used for name in names)
