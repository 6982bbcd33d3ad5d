"""OpenTelemetry spans. Each site checks `tracer.on`, and nothing is imported until it is set."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from .control import Paused
from .messages import AIMessage, AnyMessage, ToolCall, ToolMessage

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider

    from .engine.frame import Frame

T = TypeVar("T")


class Tracer:
    """A span is current while its work runs, and tasks and worker threads inherit that."""

    def __init__(self) -> None:
        self.on = self.content = False
        self._api: Any = None
        self._tracer: Any = None

    def start(self, provider: TracerProvider | None, content: bool) -> None:
        try:
            from opentelemetry import trace
        except ImportError as error:
            raise ImportError('Tracing needs: pip install "handoffgraph[otel]"') from error
        self._api, self._tracer = trace, trace.get_tracer("handoffgraph", tracer_provider=provider)
        self.content, self.on = content, True

    async def graph(self, frame: Frame) -> None:
        """Run `frame`'s loop in a span."""
        agent = None if frame.tags.get("team") else frame.tags.get("agent")
        kind, name = ("agent", agent) if agent else ("workflow", frame.plan.name)
        thread = (frame.config.get("configurable") or {}).get("thread_id")
        about = {f"{kind}.name": name, "conversation.id": thread}
        with self._span(f"invoke_{kind}", name, about):
            await frame.loop()

    async def chat(
        self, work: Awaitable[T], model: str, agent: str, messages: Sequence[AnyMessage]
    ) -> T:
        with self._span("chat", model, {"request.model": model, "agent.name": agent}) as span:
            if self.content:
                span.set_attribute("gen_ai.input.messages", _messages(messages))
            reply = await work
            if isinstance(reply, AIMessage):
                self._replied(span, reply)
            return reply

    def _replied(self, span: Span, reply: AIMessage) -> None:
        if usage := reply.usage:
            span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
            span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
        if self.content:
            span.set_attribute("gen_ai.output.messages", _messages([reply]))

    async def tool(
        self, work: Awaitable[Any], request: ToolCall, known: bool, agent: str | None
    ) -> Any:
        """`work` gives the call's outcome."""
        name = request.name if known else "unknown"  # a name that a model made up is content
        about = {"tool.name": name, "tool.call.id": request.id, "agent.name": agent}
        with self._span("execute_tool", name, about) as span:
            if self.content:
                span.set_attribute("gen_ai.tool.call.arguments", request.arguments)
            outcome = await work
            span.set_attribute("handoffgraph.status", outcome.status)
            if outcome.status in ("error", "refused", "unknown"):
                self._failed(span, outcome.error, outcome.status)
            if self.content:
                span.set_attribute("gen_ai.tool.call.result", outcome.text)
            return outcome

    @contextmanager
    def _span(self, operation: str, name: str, about: dict[str, Any]) -> Iterator[Span]:
        about = {"operation.name": operation, **about}
        with self._tracer.start_as_current_span(
            f"{operation} {name}",
            kind=self._api.SpanKind.CLIENT if operation == "chat" else self._api.SpanKind.INTERNAL,
            attributes={f"gen_ai.{k}": str(v) for k, v in about.items() if v is not None},
            record_exception=False,  # both of these would copy the error's text
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except Paused:
                span.set_attribute("handoffgraph.status", "paused")
                raise
            except Exception as error:
                self._failed(span, error)
                raise

    def _failed(self, span: Span, error: BaseException | None, kind: str = "") -> None:
        span.set_attribute("error.type", type(error).__name__ if error else kind)
        span.set_status(self._api.StatusCode.ERROR)
        if error and self.content:
            span.record_exception(error)


def _messages(messages: Sequence[AnyMessage]) -> str:
    return json.dumps([{"role": each.role, "parts": _parts(each)} for each in messages])


def _parts(message: AnyMessage) -> list[dict[str, Any]]:
    if isinstance(message, ToolMessage):
        return [
            {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
        ]
    text = [{"type": "text", "content": message.text}] if message.text else []
    return text + [
        {"type": "tool_call", "id": each.id, "name": each.name, "arguments": each.arguments}
        for each in getattr(message, "tool_calls", ())
    ]


tracer = Tracer()


def instrument(tracer_provider: TracerProvider | None = None, content: bool = False) -> None:
    """Send spans to `tracer_provider`, or to the global one.

    `content=True` adds messages, tool arguments and results, and the text of errors.
    """
    tracer.start(tracer_provider, content)


def uninstrument() -> None:
    """Start no more spans."""
    tracer.on = False
