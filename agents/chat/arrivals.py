"""A user's message on its way into a thread, between `before_turn` and its entry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ...core import HumanMessage, Record, Thread
from .. import records


@dataclass(slots=True)
class Arrival:
    """A message that has passed `before_turn`, with all that its turn is to record of that."""

    message: HumanMessage
    guarded: dict[str, Any] | None = None
    """If guards changed or refused it: `by` which or at what `limit`, and its `records.outline`."""
    refusal: str | None = None
    """What the user is told, if a guard refused it."""
    entries: Sequence[Any] = ()
    """The kind, the name and the content of each entry that the guards made."""

    @classmethod
    def of_queued(cls, queued: Record) -> Arrival:
        """Return the one that waits in a `QUEUED` entry."""
        content = queued.content
        entries = content.get("entries", ())
        return cls(content["message"], content.get("guarded"), content.get("refusal"), entries)

    def as_queued(self) -> dict[str, Any]:
        """Return the content of a `QUEUED` entry."""
        content: dict[str, Any] = {"message": self.message}
        if self.guarded:
            content["guarded"] = self.guarded
        if self.refusal is not None:
            content["refusal"] = self.refusal
        if self.entries:
            content["entries"] = list(self.entries)
        return content

    def record(self, thread: Thread, key: str | None, actor: str | None, **marks: bool) -> None:
        """Record the entry that begins its turn, and then those of the guards."""
        content: dict[str, Any] = {"message": self.message, **marks}
        if self.guarded:
            content["guarded"] = self.guarded
        if self.refusal is not None:
            content["refusal"] = self.refusal
        thread.record(records.MESSAGE, content, key=key, actor=actor)
        for kind, agent, made in self.entries:
            thread.record(kind, made, name=agent)


known_arrivals: ContextVar[Mapping[str, Arrival] | None] = ContextVar(
    "handoffgraph_known_arrivals", default=None
)
"""By thread, what the guards made of the message that a replay sends. The original is not kept."""


def record_without_turn(thread: Thread, entries: Sequence[Any]) -> None:
    """Record the guards' model calls for a message that gets no turn. They are paid for."""
    for kind, agent, content in entries:
        if kind != records.PROGRESS:
            thread.record(kind, content | {records.NO_TURN: True}, name=agent)
