"""How a call relates to the earlier calls of its tool in the thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...core import Effect, End, OpenCall, Stage, TaskRuntime, effects
from ..arguments import Arguments, repeats
from ..definition import Tool
from ..records import TOOL, closed_by_repeats, is_tool_call, latest_calls
from . import unique
from .rules import Doubt

MOST_SHOWN = 10
"""How many closed calls a request for approval shows. It shows all that are open."""

IsOwn = Callable[[Effect], bool]
"""Whether a call is known to have run the tool at hand, and not just one of its name."""


def doubts(
    runtime: TaskRuntime, tool: Tool, arguments: Arguments, is_own: IsOwn
) -> dict[str, Doubt]:
    """Return what the earlier calls mean for one with these arguments, by their ids."""
    found = {}
    alike = unique.calls_like(runtime.thread, tool, arguments) if tool.unique else []
    for effect in alike:
        if effect.end is End.DONE or _is_partly_done(effect):
            seq = effect.start.seq
            found[effect.id] = Doubt(
                is_same=False, is_unknown=False, is_rival=True, began=seq, since=seq
            )
    for call in runtime.open_calls(tool.name):
        if doubt := _doubt_about(runtime, tool, arguments, is_own, call):
            found[call.id] = doubt
    return found


def _is_partly_done(effect: Effect) -> bool:
    return effect.stage is Stage.PAUSED and effect.had_effects()


def _doubt_about(
    runtime: TaskRuntime, tool: Tool, arguments: Arguments, is_own: IsOwn, call: OpenCall
) -> Doubt | None:
    """Return what an open call means for a new one, or None if it is no call of this tool."""
    tool_calls = _tool_calls_behind(call)
    if not tool_calls or tool_calls[0].name != tool.name:
        return None
    first = call.attempts[0]
    latest = max(call.attempts, key=_began)
    ran_alike = _had(tool, tool_calls, "arguments", arguments)
    # A model may also send again what it had asked for, before an approver's edit.
    is_alike = ran_alike or _had(tool, tool_calls, "asked", arguments)
    is_left = not _is_continued(runtime, tool, call)
    return Doubt(
        is_same=ran_alike and tool_calls[0] is first and is_own(first),
        is_unknown=call.end == End.UNKNOWN and is_left,
        is_repeatable=all(each.is_repeatable for each in call.attempts),
        is_rival=(is_alike and is_left) or unique.shares_values(tool, tool_calls[0], arguments),
        began=latest.start.seq,
        since=(latest.ending or latest.start).seq,
    )


def _tool_calls_behind(call: OpenCall) -> list[Effect]:
    """Return an open call's attempts or, for a `once`, the tool call that it ran in.

    A `once` that a tool caught and left open speaks for that tool's call.
    """
    first = call.attempts[0]
    candidates = call.attempts if is_tool_call(first) else [first.around]
    return [each for each in candidates if each and is_tool_call(each)]


def _began(effect: Effect) -> int:
    return effect.start.seq


def _had(tool: Tool, calls: list[Effect], field: str, arguments: Arguments) -> bool:
    """Whether the start of one of these calls has the same arguments under `field`."""
    versions = [each.start.get(field) for each in calls]
    return any(repeats(tool, arguments, each) for each in versions if each is not None)


def least_busy(runtime: TaskRuntime, ids: list[str]) -> str | None:
    """Return one of these open calls: if possible, one that no running call repeats."""
    if len(ids) > 1:
        thread = runtime.thread
        busy = {each.id for each in effects.unsettled(thread) if each.key in thread.view.running}
        for id in ids:
            if id not in busy:
                return id
    return ids[0] if ids else None


def repeated_since(runtime: TaskRuntime, tool: Tool, arguments: Arguments, after: int) -> bool:
    """Whether a repeat that is done has closed a call with these arguments, past entry `after`."""
    closed = closed_by_repeats(runtime.thread, tool.name, after)
    return any(repeats(tool, arguments, each.start.get("arguments")) for each in closed)


def _is_continued(runtime: TaskRuntime, tool: Tool, call: OpenCall) -> bool:
    """Whether a crash cut it off in this very turn, which runs it again before any model hears."""
    return tool.idempotent and all(
        each.stage is Stage.CUT_OFF
        and each.start.seq > runtime.graph_calls[0].seq
        and each.is_repeatable
        for each in call.attempts
    )


def done_before(
    runtime: TaskRuntime, tool: Tool, arguments: Arguments, is_own: IsOwn
) -> Effect | None:
    """Return the first done call of a `unique` tool that had the same values."""
    alike = unique.calls_like(runtime.thread, tool, arguments)
    return next((each for each in alike if each.end is End.DONE and is_own(each)), None)


async def shown(runtime: TaskRuntime, tool: Tool) -> list[dict[str, Any]]:
    """Return the tool's earlier calls, oldest first, as an approver is shown them."""
    await runtime.thread.fetch([TOOL.start], name=tool.name, most=MOST_SHOWN)
    still_open = runtime.open_calls(tool.name)
    latest = latest_calls(runtime.thread, tool.name, MOST_SHOWN)
    calls = {each.key: each for call in still_open for each in call.attempts}
    calls |= {each.key: each for each in latest}
    open_ids = {call.id for call in still_open}
    return [
        {
            "id": each.id,
            "arguments": each.start.get("arguments", {}),
            "end": _end_shown(runtime, each),
            "open": each.id in open_ids,
        }
        for each in sorted(calls.values(), key=_began)
    ]


def _end_shown(runtime: TaskRuntime, effect: Effect) -> str:
    is_going_on = effect.key in runtime.thread.view.running or effect.stage is Stage.PAUSED
    return "unfinished" if is_going_on else effect.end.value
