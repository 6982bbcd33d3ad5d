"""What a remote chat raises besides what a local one does."""

from __future__ import annotations

from collections.abc import Iterator

from .. import HandoffgraphError


class TemporalError(HandoffgraphError):
    """Temporal cannot be reached. The message, answer or signal was not accepted."""


class StillWaitingError(HandoffgraphError, TimeoutError):
    """The caller stopped waiting. Its message, answer or signal was accepted, and will be run.

    That does not say that it took effect: an answer may yet be refused, as past its deadline.

    Attributes:
        accepted: Always True, so that code which does not import this class can tell.
    """

    accepted = True


class TurnFailedError(HandoffgraphError):
    """A turn failed on every attempt. The journal has the errors, and the chat goes on."""


def name_of(error: HandoffgraphError) -> str:
    """Return the name of an error's nearest class of ours: a caller may lack a user's subclass."""
    return next(kind.__name__ for kind in type(error).__mro__ if _is_ours(kind))


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("handoffgraph.") and issubclass(kind, HandoffgraphError)


def revive(name: str, text: str) -> HandoffgraphError:
    """Return a worker's error as the class of that name, or as TurnFailedError if none is here."""
    for kind in _family(HandoffgraphError):
        if kind.__name__ == name:
            return kind(text)
    return TurnFailedError(text)


def _family(kind: type[HandoffgraphError]) -> Iterator[type[HandoffgraphError]]:
    if _is_ours(kind):
        yield kind
    for child in kind.__subclasses__():
        yield from _family(child)
