"""Which agents staff may hand a chat to, and the assignment that puts one in charge."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...core import InvalidInputError, new_id
from ..handoffs import Assignment
from .member import Member
from .people import holders, way_to

_SENDER = "A person on our staff"


def check_can_hold(top: Member, name: str) -> None:
    """Raise unless the agent of this name can be given the conversation with only a note."""
    names = [member.name for member in holders(top)]
    if name not in names:
        raise InvalidInputError(
            f"Cannot hand back to {name!r}. Name one of {names}: the agents that transfers can "
            "reach, and that need no typed input."
        )


def put_in_charge(
    target: Member, value_of: Callable[[str], Any], said_so_far: int
) -> dict[str, Assignment]:
    """Return the write that gives `target` the conversation, through any teams above it.

    Args:
        target: The agent that is to hold the conversation.
        value_of: Reads a key of the team's state.
        said_so_far: How many messages the conversation has.
    """
    peer, *below = way_to(target)
    if peer is not target.holder(value_of):
        return {peer.assignment_key: _assignment([peer, *below], None, said_so_far)}
    own: Assignment | None = value_of(peer.assignment_key)
    under = own.id if own and own.is_for(peer.name) else None
    return {peer.members_assignment_key: _assignment(below or [peer], under, said_so_far)}


def _assignment(way: list[Member], under: str | None, said_so_far: int) -> Assignment:
    """Return the assignment of the first of these members, which leads on to the last."""
    steps = []
    hidden_count = 0
    for member in way:
        sees = "task" if _sees_only_task(member) else None
        step = Assignment(
            new_id(),
            member.name,
            sees=sees,
            under=under,
            after=said_so_far,
            hidden_count=hidden_count,
        )
        steps.append(step)
        under = step.id
        if sees:
            hidden_count = said_so_far
    assignment = replace(steps.pop(), sender=_SENDER)
    for step in reversed(steps):
        assignment = replace(step, onward=assignment)
    return assignment


def _sees_only_task(target: Member) -> bool:
    """Return whether the agent itself, or any handoff to it, hides the conversation from it."""
    tools = (tool for each in target.everyone.values() for tool in each.team_tools.values())
    settings = [tool.handoff.sees for tool in tools if tool.handoff and tool.to == target.name]
    return "task" in (target.agent.sees, *settings)
