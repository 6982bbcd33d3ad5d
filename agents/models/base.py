"""The seam between agents and model providers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from ...core import AIMessage, AnyMessage, HandoffgraphError, Usage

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


class ModelError(HandoffgraphError):
    """A model gave no usable reply. `status` is the HTTP status, where there was one."""

    usage: Usage | None = None
    """What the failed call cost, where the provider said."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ModelConfigError(ModelError):
    """A model cannot work as it is set up, as when its key is missing or refused."""

    fatal = True


class ContextLengthError(ModelError):
    """The request is longer than the model's context."""


class ModelUnavailableError(ModelError):
    """A failure that may pass: a rate limit, a server's error, a timeout or a stream cut short.

    `no_reply` says that the request was sent, and then timed out or lost its connection.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        no_reply: bool = False,
    ) -> None:
        super().__init__(message, status=status)
        self.retry_after = retry_after
        self.no_reply = no_reply


class MalformedReplyError(ModelError):
    """The provider refused what its own model wrote, such as a call with the wrong arguments.

    `complaint` is the provider's own text, which an agent passes on to the model.
    """

    def __init__(self, message: str, *, status: int | None = None, complaint: str = "") -> None:
        super().__init__(message, status=status)
        self.complaint = complaint


class RefusalError(ModelError):
    """The model declined to answer."""


class ContentFilterError(ModelError):
    """The provider's content filter stopped the request or the reply."""


class OutputLengthError(ModelError):
    """The reply reached its limit of tokens before its end."""
