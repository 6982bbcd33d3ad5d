"""The seam between agents and model providers."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from ...core import AIMessage, AnyMessage

NOTE = "[Not from the user]"
"""How a model is told that words in the user's role are not the user's."""


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class OutputSpec:
    """The JSON Schema that a final answer must fit."""

    name: str
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """One call to a model. `agent` and `task` say who asks; `messages` already hold the task."""

    messages: list[AnyMessage]
    tools: tuple[ToolSpec, ...] = ()
    output: OutputSpec | None = None
    agent: str = ""
    task: str | None = None
    purpose: str | None = None
    """It is "summary" where the call is not for the agent's own reply."""


outgoing_request: ContextVar[ModelRequest | None] = ContextVar("outgoing_request", default=None)
"""The request that an adapter is sending. A mock reads it, as the wire does not say who asks."""


@dataclass(slots=True)
class Attempt:
    """One request to a provider. The last three fields are filled in once it has replied."""

    provider: str
    host: str | None = None
    port: int | None = None
    streamed: bool = False
    response_id: str | None = None
    response_model: str | None = None
    finish_reason: str | None = None


class ModelListener:
    """Hears a reply while it is written. This base class ignores it."""

    hears: bool = True
    """Whether anyone waits for the text as it is written. If not, a model need not stream."""

    def attempt(self, attempt: Attempt) -> None:
        """A request is about to be sent."""

    def text(self, text: str) -> None:
        """More of the reply's text."""

    def reasoning(self, text: str) -> None:
        """More of the model's reasoning, which users never see."""

    def retry(self, error: Exception) -> None:
        """An attempt failed and another follows: the text so far is void."""

    def fallback(self, error: Exception, model: str) -> None:
        """A model failed, and the one named `model` is asked instead."""
        self.retry(error)


@runtime_checkable
class Model(Protocol):
    """What an agent needs of a model."""

    async def complete(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
        """Return the whole reply, or raise. Telling `listener` of its text is optional."""
        ...


def model_name(model: Model) -> str:
    """What the journal calls a model."""
    return str(getattr(model, "name", type(model).__name__))
