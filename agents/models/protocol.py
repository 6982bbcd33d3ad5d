"""What an agent asks of a model: the request, the listener and the one method to implement."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from ...core import AIMessage, AnyMessage, Usage
from .hosted import HostedTool

NOTE = "[Not from the user]"
"""How a model is told that words in the user's role are not the user's."""


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool, a delegation or a handoff, as a model is told of it.

    Attributes:
        name: The name by which the model calls it.
        description: What it does, in words for the model.
        parameters: The JSON Schema of its arguments.
    """

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class OutputSpec:
    """The shape that an agent's final answer must have.

    Attributes:
        name: The name of the agent's `output` type.
        schema: The JSON Schema that the answer must fit.
    """

    name: str
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """All that a model is given for one call.

    It is frozen. A `before_model` guardrail changes one by returning `dataclasses.replace(...)`.

    Attributes:
        messages: The agent's instructions as a `SystemMessage`, if it has any, and then its
            transcript. Each tool call is followed by its result.
        tools: What the model may call.
        output: The shape of a typed answer, or None if the answer is free text.
        agent: The name of the agent that asks. An `AIMessage` with another `name` holds another
            agent's words.
        task: The task that was delegated to the agent, or None. `messages` already hold it.
        purpose: "summary" if the call is to summarize a long chat, and "ask" if `ctx.ask` made it.
            None if it is for the agent's own reply.
        hosted_tools: The tools that the provider is to run itself. A model that cannot pass one on
            raises `ModelConfigError`.
    """

    messages: list[AnyMessage]
    tools: tuple[ToolSpec, ...] = ()
    output: OutputSpec | None = None
    agent: str = ""
    task: str | None = None
    purpose: str | None = None
    hosted_tools: tuple[HostedTool, ...] = ()


outgoing_request: ContextVar[ModelRequest | None] = ContextVar("outgoing_request", default=None)
"""The request that an adapter is sending. A mock reads it, as the wire does not say who asks."""


@dataclass(slots=True)
class Attempt:
    """One request to a provider, as traces describe it and its price depends on it.

    A model gives it to `ModelListener.attempt` before it sends the request, and fills in the fields
    after `streamed` as the reply arrives.

    Attributes:
        provider: OpenTelemetry's name for the provider, such as "openai".
        host: The server's host.
        port: The server's port.
        streamed: Whether the request asks for a stream.
        response_id: The provider's id for the reply.
        response_model: The model that replied, as the provider names it.
        finish_reason: Why the reply ended, in the provider's words.
        units: What is billed besides the counts of `Usage`, under the names of `genai-prices`, such
            as `web_searches`.
        terms: What the reply says of its rate, such as `service_tier`.
        markup: By how much the listed prices of its tokens are multiplied, as for its region.
    """

    provider: str
    host: str | None = None
    port: int | None = None
    streamed: bool = False
    response_id: str | None = None
    response_model: str | None = None
    finish_reason: str | None = None
    units: dict[str, int] | None = None
    terms: dict[str, str] | None = None
    markup: float = 1.0


class ModelListener:
    """What a model tells of its progress during one call.

    An agent passes a listener to `Model.complete`, and turns what it hears into streamed events,
    journal entries and traces. Whoever writes a model calls these methods, and implements none.
    Call them from the event loop that runs `complete`, and only until that returns.

    This base class ignores all that it hears. Pass `ModelListener()` to call a model yourself, or
    a subclass to watch the reply arrive.

    Attributes:
        hears: Whether anyone waits for the text as it is written. If not, a model need not stream.
    """

    hears: bool = True

    def attempt(self, attempt: Attempt) -> None:
        """Report that a request is about to be sent. Only traces use this.

        Args:
            attempt: Where the request goes. Fill in its other fields as the reply arrives.
        """

    def text(self, text: str) -> None:
        """Report the next piece of the reply's text.

        If the pieces do not add up to the text that `complete` returns, the agent takes them back
        and sends the returned text whole.

        Args:
            text: Only what is new since the last piece.
        """

    def reasoning(self, text: str) -> None:
        """Report the next piece of the model's reasoning, which only a `detail` stream shows.

        Args:
            text: Only what is new since the last piece.
        """

    def retry(self, error: Exception) -> None:
        """Report that an attempt failed and another follows, which voids the text so far.

        The agent resets the streamed text, and journals a `model_retry`. Do not report the last
        failure: raise it.

        Args:
            error: Why the attempt failed. The `usage` of a `ModelError` counts towards the call's.
        """

    def cancelled(self, usage: Usage) -> None:
        """Report what a call had used when it was cancelled, before letting that through.

        Args:
            usage: What the provider had said so far, and was not reported with an error.
        """

    def fallback(self, error: Exception, model: str) -> None:
        """Report that a model failed and another is asked in its place. This counts as a `retry`.

        Args:
            error: Why the last model failed.
            model: The name of the next one, under which the journal then records the call.
        """
        self.retry(error)


@runtime_checkable
class Model(Protocol):
    """What an agent needs of a model: any object with an async `complete` method.

    There is nothing to inherit. One model serves many chats at once, on more than one event loop,
    so keep the state of a call out of `self`. The journal and traces name a model by its `name`
    attribute if it has one, and otherwise by its class. To work under `Limits(cost=)` it sets
    `has_price = True`, and gives `usage.cost` with each reply.

    Example:
        ```python
        class Echo:
            async def complete(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
                text = request.messages[-1].text
                listener.text(text)
                return AIMessage(text)
        ```
    """

    async def complete(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
        """Ask the model once, and return its whole reply.

        Run no tool here: the agent runs the reply's calls, and asks again with their results.
        Retrying a failure that may pass is the model's job. Let a cancellation through.

        Args:
            request: The messages, the tools on offer and the shape of a typed answer.
            listener: Takes the text while it is written, and word of each retry. Using it is
                optional.

        Returns:
            The reply. Give its text, and a `ToolCall` for each call, with the arguments as JSON
            text. Where `request.output` is set, a final answer is JSON in the text, which the
            agent validates. Set `usage`, or `Limits` cannot count tokens. Keep what the provider
            needs back, such as signed reasoning, in `opaque`, and name the provider in `source`.
            The agent sets `id` and `name`, and mends call ids that are missing or repeated.

        Raises:
            ContextLengthError: The request is too long. The agent trims it and asks again.
            MalformedReplyError: The provider refused its own model's reply. The agent tells the
                model why and asks again.
            ModelConfigError: The model is set up wrongly. This ends the run.
            ModelError: Any other failure; raise the subclass that fits. A delegated member's
                supervisor is told and goes on. Otherwise the turn fails, and can be resumed.
        """
        ...


def model_name(model: Model) -> str:
    """Return what the journal calls a model: its `name`, or else the name of its class."""
    return str(getattr(model, "name", type(model).__name__))
