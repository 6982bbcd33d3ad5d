"""A user's message on its way into a thread: past `before_turn`, and into an entry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from ...core import HumanMessage, Record, Thread
from ...tools import ReadOnly, ToolContext, outputs_in
from .. import records
from ..loop.screening import screen
from ..team import shared
from ..team.member import Member


@dataclass(slots=True)
class Arrival:
    """A message that has passed `before_turn`, with all that its turn is to record of that."""

    message: HumanMessage
    guarded: dict[str, Any] | None = None
    """If guards changed or refused it: `by` which, and the `length` of the text that was sent."""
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
            content["refused"] = True
        thread.record(records.MESSAGE, content, key=key, actor=actor)
        if self.entries:
            record_entries(thread, self.entries)


async def screened(
    member: Member, thread: Thread, context: Any, first: Mapping[str, Any], message: HumanMessage
) -> Arrival:
    """Return a message as the guards of `member` leave it.

    Nothing is recorded, unless a guard fails. Then its model calls are, since they are paid for.
    """
    entries = _Entries(member.name)
    ctx = _context(member, thread, context, first, entries)
    try:
        verdict = await screen(member, ctx, message)
    except BaseException:
        record_entries(thread, [each for each in entries.all if each[0] != records.PROGRESS])
        raise
    guarded = {"by": list(verdict.by), "length": len(message.text)} if verdict.by else None
    return Arrival(verdict.message, guarded, verdict.answer, entries.all)


def record_entries(thread: Thread, entries: Sequence[Any]) -> None:
    """Record what the guards did while a message was not stored yet."""
    for kind, agent, content in entries:
        thread.record(kind, content, name=agent)


class _Entries:
    """Takes the entries of `before_turn`, which follow that of the message."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self.all: list[list[Any]] = []

    def record(self, kind: str, content: Any = None, **_: Any) -> None:
        if kind == records.MODEL_CALL:
            content = content | {"before_turn": True}
        if kind != records.LIMIT:  # it would be taken for that of a turn which is still open
            self.all.append([kind, self._agent, content])

    def progress(self, text: str) -> None:
        self.record(records.PROGRESS, {"task": self._agent, "text": text})


def _context(
    member: Member, thread: Thread, context: Any, first: Mapping[str, Any], entries: _Entries
) -> ToolContext[Any]:
    ctx = ToolContext(
        context=context,
        agent=member.name,
        thread_id=thread.id,
        _run=SimpleNamespace(store=thread.memory, thread=thread),
        _progress=entries.progress,
        _outputs=partial(outputs_in, thread, known=member.everyone),
    )
    if member.shared:
        stored = {key: thread.value(key) for key in member.shared if thread.has(key)}
        values = {**shared.first_values(member.everyone.values()), **first, **stored}
        ctx.shared = ReadOnly(shared.read(member, values))
    return ctx
