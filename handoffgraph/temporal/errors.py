"""What a remote chat raises besides what a local one does."""

from __future__ import annotations

from collections.abc import Iterator

from ..core import HandoffgraphError


class TemporalError(HandoffgraphError):
    """Temporal cannot be reached. The message or answer was not accepted."""


class StillWaitingError(HandoffgraphError, TimeoutError):
    """The caller stopped waiting. Its message or answer was accepted, and will be run."""

    accepted = True


class TurnFailedError(HandoffgraphError):
    """A turn failed on every attempt. The journal has the errors, and the chat goes on."""


def name_of(error: HandoffgraphError) -> str:
    """The nearest class of ours, since the caller may not have an application's subclass."""
    return next(kind.__name__ for kind in type(error).__mro__ if _is_ours(kind))


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("handoffgraph.") and issubclass(kind, HandoffgraphError)


def revive(name: str, text: str) -> HandoffgraphError:
    """An error of ours from a worker, as its own class where that is loaded here."""
    kind = next((each for each in _family(HandoffgraphError) if each.__name__ == name), None)
    return (kind or TurnFailedError)(text)


def _family(kind: type[HandoffgraphError]) -> Iterator[type[HandoffgraphError]]:
    if _is_ours(kind):
        yield kind
    for child in kind.__subclasses__():
        yield from _family(child)
