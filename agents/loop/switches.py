"""Which tools, agents and handoffs are enabled, as one agent's step finds them.

Nothing here is remembered. The switches are read for each request, and again just before each call
or transfer, since a pause or another call may have come between.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from ...core import Command, TaskRuntime, freeze
from ...tools import NotEnabledError, ReadOnly, Switches, ToolContext, ToolError, no_such_tool
from ..team import shared
from ..team.member import Member
from ..team.team_tools import TeamTool
from .context import call_context
from .step import Step

_READ_ONLY = "An enabled function cannot change ctx.scratch. Change it in a tool or a guardrail."
_TOP_IS_OFF = (
    "The top agent is not enabled, so none of its team may run. Once its enabled gives True, "
    "resume the run."
)
_BARRED = "The transfer was not made: it is not available."


class TeamSwitches:
    """What the switches say at one moment, for the agent whose step this is."""

    def __init__(self, step: Step, runtime: TaskRuntime | None = None) -> None:
        self._step = step
        self._runtime = runtime or step.runtime
        self._own = Switches(self._own_context)
        self._agents: dict[Member, bool] = {}

    async def agent_is_on(self, member: Member) -> bool:
        """Return whether an agent and all above it are enabled. Raise if the top one is not."""
        if member not in self._agents:
            self._agents[member] = await self._read_agent(member)
        return self._agents[member]

    async def _read_agent(self, member: Member) -> bool:
        is_top = member is member.top
        if not (is_top or await self.agent_is_on(member.parent or member.top)):
            return False
        switches = Switches(partial(self._context_of, member))
        is_on = await switches.is_on(member.enabled, "agent", member.name)
        if is_top and not is_on:
            raise NotEnabledError(_TOP_IS_OFF)
        return is_on

    async def allows(self, name: str) -> bool:
        """Return whether the agent may now use its tool, or its team tool, of this name."""
        member = self._step.member
        if not await self.agent_is_on(member):
            return False
        if tool := member.tools.get(name):
            return await self._own.is_on(tool.enabled, "tool", name)
        team_tool = member.team_tools[name]
        handoff = team_tool.handoff
        if handoff and not await self._own.is_on(handoff.enabled, "the handoff to", team_tool.to):
            return False
        target = member.everyone.get(team_tool.to)  # or it is a desk, or a node of a user's graph
        return target is None or await self.agent_is_on(target)

    async def hidden(self) -> frozenset[str]:
        """Return the names of the tools to leave out of the agent's next request."""
        return frozenset([name for name in self._step.usual_names() if not await self.allows(name)])

    async def hidden_hosted(self) -> frozenset[int]:
        """Return the places, among the agent's hosted tools, of those to leave out likewise."""
        hidden = set()
        for place, tool in enumerate(self._step.member.hosted_tools):
            if not await self._own.is_on(tool.enabled, "hosted tool", tool.name):
                hidden.add(place)
        return frozenset(hidden)

    async def refusal(self, name: str) -> str:
        """Return the answer to a call of a tool that is off, or that does not exist."""
        names = [each for each in self._step.offered_names() if await self.allows(each)]
        return no_such_tool(name, names)

    def _own_context(self) -> ToolContext[Any]:
        """Return the `ctx` for the switches of the agent's tools and handoffs."""
        return call_context(self._step, self._runtime, freeze(self._step.scratch.value, _READ_ONLY))

    def _context_of(self, member: Member) -> ToolContext[Any]:
        """Return the `ctx` for an agent's switch. It is the same whoever wants to know."""
        ctx = call_context(self._step, self._runtime, None)
        ctx.agent = member.name
        ctx.input = None
        values = shared.read(member, self._shared_values(member)) if member.shared else {}
        ctx.shared = ReadOnly(values)
        return ctx

    def _shared_values(self, member: Member) -> dict[str, Any]:
        """Return an agent's `Shared` keys, each from the innermost graph that holds it."""
        values = shared.own_keys(member, self._step.state)
        for attempt in self._runtime.lineage():
            frame = attempt.frame
            for key in member.shared:
                if key not in values and key in frame.cells:
                    values[key] = frame.cells[key].value
            if frame.tags.get("top"):
                break
        return values


async def check_call(step: Step, tool: TeamTool) -> None:
    """Raise `ToolError` if a delegation or a transfer that a model asks for is off."""
    switches = TeamSwitches(step)
    if not await switches.allows(tool.spec.name):
        raise ToolError(await switches.refusal(tool.spec.name))


async def check_route(step: Step, tool: TeamTool) -> None:
    """Raise `ToolError` if a transfer that code asks for is off. No model has heard its name."""
    if not await TeamSwitches(step).allows(tool.spec.name):
        raise ToolError(_BARRED)


async def check_jump(step: Step, command: Command[Any]) -> None:
    """Raise `ToolError` if a jump to the graph around the agent takes a handoff that is off."""
    for tool in step.member.handoffs_of(command):
        await check_route(step, tool)
