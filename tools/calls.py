"""Running one tool call: clearing it, running it under the effect protocol, and wording its end."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..core import (
    Attempt,
    Command,
    Effect,
    End,
    Gate,
    InvalidInputError,
    InvalidUpdateError,
    Jumped,
    Paused,
    Runtime,
    Stage,
    ToolCall,
    UnstorableValueError,
    call,
    effects,
    ends,
    is_fatal,
    isolate,
    tracer,
)
from . import earlier
from .arguments import Arguments, parse, restore, revise
from .consent import ChangingPromptError, Cleared, Consent, Rejected, Rules, was_asked
from .context import ToolContext
from .errors import EndTurn, ErrorResult, MCPServerError, ToolError
from .host import Host
from .outcomes import NOT_KEPT, PARTLY, SAFE, UNKNOWN, Outcome, outcome_of, take_answer, tell
from .results import as_text
from .surroundings import has_tool
from .timeouts import TimedOut, within
from .tool import Tool

CALL = "call"
"""The label of a call's key."""

Around = Callable[[Tool, Callable[[], Any]], Callable[[], Any]]
around_calls: ContextVar[Around | None] = ContextVar("handoffgraph_around_calls", default=None)
"""Wraps the function of each tool call, for a test that adds faults."""


class _SeveralCommands(InvalidUpdateError):
    fatal = True  # or the turn would go on without the tool's writes


class _Answered(Exception):
    """The call is not to run, since this says what it would."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class _Ending(NamedTuple):
    end: End
    outcome: Outcome


def ended(runtime: Runtime[Any]) -> Outcome | None:
    """Return the outcome of the call in this branch, if it has one."""
    ending = runtime.effect(effects.TOOL, CALL).ending
    return Outcome.of(ending) if ending else None


def calls_of(runtime: Runtime[Any], reply_id: str | None, after: int) -> dict[str, Effect]:
    """Return a reply's calls that began or were refused past entry `after`, by the model's ids."""
    thread, found = runtime.thread, {}
    for kind in (effects.TOOL.start, effects.TOOL.end):
        for record in thread.recorded(kind, after=after):
            if record.get("origin", [])[-1:] == [reply_id]:
                id = record.get("call") or record.part("request").id
                found[id] = Effect(thread, effects.TOOL, record.key or "", runtime.frame.codec)
    return found


async def run_call(host: Host, request: ToolCall, runtime: Runtime[Any], in_turn: bool) -> Outcome:
    """Run a call, unless it has an end. `runtime` is a branch that is this call's alone."""
    before = runtime.effect(effects.TOOL, CALL)
    if before.ending:
        return Outcome.of(before.ending)
    if before.key != runtime.key(CALL):  # it began on the branch that a fork has left
        before = runtime.effect(effects.TOOL, CALL, inherited=False)
    work = _Call(host, request, runtime, before, in_turn).run()
    if tracer.on:
        work = tracer.tool(work, request, request.name in host.tools, host.agent)
    return await work


async def ask_early(host: Host, request: ToolCall, runtime: Runtime[Any]) -> None:
    """Ask for the approval of a call that waits for its turn. All else is decided in that turn."""
    tool = host.tools[request.name]
    if not tool.approval:
        return
    before = runtime.effect(effects.TOOL, CALL, inherited=False)
    try:
        await _Call(host, request, runtime, before, in_turn=True).clear(tool, early=True)
    except Exception as error:
        if is_fatal(error):
            raise


