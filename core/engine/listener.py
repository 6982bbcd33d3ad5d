"""Listener: someone who streams a run. `streams` decides what each is told."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ..concurrency import Channel
from ..errors import InvalidInputError

MODES = ("values", "updates", "custom", "messages", "tasks")


@dataclass(frozen=True, slots=True)
class Listener:
    """The receiver of one stream."""

    put: Callable[[tuple[str, ...], str, Any], None]
    """Is given the namespace, the mode and the chunk."""
    modes: frozenset[str]
    subgraphs: bool = False
    """Whether it hears child graphs too."""
    paced: Channel | None = None
    """If given, the run waits after each step until this channel's reader has caught up."""
    depth: int = 0
    """How many parts of a namespace lie above the graph that it streams, and are left out."""
    seen: set[str | None] = field(default_factory=set)
    """The ids of the messages that it need not be sent."""


def listen(channel: Channel, stream_mode: str | Iterable[str], subgraphs: bool) -> Listener:
    """Return a listener that puts chunks into `channel` in the shape that `stream` yields."""
    has_one_mode = isinstance(stream_mode, str)
    modes = frozenset([stream_mode] if isinstance(stream_mode, str) else stream_mode)
    if unknown := modes.difference(MODES):
        raise InvalidInputError(f"Unknown stream_mode {sorted(unknown)}. The modes are {MODES}.")

    def put(namespace: tuple[str, ...], mode: str, chunk: Any) -> None:
        if subgraphs and has_one_mode:
            channel.put((namespace, chunk))
        elif subgraphs:
            channel.put((namespace, mode, chunk))
        elif has_one_mode:
            channel.put(chunk)
        else:
            channel.put((mode, chunk))

    return Listener(put, modes, subgraphs=subgraphs, paced=channel)
