"""Running one tool call, so that it takes effect at most once.

`_Call.run` is the usual path: clear the call (its guardrail, check and approvals), commit its
start, call the tool's function, and record its end. The rest is for a call that the journal knows
from an earlier run. If that run recorded an end, it is the result. If it was cut off after the
start, the call runs again only where that is known to be safe, and is otherwise left open.
"""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from ...core import (
    Attempt,
    Coro,
    Effect,
    End,
    Gate,
    Jumped,
    Paused,
    Stage,
    TaskRuntime,
    ToolCall,
    UnstorableValueError,
    call,
    is_fatal,
    masks,
    tracer,
)
from ..approvals.consent import ChangingPromptError, Cleared, Rejected, has_yes, was_asked
from ..context import ToolContext
from ..definition import Tool
from ..records import CALL, call_in
from .clearing import Answered, Clearing
from .host import Host
from .invoking import Ending, Invocation, failure
from .outcomes import NOT_KEPT, PARTLY, UNKNOWN, Outcome, outcome_of
from .tracing import trace_tool_call

_LONG_TEXT = 50_000
"""A longer result is masked in a worker thread, so that it does not hold up an event loop."""


async def run_call(host: Host, request: ToolCall, runtime: TaskRuntime, in_turn: bool) -> Outcome:
    """Run a call, unless it has an end. `runtime` is a branch that is this call's alone."""
    before = call_in(runtime)
    if before.ending:
        return Outcome.of(before.ending)
    if before.starts and before.key != runtime.key(CALL):  # it began where a fork has left
        before = call_in(runtime, inherited=False)
    runtime.frame.run.check()  # once a cancel has come, nobody is asked about this call
    work = _Call(host, request, runtime, before, in_turn).run()
    if tracer.on:
        work = trace_tool_call(work, request, request.name in host.tools, host.agent)
    return await work


async def ask_early(host: Host, request: ToolCall, runtime: TaskRuntime) -> bool:
    """Ask for the approval of a call that waits for its turn. All else is decided in that turn.

    Return whether it has nothing more to ask until then. A rule that has not asked yet still may.
    """
    tool = host.tools[request.name]
    if tool.approval is False:
        return True
    may_be_off = host.has_switches or tool.enabled is not True
    if may_be_off and await host.why_absent(runtime, tool.name):
        return False  # a call before it may yet enable it
    before = call_in(runtime, inherited=False)
    try:
        clearing = _Call(host, request, runtime, before, in_turn=True).clearing(tool)
        await clearing.clear(in_turn=False, early=True)
    except Exception as error:
        if is_fatal(error):
            raise
        return isinstance(error, Rejected)
    return was_asked(runtime)


