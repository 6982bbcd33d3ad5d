"""OpenTelemetry spans. Each site checks `tracer.on`, and nothing is imported until it is set."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from .control import Paused
from .messages import AIMessage, AnyMessage, Image, ToolCall, ToolMessage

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
        if agent:  # it runs here, whichever providers its models have
            about["provider.name"] = "handoffgraph"
        with self._span(f"invoke_{kind}", name, about):
            await frame.loop()

    async def chat(
        self,
        work: Awaitable[T],
        agent: str,
        messages: Sequence[AnyMessage],
        typed: bool,
        describe: Callable[[], Mapping[str, Any]],
    ) -> T:
        """`describe` gives the attributes of the model asked last, which a fallback changes."""
        model = describe()["gen_ai.request.model"]
        about = {"request.model": model, "agent.name": agent}
        about["output.type"] = "json" if typed else "text"
        with self._span("chat", model, about) as span:
            if self.content:
                span.set_attribute(
                    "gen_ai.input.messages", json.dumps(list(map(_message, messages)))
                )
            try:
                reply = await work
            finally:
                known = {key: value for key, value in describe().items() if value is not None}
                span.set_attributes(known)
                span.update_name(f"chat {known['gen_ai.request.model']}")
            if isinstance(reply, AIMessage):
                self._replied(span, reply)
            return reply

    def _replied(self, span: Span, reply: AIMessage) -> None:
        if usage := reply.usage:
            span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
            span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
        if self.content:
            finish = {"finish_reason": "tool_call" if reply.tool_calls else "stop"}
            span.set_attribute("gen_ai.output.messages", json.dumps([_message(reply) | finish]))

    async def tool(
        self, work: Awaitable[Any], request: ToolCall, known: bool, agent: str | None
    ) -> Any:
        """`work` gives the call's outcome."""
        name = request.name if known else "unknown"  # a name that a model made up is content
        about = {"tool.name": name, "tool.call.id": request.id, "agent.name": agent}
        about["tool.type"] = "function"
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


def _message(message: AnyMessage) -> dict[str, Any]:
    return {"role": message.role, "parts": _parts(message)}


def _parts(message: AnyMessage) -> list[dict[str, Any]]:
    if isinstance(message, ToolMessage):
        return [
            {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
        ]
    content = [message.content] if isinstance(message.content, str) else message.content
    return [_part(part) for part in content if part] + [
        {"type": "tool_call", "id": each.id, "name": each.name, "arguments": each.arguments}
        for each in getattr(message, "tool_calls", ())
    ]


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "content": part}
    if not part.url.startswith("data:"):
        return {"type": "uri", "modality": "image", "uri": part.url}
    # Its bytes would be repeated in the span of every later call.
    media_type = part.url[len("data:") : 100].partition(";")[0]
    return {"type": "image", "modality": "image", "mime_type": media_type}


tracer = Tracer()


def instrument(tracer_provider: TracerProvider | None = None, content: bool = False) -> None:
    """Send spans to `tracer_provider`, or to the global one.

    `content=True` adds messages, tool arguments and results, and the text of errors.
    """
    tracer.start(tracer_provider, content)


def uninstrument() -> None:
    """Start no more spans."""
    tracer.on = False
