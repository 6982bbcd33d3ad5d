"""Estimates of a request's size in tokens, which need no tokenizer."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from ...core import AIMessage, AnyMessage, Image
from ..models import ModelRequest

CHARS_PER_TOKEN = 4
_MESSAGE_TOKENS = 4
_IMAGE_TOKENS = 1000


def tokens(messages: Iterable[AnyMessage]) -> int:
    """Estimate the tokens of these messages. Counting bytes allows for scripts other than Latin."""
    total = 0
    for message in messages:
        encoded = text_with_calls(message).encode(errors="replace")
        total += _MESSAGE_TOKENS + len(encoded) // CHARS_PER_TOKEN
        if not isinstance(message.content, str):
            total += _IMAGE_TOKENS * sum(isinstance(part, Image) for part in message.content)
    return total


def overhead(request: ModelRequest) -> int:
    """Estimate the tokens of a request that has only its instructions so far, with its schemas."""
    schemas: list[Any] = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    if request.output:
        schemas.append(request.output.schema)
    return tokens(request.messages) + len(json.dumps(schemas)) // CHARS_PER_TOKEN


def text_with_calls(message: AnyMessage) -> str:
    """Return a message's text, with its tool calls written out after it."""
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return message.text + "".join(f" [calls {call.name} {call.arguments}]" for call in calls)