class _Call:
    """One call that has no end yet. `before` is what the journal says of it."""

    def __init__(
        self, host: Host, request: ToolCall, runtime: TaskRuntime, before: Effect, in_turn: bool
    ) -> None:
        self._host = host
        self._request = request
        self._runtime = runtime
        self._before = before
        self._in_turn = in_turn
        self._tool = host.tools.get(request.name)
        self._ctx: ToolContext[Any] | None = None
        self._clearing: Clearing | None = None  # unless the journal had its answer
        self._had_yes = False  # if it is refused before its answers are replayed

        is_read_only = self._tool is not None and self._tool.read_only
        if before.starts:
            name = before.name
            is_read_only = is_read_only and before.is_read_only
        else:
            # A name that a model made up is content, and stays out of the entry's header.
            name = self._tool.name if self._tool else ""
        self._attempt = Attempt(runtime, before, name, is_read_only)

    def run(self) -> Coro[Outcome]:
        """Return the work that clears and runs the call, or refuses it, and records its end."""
        tool = self._tool
        if self._before.stage is Stage.CUT_OFF and not self._may_go_on():
            return self._end(*self._as_it_was_left())
        if tool is None:
            return self._refuse_unknown()
        room = self._host.concurrency_limit()
        if room or tool.unique:
            return self._wait_and_run(tool, room or nullcontext())
        return self._clear_and_run(tool)

    async def _wait_and_run(self, tool: Tool, room: AbstractAsyncContextManager[Any]) -> Outcome:
        async with room, self._only_one(tool):
            return await self._clear_and_run(tool)

    async def _refuse_unknown(self) -> Outcome:
        why = await self._host.why_absent(self._runtime, self._request.name)
        assert why
        return await self._end_absent(why)

    async def _end_absent(self, why: str) -> Outcome:
        """End a call whose tool is gone or off. What an earlier attempt has left open stays so."""
        if self._before.stage is Stage.CUT_OFF and not self._before.is_read_only:
            return await self._end(*self._as_it_was_left())
        self._had_yes = has_yes(self._runtime)
        return await self._end(*self._not_run(Outcome("refused", why)))

    async def _clear_and_run(self, tool: Tool) -> Outcome:
        may_be_off = self._host.has_switches or tool.enabled is not True
        if may_be_off and (why := await self._host.why_absent(self._runtime, tool.name)):
            return await self._end_absent(why)
        self._clearing = self.clearing(tool)
        try:
            cleared = await self._clearing.clear(in_turn=self._in_turn)
            if not self._before.starts:
                self._host.admit()
        except Answered as answered:
            self._clearing = None
            return await self._end(*self._not_run(answered.outcome))
        except Exception as error:
            if is_fatal(error):
                raise
            refusal = self._host.word_error(self._request, error, failure(error, "refused"))
            outcome = await self._end(*self._not_run(refusal))
            if isinstance(error, ChangingPromptError):
                raise
            return outcome
        return await self._attempt.run(partial(self._execute, tool, cleared))

    def _may_go_on(self) -> bool:
        """Whether a call that was cut off runs again. Its code must allow that, then and now."""
        before = self._before
        tool = self._tool
        if tool is None or before.late or before.settlement:
            return False
        was_safe = before.is_read_only or bool(before.start.get("idempotent"))
        is_safe = tool.read_only or tool.idempotent
        return was_safe and is_safe

    def _as_it_was_left(self) -> Ending:
        """End a call that was cut off, and does not run again, by what has been learned since."""
        before = self._before
        if before.late and not before.settlement:  # it ends in its place, and its writes with it
            return Ending(before.end, Outcome.of(before.late))
        outcome = outcome_of(before) if before.settlement else Outcome("unknown", UNKNOWN)
        if asked := before.start.get("asked"):
            edit = self._host.describe_edit(asked, before.start.get("arguments"))
            outcome.text = edit + outcome.text
        return Ending(before.end, outcome)

    def _not_run(self, outcome: Outcome) -> Ending:
        """End a call that was refused. An earlier attempt at it may have done something."""
        end = self._attempt.with_its_past(End.DECLINED) if self._before.starts else End.DECLINED
        if end.is_open and outcome.status != "ended":
            doubt = UNKNOWN if self._before.doubt else PARTLY
            outcome = replace(outcome, status="unknown", text=f"{outcome.text} {doubt}")
        return Ending(end, outcome)

    def _only_one(self, tool: Tool) -> AbstractAsyncContextManager[Any]:
        """Return what makes the calls of a `unique` tool wait for each other, across tasks too."""
        if not tool.unique:
            return nullcontext()
        around = [each.about.get("tool") for each in self._runtime.lineage()][1:]
        depth = around.count(tool.name)  # a call inside another cannot wait for that one
        gate: Gate = self._runtime.graph_calls[0].locals.setdefault(
            f"unique {tool.name} {depth}", Gate()
        )
        return gate

    def clearing(self, tool: Tool) -> Clearing:
        """Give the call its context, and return what clears it."""
        self._runtime.name = tool.name
        self._runtime.about = {"agent": self._host.agent, "tool": tool.name}
        ctx = self._host.context(self._runtime, tool)
        ctx.tool_call_id = self._request.id
        ctx.idempotency_key = self._attempt.id
        self._ctx = ctx
        return Clearing(self._host, self._request, self._runtime, self._before, ctx)

    async def _execute(self, tool: Tool, cleared: Cleared) -> Outcome:
        """Record the start, call the tool's function, and record the end."""
        attempt = self._attempt
        arguments = cleared.arguments
        ctx = self._ctx
        assert ctx
        if cleared.repeats:  # a provider can then tell that it has seen this call
            attempt.id = cleared.repeats
            ctx.idempotency_key = cleared.repeats
        content = {
            "agent": self._host.agent,
            "call": self._request.id,
            "origin": list(self._host.origin),
            "arguments": arguments.shown,
        }
        if arguments.asked is not None:
            content["asked"] = arguments.asked
        if isinstance(tool.receipt, str):  # it holds even if the call is settled, with no result
            content["receipt"] = tool.receipt
        await attempt.begin(content, idempotent=tool.idempotent, actor=ctx.approved_by)
        attempt.enclose(self._runtime)
        invocation = Invocation(self._host, self._request, self._runtime, attempt, ctx, arguments)
        try:
            end, outcome = await invocation.run()
        except (Paused, Jumped) as cause:
            attempt.record_unwinding(cause)
            raise
        if arguments.asked is not None and outcome.status != "ended":
            edit = self._host.describe_edit(arguments.asked, arguments.shown)
            outcome.text = edit + outcome.text
        await self._end(end, outcome)
        if outcome.error and is_fatal(outcome.error):
            raise outcome.error
        return outcome

    async def _end(self, end: End, outcome: Outcome) -> Outcome:
        """Record how the call ended, with its changes to scratch, and return its outcome."""
        outcome.in_turn = self._in_turn
        if masks.get():
            if len(outcome.text) > _LONG_TEXT:
                await call(outcome.mask)
            else:
                outcome.mask()
        # A repeat is the same effect, and makes its changes anew.
        is_idempotent = self._tool is not None and self._tool.idempotent
        is_to_repeat = end is End.UNKNOWN or (end is End.FAILED and is_idempotent)
        ctx_to_save = None if is_to_repeat else self._ctx
        try:
            await self._record(end, outcome, ctx_to_save)
        except UnstorableValueError as error:
            if end is End.DONE:
                end = End.FAILED
                outcome = replace(NOT_KEPT, error=error)
            await self._record(end, outcome, None)
            raise
        if not self._host.alone:
            await self._runtime.commit()
        return outcome

    async def _record(self, end: End, outcome: Outcome, ctx: ToolContext[Any] | None) -> None:
        host = self._host
        content = outcome.content()
        if not self._attempt.has_begun:  # there is no start to say what was asked
            content |= {"agent": host.agent, "request": self._request, "origin": list(host.origin)}
        was_approved = self._clearing.was_approved if self._clearing else self._had_yes
        if end is End.DECLINED and was_approved:
            content["approved"] = True

        seq = await self._attempt.finish(end, content, partial(self._tidy, ctx))
        if outcome.error:
            self._runtime.log_failure(outcome.error, seq=seq)

    def _tidy(self, ctx: ToolContext[Any] | None) -> None:
        """Record what goes with the end: the changes in `ctx`, and that no pause waits any more."""
        if self._tool and ctx:
            self._host.save(self._runtime, self._tool, ctx)
        self._runtime.drop_pauses()
