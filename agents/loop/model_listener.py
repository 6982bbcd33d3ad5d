"""What an agent does with the tokens, attempts and costs that one model call reports."""

from __future__ import annotations

from ...core import AIMessage, Usage, describe, new_id, sum_usage
from .. import records
from ..limits import Recorder
from ..models import Attempt, Model, ModelError, ModelListener, model_name
from ..models.common.conversation import Kept
from ..tokens import PRIVATE_TOKENS, Token
from .step import Step


class CallListener(ModelListener):
    """Records one call's failed attempts, and adds up what it costs. It streams nothing."""

    hears = False
    last_attempt: Attempt | None = None
    usage: Usage | None = None
    """What the call has cost, with its failed attempts."""

    def __init__(self, agent: str, recorder: Recorder, model: Model) -> None:
        self._agent = agent
        self._recorder = recorder
        self.reply_id = new_id()
        self.model = model_name(model)

    def attempt(self, attempt: Attempt) -> None:
        """Keep the latest attempt, which the call's span describes."""
        self.last_attempt = attempt

    def retry(self, error: Exception) -> None:
        """Record an attempt that failed and will be followed by another."""
        content = {"error": describe(error)}
        self._recorder.record(records.MODEL_RETRY, content, name=self._agent, now=True)
        self.failed(error)

    def fallback(self, error: Exception, model: str) -> None:
        """Record a failed attempt, after which another model is asked."""
        self.retry(error)
        self.model = model
        self.last_attempt = None

    def cancelled(self, usage: Usage) -> None:
        """Count what a call had used when it was stopped. The provider bills it."""
        self.count(usage)

    def failed(self, error: BaseException) -> None:
        """Take back the text of an attempt that failed, and count its cost."""
        if isinstance(error, ModelError):
            self.count(error.usage)
        self._reset()

    def count(self, usage: Usage | None) -> None:
        """Add to what the call has cost."""
        if not usage:
            return
        self.usage = sum_usage([self.usage, usage]) if self.usage else usage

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

    def keep_partial(self) -> None:
        """Record the text that a customer has been streamed, of which there is none."""

    def _reset(self) -> None:
        """Take back the text that has been streamed."""


class ReplyListener(CallListener):
    """Also streams the reply's tokens to those who may see them."""

    def __init__(self, step: Step, model: Model, silent: bool = False) -> None:
        super().__init__(step.member.name, step.runtime, model)
        self._runtime = step.runtime
        self._memo = step.memo
        self._sent: list[str] = []
        if step.runtime.frame.listeners and not silent:
            self._find_audience(step)

    @property
    def kept(self) -> Kept:
        """What adapters keep between this agent's calls in this thread."""
        return self._memo.kept

    def _find_audience(self, step: Step) -> None:
        member = step.member
        runtime = step.runtime
        # Text that may yet be refused, by a guardrail or as invalid, is sent whole and later.
        may_be_refused = member.output or "after_model" in member.guardrails
        self._is_public = step.recipient.reads_conversation and not may_be_refused
        self._is_for_customer = self._is_public and step.recipient.is_customer
        is_chat = runtime.graph_calls[0].tags.get("chat")
        self._chat_listens = is_chat and runtime.is_streamed("custom")
        if self._chat_listens:
            self.hears = self._is_for_customer or runtime.is_streamed(PRIVATE_TOKENS)
        else:
            self.hears = self._is_public and runtime.is_streamed("messages")

    def text(self, text: str) -> None:
        """Stream a piece of the reply's text."""
        if self.hears and text:
            self._sent.append(text)
            self._send("text", text)

    def reasoning(self, text: str) -> None:
        """Stream a piece of the model's reasoning, which is never public."""
        if self.hears:
            self._send("reasoning", text)

    def keep_partial(self) -> None:
        """Record the text that a customer has been streamed, now that the turn is being stopped."""
        text = "".join(self._sent)
        if text.strip() and self._chat_listens and self._is_for_customer:
            said = {"text": text, "message_id": self.reply_id}
            self._runtime.record(records.PARTIAL, said, name=self._agent, now=True)

    def finish(self, reply: AIMessage) -> bool:
        """Make the streamed text equal the reply's, and return whether it went out in public."""
        if not self.hears:
            return False
        text = reply.text if reply.text.strip() else ""
        if "".join(self._sent) != text:
            self._reset()
            self.text(text)
        return self._is_public

    def _reset(self) -> None:
        if self._sent:
            self._sent = []
            self._send("reset", "")

    def _send(self, kind: str, text: str) -> None:
        if self._chat_listens:
            public = self._is_for_customer and kind != "reasoning"
            self._runtime.stream_writer(Token(kind, self._agent, self.reply_id, text, public))
        elif self._is_public and kind == "text":
            self._runtime.stream_message(AIMessage(text, id=self.reply_id, name=self._agent))
