"""A stored pause, in the forms in which users are shown it."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field
from typing import Any

from ..control import Interrupt
from ..encoding.codec import Codec
from ..encoding.pool import Pool
from .records import Note, split_path, to_time


@dataclass(frozen=True, slots=True)
class Request:
    """A pause that waits for an answer: a call to approve, or a question from `interrupt`.

    Attributes:
        id: What to give with the answer, when resuming.
        thread_id: The thread that is paused.
        value: What was given to `interrupt`. For an approval, a dict that describes the call.
        time: When it paused, in UTC.
        path: The namespace of the graph that paused. The root's is empty.
        approver: Who must answer. `"operator"` needs that role, and `"user"` needs none.
        prompt: The question for the approver, if the tool has one.
        agent: The name of the agent whose tool call paused, if one did.
        tool: The name of the tool whose call paused, if one did.
        arguments: The arguments to approve, as JSON data. None if it is not an approval.
        listed: From `Saver.pending`, the `ThreadInfo.listed` that its thread had then.
    """

    id: str
    thread_id: str
    value: Any
    time: dt.datetime
    path: tuple[str, ...] = ()
    approver: str = "user"
    prompt: str | None = None
    agent: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    listed: dt.datetime | None = field(default=None, compare=False, repr=False)

    @property
    def is_approval(self) -> bool:
        """Whether `Approve` or `Reject` answers it. Otherwise it is a question."""
        return self.arguments is not None


def to_request(thread_id: str, note: Note, pool: Pool, codec: Codec) -> Request:
    """Return a pause as a `Request`. An object whose class `codec` lacks comes as plain data."""
    data = pool.decode(note.data, Codec(codec.types, lenient=True))
    return Request(
        id=note.key or "",
        thread_id=thread_id,
        value=data["value"],
        time=to_time(note.time),
        path=split_path(note.path),
        **data.get("about", {}),
    )


def to_interrupt(note: Note, pool: Pool, codec: Codec) -> Interrupt:
    """Return a pause as the `Interrupt` that a graph reports."""
    return Interrupt(pool.decode(note.data["value"], codec), note.key or "")
