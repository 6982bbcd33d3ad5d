"""Clearing a call before it runs: its check, its approval, and the guard against repeats."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..core import (
    GraphDefinitionError,
    Record,
    Request,
    Runtime,
    ThreadReader,
    call,
    isolate,
    storable,
)
from .arguments import Arguments, repeats, restore, revise
from .context import ToolContext
from .errors import ToolError
from .tool import Tool

CALL = "call"
"""The label of a call's key."""


@storable("approve")
@dataclass(frozen=True, slots=True)
class Approve:
    """Let the call run; with `arguments`, run it with those in place of all the model's."""

    arguments: dict[str, Any] | None = None


@storable("reject")
@dataclass(frozen=True, slots=True)
class Reject:
    """Refuse the call. The model is told the reason."""

    reason: str = ""


class Rejected(ToolError):
    """An approver refused the call."""


def running(runtime: Runtime[Any]) -> set[str]:
    """The keys of the calls that this run is waiting for right now."""
    return runtime.calls[0].locals.setdefault("running", set())  # type: ignore[no-any-return]


def cut_off(runtime: Runtime[Any], tool: Tool, arguments: Arguments) -> list[Record]:
    """Earlier calls of this tool, with these arguments, that began and have no known outcome."""
    return [
        start
        for start in runtime.unsettled()
        if start.name == tool.name
        and start.key not in running(runtime)
        and not (start.seq > runtime.calls[0].seq and is_paused(runtime, start))
        and any(repeats(tool, arguments, each) for each in _versions(start.content))
    ]


def is_paused(runtime: Runtime[Any], start: Record) -> bool:
    """Whether the call stopped at a question after this start, and has not ended since."""
    paused = any(pause.seq > start.seq for pause in runtime.recorded("tool_pause", start.key))
    return paused and not runtime.recorded("tool_end", start.key)


def had_effects(runtime: Runtime[Any], key: str | None) -> bool:
    """Whether a `once` or a tool that is not idempotent has begun inside this call."""
    starts = runtime.recorded("tool_start", key)
    inner = runtime.effects_within(key or "", starts[0].seq) if starts else []
    return not all(start.content.get("idempotent") for start in inner)


def _repeated(runtime: Runtime[Any], tool: Tool, arguments: Arguments) -> list[Record]:
    """The calls that this one may repeat only with an operator's approval."""
    own = runtime.key(CALL)
    return [
        start
        for start in cut_off(runtime, tool, arguments)
        if start.key != own and (not tool.idempotent or had_effects(runtime, start.key))
    ]


def _versions(start: dict[str, Any]) -> list[dict[str, Any]]:
    """A model that asks again may send what ran, or what it asked for before an approver's edit."""
    return [start[key] for key in ("arguments", "asked") if key in start]


def was_asked(runtime: Runtime[Any]) -> bool:
    return runtime.recall("pause", "approval#0") is not None


