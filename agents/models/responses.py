"""The Responses wire format.

Nothing is stored with the provider, so a reply's reasoning items and phases go back in later
requests. `AIMessage.opaque` keeps them as the reply's layout: its items in order, less the text
and the calls, which the message itself holds.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from ...core import AIMessage, HumanMessage, Image, ToolMessage, Usage
from .base import ModelRequest, RefusalError, ToolSpec
from .failures import provider_error, unfinished
from .schemas import Json, prepare
from .wire import Dialect, Piece, arguments_text, safe_arguments, safe_name, tool_calls

_BETWEEN_MESSAGES = "\n\n"


class ResponsesExchange:
    """One request to `/responses`, and its reply."""

    path = "/responses"

    def __init__(self, request: ModelRequest, dialect: Dialect) -> None:
        self._request = request
        self._dialect = dialect
        self._items: list[Json] = []
        self._response: Json | None = None
        self._aside = False
        self._spoke = False
        self._gap = ""

    def body(self, settings: Json) -> Json:
        body = {"store": False, **settings, "input": list(self._input())}
        # The Chat Completions names work here too, so one model's settings fit both APIs.
        for name in ("max_tokens", "max_completion_tokens"):
            if name in body:
                body["max_output_tokens"] = body.pop(name)
        if effort := body.pop("reasoning_effort", None):
            body["reasoning"] = {**settings.get("reasoning", {}), "effort": effort}
        if self._request.tools:
            body["tools"] = [self._tool(tool) for tool in self._request.tools]
        if output := self._request.output:
            schema, strict = prepare(output.schema, self._dialect.strict)
            spec = {"name": safe_name(output.name), "schema": schema, "strict": strict}
            body["text"] = {**settings.get("text", {}), "format": {"type": "json_schema", **spec}}
        return body

    def _tool(self, tool: ToolSpec) -> Json:
        schema, strict = prepare(tool.parameters, self._dialect.strict)
        named = {"type": "function", "name": tool.name, "description": tool.description}
        return {**named, "parameters": schema, "strict": strict}

    def _input(self) -> Iterator[Json]:
        source = None
        for message in self._request.messages:
            if isinstance(message, AIMessage):
                source = message.source
                yield from self._assistant(message)
            elif isinstance(message, ToolMessage):
                call_id = self._dialect.call_id(message.tool_call_id, source)
                yield {"type": "function_call_output", "call_id": call_id, "output": message.text}
            elif isinstance(message, HumanMessage) and not isinstance(message.content, str):
                yield {"role": "user", "content": [_part(part) for part in message.content]}
            else:
                yield {"role": message.role, "content": message.text}

    def _assistant(self, message: AIMessage) -> Iterator[Json]:
        calls = [
            {
                "type": "function_call",
                "call_id": self._dialect.call_id(call.id, message.source),
                "name": safe_name(call.name),
                "arguments": safe_arguments(call.arguments),
            }
            for call in message.tool_calls
        ]
        layout = self._dialect.opaque(message) or []
        if layout and _fits(layout, message):
            yield from _filled(layout, message.text, calls)
            return
        if message.text:
            phases = [{"phase": item["phase"]} for item in layout if "phase" in item] or [{}]
            yield {"type": "message", "role": "assistant", "content": message.text, **phases[-1]}
        yield from calls

    def feed(self, event: Json) -> Iterator[Piece]:
        match event.get("type"):
            case "response.output_item.added":
                self._aside = self._is_aside(event["item"])
                self._gap = _BETWEEN_MESSAGES if self._spoke else ""
            case "response.output_text.delta" if self._aside:
                yield "reasoning", event["delta"]
            case "response.output_text.delta" if event["delta"]:
                yield "text", self._gap + event["delta"]
                self._spoke, self._gap = True, ""
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                yield "reasoning", event["delta"]
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                status = event["type"].removeprefix("response.")
                self._response = {"status": status, **event["response"]}
            case "error":
                raise provider_error(event)

    def _is_aside(self, item: Json) -> bool:
        """Commentary beside a typed answer is kept out of the text, which must be JSON alone."""
        return self._request.output is not None and item.get("phase") == "commentary"

    def reply(self) -> AIMessage:
        response = self._completed()
        # The closing event lists the items too, but only `output_item.done` is sure to be whole.
        listed = response.get("output") or []
        items = self._items if len(self._items) >= len(listed) else listed
        if refusal := "".join(_text(item, "refusal", "refusal") for item in items):
            raise RefusalError(f"The model refused: {refusal!r}")
        texts = [_text(item) for item in items if not self._is_aside(item)]
        layout = self._layout(items)
        needed = any(item["type"] == "reasoning" or "phase" in item for item in layout)
        return AIMessage(
            _BETWEEN_MESSAGES.join(filter(None, texts)),
            tool_calls=tool_calls(
                (item.get("call_id"), item.get("name"), arguments_text(item.get("arguments")))
                for item in items
                if item["type"] == "function_call"
            ),
            usage=_usage(response.get("usage")),
            source=self._dialect.source,
            opaque=json.dumps(layout) if needed else None,
        )

    def _completed(self) -> Json:
        if self._response is None:
            raise unfinished(None)
        if self._response["status"] == "failed":
            raise provider_error(self._response.get("error"))
        if self._response["status"] != "completed":
            raise unfinished((self._response.get("incomplete_details") or {}).get("reason"))
        return self._response

    def _layout(self, items: list[Json]) -> list[Json]:
        # The API takes an item's id only beside its reasoning, and bare reasoning only if stored.
        thoughts = [item for item in items if item["type"] == "reasoning"]
        whole = all(item.get("encrypted_content") or item.get("content") for item in thoughts)
        keys = ("type", "id", "phase") if whole else ("type", "phase")
        layout = []
        for item in items:
            outline = {key: item[key] for key in keys if item.get(key)}
            if item["type"] == "function_call":
                layout.append(outline)
            elif self._is_aside(item):
                layout.append(_message(outline, _text(item)))
            elif text := _text(item):
                layout.append({**outline, "length": len(text)})
            elif item["type"] == "reasoning" and whole:
                layout.append({k: v for k, v in item.items() if v is not None and k != "status"})
        while layout and layout[-1]["type"] == "reasoning":
            layout.pop()  # refused when nothing follows it
        return layout


def _fits(layout: list[Json], message: AIMessage) -> bool:
    """Whether the message still has the shape that it came in. A guard may have edited it."""
    lengths = [item["length"] for item in layout if "length" in item]
    length = sum(lengths) + len(_BETWEEN_MESSAGES) * max(len(lengths) - 1, 0)
    calls = sum(item["type"] == "function_call" for item in layout)
    return length == len(message.text) and calls == len(message.tool_calls)


def _filled(layout: list[Json], text: str, calls: list[Json]) -> Iterator[Json]:
    remaining = iter(calls)
    for item in layout:
        if item["type"] == "function_call":
            yield item | next(remaining)
        elif length := item.pop("length", 0):
            yield _message(item, text[:length])
            text = text[length + len(_BETWEEN_MESSAGES) :]
        else:
            yield item


def _message(outline: Json, text: str) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {**outline, "role": "assistant", "status": "completed", "content": content}


def _text(item: Json, kind: str = "output_text", key: str = "text") -> str:
    parts = item.get("content") or () if item["type"] == "message" else ()
    return "".join(part[key] for part in parts if part["type"] == kind)


def _usage(usage: Json | None) -> Usage | None:
    if not usage:
        return None
    return Usage(
        int(usage.get("input_tokens") or 0),
        int(usage.get("output_tokens") or 0),
        int((usage.get("input_tokens_details") or {}).get("cached_tokens") or 0),
    )


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": part.detail}