class _Call:
    def __init__(
        self, host: Host, request: ToolCall, runtime: Runtime[Any], before: Effect, in_turn: bool
    ) -> None:
        self._host, self._request, self._runtime = host, request, runtime
        self._before, self._in_turn = before, in_turn
        self._tool = tool = host.tools.get(request.name)
        # A name that a model made up is content, and stays out of the entry's header.
        name = before.name if before.starts else tool.name if tool else ""
        was_read_only = not before.starts or before.is_read_only
        self._attempt = Attempt(
            runtime, before, name, bool(tool and tool.read_only and was_read_only)
        )
        self._ctx: ToolContext[Any] | None = None
        self._is_guarded = False

    async def run(self) -> Outcome:
        tool = self._tool
        if self._before.stage is Stage.CUT_OFF and not self._may_go_on():
            return await self._end(self._as_it_was_left())
        if tool is None:
            text = f"There is no tool {self._request.name!r}. The tools are {self._host.names()}."
            return await self._end(self._not_run(Outcome("refused", text)))
        async with self._host.slot(), self._only_one(tool):
            try:
                cleared = await self.clear(tool)
                if not self._before.starts:
                    self._host.admit()
            except _Answered as answered:
                return await self._end(self._not_run(answered.outcome))
            except Exception as error:
                if is_fatal(error):
                    raise
                outcome = await self._end(self._not_run(_failure(error, "refused")))
                if isinstance(error, ChangingPromptError):
                    raise
                return outcome
            return await self._attempt.run(partial(self._execute, tool, cleared))

    def _may_go_on(self) -> bool:
        """Whether a call that was cut off runs again. Its code must allow that, then and now."""
        before, tool = self._before, self._tool
        if tool is None or before.late or before.settlement:
            return False
        was_safe = before.is_read_only or before.start.get("idempotent")
        return was_safe and (tool.read_only or tool.idempotent)

    def _as_it_was_left(self) -> _Ending:
        before = self._before
        if before.late and not before.settlement:  # it ends in its place, and its writes with it
            return _Ending(before.end, Outcome.of(before.late))
        outcome = outcome_of(before) if before.settlement else Outcome("unknown", UNKNOWN)
        if asked := before.start.get("asked"):
            outcome.text = self._host.edited(asked, before.start.get("arguments")) + outcome.text
        return _Ending(before.end, outcome)

    def _not_run(self, outcome: Outcome) -> _Ending:
        """End a call that was refused. An earlier attempt at it may have done something."""
        end = self._attempt.with_its_past(End.DECLINED) if self._before.starts else End.DECLINED
        if end.is_open and outcome.status != "ended":
            doubt = UNKNOWN if self._before.doubt else PARTLY
            outcome = replace(outcome, status="unknown", text=f"{outcome.text} {doubt}")
        return _Ending(end, outcome)

    def _only_one(self, tool: Tool) -> AbstractAsyncContextManager[Any]:
        """Calls of a `unique` tool wait for each other, also across parallel tasks."""
        if not tool.unique:
            return nullcontext()
        around = [each.about.get("tool") for each in self._runtime.lineage()][1:]
        depth = around.count(tool.name)  # a call inside another cannot wait for that one
        gate: Gate = self._runtime.calls[0].locals.setdefault(f"unique {tool.name} {depth}", Gate())
        return gate

    # Before it runs

    async def clear(self, tool: Tool, early: bool = False) -> Cleared:
        runtime, starts = self._runtime, self._before.starts
        runtime.about = {"agent": self._host.agent, "tool": tool.name}
        self._ctx = ctx = self._host.context(runtime, tool)
        ctx.tool_call_id, ctx.idempotency_key = self._request.id, self._attempt.id

        guard = partial(self._guard, tool, ctx)
        text, arguments = self._request.arguments, None
        if not was_asked(runtime):
            arguments = await guard(parse(tool, text))
            if starts:  # every attempt at one call gets the same defaults
                arguments = restore(tool, arguments.text, starts[-1].get("arguments"))
        rules = Rules(guard, partial(self._vet, tool), partial(self._is_own, tool))
        consent = Consent(runtime, tool, ctx, rules, has_begun=bool(starts), early=early)
        cleared = await consent.obtain(arguments, text)
        if self._in_turn and not (early or self._is_guarded):
            with runtime.rehearsal():
                await self._guard_again(tool, ctx, cleared.arguments)
        return cleared

    async def _guard(self, tool: Tool, ctx: ToolContext[Any], given: Arguments) -> Arguments:
        self._is_guarded = True
        changed = await self._host.before(ctx, tool.name, given.values)
        return given if changed is None else revise(tool, given.text, given.shown, changed)

    async def _guard_again(self, tool: Tool, ctx: ToolContext[Any], approved: Arguments) -> None:
        """The guardrail saw the state before the pause, and its changes to scratch were dropped.

        What was approved stands, so all that it can do now is refuse.
        """
        if approved.asked is not None:  # an operator's edit is counted, but is not its to refuse
            with suppress(ToolError):
                await self._guard(tool, ctx, approved)
            return
        sent = parse(tool, self._request.arguments)
        again = await self._guard(tool, ctx, sent)
        left_alone = [key for key, value in sent.shown.items() if approved.shown.get(key) == value]
        if any(again.shown.get(key) != sent.shown[key] for key in left_alone):
            raise ToolError(
                "This call did not run: its arguments are no longer allowed as they are."
            )

    def _is_own(self, tool: Tool, effect: Effect) -> bool:
        agent = effect.start.get("agent")
        return agent == self._host.agent or has_tool(self._runtime, agent, tool)

    async def _vet(self, tool: Tool, arguments: Arguments) -> None:
        """Stop a call whose work has been done, though its model could not know that."""
        if tool.read_only or self._before.stage is Stage.CUT_OFF:
            return
        is_own = partial(self._is_own, tool)
        if tool.unique and (first := earlier.done_before(self._runtime, tool, arguments, is_own)):
            raise _Answered(await self._as_twin(tool, arguments, first))
        news = [
            each for each in effects.news(self._runtime.thread) if each.effect.counts_for(tool.name)
        ]
        unheard = [each for each in news if each.record.seq > self._host.heard(tool.name)]
        if any(each.end is End.DONE for each in unheard):
            self._host.told(tool.name, unheard[-1].record.seq)
            told = " ".join(tell(each, self._host.agent) for each in unheard)
            text = f"This call did not run. {told} Ask again only if more is still to be done."
            raise _Answered(Outcome("refused", text))

    async def _as_twin(self, tool: Tool, arguments: Arguments, first: Effect) -> Outcome:
        """Return the first call's result. Another agent's passes this one's guardrail too."""
        result = outcome_of(first).for_model().text
        if self._ctx and first.start.get("agent") != self._host.agent:
            result = as_text(await self._host.after(self._ctx, tool.name, arguments.values, result))
        told = f"This call did not run: one with the same {', '.join(tool.unique)} was done."
        return Outcome("ok", f"[{told} This is its result.]\n{result}")

    # Running

    async def _execute(self, tool: Tool, cleared: Cleared) -> Outcome:
        attempt, ctx, arguments = self._attempt, self._ctx, cleared.arguments
        assert ctx
        if cleared.repeats:  # a provider can then tell that it has seen this call
            attempt.id = ctx.idempotency_key = cleared.repeats
        content = {
            "agent": self._host.agent,
            "call": self._request.id,
            "origin": list(self._host.origin),
            "arguments": arguments.shown,
        }
        if arguments.asked is not None:
            content["asked"] = arguments.asked
        await attempt.begin(content, idempotent=tool.idempotent, actor=ctx.approved_by)
        attempt.enclose(self._runtime)
        try:
            end, outcome = await self._invoke(tool, ctx, arguments.values)
        except Paused:
            attempt.pause()
            raise
        except Jumped:
            attempt.leave()
            raise
        if arguments.asked is not None and outcome.status != "ended":
            outcome.text = self._host.edited(arguments.asked, arguments.shown) + outcome.text
        await self._end(_Ending(end, outcome))
        if outcome.error and is_fatal(outcome.error):
            raise outcome.error
        return outcome

    async def _invoke(self, tool: Tool, ctx: ToolContext[Any], values: dict[str, Any]) -> _Ending:
        fn = tool.bind(values, ctx)
        if around := around_calls.get():
            fn = around(tool, fn)
        seconds = self._seconds(tool)
        is_safe = tool.idempotent or tool.read_only
        try:
            if seconds is None:
                result = await call(fn)
            else:
                late = partial(self._late, tool, ctx, values)
                result = await within(seconds, fn, late, stop=is_safe)
        except TimedOut:
            self._ctx = None  # its thread goes on with that, so what it has changed is dropped
            self._runtime.given_up = is_safe  # no effect of its own may start beside a repeat
            return self._unknown(f"The call timed out after {seconds:.3g} s.")
        except Exception as error:
            return await self._failed(tool, ctx, values, error)
        except BaseExceptionGroup as group:  # a TaskGroup wraps a pause
            paused, others = group.split(Paused)
            if paused and not others:
                raise Paused from None
            if isinstance(others, Exception):
                return await self._failed(tool, ctx, values, others)
            raise
        return await self._returned(tool, ctx, values, result)

    def _seconds(self, tool: Tool) -> float | None:
        """Return how long to wait for the call: its own timeout, or less under a time limit."""
        left = self._runtime.seconds_left()
        if left is None:
            return tool.timeout
        allowed = left if tool.read_only else left + ends.PATIENCE
        return allowed if tool.timeout is None else min(allowed, tool.timeout)

    def _unknown(self, why: str, error: BaseException | None = None) -> _Ending:
        advice = SAFE if self._attempt.so_far().is_repeatable else UNKNOWN
        return _Ending(End.UNKNOWN, Outcome("unknown", f"{why} {advice}".strip(), error=error))

    async def _failed(
        self, tool: Tool, ctx: ToolContext[Any], values: dict[str, Any], error: BaseException
    ) -> _Ending:
        if isinstance(error, EndTurn):  # on its own it is a result, and else it words an error
            cause = self._attempt.cause_of(error)
            return _Ending(self._attempt.end_of(cause) if cause else End.DONE, _failure(error, ""))
        is_unsent = isinstance(error, MCPServerError) and error.raised_by is tool.fn
        attempt = self._attempt
        end = attempt.with_its_past(End.DECLINED) if is_unsent else attempt.end_of(error)
        if isinstance(error, ErrorResult):
            _, outcome = await self._returned(tool, ctx, values, str(error))
            return _Ending(
                end, replace(outcome, status="error") if outcome.status == "ok" else outcome
            )
        outcome = _failure(error, "error")
        if tool.read_only:
            return _Ending(end, outcome)
        if end is End.UNKNOWN:
            return self._unknown(outcome.text, outcome.error)
        if end is End.FAILED and isinstance(error, ToolError):
            outcome.text = f"{outcome.text} {PARTLY}"
        return _Ending(end, outcome)

    async def _returned(
        self, tool: Tool, ctx: ToolContext[Any], values: dict[str, Any], result: Any
    ) -> _Ending:
        try:
            shown = await self._host.after(ctx, tool.name, values, result)
        except Exception as error:
            outcome = _failure(error, "error")
            if outcome.status == "ended":
                outcome.ran = True
            else:
                outcome.text = f"The tool ran, but its result is withheld. {outcome.text}"
            return _Ending(End.DONE, outcome)
        try:
            outcome = _success(self._runtime, shown)
        except Exception as error:  # a model that is told of an error may well ask again
            text = f"The tool ran, but its result cannot be shown ({type(error).__name__})."
            return _Ending(End.FAILED, Outcome("error", text, error=error))
        with suppress(InvalidInputError):  # the write of what is no message is refused later
            outcome = take_answer(self._request, outcome, self._host.messages_key)
        return _Ending(End.DONE, outcome)

    # Its end

    async def _end(self, ending: _Ending) -> Outcome:
        end, outcome = ending
        outcome.in_turn = self._in_turn
        # A repeat is the same effect, and makes its changes anew.
        is_idempotent = self._tool and self._tool.idempotent
        is_to_repeat = end is End.UNKNOWN or (end is End.FAILED and is_idempotent)
        try:
            await self._record(end, outcome, None if is_to_repeat else self._ctx)
        except UnstorableValueError as error:
            if end is End.DONE:
                end, outcome = End.FAILED, replace(NOT_KEPT, error=error)
            await self._record(end, outcome, None)
            raise
        if not self._host.alone:
            await self._runtime.commit()
        return outcome

    async def _record(self, end: End, outcome: Outcome, ctx: ToolContext[Any] | None) -> None:
        host, tool, content = self._host, self._tool, outcome.content()
        if not self._attempt.has_begun:  # there is no start to say what was asked
            content |= {"agent": host.agent, "request": self._request, "origin": list(host.origin)}
        save = partial(host.save, self._runtime, tool, ctx) if tool and ctx else None
        seq = await self._attempt.finish(end, content, save)
        if outcome.error:
            self._runtime.log_failure(outcome.error, seq=seq)

    async def _late(
        self,
        tool: Tool,
        ctx: ToolContext[Any],
        values: dict[str, Any],
        result: Any,
        error: BaseException | None,
    ) -> None:
        if error and not isinstance(error, Exception):
            return  # it stopped at a pause or a jump, so no more is known than at its timeout

        async def judge(_: Runtime[Any]) -> _Ending:
            if error:
                return await self._failed(tool, ctx, values, error)
            return await self._returned(tool, ctx, values, result)

        end, outcome = await self._runtime.branch("late", judge)
        try:
            await self._attempt.finish_late(end, outcome.content())
        except UnstorableValueError as refusal:
            await self._attempt.finish_late(End.FAILED, replace(NOT_KEPT, error=refusal).content())


def _success(runtime: Runtime[Any], result: Any) -> Outcome:
    if isinstance(result, list | tuple) and any(isinstance(each, Command) for each in result):
        if len(result) > 1:
            raise _SeveralCommands("A tool returned a list with a Command. Return one Command.")
        [result] = result
    if isinstance(result, Command):
        return Outcome("ok", "Done.", isolate(runtime.as_writes(result)))
    return Outcome("ok", as_text(result))


def _failure(error: BaseException, status: str) -> Outcome:
    """Only a ToolError is written for the model. The text of any other error may hold secrets."""
    if isinstance(error, EndTurn):
        return Outcome("ended", error.text)
    if isinstance(error, ToolError):
        return Outcome("rejected" if isinstance(error, Rejected) else status, str(error))
    return Outcome(status, f"The call failed with {type(error).__name__}.", error=error)
