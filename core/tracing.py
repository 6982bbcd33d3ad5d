"""OpenTelemetry spans. Each site checks `tracer.on`, and nothing is imported until it is set."""

from __future__ import annotations

import traceback
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .control import Paused
from .data_masks import masked

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider


@dataclass(frozen=True)
class Telemetry:
    """How the calls of one graph appear in traces and logs."""

    operation: str
    name: str
    attributes: Mapping[str, str]
    """For its span, without their prefix, `gen_ai.`."""
    log_fields: Mapping[str, str] = field(default_factory=dict)
    """For the log of a failure in it, or in a graph that it calls."""

    @classmethod
    def of_workflow(cls, name: str, **log_fields: str) -> Telemetry:
        """Return the telemetry of a plain graph."""
        return cls("invoke_workflow", name, {"workflow.name": name}, log_fields)


class Tracer:
    """Makes spans, once it is `on`. With `content`, they may carry what was said.

    A span is current while its work runs, and tasks and worker threads inherit that.
    """

    def __init__(self) -> None:
        self.on = False
        self.content = False
        self._api: Any = None
        self._tracer: Any = None

    def start(self, provider: TracerProvider | None, content: bool) -> None:
        """Import OpenTelemetry, and make spans from now on, as `instrument` describes."""
        try:
            from opentelemetry import trace
        except ImportError as error:
            raise ImportError('Tracing needs: pip install "handoffgraph[otel]"') from error
        self._api = trace
        self._tracer = trace.get_tracer("handoffgraph", tracer_provider=provider)
        self.content = content
        self.on = True  # last, since other threads start spans as soon as they see it

    async def graph(
        self, loop: Awaitable[None], telemetry: Telemetry, config: Mapping[str, Any]
    ) -> None:
        """Await one call of a graph in a span."""
        settings = config.get("configurable") or {}
        thread_id = settings.get("thread_id")
        about = {**telemetry.attributes, "conversation.id": thread_id}
        with self.span(telemetry.operation, telemetry.name, about):
            await loop

    @contextmanager
    def span(
        self,
        operation: str,
        name: str,
        about: dict[str, Any],
        client: bool = False,
        private: bool = False,
    ) -> Iterator[Span]:
        """Open a span. `about` holds its attributes without their prefix, `gen_ai.`.

        `client` marks a call to another service. A `private` span never has an error's text.
        """
        about = {"operation.name": operation, **about}
        with self._tracer.start_as_current_span(
            f"{operation} {name}",
            kind=self._api.SpanKind.CLIENT if client else self._api.SpanKind.INTERNAL,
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
                self.mark_failed(span, None if private else error, type(error).__name__)
                raise

    def mark_failed(self, span: Span, error: BaseException | None, kind: str = "") -> None:
        """Give a span the status of an error. `kind` is its type where nothing was raised."""
        span.set_attribute("error.type", type(error).__name__ if error else kind)
        span.set_status(self._api.StatusCode.ERROR)
        if error and self.content:
            told = {
                "exception.message": str(error),
                "exception.stacktrace": "".join(traceback.format_exception(error)),
            }
            span.record_exception(error, masked(told))


tracer = Tracer()


def instrument(tracer_provider: TracerProvider | None = None, content: bool = False) -> None:
    """Send OpenTelemetry spans for graphs, agents, model calls and tool calls from now on.

    Args:
        tracer_provider: Where the spans go. By default, to the global provider.
        content: Whether spans carry messages, tool arguments and results, and the text of errors.

    Raises:
        ImportError: OpenTelemetry is not installed. The extra `otel` has it.
    """
    tracer.start(tracer_provider, content)


def uninstrument() -> None:
    """Undo `instrument`, so that no more spans are started."""
    tracer.on = False
