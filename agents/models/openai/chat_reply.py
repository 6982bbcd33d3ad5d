"""Replies in the Chat Completions format, as OpenAI and the servers that imitate it send them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from ....core import AIMessage, Usage
from ..common.provider_errors import check_finish, provider_error
from ..common.schemas import Json
from ..common.typed_output import Asking
from ..errors import RefusalError
from ..http import Piece
from ..protocol import Attempt
from .formats import (
    Dialect,
    answer_text,
    arguments_text,
    is_object,
    reached_limit,
    read_usage,
    tool_calls,
)
from .think_tags import Thinking

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass(slots=True)
class _Call:
    """A tool call as far as it has arrived. `extra` holds Gemini's thought signature."""

    index: int | None
    id: str | None = None
    name: str = ""
    arguments: str = ""
    extra: Any = None


class ChatReader:
    """One reply from `/chat/completions`."""

    def __init__(self, asking: Asking, dialect: Dialect, body: Json, attempt: Attempt) -> None:
        self.ended = False
        self.usage: Usage | None = None
        self._answer_tool = asking.answer_tool
        self._dialect = dialect
        self._written: int | None = None
        self._body = body
        self._attempt = attempt
        self._streamed = True
        self._text: list[str] = []
        self._thinking = Thinking()
        self._refusal = ""
        self._reasoning: dict[str, list[str]] = {}
        self._thinking_parts: list[str] = []
        self._details: list[Json] = []
        self._extra: Any = None
        self._calls: list[_Call] = []

    def take_event(self, event: Json) -> list[Piece]:
        pieces = []
        for choice in self._choices(event):
            delta = choice.get("delta") or {}
            if len(delta) == 1 and type(text := delta.get("content")) is str:  # nearly every event
                pieces += self._take_text(text)
                continue
            pieces += self._take_words(delta)
            for detail in delta.get("reasoning_details") or ():
                self._add_detail(detail)
            for part in delta.get("tool_calls") or ():
                self._add_to_call(_call(part))
        return pieces

    def take_whole(self, document: Json) -> list[Piece]:
        self._streamed = False
        message = self._choices(document)[0]["message"]
        self._details = message.get("reasoning_details") or []
        self._calls = [_call(part) for part in message.get("tool_calls") or ()]
        return self._take_words(message)

    def _choices(self, event: Json) -> list[Json]:
        """Take what an event says of the reply as a whole, and return its choices."""
        attempt = self._attempt
        if not attempt.response_model:
            attempt.response_id = event.get("id")
            attempt.response_model = event.get("model")
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self.usage = read_usage(usage, "prompt_tokens", "completion_tokens")
            self._written = usage.get("completion_tokens")
        if event.get("error"):
            raise provider_error(event)
        choices: list[Json] = event.get("choices") or []
        for choice in choices:
            if choice.get("error"):
                raise provider_error(choice)
            attempt.finish_reason = choice.get("finish_reason") or attempt.finish_reason
        return choices

    def _take_words(self, message: Json) -> list[Piece]:
        pieces: list[Piece] = []
        for field in _REASONING_FIELDS:
            if thought := message.get(field):
                self._reasoning.setdefault(field, []).append(thought)
                pieces.append(("reasoning", thought))
                break  # some servers send the same reasoning under both names
        text = message.get("content")
        if isinstance(text, list):  # as Mistral sends it
            for part in text:
                if part["type"] == "thinking":
                    self._thinking_parts.append(_text_of(part["thinking"]))
                    pieces.append(("reasoning", self._thinking_parts[-1]))
            text = _text_of(text)
        pieces += self._take_text(text or "")
        self._refusal += message.get("refusal") or ""
        self._extra = message.get("extra_content") or self._extra
        return pieces

    def _take_text(self, text: str) -> list[Piece]:
        pieces = self._thinking.split(text) if text else []
        for kind, piece in pieces:
            if kind == "text":
                self._text.append(piece)
        return pieces

    def _add_detail(self, new: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and its signature covers the whole."""
        last = self._details[-1] if self._details else {}
        field = _DETAIL_TEXT.get(new.get("type", ""))
        same = all(last.get(key) == new.get(key) for key in ("type", "index"))
        if field and same and not last.get("signature"):
            text = (last.get(field) or "") + (new.get(field) or "")
            last |= {key: value for key, value in new.items() if value} | {field: text}
        else:
            self._details.append(dict(new))

    def _add_to_call(self, new: _Call) -> None:
        known = [call for call in self._calls if new.index in (None, call.index)]
        known = [call for call in known if new.id and call.id == new.id] or known
        if not known or _starts_another(known[-1], new):
            self._calls.append(new)
            return
        call = known[-1]
        call.id = call.id or new.id
        call.extra = call.extra or new.extra
        call.name += "" if new.name == call.name else new.name
        if call.arguments == "{}" and new.arguments.strip():
            call.arguments = new.arguments  # the {} only held the place
        elif not (new.arguments == call.arguments and is_object(call.arguments)):
            call.arguments += new.arguments

    def reply(self) -> AIMessage:
        check_finish(self._attempt.finish_reason or self._implied_finish())
        if self._refusal:
            raise RefusalError(f"The model refused: {self._refusal!r}")
        text = "".join(self._text) + self._thinking.rest()
        # An answer beside other calls was written before their results, so it is dropped.
        calls = [call for call in self._calls if call.name != self._answer_tool]
        if self._calls and not calls:
            text = answer_text(call.arguments for call in self._calls)
        elif calls:  # Gemini signs only a reply's first call
            calls[0].extra = calls[0].extra or self._calls[0].extra
        return AIMessage(
            text,
            tool_calls=tool_calls((call.id, call.name, call.arguments) for call in calls),
            usage=self.usage,
            source=self._dialect.source,
            opaque=self._opaque(calls),
        )

    def _implied_finish(self) -> str | None:
        """A document is whole in itself. A stream is only where its provider gives no reasons."""
        closed = self.ended and self.usage is not None
        if self._streamed and not (closed and self._dialect.profile.omits_finish_reason):
            return None
        return "length" if reached_limit(self._written, self._body) else "stop"

    def _opaque(self, calls: list[_Call]) -> str | None:
        reasoning: Json = {field: "".join(parts) for field, parts in self._reasoning.items()}
        if self._details:
            reasoning["reasoning_details"] = self._details
        thought = [{"type": "text", "text": "".join(self._thinking_parts)}]
        extras = [call.extra for call in calls]
        fields = {
            "reasoning": reasoning,
            "think": self._thinking.thought(),
            "parts": [{"type": "thinking", "thinking": thought}] if self._thinking_parts else None,
            "extra": self._extra,
            "calls": extras if any(extras) else None,
        }
        opaque = {key: value for key, value in fields.items() if value}
        return json.dumps(opaque) if opaque else None


def _call(part: Json) -> _Call:
    function = part.get("function") or {}
    return _Call(
        part.get("index"),
        part.get("id") or None,
        function.get("name") or "",
        arguments_text(function.get("arguments")),
        part.get("extra_content"),
    )


def _starts_another(call: _Call, new: _Call) -> bool:
    """Whether `new` is a call of its own: servers leave out, reuse and repeat indexes and ids."""
    if not (new.name and call.name):
        return False
    if new.id and call.id and new.id != call.id:
        return True
    if new.name != call.name:
        return new.index is None or bool(call.arguments)  # otherwise, the rest of the name
    repeated = new.id is not None and call.arguments in (new.arguments, "{}")
    return not repeated and new.arguments.lstrip().startswith("{") and is_object(call.arguments)


def _text_of(parts: list[Json]) -> str:
    return "".join(part["text"] for part in parts if part["type"] == "text")
