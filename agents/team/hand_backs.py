"""Which agents staff may hand a chat to, and the assignment that puts one in charge."""

from __future__ import annotations

from dataclasses import replace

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


def assignment_to(target: Member, top_has: Assignment | None, said_so_far: int) -> Assignment:
    """Return the assignment that leads from the top of a team to `target`, through any teams.

    Args:
        target: The agent that is to hold the conversation.
        top_has: The top agent's own assignment, if it has one.
        said_so_far: How many messages the conversation has.
    """
    steps = []
    under = top_has.id if top_has else None
    hidden_count = 0
    for member in way_to(target) or [target]:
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
