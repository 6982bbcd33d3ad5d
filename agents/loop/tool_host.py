"""An agent as the host of its tools' calls: its guardrails, limits, scratch and `Shared`."""

from __future__ import annotations

import json
from contextlib import AbstractAsyncContextManager
from typing import Any

from ...core import AIMessage, Command, TaskRuntime, ToolCall, freeze, isolate
from ...tools import Host, Outcome, Tool, ToolContext, ToolError, take_answer
from . import late_results
from .step import Work, call_after, write_late, write_shared

_READ_ONLY = "A read-only tool, and its guardrails, cannot change ctx.scratch. Drop read_only=True."


class ToolHost(Host):
    """Runs the calls of one reply, and gathers their writes in `work`."""

    agent: str
    ends_turn = True

    def __init__(self, work: Work, reply: AIMessage) -> None:
        work.take_up(reply)
        work.scratch.restore(work.runtime, reply.id)
        tools = work.member.tools
        super().__init__({name: tools[name] for name in tools if work.was_offered(name)})
        self._work, self.agent, self.origin = work, work.agent, work.origin
        self._kept: set[str] = set()

    def names(self) -> list[str]:
        return self._work.names()

    def context(self, runtime: TaskRuntime, tool: Tool) -> ToolContext[Any]:
        """Each call has a scratch of its own, so that only its end can make its changes count."""
        runtime.seen = self._work.state
        scratch = self._work.scratch.value
        own = freeze(scratch, _READ_ONLY) if tool.read_only else isolate(scratch)
        return self._work.context(runtime, own)

    def takes_turns(self, tool: Tool) -> bool:
        agent = self._work.member.agent
        has_state = bool(agent.Scratch or agent.Shared)
        return super().takes_turns(tool) or (has_state and not tool.read_only)

    def write_late(self, call_id: str, update: dict[str, Any]) -> None:
        write_late(self._work, update)

    def can_write(self, path: tuple[str, ...]) -> bool:
        return late_results.can_write(self._work.member, path)

    def took_turn(self, request: ToolCall, outcome: Outcome) -> None:
        self.keep_writes(request, outcome)

    def keep_writes(self, request: ToolCall, outcome: Outcome) -> None:
        """Add a call's writes to the step, once. They stand whichever handoff is taken."""
        command = take_answer(request, outcome).command
        if command and request.id not in self._kept and not self.is_for_outside(command):
            write_shared(self._work, command.update)
            self._kept.add(request.id)

    def is_for_outside(self, command: Command[Any]) -> bool:
        """Whether it writes to the graph around a lone agent, if its handoff is taken."""
        member = self._work.member
        return bool(command.graph) and not (member.parent or member.members)

    def heard(self, tool: str) -> int:
        return late_results.heard(self._work)

    async def before(self, ctx: ToolContext[Any], name: str, values: dict[str, Any]) -> Any:
        return await self._work.before_tool(ctx, name, values)

    async def after(
        self, ctx: ToolContext[Any], name: str, values: dict[str, Any], result: Any
    ) -> Any:
        guard = self._work.member.guards.get("after_tool")
        changed = await call_after(guard, ctx, name, values, result) if guard else None
        return result if changed is None else changed

    def edited(self, asked: dict[str, Any], approved: dict[str, Any]) -> str:
        """Return a line that tells the model which arguments the approver changed.

        Without it the model would tell the user what it asked for, and not what was done.
        """
        changed = {key: value for key, value in approved.items() if asked.get(key) != value}
        # A guardrail may have added a secret to the arguments, or may mask one in the result.
        guards = self._work.member.guards
        guarded = "before_tool" in guards or "after_tool" in guards
        told = json.dumps(list(changed) if guarded else changed, ensure_ascii=False)
        return f"[The approver changed arguments: {told}]\n"

    def admit(self) -> None:
        if reason := self._work.budgets.reserve("tool_calls"):
            raise ToolError(f"The call did not run. {reason}")

    def slot(self) -> AbstractAsyncContextManager[Any]:
        return self._work.budgets.slot()

    def save(self, runtime: TaskRuntime, tool: Tool, ctx: ToolContext[Any]) -> None:
        if not tool.read_only:
            self._work.scratch.save_call(runtime, ctx.scratch, self.origin[-1])
