"""How agents and their model calls appear in traces and logs."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ..core import AIMessage, AnyMessage, Part, Telemetry, ToolMessage, add_failure_field, tracer
from .held_calls import are_held
from .models import ModelRequest

if TYPE_CHECKING:
    from opentelemetry.trace import Span

T = TypeVar("T")

add_failure_field("agent")


def agent_telemetry(name: str) -> Telemetry:
    """Return the telemetry of one agent's loop."""
    # The agent runs here, whichever providers its models have.
    attributes = {"agent.name": name, "provider.name": "handoffgraph"}
    return Telemetry("invoke_agent", name, attributes, {"agent": name})


def team_telemetry(supervisor: str) -> Telemetry:
    """Return the telemetry of a team's graph, whose failures are logged as its supervisor's."""
    return Telemetry.of_workflow(supervisor, agent=supervisor)


async def trace_screening(screening: Awaitable[T], agent: str, thread_id: str | None) -> T:
    """Await a chat's `before_turn` in a span. The turn's own has not begun, and may never."""
    about = {"agent.name": agent, "conversation.id": thread_id}
    with tracer.span("before_turn", agent, about, private=True):
        return await screening


async def trace_model_call(
    asking: Awaitable[T],
    agent: str,
    request: ModelRequest,
    describe: Callable[[], Mapping[str, Any]],
) -> T:
    """Await a model's reply in a span.

    `describe` gives the attributes of the model asked last, which a fallback changes.
    """
    model = describe()["gen_ai.request.model"]
    output_type = "json" if request.output else "text"
    about = {"request.model": model, "agent.name": agent, "output.type": output_type}
    with_content = tracer.content and not are_held()  # a guard may yet take something out of it
    with tracer.span("chat", model, about, client=True, private=not with_content) as span:
        if request.purpose:
            span.set_attribute("handoffgraph.purpose", request.purpose)
        if with_content:
            messages = list(map(_message, request.messages))
            span.set_attribute("gen_ai.input.messages", json.dumps(messages))
        try:
            reply = await asking
        finally:
            known = {key: value for key, value in describe().items() if value is not None}
            span.set_attributes(known)
            span.update_name(f"chat {known['gen_ai.request.model']}")
        if isinstance(reply, AIMessage):
            _describe_reply(span, reply, with_content)
        return reply


def _describe_reply(span: Span, reply: AIMessage, with_content: bool) -> None:
    if usage := reply.usage:
        span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
        span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
        span.set_attribute("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens)
        span.set_attribute("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens)
    if with_content:
        finish = {"finish_reason": "tool_call" if reply.tool_calls else "stop"}
        span.set_attribute("gen_ai.output.messages", json.dumps([_message(reply) | finish]))


def _message(message: AnyMessage) -> dict[str, Any]:
    return {"role": message.role, "parts": _parts(message)}


def _parts(message: AnyMessage) -> list[dict[str, Any]]:
    if isinstance(message, ToolMessage):
        result = {"type": "tool_call_response", "id": message.tool_call_id}
        return [result | {"response": message.text}, *map(_part, message.parts)]
    content = [message.content] if isinstance(message.content, str) else message.content
    parts = [_part(part) for part in content if part]
    calls = [
        {"type": "tool_call", "id": each.id, "name": each.name, "arguments": each.arguments}
        for each in getattr(message, "tool_calls", ())
    ]
    return parts + calls


def _part(part: str | Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "content": part}
    modality = part.kind if part.kind in ("image", "audio", "video") else "document"
    if not part.is_inline:
        return {"type": "uri", "modality": modality, "uri": part.url}
    # Its bytes would be repeated in the span of every later call.
    return {"type": modality, "modality": modality, "mime_type": part.media_type}
