"""The requests that OpenAI refuses, so that a test fails where production would."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..agents.models import ModelRequest, ToolSpec
from ..core import AIMessage, AnyMessage, ToolMessage
from .steps import ScriptError

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def check_request(request: ModelRequest) -> None:
    """Raise ScriptError if OpenAI would refuse `request`."""
    faults = [*_tool_faults(request.tools), *transcript_faults(request.messages)]
    if faults:
        raise ScriptError(f"OpenAI would refuse this request of {request.agent!r}: {faults[0]}.")


def _tool_faults(tools: Sequence[ToolSpec]) -> Iterator[str]:
    seen = set()
    for tool in tools:
        if not _TOOL_NAME.fullmatch(tool.name):
            yield f"the tool name {tool.name!r} does not match {_TOOL_NAME.pattern}"
        if tool.name in seen:
            yield f"two tools are named {tool.name!r}"
        seen.add(tool.name)


def transcript_faults(messages: Sequence[AnyMessage]) -> Iterator[str]:
    """Yield each way in which the messages fail to pair every call with one result."""
    if not messages:
        yield "it has no messages"
    waiting: list[str] = []
    for index, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            if message.tool_call_id in waiting:
                waiting.remove(message.tool_call_id)
            else:
                yield f"message {index} answers {message.tool_call_id!r}, which is no open call"
            continue
        if waiting:
            yield f"the calls {waiting} have no result before message {index}"
        waiting = [call.id for call in message.tool_calls] if isinstance(message, AIMessage) else []
        if len(set(waiting)) < len(waiting) or not all(waiting):
            yield f"the calls of message {index} need distinct ids, not {waiting}"
    if waiting:
        yield f"the calls {waiting} have no result"
