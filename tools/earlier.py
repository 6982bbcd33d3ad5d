"""How a call relates to the earlier calls of its tool in the thread."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..core import Effect, End, OpenCall, Request, Runtime, Stage, ThreadReader, effects
from .approvals import Doubt
from .arguments import Arguments, parse, repeats
from .errors import ToolError
from .tool import Tool

MOST_SHOWN = 10
"""How many closed calls a request for approval shows. It shows all that are open."""


def doubts(runtime: Runtime[Any], tool: Tool, arguments: Arguments) -> dict[str, Doubt]:
    """Return what each open call of the tool means for a call with these arguments, by its id."""
    found = {}
    for call in runtime.open_calls(tool.name):
        if call.attempts[0].kinds is not effects.TOOL:
            continue
        latest = max(call.attempts, key=lambda each: each.start.seq)
        found[call.id] = Doubt(
            is_same=any(_had(tool, each, arguments) for each in call.attempts),
            is_unknown=call.end == End.UNKNOWN and not _is_continued(runtime, tool, call),
            is_repeatable=all(each.is_repeatable for each in call.attempts),
            is_rival=_shares_unique(tool, call.attempts[0], arguments),
            began=latest.start.seq,
            since=(latest.ending or latest.start).seq,
        )
    return found


def _had(tool: Tool, effect: Effect, arguments: Arguments) -> bool:
    """A model that asks again may send what ran, or what it asked for before an approver's edit."""
    versions = [effect.start.get("arguments"), effect.start.get("asked")]
    return any(repeats(tool, arguments, each) for each in versions if each is not None)


def _is_continued(runtime: Runtime[Any], tool: Tool, call: OpenCall) -> bool:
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


def done_before(runtime: Runtime[Any], tool: Tool, arguments: Arguments) -> Effect | None:
    """Return the first done call of a `unique` tool that had the same values."""
    for effect in effects.begun(runtime.thread, effects.TOOL, name=tool.name):
        if effect.end is End.DONE and _shares_unique(tool, effect, arguments):
            return effect
    return None


def shown(runtime: Runtime[Any], tool: Tool) -> list[dict[str, Any]]:
    """Return the tool's earlier calls, oldest first, as an approver is shown them."""
    still_open = runtime.open_calls(tool.name)
    latest = effects.begun(runtime.thread, effects.TOOL, name=tool.name, most=MOST_SHOWN)
    calls = {each.key: each for call in still_open for each in call.attempts}
    calls |= {each.key: each for each in latest}
    open_ids = {call.id for call in still_open}
    return [
        {
            "id": each.id,
            "arguments": each.start.get("arguments"),
            "end": _end_shown(runtime, each),
            "open": each.id in open_ids,
        }
        for each in sorted(calls.values(), key=lambda each: each.start.seq)
    ]


def _end_shown(runtime: Runtime[Any], effect: Effect) -> str:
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
        if record.kind == effects.TOOL.late and effect.name == request.tool
    ]
