"""Requests in the Chat Completions format, as OpenAI and the servers that imitate it take them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from ....core import AIMessage, AnyMessage, HumanMessage, Image, ToolMessage
from ..common.call_ids import CallIds
from ..common.schemas import Json
from ..common.transcript import arrange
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

    def __init__(self, prepared: PreparedRequest, dialect: Dialect) -> None:
        self._prepared = prepared
        self._dialect = dialect
        self._ids = CallIds(dialect.source, dialect.profile)

    def body(self, settings: Json) -> Json:
        """Return the request's JSON: `settings`, the messages, the tools and the output format."""
        body = {**settings, "messages": list(self._messages())}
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

    def _messages(self) -> Iterator[Json]:
        messages = arrange(self._prepared.request, self._dialect.profile)
        recent = _start_of_last_exchanges(messages)
        for index, message in enumerate(messages):
            if isinstance(message, AIMessage):
                yield self._assistant(message, is_recent=index >= recent)
            elif isinstance(message, ToolMessage):
                call_id = self._ids.of_result(message)
                yield {"role": "tool", "tool_call_id": call_id, "content": message.text}
            elif isinstance(message, HumanMessage) and not isinstance(message.content, str):
                yield {"role": "user", "content": [_part(part) for part in message.content]}
            else:
                yield {"role": message.role, "content": message.text}

    def _assistant(self, message: AIMessage, is_recent: bool) -> Json:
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
                text = [_part(message.text)] if message.text else []
                sent["content"] = [*opaque["parts"], *text]
        if "extra" in opaque:
            sent["extra_content"] = opaque["extra"]
        if message.tool_calls:
            if not sent["content"]:
                sent["content"] = None
            sent["tool_calls"] = self._calls(message, opaque)
        return sent

    def _calls(self, message: AIMessage, opaque: Json) -> list[Json]:
        """Return a reply's tool calls, each with its thought signature if it needs one."""
        calls = []
        for call, call_id in zip(message.tool_calls, self._ids.of_calls(message), strict=True):
            function = {"name": safe_name(call.name), "arguments": safe_arguments(call.arguments)}
            calls.append({"id": call_id, "type": "function", "function": function})
        unsigned = self._dialect.profile.signs_calls and not opaque
        extras = [_UNSIGNED] if unsigned else opaque.get("calls", ())
        for sent, extra in zip(calls, extras, strict=False):
            if extra:
                sent["extra_content"] = extra
        return calls


def _start_of_last_exchanges(messages: list[AnyMessage]) -> int:
    """Return the index of the last message but one in the user's role."""
    has_passed_last = False
    for index in reversed(range(len(messages))):
        if isinstance(messages[index], HumanMessage):
            if has_passed_last:
                return index
            has_passed_last = True
    return 0


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.url, "detail": part.detail}}
