"""Running one tool call, at most once.

Its start is committed before the function runs, and its end straight after. So a call that has an
end is never run again, and one that has only a start was cut off with an unknown outcome.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from ..core import (
    Command,
    InvalidUpdateError,
    Jumped,
    Paused,
    Record,
    Runtime,
    ToolCall,
    UnknownOutcomeError,
    UnstorableValueError,
    call,
    describe,
    is_fatal,
    tracer,
)
from . import approvals
from .approvals import CALL, Rejected
from .arguments import Arguments, parse, restore, revise
from .context import ToolContext
from .errors import EndTurn, ErrorResult, ToolError
from .outcomes import PARTLY, UNKNOWN, Outcome
from .results import as_text
from .timeouts import TimedOut, is_timeout, within
from .tool import Tool

KEY_LIFE = timedelta(hours=24)
"""For how long a repeat of an idempotent call gets the first one's key."""


class _SeveralCommands(InvalidUpdateError):
    fatal = True  # or the turn would go on without the tool's writes


class Host:
    """What the calls of one reply run in. An agent overrides the hooks."""

    agent: str | None = None
    origin: tuple[str, ...] = ()
    """Ids of what led to these calls, outermost first, to find them by if they are cut off."""

    alone = False
    """Whether the step's own commit follows the end of this call, with no other code between."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.tools = tools

    def context(self, runtime: Runtime[Any]) -> ToolContext[Any]:
        raise NotImplementedError

    def names(self) -> list[str]:
        return list(self.tools)

    async def before(self, ctx: ToolContext[Any], name: str, values: dict[str, Any]) -> Any:
        """Return other arguments, or None."""

    async def after(
        self, ctx: ToolContext[Any], name: str, values: dict[str, Any], result: Any
    ) -> Any:
        return result

    def edited(self, asked: dict[str, Any], approved: dict[str, Any]) -> str:
        """What to put before the result of a call that its approver changed."""
        return ""

    def admit(self) -> None:
        """Raise ToolError if no more calls may start."""

    def slot(self) -> AbstractAsyncContextManager[Any]:
        return nullcontext()

    def ending(self, runtime: Runtime[Any]) -> None:
        """Record whatever must be committed with a call's end."""


async def run_call(host: Host, request: ToolCall, runtime: Runtime[Any]) -> Outcome:
    """`runtime` is a branch that is this call's alone."""
    if ended := runtime.recall("tool_end", CALL):
        return Outcome.of(ended)
    work = _Call(host, request, runtime).run()
    if tracer.on:
        work = tracer.tool(work, request, request.name in host.tools, host.agent)
    return await work


