"""Replies in the Responses format.

`AIMessage.opaque` keeps a reply's layout: its items in order, less the text and the calls, which
the message itself holds.
"""

from __future__ import annotations

import json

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
    reached_limit,
    read_usage,
    tool_calls,
)

BETWEEN_MESSAGES = "\n\n"


class ResponsesReader:
    """One reply from `/responses`."""

    def __init__(self, asking: Asking, dialect: Dialect, body: Json, attempt: Attempt) -> None:
        self.ended = False
        self.usage: Usage | None = None
        self._asking = asking
        self._dialect = dialect
        self._body = body
        self._attempt = attempt
        self._items: list[Json] = []
        self._aside = False
        self._spoke = False
        self._gap = ""

    def take_event(self, event: Json) -> list[Piece]:
        match event.get("type"):
            case "response.output_text.delta" if self._aside:
                return [("reasoning", event["delta"])]
            case "response.output_text.delta" if event["delta"]:
                text = self._gap + event["delta"]
                self._spoke = True
                self._gap = ""
                return [("text", text)]
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                return [("reasoning", event["delta"])]
            case "response.output_item.added":
                self._aside = self._is_aside(event["item"])
                self._gap = BETWEEN_MESSAGES if self._spoke else ""
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                status = event["type"].removeprefix("response.")
                self._end({"status": status, **event["response"]})
            case kind if kind == "error" or event.get("error"):
                raise provider_error(event)
        return []

    def take_whole(self, document: Json) -> list[Piece]:
        self._end(document)
        if not isinstance(document["output"], list):
            raise TypeError("output is not a list")
        pieces: list[Piece] = []
        for item in self._items:
            if item["type"] == "reasoning":
                parts = item.get("summary") or item.get("content") or ()
                pieces += [("reasoning", part["text"]) for part in parts]
            elif self._is_aside(item):
                pieces.append(("reasoning", _text(item)))
        if text := self._said(self._items):
            pieces.append(("text", text))
        return pieces

    def _end(self, response: Json) -> None:
        self.ended = True
        if usage := response.get("usage"):
            self.usage = read_usage(usage, "input_tokens", "output_tokens")
        if response.get("status") == "failed" or response.get("error"):
            raise provider_error(response.get("error"))
        # The closing event lists the items too, but only `output_item.done` is sure to be whole.
        listed = response.get("output") or []
        if len(listed) > len(self._items):
            self._items = listed
        self._attempt.response_id = response.get("id")
        self._attempt.response_model = response.get("model")
        self._attempt.finish_reason = self._finish_reason(response)

    def _finish_reason(self, response: Json) -> str:
        if reason := (response.get("incomplete_details") or {}).get("reason"):
            return str(reason)
        written = (response.get("usage") or {}).get("output_tokens")
        if not self._dialect.profile.reports_cuts and reached_limit(written, self._body):
            return "max_output_tokens"
        return response.get("status") or "completed"

    def _is_aside(self, item: Json) -> bool:
        """Commentary beside a typed answer is kept out of the text, which must be JSON alone."""
        return self._asking.request.output is not None and item.get("phase") == "commentary"

    def _said(self, items: list[Json]) -> str:
        texts = [_text(item) for item in items if not self._is_aside(item)]
        return BETWEEN_MESSAGES.join(filter(None, texts))

    def reply(self) -> AIMessage:
        check_finish(self._attempt.finish_reason)
        if refusal := "".join(_text(item, "refusal", "refusal") for item in self._items):
            raise RefusalError(f"The model refused: {refusal!r}")
        answers = [item for item in self._items if self._is_answer(item)]
        items = [item for item in self._items if not self._is_answer(item)]
        calls = tool_calls(
            (item.get("call_id"), item.get("name"), arguments_text(item.get("arguments")))
            for item in items
            if item["type"] == "function_call"
        )
        source = self._dialect.source
        # An answer beside other calls was written before their results, so it is dropped.
        if answers and not calls:
            text = answer_text(arguments_text(item.get("arguments")) for item in answers)
            return AIMessage(text, usage=self.usage, source=source)
        layout = self._layout(items)
        needed = any(map(_says_more, layout))
        return AIMessage(
            self._said(items),
            tool_calls=calls,
            usage=self.usage,
            source=source,
            opaque=json.dumps(layout) if needed else None,
        )

    def _is_answer(self, item: Json) -> bool:
        name = self._asking.answer_tool
        return name is not None and item["type"] == "function_call" and item.get("name") == name

    def _layout(self, items: list[Json]) -> list[Json]:
        # The API takes an item's id only beside its reasoning, and bare reasoning only if stored.
        thoughts = [item for item in items if item["type"] == "reasoning"]
        sealed = all(item.get("encrypted_content") or item.get("content") for item in thoughts)
        whole = sealed or self._body.get("store", True)
        keys = ("type", "id", "phase", "namespace") if whole else ("type", "phase", "namespace")
        layout = []
        for item in items:
            outline = {key: item[key] for key in keys if item.get(key)}
            if item["type"] == "function_call":
                layout.append(outline)
            elif self._is_aside(item):
                layout.append(message_item(outline, _text(item)))
            elif text := _text(item):
                layout.append({**outline, "length": len(text)})
            elif item["type"] == "reasoning" and whole:
                layout.append({k: v for k, v in item.items() if v is not None and k != "status"})
            elif item["type"] != "message" and whole:  # a hosted tool's work, or a compaction
                layout.append({k: v for k, v in item.items() if v is not None})
        while layout and layout[-1]["type"] == "reasoning":
            layout.pop()  # refused when nothing follows it
        return layout


def message_item(outline: Json, text: str) -> Json:
    """Return an assistant's message, as the API gave it."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {**outline, "role": "assistant", "status": "completed", "content": content}


def _says_more(outline: Json) -> bool:
    """Return whether an item of a layout holds what the message itself does not."""
    if outline["type"] == "message":  # for its id alone, an agent would store each reply twice
        return "phase" in outline
    return outline != {"type": "function_call"}


def _text(item: Json, kind: str = "output_text", key: str = "text") -> str:
    parts = item.get("content") or () if item["type"] == "message" else ()
    return "".join(part[key] for part in parts if part["type"] == kind)
