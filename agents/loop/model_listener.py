"""Voice: what an agent does with all that it hears of one model call."""

from __future__ import annotations

from ...core import AIMessage, Usage, describe, new_id, sum_usage
from ..models import Attempt, Model, ModelError, ModelListener, model_name
from ..tokens import PRIVATE_TOKENS, Token
from .step import Work


class Voice(ModelListener):
    """Passes a reply's tokens on. Only `public` ones reach the user."""

    def __init__(self, work: Work, model: Model, silent: bool = False) -> None:
        member = work.member
        runtime = work.runtime
        self._work = work
        self.id = new_id()
        self.model = model_name(model)
        self.last_attempt: Attempt | None = None
        self.usage: Usage | None = None
        """What the call has cost, with its failed attempts."""
        # Text that may yet be refused, by a guardrail or as invalid, is sent whole and later.
        self.public = not (work.asker or member.output or "after_model" in member.guards)
        self._in_chat = runtime.is_streamed("custom") and runtime.calls[0].tags.get("chat")
        self._for_customer = self.public and member.mode == "chat"
        self.hears = not silent and self._has_audience()
        self._heard: list[str] = []

    def _has_audience(self) -> bool:
        runtime = self._work.runtime
        if not self._in_chat:
            return self.public and runtime.is_streamed("messages")
        return self._for_customer or runtime.is_streamed(PRIVATE_TOKENS)

    def attempt(self, attempt: Attempt) -> None:
        self.last_attempt = attempt

    def text(self, text: str) -> None:
        if self.hears and text:
            self._heard.append(text)
            self._send("text", text)

    def reasoning(self, text: str) -> None:
        if self.hears:
            self._send("reasoning", text)

    def retry(self, error: Exception) -> None:
        self._work.runtime.record(
            "model_retry", {"error": describe(error)}, name=self._work.member.name, now=True
        )
        self.failed(error)

    def fallback(self, error: Exception, model: str) -> None:
        self.retry(error)
        self.model = model
        self.last_attempt = None

    def failed(self, error: BaseException) -> None:
        """Take back the text of an attempt that failed, and count its cost."""
        if isinstance(error, ModelError):
            self.count(error.usage)
        self._reset()

    def count(self, usage: Usage | None) -> None:
        """Add to what the call has cost."""
        if self.usage and usage:
            usage = sum_usage([self.usage, usage])
        self.usage = usage or self.usage

    def finish(self, text: str) -> bool:
        """Return whether the user has now been sent exactly `text`."""
        if "".join(self._heard) != text:
            self._reset()
            self.text(text)
        return self.public and self.hears

    def span_attributes(self) -> dict[str, object]:
        """Return what OpenTelemetry's conventions ask of the model that was asked last."""
        attempt = self.last_attempt or Attempt("custom")
        return {
            "gen_ai.provider.name": attempt.provider,
            "gen_ai.request.model": self.model,
            "gen_ai.request.stream": attempt.streamed or None,
            "gen_ai.response.id": attempt.response_id,
            "gen_ai.response.model": attempt.response_model,
            "gen_ai.response.finish_reasons": attempt.finish_reason and [attempt.finish_reason],
            "server.address": attempt.host,
            "server.port": attempt.port,
        }

    def _reset(self) -> None:
        if self._heard:
            self._heard = []
            self._send("reset", "")

    def _send(self, kind: str, text: str) -> None:
        work = self._work
        if self._in_chat:
            public = self._for_customer and kind != "reasoning"
            work.runtime.stream_writer(Token(kind, work.agent, self.id, text, public))
        elif self.public and kind == "text":
            work.runtime.stream_message(AIMessage(text, id=self.id, name=work.agent))
