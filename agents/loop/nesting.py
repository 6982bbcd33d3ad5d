"""Telling a chat's own team from the agents that run inside a tool or a user's graph.

All of them record in one journal, and a chat's users are told only of its own team.
"""

from __future__ import annotations

from typing import Any

from ...core import TaskRuntime
from ...tools import agent_name, outputs
from .. import records
from ..team.member import Member


def enclosing_agents(member: Member, runtime: TaskRuntime) -> str:
    """Return the path of the agents whose own code runs this member's team. Usually it is empty."""
    if member.in_chat:
        return ""
    agent_tags = [call.tags for call in runtime.graph_calls if "agent" in call.tags]
    team_start = max(index for index, tags in enumerate(agent_tags) if tags.get("top"))
    return "/".join(tags["agent"] for tags in agent_tags[:team_start])


def record_event(
    member: Member,
    runtime: TaskRuntime,
    kind: str,
    name: str,
    content: dict[str, Any],
    **options: Any,
) -> None:
    """Record an entry that users may be shown, unless `member` is outside the chat's own team."""
    if not member.in_chat:
        content = content | {records.INNER: True}
    runtime.record(kind, content, name=name, **options)


def outputs_of(
    member: Member, step_runtime: TaskRuntime, runtime: TaskRuntime, agent: Any
) -> list[Any]:
    """Return what `ctx.outputs(agent)` gives to code of `member` that runs under `runtime`."""
    if member.in_chat and agent_name(agent) not in member.everyone:
        return outputs(runtime, agent, None)  # it can only mean an agent that a tool ran
    return outputs(runtime, agent, enclosing_agents(member, step_runtime))
