"""A model's request in words, for an operator."""

from __future__ import annotations

import json
from dataclasses import asdict

from ..agents import ModelRequest


def describe_request(request: ModelRequest) -> list[tuple[str, str]]:
    """Return a label and a text for each message of a request, and then for all that it offers.

    A message's text ends with its tool calls. A tool, and the shape of the answer, are in JSON.

    Args:
        request: What `Saver.request` returned.
    """
    parts = []
    for message in request.messages:
        label = f"{message.role} ({message.name})" if message.name else message.role
        lines = [message.text] if message.text else []
        lines += [f"{call.name} {call.arguments}" for call in getattr(message, "tool_calls", ())]
        parts.append((label, "\n".join(lines)))
    parts += [("offered", json.dumps(asdict(spec), default=repr)) for spec in request.tools]
    if request.output:
        parts.append(("output", json.dumps(asdict(request.output), default=repr)))
    return parts
