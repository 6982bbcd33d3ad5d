"""A handoff's `then`, which runs as a tool call does, so that it takes effect at most once.

Its start is committed before it runs, and a step that finds it done makes the transfer, so no crash
parts the two. A cancel or a settlement can: a call that is done then waits for its transfer, and
does not run again when that is asked for anew. Each transfer records which calls are left waiting.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import lru_cache
from typing import Any

from pydantic_core import to_jsonable_python

from ...core import (
    Closing,
    Command,
    Effect,
    End,
    InvalidUpdateError,
    TaskRuntime,
    ThreadReader,
    ToolCall,
    as_mapping,
    freeze,
    from_pairs,
    isolate,
)
from ...tools import (
    TOOL,
    EndTurn,
    Host,
    Outcome,
    Tool,
    ToolContext,
    ToolError,
    call_in,
    calls_of,
    outcome_of,
    run_call,
    was_asked,
)
from .. import records
from ..state_keys import MESSAGES
from ..team import shared
from ..team.member import Member
from ..team.team_tools import TeamTool
from . import late_results, shared_writes
from .context import call_context
from .step import Step
from .switches import TeamSwitches

_READ_ONLY = "The then of a read-only handoff cannot change ctx.scratch. Drop read_only=True."


class Then(Host):
    """The `then` of the handoff that one of a reply's calls leads to."""

    alone = True

    def __init__(self, step: Step, team_tool: TeamTool, request: ToolCall) -> None:
        handoff = team_tool.handoff
        assert handoff and handoff.then
        self._step = step
        self._to = team_tool.to
        self._name = team_tool.spec.name
        self._function = handoff.then
        self._call_id = records.then_id(request.id)
        self._branch = f"{self._call_id} {self._to}"
        self._payload: Any = None
        self._shown: Any = None
        self.agent = step.member.name
        self.origin = step.origin
        tool = _as_tool(self._name, handoff.idempotent, handoff.read_only, handoff.receipt)
        super().__init__({self._name: tool.__get__(self)})

    async def has_begun(self) -> bool:
        """Return whether an earlier attempt at this step allowed the transfer, and began this."""
        return await self._step.runtime.branch(self._branch, _has_begun)

    async def run(self, payload: Any) -> None:
        """Run it and keep its writes, or raise `ToolError` if the transfer is not to be made."""
        step = self._step
        self._payload = payload
        self._shown = to_jsonable_python(payload, inf_nan_mode="strings", bytes_mode="base64")
        thread = step.runtime.thread
        await thread.prefetch(lambda: _without_transfer(thread, self._name))
        id, outcome = await step.runtime.branch(self._branch, self._outcome)
        step.scratch.restore(step.runtime, _scratch_key(step, self._call_id))
        if outcome.status != "ok":
            await step.runtime.commit()
            if outcome.status == "ended":
                raise EndTurn(outcome.text)
            raise ToolError(f"The transfer to {self._to} was not made. {outcome.text}")
        if outcome.command and outcome.command.update is not None:
            shared_writes.write(step, outcome.command.update)
        left = [each.key for each in _without_transfer(thread, self._name) if each.id != id]
        step.runtime.record(records.THEN_USED, {"left": left}, name=self._name, key=id)

    async def _outcome(self, branch: TaskRuntime) -> tuple[str, Outcome]:
        """Return the id of the call that stands for this transfer, and what it has come to."""
        own = call_in(branch)
        is_new = not (own.starts or own.ending or was_asked(branch))
        if is_new and (done := self._done_without_transfer(branch)):
            return done.id, Outcome("ok", "")  # its writes were kept when it ended
        branch.why_no_pause = ""  # a repeat waits for an operator, also under `after_delegate`
        branch.deadline = self._step.budgets.deadline
        request = ToolCall(self._call_id, self._name, json.dumps({"payload": self._shown}))
        self.has_switches = self._step.member.has_switches and bool(own.starts)
        outcome = await run_call(self, request, branch, in_turn=False)
        return call_in(branch).id if outcome.status == "ok" else "", outcome

    def _done_without_transfer(self, runtime: TaskRuntime) -> Effect | None:
        """Return an earlier call with this payload that took effect, but led to no transfer."""
        turn_start = runtime.graph_calls[0].seq
        for each in _without_transfer(runtime.thread, self._name):
            is_same = each.start.get("arguments") == {"payload": self._shown}
            # In this turn, another task may be about to make the transfer of its own call.
            is_left = each.start.seq < turn_start or each.settlement or each.late
            is_own = each.start.get("agent") == self.agent
            if is_same and is_own and is_left and outcome_of(each).status == "ok":
                return each
        return None

    def call(self, ctx: ToolContext[Any], payload: Any = None) -> Any:
        """Call the user's function. `payload` is the JSON that the journal and an operator have."""
        if payload != self._shown:
            raise ToolError("Its payload cannot be edited.")
        result = self._function(ctx, self._payload)
        if inspect.isawaitable(result):
            return self._awaited(result)
        return self._as_command(result)

    async def _awaited(self, result: Awaitable[Any]) -> Command[Any]:
        return self._as_command(await result)

    def _as_command(self, result: Any) -> Command[Any]:
        """Return the writes in a result. One that is refused fails the call, and then the run."""
        try:
            return Command(goto=self._to, update=self._checked_update(result))
        except InvalidUpdateError as error:
            error.fatal = True
            raise

    def _checked_update(self, result: Any) -> Any:
        step = self._step
        member = step.member
        author = f"The then of the handoff from {member.name!r} to {self._to!r}"
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise InvalidUpdateError(f"{author} has a yield, so none of it ran. Remove that.")
        if isinstance(result, Mapping) and result and result.keys() <= member.shared.keys():
            raise InvalidUpdateError(
                f"{author} returned a dict. To write it, return Command(update=...)."
            )
        if not isinstance(result, Command):
            return None
        if result.goto or result.graph:
            raise InvalidUpdateError(f"{author} cannot go elsewhere. Leave out goto and graph.")
        writes = as_mapping(from_pairs(result.update)) or {}
        if undeclared := writes.keys() - {*member.shared, MESSAGES}:
            raise InvalidUpdateError(
                f"{author} wrote {sorted(undeclared)}. "
                f"Declare each such key in the Shared of {member.name!r}."
            )
        shared.values_after(member, step.runtime.graph_calls[-1].plan, step.state, writes)
        return result.update

    # As the host of that call

    async def why_absent(self, runtime: TaskRuntime, name: str) -> str | None:
        """Return why a call that has begun may not go on: its handoff has been disabled since."""
        is_on = await TeamSwitches(self._step, runtime).allows(name)
        return None if is_on else "It is no longer available."

    def context(self, runtime: TaskRuntime, tool: Tool) -> ToolContext[Any]:
        """Return a context like that of the agent's tools."""
        runtime.seen = self._step.state
        scratch = self._step.scratch.value
        copy = freeze(scratch, _READ_ONLY) if tool.read_only else isolate(scratch)
        return call_context(self._step, runtime, copy)

    def heard(self, tool: str) -> int:
        """Return the `seq` up to which the model has been told of late results and settlements."""
        return late_results.notified_up_to(self._step)

    def concurrency_limit(self) -> AbstractAsyncContextManager[Any] | None:
        """Return room for one call under the limits on concurrency, if there are any."""
        budgets = self._step.budgets
        return budgets.concurrency_limit() if budgets.gates else None

    def save(self, runtime: TaskRuntime, tool: Tool, ctx: ToolContext[Any]) -> None:
        """Make the finished call's copy of the scratch the agent's own."""
        if not tool.read_only:
            key = _scratch_key(self._step, self._call_id)
            self._step.scratch.save_call(runtime, ctx.scratch, key)


