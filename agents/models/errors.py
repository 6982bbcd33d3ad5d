"""The errors that a model raises. Its class decides what an agent does about each."""

from __future__ import annotations

from ...core import HandoffgraphError, Usage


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
