"""The Chat Completions wire format, as OpenAI and the servers that imitate it speak it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...core import AIMessage, HumanMessage, Image, ToolMessage, Usage
from .base import ModelRequest, RefusalError, ToolSpec
from .failures import unfinished
from .schemas import Json, prepare
from .thinking import Thinking
from .wire import Dialect, Piece, arguments_text, is_object, safe_arguments, safe_name, tool_calls

_REASONING_FIELDS = ("reasoning_content", "reasoning")
# Google documents this value for calls that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}
_UNFINISHED = {
    *(None, "length", "max_tokens", "model_length", "content_filter"),
    *("error", "abort", "insufficient_system_resource"),
}


@dataclass(slots=True)
class _Call:
    """A tool call as far as it has arrived. `extra` holds Gemini's thought signature."""

    index: int | None
    id: str | None = None
    name: str = ""
    arguments: str = ""
    extra: Any = None


class ChatExchange:
    """One request to `/chat/completions`, and its reply."""

    path = "/chat/completions"

    def __init__(self, request: ModelRequest, dialect: Dialect) -> None:
        self._request = request
        self._dialect = dialect
        self._text: list[str] = []
        self._thinking = Thinking()
        self._refusal = ""
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._extra: Any = None
        self._calls: list[_Call] = []
        self._finish: str | None = None
        self._usage: Usage | None = None

    def body(self, settings: Json) -> Json:
        body = {"stream_options": {"include_usage": True}, **settings}
        body["messages"] = list(self._messages())
        if self._request.tools:
            body["tools"] = [self._tool(tool) for tool in self._request.tools]
        if output := self._request.output:
            schema, strict = prepare(output.schema, self._dialect.strict)
            spec = {"name": safe_name(output.name), "schema": schema, "strict": strict}
            body["response_format"] = {"type": "json_schema", "json_schema": spec}
        return body

    def _tool(self, tool: ToolSpec) -> Json:
        schema, strict = prepare(tool.parameters, self._dialect.strict)
        function = {"name": tool.name, "description": tool.description, "parameters": schema}
        return {
            "type": "function",
            "function": {**function, "strict": True} if strict else function,
        }

    def _messages(self) -> Iterator[Json]:
        source = None
        for message in self._request.messages:
            if type(message) is HumanMessage and type(message.content) is str:
                yield {"role": "user", "content": message.content}
            elif isinstance(message, AIMessage):
                source = message.source
                if message.tool_calls or message.opaque or type(message.content) is not str:
                    yield self._assistant(message)
                else:
                    yield {"role": "assistant", "content": message.content}
            elif isinstance(message, ToolMessage):
                call_id = self._dialect.call_id(message.tool_call_id, source)
                yield {"role": "tool", "tool_call_id": call_id, "content": message.text}
            elif isinstance(message, HumanMessage) and not isinstance(message.content, str):
                yield {"role": "user", "content": [_part(part) for part in message.content]}
            else:
                yield {"role": message.role, "content": message.text}

    def _assistant(self, message: AIMessage) -> Json:
        opaque = self._dialect.opaque(message) or {}
        sent: Json = {"role": "assistant", "content": message.text}
        if self._dialect.replay_reasoning:
            sent |= opaque.get("reasoning", {})
        if "extra" in opaque:
            sent["extra_content"] = opaque["extra"]
        if message.tool_calls:
            sent["content"] = message.text or None
            sent["tool_calls"] = [
                {
                    "id": self._dialect.call_id(call.id, message.source),
                    "type": "function",
                    "function": {
                        "name": safe_name(call.name),
                        "arguments": safe_arguments(call.arguments),
                    },
                }
                for call in message.tool_calls
            ]
            unsigned = self._dialect.signs_calls and not opaque
            extras = [_UNSIGNED] if unsigned else opaque.get("calls", ())
            for call, extra in zip(sent["tool_calls"], extras, strict=False):
                if extra:
                    call["extra_content"] = extra
        return sent

    def feed(self, event: Json) -> Iterator[Piece]:
        if usage := event.get("usage"):
            self._usage = Usage(
                int(usage.get("prompt_tokens") or 0),
                int(usage.get("completion_tokens") or 0),
                int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
            )
        for choice in event.get("choices") or ():
            self._finish = choice.get("finish_reason") or self._finish
            yield from self._delta(choice.get("delta") or {})

    def _delta(self, delta: Json) -> Iterator[Piece]:
        # Some servers send the same reasoning under both names.
        if field := next((name for name in _REASONING_FIELDS if delta.get(name)), None):
            self._reasoning.setdefault(field, []).append(delta[field])
            yield "reasoning", delta[field]
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        if text := _text(delta.get("content")):
            for kind, piece in self._thinking.split(text):
                if kind == "text":
                    self._text.append(piece)
                yield kind, piece
        self._refusal += delta.get("refusal") or ""
        self._extra = delta.get("extra_content") or self._extra
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)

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

    def _add_to_call(self, part: Json) -> None:
        function = part.get("function") or {}
        new = _Call(
            part.get("index"),
            part.get("id") or None,
            function.get("name") or "",
            arguments_text(function.get("arguments")),
            part.get("extra_content"),
        )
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
        if self._finish in _UNFINISHED:
            raise unfinished(self._finish)
        if self._refusal:
            raise RefusalError(f"The model refused: {self._refusal!r}")
        extras = [call.extra for call in self._calls]
        reasoning: Json = {field: "".join(parts) for field, parts in self._reasoning.items()}
        if self._details:
            reasoning["reasoning_details"] = self._details
        fields = {
            "reasoning": reasoning,
            "extra": self._extra,
            "calls": extras if any(extras) else None,
        }
        opaque = {key: value for key, value in fields.items() if value}
        return AIMessage(
            "".join(self._text) + self._thinking.rest(),
            tool_calls=tool_calls((call.id, call.name, call.arguments) for call in self._calls),
            usage=self._usage,
            source=self._dialect.source,
            opaque=json.dumps(opaque) if opaque else None,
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


def _text(content: Any) -> str:
    """A delta's text. Mistral sends a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] == "text")


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.url, "detail": part.detail}}
