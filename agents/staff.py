"""Staff, which users declare, and StaffHold, which says that people have a chat."""

from __future__ import annotations

import datetime as dt
from dataclasses import KW_ONLY, dataclass
from typing import Any, Final

from ..core import GraphDefinitionError, Record, Thread, ThreadReader
from ..tools import check_name
from . import records

HOLD_KEY: Final = "staff"
"""The stored key of every `STAFF` entry, and of the `HANDED_BACK` entry that settles them."""
DEFAULT_DESK: Final = "operator"
"""The desk of a takeover that names none."""


@dataclass(frozen=True)
class Staff:
    """A desk of people, for an agent's `handoffs`. Its model gets `transfer_to_<name>`.

    Only the agent that holds a chat's conversation can transfer to it. One that works on a
    delegated task, or runs in a graph, is not offered the tool.

    Attributes:
        name: The desk's name, which is also the role of those who serve it.
        description: What the model is told of when to transfer.

    Raises:
        GraphDefinitionError: The name cannot be a desk's, or the description is not text.
    """

    name: str
    _: KW_ONLY
    description: str = ""

    def __post_init__(self) -> None:
        check_name("desk", self.name)
        if problem := desk_problem(self.name):
            raise GraphDefinitionError(problem)
        if not isinstance(self.description, str):
            raise GraphDefinitionError(f"Staff({self.name!r}) needs text for its description.")


def desk_node(desk: str) -> str:
    """Return the stored name of a desk's node in a team's graph."""
    return f"staff_{desk}"


def desk_problem(name: str) -> str | None:
    """Return why a desk cannot have this name, or None. A desk's name is a role."""
    if name in ("user", "signal"):
        return f"A desk cannot be named {name!r}, which is a role that no staff have. Use another."
    return None


@dataclass(frozen=True, slots=True)
class StaffHold:
    """Says that staff hold a chat. It is not for customers.

    Attributes:
        desk: The name of the `Staff`, or `"operator"` for a takeover that named none.
        holder: The actor who has the chat, or None while nobody has picked it up.
        reason: Why an agent transferred, in its model's words, if it gave any.
        since: When the chat left the agents.
        answered: Whether staff have the last word.
    """

    desk: str
    holder: str | None
    reason: str | None
    since: dt.datetime
    answered: bool

    def is_same(self, other: StaffHold | None) -> bool:
        """Return whether another is the same stay at the same desk, whoever has picked it up.

        Args:
            other: What `Chat.staff` gave at another time.
        """
        return other is not None and (other.desk, other.since) == (self.desk, self.since)


def hold_entry(thread: ThreadReader) -> Record | None:
    """Return the `STAFF` entry that stands, if staff hold the chat. It reads no old entry."""
    if HOLD_KEY not in thread.view.records.unsettled:
        return None
    return next((each for each in thread.unsettled() if each.kind == records.STAFF), None)


def hold_of(thread: ThreadReader) -> StaffHold | None:
    """Return how staff hold a chat, or None if they do not."""
    entry = hold_entry(thread)
    if entry is None:
        return None
    content = entry.content
    since = content.get("since", entry.time)
    return StaffHold(entry.name, content["holder"], content["reason"], since, content["answered"])


def first_content(holder: str | None, reason: str | None) -> dict[str, Any]:
    """Return the content of the `STAFF` entry with which a hold begins."""
    return {"holder": holder, "reason": reason, "answered": False}


def record_takeover(thread: Thread, desk: str, actor: str) -> None:
    """Record that `actor` has taken a chat from the agents."""
    _record(thread, desk, first_content(actor, None), actor)


def record_change(thread: Thread, hold: StaffHold, actor: str | None) -> None:
    """Record how staff hold a chat now, unless that is how they held it."""
    if hold == hold_of(thread):
        return
    content = {
        "holder": hold.holder,
        "reason": hold.reason,
        "answered": hold.answered,
        "since": hold.since,
    }
    _record(thread, hold.desk, content, actor)


def _record(thread: Thread, desk: str, content: dict[str, Any], actor: str | None) -> None:
    thread.prepare(records.STAFF, content, desk, HOLD_KEY, actor, extra={"settled": False})()
