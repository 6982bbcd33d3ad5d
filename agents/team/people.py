"""The roles that a team calls on, and the agents that staff can hand back to."""

from __future__ import annotations

from typing import Any

from .graph_settings import approver_of
from .member import Member
from .settings import AgentSettings


def roles_in(agent: AgentSettings) -> set[str]:
    """Return the approvers of a team's tools and graphs, and its desks, without `"user"`."""
    roles: set[str] = set()
    for member in Member(agent, "unplaced", with_peers=True).tree():
        roles.update(tool.approver for tool in member.tools.values() if tool.approval is not False)
        roles.update(tool.to for tool in member.team_tools.values() if tool.to_staff)
        if approver := approver_of(member.agent):
            roles.add(approver)
    return roles - {"user"}


def holders_in(agent: AgentSettings) -> list[str]:
    """Return the names of the agents of a team that staff can name when they hand back."""
    return [member.name for member in holders(Member(agent, "unplaced", with_peers=True))]


def peers_in(agent: AgentSettings) -> list[Any]:
    """Return the agents that this one reaches by handoffs, and that have no supervisor either."""
    top = Member(agent, "unplaced", with_peers=True)
    return [peer.agent for peer in top.leaders[1:]]


def holders(top: Member) -> list[Member]:
    """Return the agents that transfers can give the conversation to, and that need no input."""
    reached = [top]
    for member in reached:  # the list grows as it is walked
        for tool in member.team_tools.values():
            target = top.everyone.get(tool.to)
            if tool.handoff and target and target not in reached:
                reached.append(target)
    return [member for member in reached if not _needs_input(member)]


def _needs_input(member: Member) -> bool:
    return any(each.agent.input for each in way_to(member) if each is not member.top)


def way_to(member: Member) -> list[Member]:
    """Return the members from the one that has no supervisor down to this one."""
    return [*way_to(member.parent), member] if member.parent else [member]
