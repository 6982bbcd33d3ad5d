"""An agent as the host of its tools' calls: its guardrails, limits, scratch and `Shared`."""

from __future__ import annotations

import json
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

from ...core import AIMessage, Command, Part, TaskRuntime, ToolCall, freeze, isolate
from ...tools import Host, Outcome, Tool, ToolContext, ToolError, take_answer
from ..models.common.parts import takes
from ..state_keys import HELD_MESSAGES, MESSAGES
from ..team import shared
from . import guardrails, late_results, shared_writes
from .context import call_context
from .step import Step
from .switches import TeamSwitches

_READ_ONLY = "A read-only tool, and its guardrails, cannot change ctx.scratch. Drop read_only=True."


class _Written(NamedTuple):
    """What the calls that took turns have added to a step of one member, at one checkpoint."""

    member: object
    checkpoint: object
    values: dict[str, Any]
    commands: tuple[Command[Any], ...]
    held: list[Any] | None
    calls: frozenset[str]


class ToolHost(Host):
    """Hosts the calls of one reply, and gathers their writes in the step."""

    agent: str
    stops_at_end_turn = True

    def __init__(self, step: Step, reply: AIMessage) -> None:
        step.begin_calls(reply)
        step.scratch.restore(step.runtime, reply.id)
        super().__init__(step.offered_tools())
        self.agent = step.member.name
        self.origin = step.origin
        self.has_switches = step.member.has_switches
        self._step = step
        self._member = step.member
        self._given = step.state
        self._written_calls: set[str] = set()

    async def why_absent(self, runtime: TaskRuntime, name: str) -> str | None:
        """Return the answer to a call if no such tool was offered, or if it is not enabled now."""
        switches = TeamSwitches(self._step, runtime)
        if name in self.tools and await switches.allows(name):
            return None
        return await switches.refusal(name)

    def context(self, runtime: TaskRuntime, tool: Tool) -> ToolContext[Any]:
        """Return a context with a copy of the scratch, so that only the call's end can save it."""
        runtime.seen = self._step.state
        scratch = self._step.scratch.value
        copy = freeze(scratch, _READ_ONLY) if tool.read_only else isolate(scratch)
        return call_context(self._step, runtime, copy)

    def state(self) -> Any:
        """Return the agent's `Shared` keys, and the messages that it sees."""
        step = self._step
        messages = step.transcript.messages(step.memo)
        values = shared.read(step.member, step.state) if step.member.shared else {}
        return values | {MESSAGES: messages}

    def takes_turns(self, tool: Tool) -> bool:
        """Return whether the tool's calls run one after another, as those that may write do."""
        agent = self._member.agent
        has_state = bool(agent.Scratch or agent.Shared)
        return super().takes_turns(tool) or (has_state and not tool.read_only)

    def write_late(self, call_id: str, update: dict[str, Any]) -> None:
        """Add the `Shared` writes of a late result to the step."""
        shared_writes.write_late(self._step, update)

    def can_write(self, path: tuple[str, ...]) -> bool:
        """Return whether this agent can make the late writes of the agent at `path`."""
        return late_results.can_write(self._member, path)

    def took_turn(self, request: ToolCall, outcome: Outcome) -> None:
        """Let the calls that follow see this one's writes."""
        self.keep_writes(request, outcome)

    def writes_so_far(self) -> Any:
        """Return what the calls that took turns have added to the step."""
        step = self._step
        given = self._given
        values = {
            key: value
            for key, value in step.state.items()
            if key not in given or value is not given[key]
        }
        checkpoint = step.runtime.frame.checkpoint
        held = step.update.get(HELD_MESSAGES)
        calls = frozenset(self._written_calls)
        return _Written(self._member, checkpoint, values, tuple(step.commands), held, calls)

    def go_on_from(self, writes: _Written) -> bool:
        """Add an earlier attempt's writes to the step, if that was this member's, at this state."""
        step = self._step
        if writes.member is not self._member:
            return False
        if writes.checkpoint is not step.runtime.frame.checkpoint:
            return False
        step.state = {**step.state, **writes.values}
        step.commands += writes.commands
        if writes.held is not None:
            step.update[HELD_MESSAGES] = writes.held
        self._written_calls |= writes.calls
        return True

    def keep_writes(self, request: ToolCall, outcome: Outcome) -> None:
        """Add a call's writes to the step, once. They stand whichever handoff is taken."""
        command = take_answer(request, outcome).command
        if command and request.id not in self._written_calls and not self.is_for_outside(command):
            shared_writes.write(self._step, command.update)
            self._written_calls.add(request.id)

    def is_for_outside(self, command: Command[Any]) -> bool:
        """Return whether it writes to the graph around a lone agent, if its handoff is taken."""
        return bool(command.graph) and self._member.is_alone

    def heard(self, tool: str) -> int:
        """Return the `seq` up to which the model has been told of late results and settlements."""
        return late_results.notified_up_to(self._step)

    async def before(self, ctx: ToolContext[Any], name: str, values: dict[str, Any]) -> Any:
        """Return the arguments that `before_tool` gives in place of these, or None."""
        return await guardrails.before_tool(self._member, ctx, name, values)

    async def after(
        self, ctx: ToolContext[Any], name: str, values: dict[str, Any], result: Any
    ) -> Any:
        """Return the result as `after_tool` lets the model see it."""
        guardrail = self._member.guardrails.get("after_tool")
        if guardrail is None:
            return result
        changed = await guardrails.call_after(guardrail, ctx, name, values, result)
        return result if changed is None else changed

    def can_show(self, part: Part) -> bool:
        """Return whether the agent's model takes a part. One that a function picks may."""
        return takes(self._member.model, part)

    def describe_edit(self, asked: dict[str, Any], approved: dict[str, Any]) -> str:
        """Return a line that tells the model which arguments the approver changed.

        Without it the model would tell the user what it asked for, and not what was done.
        """
        changed = {key: value for key, value in approved.items() if asked.get(key) != value}
        # A guardrail may have added a secret to the arguments, or may mask one in the result.
        overridden = self._member.guardrails
        names_only = "before_tool" in overridden or "after_tool" in overridden
        shown = json.dumps(list(changed) if names_only else changed, ensure_ascii=False)
        return f"[The approver changed arguments: {shown}]\n"

    def admit(self) -> None:
        """Count one more tool call, or raise `ToolError` if a limit forbids it."""
        if reason := self._step.budgets.reserve(self._step.runtime, "tool_calls"):
            raise ToolError(f"The call did not run. {reason}")

    def concurrency_limit(self) -> AbstractAsyncContextManager[Any] | None:
        """Return room for one call under the limits on concurrency, if there are any."""
        budgets = self._step.budgets
        return budgets.concurrency_limit() if budgets.gates else None

    def save(self, runtime: TaskRuntime, tool: Tool, ctx: ToolContext[Any]) -> None:
        """Make a finished call's copy of the scratch the agent's own."""
        if not tool.read_only:
            reply_id = self.origin[-1]
            self._step.scratch.save_call(runtime, ctx.scratch, reply_id)
