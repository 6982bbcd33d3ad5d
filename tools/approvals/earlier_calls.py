"""How a call relates to the earlier calls of its tool in the thread."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...core import Effect, End, OpenCall, Request, Stage, TaskRuntime, ThreadReader, effects
from ..arguments import Arguments, parse, repeats
from ..errors import ToolError
from ..records import TOOL
from ..tool import Tool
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
    for effect in _with_unique_values(runtime, tool, arguments):
        if effect.end is End.DONE or (effect.stage is Stage.PAUSED and effect.had_effects()):
            seq = effect.start.seq
            found[effect.id] = Doubt(False, False, is_rival=True, began=seq, since=seq)
    for call in runtime.open_calls(tool.name):
        first, latest = call.attempts[0], max(call.attempts, key=lambda each: each.start.seq)
        # A `once` that a call of the tool caught and left open speaks for that call.
        calls = call.attempts if first.kinds is TOOL else [first.around]
        made = [each for each in calls if each and each.kinds is TOOL]
        if not made or made[0].name != tool.name:
            continue
        ran_alike = _had(tool, made, "arguments", arguments)
        # A model may also send again what it had asked for, before an approver's edit.
        is_alike = ran_alike or _had(tool, made, "asked", arguments)
        is_left = not _is_continued(runtime, tool, call)
        found[call.id] = Doubt(
            is_same=ran_alike and made[0] is first and is_own(first),
            is_unknown=call.end == End.UNKNOWN and is_left,
            is_repeatable=all(each.is_repeatable for each in call.attempts),
            is_rival=(is_alike and is_left) or _shares_unique(tool, made[0], arguments),
            began=latest.start.seq,
            since=(latest.ending or latest.start).seq,
        )
    return found


def _had(tool: Tool, calls: list[Effect], field: str, arguments: Arguments) -> bool:
    versions = [each.start.get(field) for each in calls]
    return any(repeats(tool, arguments, each) for each in versions if each is not None)


def least_busy(runtime: TaskRuntime, ids: list[str]) -> str | None:
    """Return one of these open calls: if possible, one that no running call repeats."""
    if len(ids) > 1:
        thread = runtime.thread
        busy = {each.id for each in effects.unsettled(thread) if each.key in thread.view.running}
        ids = sorted(ids, key=busy.__contains__)
    return next(iter(ids), None)


def repeated_since(runtime: TaskRuntime, tool: Tool, arguments: Arguments, after: int) -> bool:
    """Whether a repeat that is done has closed a call with these arguments, past entry `after`."""
    thread = runtime.thread
    closed = thread.recorded(TOOL.repeat, after=after)
    calls = [Effect(thread, TOOL, each.key or "") for each in closed if each.name == tool.name]
    return any(repeats(tool, arguments, each.start.get("arguments")) for each in calls)


def _is_continued(runtime: TaskRuntime, tool: Tool, call: OpenCall) -> bool:
    """Whether a crash cut it off in this very turn, which runs it again before any model hears."""
    return tool.idempotent and all(
        each.stage is Stage.CUT_OFF and each.start.seq > runtime.calls[0].seq and each.is_repeatable
        for each in call.attempts
    )


def _shares_unique(tool: Tool, effect: Effect, arguments: Arguments) -> bool:
    if not tool.unique:
        return False
    then = effect.start.get("arguments")
    if all(then.get(name) == arguments.shown[name] for name in tool.unique):
        return True
    with suppress(ToolError):  # 9 and 9.00 are one Decimal
        values = parse(tool, then).values
        return all(values[name] == arguments.values[name] for name in tool.unique)
    return False


def _with_unique_values(runtime: TaskRuntime, tool: Tool, arguments: Arguments) -> list[Effect]:
    calls = effects.begun(runtime.thread, TOOL, name=tool.name) if tool.unique else []
    return [each for each in calls if _shares_unique(tool, each, arguments)]


def done_before(
    runtime: TaskRuntime, tool: Tool, arguments: Arguments, is_own: IsOwn
) -> Effect | None:
    """Return the first done call of a `unique` tool that had the same values."""
    alike = _with_unique_values(runtime, tool, arguments)
    return next((each for each in alike if each.end is End.DONE and is_own(each)), None)


def shown(runtime: TaskRuntime, tool: Tool) -> list[dict[str, Any]]:
    """Return the tool's earlier calls, oldest first, as an approver is shown them."""
    still_open = runtime.open_calls(tool.name)
    latest = effects.begun(runtime.thread, TOOL, name=tool.name, most=MOST_SHOWN)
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
        for each in sorted(calls.values(), key=lambda each: each.start.seq)
    ]


def _end_shown(runtime: TaskRuntime, effect: Effect) -> str:
    is_going_on = effect.key in runtime.thread.view.running or effect.stage is Stage.PAUSED
    return "unfinished" if is_going_on else effect.end.value


def late_results(thread: ThreadReader, request: Request) -> list[dict[str, Any]]:
    """Return the results of that tool's calls which have come since the request was made."""
    asked = thread.last("pause", request.id)
    return [
        {
            "arguments": effect.start.get("arguments"),
            "status": record.get("status"),
            "text": record.get("text"),
        }
        for record, effect in effects.news(thread, asked.seq if asked else 0)
        if record.kind == TOOL.late and effect.name == request.tool
    ]
