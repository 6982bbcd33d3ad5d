"""A stored pause, in the forms in which users are shown it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from ..clock import to_time
from ..control import Interrupt
from ..encoding.codec import ANY, Codec
from ..encoding.pool import Pool
from .records import Note, split_path
from .view import View

APPROVAL = "approval"
"""The kind of entry for a yes that is not the last that its request needs."""
BY_SIGNAL = "signal"
"""The `approver` of a wait for a signal. It is no role, so nobody may answer."""
Roles = str | Collection[str]
"""The role in which someone answers, or all the roles that they have."""


@dataclass(frozen=True, slots=True)
class Request:
    """A pause that waits: a call to approve, a question from `interrupt`, or a `wait_for`.

    Attributes:
        id: What to give with the answer, when resuming.
        thread_id: The thread that is paused.
        value: What was given to `interrupt`. For an approval, a dict that describes the call.
        time: When it paused, in UTC.
        path: The namespace of the graph that paused. The root's is empty.
        approver: The role that must answer, such as `"user"`, `"operator"` or `"finance"`. For a
            `wait_for` it is `"signal"`, and nobody may.
        prompt: The question for the approver, if the tool has one.
        agent: The name of the agent whose tool call paused, if one did.
        tool: The name of the tool whose call paused, if one did.
        arguments: The arguments to approve, as JSON data. None if it is not an approval.
        expires: When it ends unanswered, in UTC, if it has a deadline.
        approvals: How many different people must approve it.
        approved_by: The actors who have done so already.
        signal: For a `wait_for`, the name of the signal.
        graph: With a deadline, the name of the team or the root graph whose timer must fire it.
        listed: From `Saver.pending`, the `ThreadInfo.listed` that its thread had then.
        response_schema: The JSON Schema of the answer, if `interrupt` was given one.
        refusal: If an answer did not fit that schema, what was wrong with the last one.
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
    expires: dt.datetime | None = None
    approvals: int = 1
    approved_by: tuple[str, ...] = ()
    signal: str | None = None
    graph: str | None = None
    response_schema: dict[str, Any] | None = None
    refusal: str | None = None

    @property
    def is_approval(self) -> bool:
        """Whether `Approve` or `Reject` answers it."""
        return self.arguments is not None

    @property
    def kind(self) -> Literal["approval", "question", "signal"]:
        """What ends it: `Approve` or `Reject`, a value, or a signal."""
        if self.signal is not None:
            return "signal"
        return "approval" if self.is_approval else "question"

    def is_overdue(self, now: dt.datetime) -> bool:
        """Return whether it takes no more answers, even if no timer has closed it yet.

        Args:
            now: The time, as `Saver.now` gives it.
        """
        return self.expires is not None and self.expires <= now

    def allows(self, roles: Roles) -> bool:
        """Return whether someone with one of these roles may answer it.

        An operator may answer in a user's place, and in nobody else's.

        Args:
            roles: One role, or several.
        """
        held = (roles,) if isinstance(roles, str) else roles
        if self.signal is not None:
            return False
        return self.approver in held or (self.approver == "user" and "operator" in held)


def to_request(thread_id: str, note: Note, view: View, codec: Codec) -> Request:
    """Return a pause as a `Request`. An object whose class `codec` lacks comes as plain data."""
    data = view.pool.decode(note.data, Codec(codec.types, lenient=True))
    about = data.get("about", {})
    if "expires" in about:
        about["expires"] = to_time(about["expires"])
    if "approvals" in about:
        about["approved_by"] = approvers_so_far(view, note.key, note.seq, about)
    return Request(
        id=note.key or "",
        thread_id=thread_id,
        value=data["value"],
        time=to_time(note.time),
        path=split_path(note.path),
        **about,
    )


def approvers_so_far(
    view: View, request_id: str | None, asked_at: int, about: dict[str, Any]
) -> tuple[str, ...]:
    """Return who has said yes to a request that needs several, apart from any last yes."""
    yeses = view.records.find(APPROVAL, request_id, after=asked_at)
    return (*about.get("approved_by", ()), *(yes.actor for yes in yeses))


def about_pause(view: View, note: Note) -> dict[str, Any]:
    """Return the fields of a pause's `Request` that its entry holds, as they are stored."""
    about: dict[str, Any] = view.pool.decode(note.data.get("about", {}), ANY)
    return about


def deadlines_of(view: View) -> dict[str, int]:
    """Return the deadlines of the pauses that wait, by id, in microseconds since 1970."""
    found: dict[str, int] = {}
    with view.lock:
        for task in view.unfinished(view.head()):
            if waiting := task.waiting:
                while waiting.unread:
                    id = waiting.unread.pop()
                    if expires := about_pause(view, waiting.notes[id]).get("expires"):
                        waiting.deadlines[id] = expires
                found |= waiting.deadlines
    return found


def to_interrupt(note: Note, pool: Pool, codec: Codec) -> Interrupt:
    """Return a pause as the `Interrupt` that a graph reports."""
    data = note.data
    schema = data.get("about", {}).get("response_schema")
    value = pool.decode(data["value"], codec)
    return Interrupt(value, note.key or "", schema and pool.decode(schema, codec))
