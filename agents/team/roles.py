"""The people that a team may need."""

from __future__ import annotations

from .member import Member
from .settings import AgentSettings


def roles_in(agent: AgentSettings) -> set[str]:
    """Return the approvers of a team's tools and the names of its desks, without `"user"`."""
    roles: set[str] = set()
    for member in Member(agent, "unplaced").tree():
        roles.update(tool.approver for tool in member.tools.values() if tool.approval)
        roles.update(tool.to for tool in member.team_tools.values() if tool.to_staff)
    return roles - {"user"}
