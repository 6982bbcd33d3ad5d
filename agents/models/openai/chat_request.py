"""Requests in the Chat Completions format, as OpenAI and the servers that imitate it take them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from ....core import AIMessage, AnyMessage, HumanMessage, Image, ToolMessage
from ..common.call_ids import CallIds
from ..common.conversation import Kept
from ..common.encoded import large_text
from ..common.schemas import Json
from ..common.typed_output import PreparedRequest
from ..protocol import ToolSpec
from .chat_reply import ChatReader
from .formats import Dialect, FormatReader, response_format, safe_arguments, safe_name
from .strict_schemas import prepare

# Google documents this value for calls that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatWriter:
    """Writes one request to `/chat/completions`."""

    path: ClassVar[str] = "/chat/completions"
    reader: ClassVar[type[FormatReader]] = ChatReader

    def __init__(self, prepared: PreparedRequest, dialect: Dialect, kept: Kept) -> None:
        self._prepared = prepared
        self._dialect = dialect
        self._kept = kept

    def body(self, settings: Json) -> Json:
        """Return the request's JSON: `settings`, the messages, the tools and the output format."""
        body = {
            **settings,
            "messages": self._dialect.write(self._prepared, self._messages, self._kept),
        }
        if tools := self._prepared.request.tools:
            body["tools"] = [self._tool(tool) for tool in tools]
        if output := self._prepared.native:
            body["response_format"] = response_format(output, self._dialect.strict)
        return body

    def _tool(self, tool: ToolSpec) -> Json:
        schema, strict = prepare(tool.parameters, self._dialect.strict)
        function: Json = {"name": tool.name, "description": tool.description, "parameters": schema}
        if strict:
            function["strict"] = True
        return {"type": "function", "function": function}

    def _messages(self, messages: list[AnyMessage], ids: CallIds, recent: int) -> Iterator[Json]:
        for index, message in enumerate(messages):
            if isinstance(message, AIMessage):
                yield self._assistant(message, ids, is_recent=index >= recent)
            elif isinstance(message, ToolMessage):
                call_id = ids.of_result(message)
                yield {"role": "tool", "tool_call_id": call_id, "content": message.text}
            elif isinstance(message, HumanMessage) and not isinstance(message.content, str):
                yield {"role": "user", "content": [self._part(part) for part in message.content]}
            else:
                yield {"role": message.role, "content": message.text}

    def _assistant(self, message: AIMessage, ids: CallIds, is_recent: bool) -> Json:
        """Return an earlier reply, with the reasoning and signatures that its model needs back."""
        dialect = self._dialect
        opaque = dialect.opaque(message) or {}
        sent: Json = {"role": "assistant", "content": message.text}
        if dialect.replay_reasoning:
            sent |= opaque.get("reasoning", {})
            if dialect.profile.needs_reasoning:
                sent.setdefault("reasoning_content", "")
            # Reasoning in the content counts as the prompt, so that of older replies stays behind.
            if is_recent and "think" in opaque:
                sent["content"] = f"<think>{opaque['think']}</think>\n\n{message.text}"
            elif is_recent and "parts" in opaque:
                text = [self._part(message.text)] if message.text else []
                sent["content"] = [*opaque["parts"], *text]
        if "extra" in opaque:
            sent["extra_content"] = opaque["extra"]
        if message.tool_calls:
            if not sent["content"]:
                sent["content"] = None
            sent["tool_calls"] = self._calls(message, ids, opaque)
        return sent

    def _calls(self, message: AIMessage, ids: CallIds, opaque: Json) -> list[Json]:
        """Return a reply's tool calls, each with its thought signature if it needs one."""
        calls = []
        for call, call_id in zip(message.tool_calls, ids.of_calls(message), strict=True):
            function = {"name": safe_name(call.name), "arguments": safe_arguments(call.arguments)}
            calls.append({"id": call_id, "type": "function", "function": function})
        unsigned = self._dialect.profile.signs_calls and not opaque
        extras = [_UNSIGNED] if unsigned else opaque.get("calls", ())
        for sent, extra in zip(calls, extras, strict=False):
            if extra:
                sent["extra_content"] = extra
        return calls

    def _part(self, part: str | Image) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        url = large_text(part.url, self._kept.plain_texts)
        return {"type": "image_url", "image_url": {"url": url, "detail": part.detail}}