async def clear(
    runtime: Runtime[Any],
    tool: Tool,
    ctx: ToolContext[Any],
    arguments: Arguments | None,
    raw: str,
    guard: Callable[[Arguments], Awaitable[Arguments]],
) -> Arguments:
    """Return what may run, pausing for as many answers as that takes.

    `arguments` is None when the call has paused before: what was shown then is what counts.
    `guard` has passed the model's arguments, and must pass a user's edit of them too.
    """
    approved = may_repeat = False
    number, first, known = 0, None, None
    about: dict[str, Any]
    while True:
        label, number = f"approval#{number}", number + 1
        if asked := runtime.recall("pause", label):
            request, about = asked.content["value"], asked.content["about"]
            if changed := runtime.recall("tool_arguments", label):
                raw = changed.content
        else:
            assert arguments
            await _check(tool, ctx, arguments)
            repeat = _repeated(runtime, tool, arguments)
            late = _late_result(runtime, repeat)
            if may_repeat and late == known:  # or else its operator has not seen the news
                repeat = []
            if not repeat and (approved or not await _needs_approval(tool, ctx, arguments)):
                edited = first is not None and first != arguments.shown
                return arguments._replace(asked=first) if edited else arguments
            request, about = await _request(tool, ctx, arguments, bool(repeat))
            if repeat and late:
                request["late"] = late
            if arguments.text != raw:  # a guardrail's or a repair's, which is not made again
                raw = arguments.text
                runtime.record(
                    "tool_arguments", raw, name=tool.name, key=runtime.key(label), now=True
                )
        answer = runtime.interrupt(request, label, **about)
        decision, shown = answer.content, request["arguments"]
        first = shown if first is None else first
        if isinstance(decision, Reject):
            raise Rejected(f"The call was not approved, and did not run. {decision.reason}".strip())
        approved = isinstance(decision, Approve)  # any other answer is asked again
        if approved and decision.arguments is not None:
            try:
                arguments = edit = revise(tool, raw, shown, decision.arguments)
            except ToolError:
                arguments, approved = restore(tool, raw, shown), False
            else:
                raw = edit.text
                if request["approver"] == "user":
                    arguments = await guard(edit)
                    approved = arguments.shown == edit.shown
        else:
            arguments = restore(tool, raw, shown)
        if request["approver"] == "user" and tool.approver == "operator":
            approved = False  # a deploy has tightened the rule, so an operator is asked too
        may_repeat, known = approved and request["repeat"], request.get("late")
        ctx.approved_by = answer.actor if approved else None


async def _check(tool: Tool, ctx: ToolContext[Any], arguments: Arguments) -> None:
    passed = tool.check and await call(tool.check, ctx, isolate(arguments.values))
    if isinstance(passed, str) and passed:
        raise ToolError(f"The call did not run. {passed}")
    if isinstance(passed, Exception):
        raise passed
    if passed is not None and not passed:
        raise ToolError("The call is not allowed with these arguments, and did not run.")
    if passed not in (None, True):
        unclear = GraphDefinitionError(
            f"The check of {tool.name!r} returned a {type(passed).__name__}, which may mean yes or "
            "no. Return None or True to allow the call, and False or a reason to refuse it."
        )
        unclear.fatal = True
        raise unclear


def _late_result(runtime: Runtime[Any], repeated: list[Record]) -> dict[str, Any] | None:
    """What an operator is shown of a result that came after its call was given up."""
    late = [end for start in repeated for end in runtime.recorded("tool_late", start.key)]
    return _fate(late[-1]) if late else None


def _fate(late: Record) -> dict[str, Any]:
    return {key: late.part(key) for key in ("status", "text")}


def is_repeat(request: Request) -> bool:
    """Whether it asks to run a call again whose outcome was unknown."""
    is_call = request.arguments is not None and isinstance(request.value, dict)
    return is_call and bool(request.value.get("repeat"))


def late_results(thread: ThreadReader, tool: str | None) -> list[dict[str, Any]]:
    """How a tool's calls that timed out have ended. A request may be older than that news."""
    return [
        {"arguments": start.part("arguments"), **_fate(end)}
        for end in thread.recorded("tool_late")
        if end.name == tool and (start := thread.last("tool_start", end.key))
    ]


async def _needs_approval(tool: Tool, ctx: ToolContext[Any], arguments: Arguments) -> bool:
    if callable(tool.approval):
        return bool(await call(tool.approval, ctx, isolate(arguments.values)))
    return tool.approval


async def _request(
    tool: Tool, ctx: ToolContext[Any], arguments: Arguments, repeat: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    approver, prompt = "operator" if repeat else tool.approver, tool.prompt
    if callable(prompt):
        prompt = str(await call(prompt, ctx, isolate(arguments.values)))
    about = {"arguments": arguments.shown, "approver": approver, "prompt": prompt}
    return {"agent": ctx.agent, "tool": tool.name, **about, "repeat": repeat}, about
