"""The seam between agents and model providers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from ...core import AIMessage, AnyMessage, HandoffgraphError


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


class ModelListener:
    """Hears a reply while it is written. This base class ignores it."""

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


class ModelError(HandoffgraphError):
    """A model gave no usable reply. `status` is the HTTP status, where there was one."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ModelConfigError(ModelError):
    """A model cannot work as it is set up, as when its key is missing or refused."""

    fatal = True


class ContextLengthError(ModelError):
    """The request is longer than the model's context."""


class ModelUnavailableError(ModelError):
    """A failure that may pass: a rate limit, a server's error, a timeout or a stream cut short."""

    def __init__(
        self, message: str, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message, status=status)
        self.retry_after = retry_after


class RefusalError(ModelError):
    """The model declined to answer."""


class ContentFilterError(ModelError):
    """The provider's content filter stopped the request or the reply."""


class OutputLengthError(ModelError):
    """The reply reached its limit of tokens before its end."""