@lru_cache(maxsize=256)
def _as_tool(name: str, idempotent: bool, read_only: bool, receipt: str | None) -> Tool:
    """Return `Then.call` as a tool. Reading its parameters takes longer than a whole turn."""
    return Tool(
        Then.call,
        name=name,
        description="",
        idempotent=idempotent,
        read_only=read_only,
        receipt=receipt,
    )


def _without_transfer(thread: ThreadReader, name: str) -> list[Effect]:
    """Return the calls of a `then` that may have taken effect, and have led to no transfer.

    They are those that the last transfer recorded as left, and those that have begun since.
    """
    last = next(thread.latest(records.THEN_USED, name=name), None)
    left = last.part("left") if last else []
    since = thread.recorded(TOOL.start, after=last.seq if last else 0, name=name)
    keys = dict.fromkeys([*left, *(start.key or "" for start in since)])
    calls = (Effect(thread, TOOL, key) for key in keys)
    # One that was settled as having had no effect may yet get a late result.
    return [each for each in calls if each.end is not End.DECLINED or each.settlement]


async def _has_begun(branch: TaskRuntime) -> bool:
    return bool(call_in(branch).starts)


def _scratch_key(step: Step, call_id: str) -> str:
    return f"{step.origin[-1]}.{call_id}"


def keep_writes(step: Step, begun: Mapping[str, Effect]) -> None:
    """Add to a step that is being closed the writes of each `then` among these calls."""
    for call_id, effect in begun.items():
        if effect.starts and records.is_then(effect.start):
            step.scratch.restore(step.runtime, _scratch_key(step, call_id))
            command = outcome_of(effect).command
            if command and command.update is not None:
                with suppress(InvalidUpdateError):  # it fitted under the code of its time
                    shared_writes.write(step, command.update)


async def close(member: Member, closing: Closing, runtime: TaskRuntime) -> list[Command[Any]]:
    """Return the writes of a `then` that ran in a supervisor's model node, which is unfinished."""
    if closing.input is None:
        return []
    step = Step(member, closing.state, runtime, closing=True)
    reply, _ = step.transcript.unanswered()
    if reply is None:
        return []
    step.begin_calls(reply)
    after = int(runtime.task.log.checkpoint.call.seq) if runtime.task.log else 0
    keep_writes(step, calls_of(runtime, reply.id, after))
    return [Command(update=step.update | step.scratch.as_update(None)), *step.commands]