class _Call:
    def __init__(self, host: Host, request: ToolCall, runtime: Runtime[Any]) -> None:
        self.host, self.request, self.runtime = host, request, runtime
        self.key, self.tool = runtime.key(CALL), host.tools.get(request.name)
        # A name that a model made up is content, and stays out of the entry's header.
        self.record = partial(
            runtime.record, name=self.tool.name if self.tool else "", key=self.key, now=True
        )

    async def run(self) -> Outcome:
        runtime, tool = self.runtime, self.tool
        starts = runtime.recorded("tool_start", self.key)
        interrupted = len(starts) > len(runtime.recorded("tool_pause", self.key))
        if interrupted and not (tool and tool.idempotent and starts[-1].content["idempotent"]):
            start = starts[-1].content
            edit = self.host.edited(start["asked"], start["arguments"]) if "asked" in start else ""
            return await self._end(Outcome("unknown", edit + UNKNOWN))
        if tool is None:
            text = f"There is no tool {self.request.name!r}. The tools are {self.host.names()}."
            return await self._end(Outcome("refused", text))
        runtime.about = {"agent": self.host.agent, "tool": tool.name}
        try:
            ctx = self.host.context(runtime)
            ctx.tool_call_id, ctx.idempotency_key = self.request.id, self.key
            arguments = await self._clear(tool, ctx, starts)
            if not starts:
                self.host.admit()
        except Exception as error:
            if is_fatal(error):
                raise
            outcome = _failure(error, "refused")
            if starts and outcome.status != "ended" and approvals.had_effects(runtime, self.key):
                outcome.status, outcome.text = "unknown", f"{outcome.text} {PARTLY}"
            return await self._end(outcome)
        async with self.host.slot():
            work = partial(self._execute, tool, ctx, arguments, starts)
            return await (work() if tool.idempotent else runtime.protect(work))

    async def _clear(self, tool: Tool, ctx: ToolContext[Any], starts: list[Record]) -> Arguments:
        async def guard(given: Arguments) -> Arguments:
            changed = await self.host.before(ctx, tool.name, given.values)
            return given if changed is None else revise(tool, given.text, given.shown, changed)

        raw, arguments = self.request.arguments, None
        if not approvals.was_asked(self.runtime):
            arguments = await guard(parse(tool, raw))
            if starts:  # every attempt at one call gets the same defaults
                arguments = restore(tool, arguments.text, starts[-1].content["arguments"])
        return await approvals.clear(self.runtime, tool, ctx, arguments, raw, guard)

    async def _execute(
        self, tool: Tool, ctx: ToolContext[Any], arguments: Arguments, starts: list[Record]
    ) -> Outcome:
        running = approvals.running(self.runtime)
        running.add(self.key)
        try:
            self._start(tool, ctx, arguments, starts)
            await self.runtime.commit(durable=True)
            self.runtime.within = (self.key,)
            try:
                outcome = await self._invoke(tool, ctx, arguments.values)
            except Paused:
                # If it is never answered, asking for it again would repeat what it has done.
                done_part = approvals.had_effects(self.runtime, self.key)
                self.record("tool_pause", settled=None if done_part else True)
                raise
            except Jumped:
                self.record("tool_pause", settled=True)
                raise
            if arguments.asked is not None and outcome.status != "ended":
                outcome.text = self.host.edited(arguments.asked, arguments.shown) + outcome.text
            await self._end(outcome)
        finally:
            running.discard(self.key)
        if outcome.error and is_fatal(outcome.error):
            raise outcome.error
        return outcome

    def _start(
        self, tool: Tool, ctx: ToolContext[Any], arguments: Arguments, starts: list[Record]
    ) -> None:
        """A repeat takes over the key of the call that was cut off, so a provider can tell."""
        repeated = approvals.cut_off(self.runtime, tool, arguments)
        recent = [
            s for s in repeated if not tool.idempotent or datetime.now(UTC) - s.time < KEY_LIFE
        ]
        for earlier in (*recent, *starts):
            ctx.idempotency_key = earlier.content.get("idempotency_key", earlier.key)
        content = {
            "agent": self.host.agent,
            "call": self.request.id,
            "origin": list(self.host.origin),
            "arguments": arguments.shown,
            "idempotent": tool.idempotent,
            **self.runtime.place(),
        }
        if arguments.asked is not None:
            content["asked"] = arguments.asked
        if ctx.idempotency_key != self.key:
            content["idempotency_key"] = ctx.idempotency_key
        self.record(
            "tool_start", content, actor=ctx.approved_by, effect=not tool.idempotent, settled=False
        )
        for earlier in repeated:
            self.record("tool_repeat", key=earlier.key, settled=True)

    async def _invoke(self, tool: Tool, ctx: ToolContext[Any], values: dict[str, Any]) -> Outcome:
        fn = tool.bind(values, ctx)
        try:
            if tool.timeout is None:
                result = await call(fn)
            else:
                late = partial(self._late, tool, ctx, values)
                result = await within(tool.timeout, fn, late, stop=tool.idempotent)
        except TimedOut:
            self.runtime.given_up = tool.idempotent  # its thread goes on, beside any repeat
            again = f"The call timed out after {tool.timeout:g} s. It is safe to ask for it again."
            return Outcome("unknown", again if self._is_safe(tool) else UNKNOWN)
        except UnknownOutcomeError as error:
            again = "The call was cut off. It is safe to ask for it again."
            return Outcome("unknown", again if self._is_safe(tool) else UNKNOWN, error=error)
        except Exception as error:
            return await self._failed(tool, ctx, values, error)
        except BaseExceptionGroup as group:  # a TaskGroup wraps a pause
            paused, others = group.split(Paused)
            if paused and not others:
                raise Paused from None
            if isinstance(others, Exception):
                return _failure(others, "error")
            raise
        return await self._guarded(tool, ctx, values, result)

    async def _failed(
        self, tool: Tool, ctx: ToolContext[Any], values: dict[str, Any], error: BaseException
    ) -> Outcome:
        if isinstance(error, ErrorResult):
            outcome = await self._guarded(tool, ctx, values, str(error))
            return replace(outcome, status="error") if outcome.status == "ok" else outcome
        outcome = _failure(error, "error")
        if is_timeout(error) and not self._is_safe(tool):
            outcome.status, outcome.text = "unknown", f"{outcome.text} {UNKNOWN}"
        return outcome

    async def _guarded(
        self, tool: Tool, ctx: ToolContext[Any], values: dict[str, Any], result: Any
    ) -> Outcome:
        try:
            return _success(self.runtime, await self.host.after(ctx, tool.name, values, result))
        except Exception as error:
            outcome = _failure(error, "error")
            if outcome.status == "ended":
                outcome.ran = True
            else:
                outcome.text = f"The tool ran, but its result is withheld. {outcome.text}"
            return outcome

    def _is_safe(self, tool: Tool) -> bool:
        """Whether a new call may do all of this one's work again."""
        return tool.idempotent and not approvals.had_effects(self.runtime, self.key)

    async def _end(self, outcome: Outcome) -> Outcome:
        record = partial(
            self.record, "tool_end", settled=None if outcome.status == "unknown" else True
        )
        try:
            self.host.ending(self.runtime)
        finally:
            try:
                record(self._content(outcome))
            except UnstorableValueError as error:
                outcome.text, outcome.command, outcome.error = _lost(error), None, error
                record(self._content(outcome))
        if outcome.error:
            self.runtime.log_failure(outcome.error)
        if not self.host.alone:
            await self.runtime.commit()
        return outcome

    def _content(self, outcome: Outcome) -> dict[str, Any]:
        content: dict[str, Any] = {"status": outcome.status, "text": outcome.text}
        if outcome.command:
            content["command"] = outcome.command
        if outcome.ran:
            content["ran"] = True
        if outcome.error:
            content["error"] = describe(outcome.error)
        if outcome.status in ("refused", "rejected"):  # there is no start to say what was asked
            content |= {"agent": self.host.agent, "request": self.request}
        return content

    async def _late(
        self,
        tool: Tool,
        ctx: ToolContext[Any],
        values: dict[str, Any],
        result: Any,
        error: BaseException | None,
    ) -> None:
        if isinstance(error, UnknownOutcomeError) or (error and is_timeout(error)):
            return  # no more is known than at the timeout

        async def judge(_: Runtime[Any]) -> Outcome:
            if error:
                return await self._failed(tool, ctx, values, error)
            return await self._guarded(tool, ctx, values, result)

        outcome = await self.runtime.branch("late", judge)
        if tool.idempotent:  # the call that repeats it makes its writes
            outcome.command = None
        record = partial(self.runtime.record_late, name=self.request.name, key=self.key)
        try:
            await record("tool_late", self._content(outcome))
        except UnstorableValueError as refusal:
            await record("tool_late", self._content(Outcome("ok", _lost(refusal), error=refusal)))


def _success(runtime: Runtime[Any], result: Any) -> Outcome:
    if isinstance(result, list | tuple) and any(isinstance(each, Command) for each in result):
        if len(result) > 1:
            error = _SeveralCommands("A tool returned a list with a Command. Return one Command.")
            return Outcome("ok", _lost(error), error=error)
        [result] = result
    if isinstance(result, Command):
        return Outcome("ok", "Done.", runtime.as_writes(result))
    try:
        return Outcome("ok", as_text(result))
    except Exception as error:
        return Outcome("ok", _lost(error), error=error)


def _lost(error: Exception) -> str:
    return f"The tool finished, but its result could not be stored ({type(error).__name__})."


def _failure(error: BaseException, status: str) -> Outcome:
    """Only a ToolError is written for the model. The text of any other error may hold secrets."""
    if isinstance(error, EndTurn):
        return Outcome("ended", error.text)
    if isinstance(error, ToolError):
        return Outcome("rejected" if isinstance(error, Rejected) else status, str(error))
    return Outcome(status, f"The call failed with {type(error).__name__}.", error=error)
