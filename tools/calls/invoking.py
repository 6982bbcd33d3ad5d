"""Calling a tool's function, and wording its result or its error for the model."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...core import (
    Attempt,
    Command,
    End,
    InvalidInputError,
    InvalidUpdateError,
    Paused,
    TaskRuntime,
    ToolCall,
    UnstorableValueError,
    call,
    check_total_size,
    describe_part,
    ends,
    get_config,
    get_runtime,
    isolate,
    masking,
    masks,
)
from ..adapted import AdaptedTool
from ..approvals.consent import Rejected
from ..arguments import Arguments
from ..context import ToolContext
from ..definition import Tool
from ..errors import EndTurn, ErrorResult, MCPServerError, ToolError
from ..results.lazy import acall_and_draw, call_and_draw
from ..results.mcp_result import MCPResult
from ..results.text import as_shown
from ..schema.injection import Source
from .host import Host
from .outcomes import NOT_KEPT, PARTLY, SAFE, UNKNOWN, Outcome
from .timeouts import TimedOut, within

Around = Callable[[Tool, Callable[[], Any]], Callable[[], Any]]
around_calls: ContextVar[Around | None] = ContextVar("handoffgraph_around_calls", default=None)
"""Wraps the function of each tool call, for a test that adds faults."""


class _SeveralCommands(InvalidUpdateError):
    """A tool returned more than one `Command`."""

    fatal = True  # the turn must not go on without the tool's writes


class Ending(NamedTuple):
    """How a call ended, and what its model is told."""

    end: End
    outcome: Outcome


class Invocation:
    """One run of a tool's function, under an attempt that has begun."""

    def __init__(
        self,
        host: Host,
        request: ToolCall,
        runtime: TaskRuntime,
        attempt: Attempt,
        ctx: ToolContext[Any],
        arguments: Arguments,
    ) -> None:
        self._host = host
        self._request = request
        self._runtime = runtime
        self._attempt = attempt
        self._ctx = ctx
        self._arguments = arguments
        self._values = arguments.values
        self._tool = host.tools[request.name]
        self._masks = masks.get()

    async def run(self) -> Ending:
        """Call the function, and return how that ended. A pause or a jump passes through."""
        if isinstance(self._tool, AdaptedTool):
            fn = self._tool.bind(self._host, self._ctx, self._arguments)
        else:
            fn = _bind(self._tool, self._values, self._ctx)
        if around := around_calls.get():
            fn = around(self._tool, fn)
        seconds = self._seconds()
        is_safe = self._tool.idempotent or self._tool.read_only
        try:
            if seconds is None:
                result = await call(fn)
            else:
                result = await within(seconds, fn, self._late, stop=is_safe)
        except TimedOut:
            self._runtime.given_up = is_safe  # no effect of its own may start beside a repeat
            self._runtime.time_out(self._attempt.key)
            return self._unknown(f"The call timed out after {seconds:.3g} s.")
        except Exception as error:
            return await self._failed(error)
        except BaseExceptionGroup as group:  # a TaskGroup wraps a pause
            paused, others = group.split(Paused)
            if paused and not others:
                raise Paused from None
            if isinstance(others, Exception):
                return await self._failed(others)
            raise
        ending = await self._returned(result)
        self._end_turn_if_answer(ending.outcome)
        return await self._with_receipt(ending, result) if self._tool.receipt else ending

    def _end_turn_if_answer(self, outcome: Outcome) -> None:
        """Make a text its agent's answer, if its tool says so. Other results go to the model."""
        if not (isinstance(self._tool, AdaptedTool) and self._tool.is_the_answer):
            return
        is_text = outcome.status == "ok" and not (outcome.command or outcome.parts)
        if is_text and self._host.agent:
            outcome.status = "ended"
            outcome.ran = True

    async def _with_receipt(self, ending: Ending, result: Any) -> Ending:
        """Add to the ending of a call that is done what its tool tells a customer of it."""
        if ending.end is End.DONE and self._tool.receipt:
            from .receipts import receipt_of  # most tools have none

            if type(result) is Outcome:
                result = result.text
            ending.outcome.receipt = await receipt_of(self._tool, self._ctx, self._values, result)
        return ending

    def _seconds(self) -> float | None:
        """Return how long to wait for the call: its own timeout, or less under a time limit."""
        left = self._runtime.seconds_left()
        if left is None:
            return self._tool.timeout
        allowed = left if self._tool.read_only else left + ends.PATIENCE
        return allowed if self._tool.timeout is None else min(allowed, self._tool.timeout)

    def _unknown(self, why: str, error: BaseException | None = None) -> Ending:
        advice = SAFE if self._attempt.so_far().is_repeatable else UNKNOWN
        return Ending(End.UNKNOWN, Outcome("unknown", f"{why} {advice}".strip(), error=error))

    async def _failed(self, error: BaseException) -> Ending:
        """Return how the call has ended, now that its function has raised."""
        end = self._end_after(error)
        if isinstance(error, EndTurn):
            return await self._with_receipt(Ending(end, failure(error, "ended")), error.text)
        if isinstance(error, ErrorResult):
            _, outcome = await self._returned(error.result)
            if outcome.status == "ok":
                outcome.status = "error"
            return Ending(end, outcome)
        outcome = self._host.word_error(self._request, error, failure(error, "error"))
        if self._tool.read_only:
            return Ending(end, outcome)
        if end is End.UNKNOWN:
            return self._unknown(outcome.text, outcome.error)
        if end is End.FAILED and isinstance(error, ToolError):
            outcome.text = f"{outcome.text} {PARTLY}"
        return Ending(end, outcome)

    def _end_after(self, error: BaseException) -> End:
        attempt = self._attempt
        if isinstance(error, EndTurn):  # on its own it is a result, and else it words an error
            cause = attempt.cause_of(error)
            return attempt.end_of(cause) if cause else End.DONE
        if isinstance(error, MCPServerError) and error.raised_by is self._tool.fn:  # never sent
            return attempt.with_its_past(End.DECLINED)
        return attempt.end_of(error)

    async def _returned(self, result: Any) -> Ending:
        """Pass a result through the host's guardrail, and turn it into text or a command."""
        try:
            shown = await self._host.after(self._ctx, self._tool.name, self._values, result)
        except Exception as error:
            outcome = failure(error, "error")
            if outcome.status == "ended":
                outcome.ran = True
            else:
                outcome.text = f"The tool ran, but its result is withheld. {outcome.text}"
            return Ending(End.DONE, outcome)
        try:
            outcome = _success(self._runtime, shown)
        except Exception as error:  # a model that is told of an error may well ask again
            text = f"The tool ran, but its result cannot be shown ({type(error).__name__})."
            return Ending(End.FAILED, Outcome("error", text, error=error))
        if outcome.command:
            with suppress(InvalidInputError):  # the write of what is no message is refused later
                outcome = self._host.take_answer(self._request, outcome)
        if outcome.parts and not all(map(self._host.can_show, outcome.parts)):
            return Ending(End.FAILED, self._without_unshown(outcome))
        return Ending(End.DONE, outcome)

    def _without_unshown(self, outcome: Outcome) -> Outcome:
        """Return the error for a result with a part that the model cannot take, with the rest."""
        parts = tuple(filter(self._host.can_show, outcome.parts))
        unshown = tuple(part for part in outcome.parts if part not in parts)
        named = " and the ".join(map(describe_part, unshown))
        text = f"The tool ran, but you cannot be shown the {named} in its result."
        if outcome.text:
            text += f" The rest of it:\n{outcome.text}"
        return replace(outcome, status="error", text=text, parts=parts, unshown=unshown)

    async def _late(self, result: Any, error: BaseException | None) -> None:
        """Record the result or the error of a function that has outlived its timeout."""
        if error and not isinstance(error, Exception):
            return  # it stopped at a pause or a jump, so no more is known than at its timeout

        async def judge(_: TaskRuntime) -> Ending:
            if error:
                return await self._failed(error)
            return await self._with_receipt(await self._returned(result), result)

        with masking(self._masks):  # it is called back from outside the run
            await self._record_late(*await self._runtime.branch("late", judge))

    async def _record_late(self, end: End, outcome: Outcome) -> None:
        outcome.mask()
        try:
            await self._attempt.finish_late(end, outcome.content())
        except UnstorableValueError as refusal:
            await self._attempt.finish_late(End.FAILED, replace(NOT_KEPT, error=refusal).content())


def _bind(tool: Tool, values: dict[str, Any], ctx: ToolContext[Any]) -> Callable[[], Any]:
    """Return the call of a tool's function, with the model's arguments and the framework's.

    The call also draws a lazy result, on the thread or the loop where the function ran.
    """
    given = {name: _inject(source, ctx) for name, source in tool.parameters.injected.items()}
    run = acall_and_draw if tool.is_async else call_and_draw
    return partial(run, partial(tool.fn, **values, **given))


def _inject(source: Source, ctx: ToolContext[Any]) -> Any:
    if source == "ctx":
        return ctx
    if source == "config":
        return get_config()
    return get_runtime()


def _success(runtime: TaskRuntime, result: Any) -> Outcome:
    if type(result) is str:
        return Outcome("ok", result)
    if type(result) is Outcome:  # from an `AdaptedTool`
        return result
    if isinstance(result, list | tuple) and any(isinstance(each, Command) for each in result):
        if len(result) > 1:
            raise _SeveralCommands("A tool returned a list with a Command. Return one Command.")
        [result] = result
    if isinstance(result, Command):
        return Outcome("ok", "Done.", isolate(runtime.as_writes(result)))
    text, parts = as_shown(result)
    if parts:
        check_total_size(parts)
    structured = result.structured if isinstance(result, MCPResult) else None
    return Outcome("ok", text, parts=parts, structured=structured)


def failure(error: BaseException, status: str) -> Outcome:
    """Return what the model is told of an error, with `status` unless the error implies another.

    Only a ToolError is written for the model. The text of any other error may hold secrets.
    """
    if isinstance(error, EndTurn):
        return Outcome("ended", error.text)
    if isinstance(error, Rejected):
        return Outcome("rejected", str(error))
    if isinstance(error, ToolError):
        return Outcome(status, str(error))
    return Outcome(status, f"The call failed with {type(error).__name__}.", error=error)
