"""The journal entries of tool calls, and the questions that they answer.

Core writes them, as it does for any sort of call. This module declares their kinds to core.
"""

from __future__ import annotations

from typing import Any

from ..core import Effect, Record, Request, TaskRuntime, ThreadReader, ToolCall, effects
from .tallies import Tally

TOOL = effects.declare(
    effects.Kinds("tool_start", "tool_end", "tool_pause", "tool_late", "tool_repeat")
)
"""The kinds of entry that a tool call makes."""

CALL = "call"
"""The label of a call's key. Each call runs in a branch of its task that is its own."""


def is_tool_call(effect: Effect) -> bool:
    """Whether a call is a tool's, and not a `once`."""
    return effect.kinds is TOOL


def call_in(branch: TaskRuntime, *, inherited: bool = True) -> Effect:
    """Return the call of this branch; if `inherited`, also from a task that it was forked from."""
    return branch.effect(TOOL, CALL, inherited)


def calls_of(runtime: TaskRuntime, reply_id: str | None, after: int) -> dict[str, Effect]:
    """Return a reply's calls that began or were refused past entry `after`, by the model's ids."""
    thread = runtime.thread
    found = {}
    for kind in (TOOL.start, TOOL.end):
        for record in thread.recorded(kind, after=after):
            if record.get("origin", [])[-1:] == [reply_id]:
                found[_call_id(record)] = Effect(
                    thread, TOOL, record.key or "", runtime.frame.codec
                )
    return found


def _call_id(record: Record) -> str:
    """Return the model's id for a call, from its start or from the end that refused it."""
    call_id: str = record.get("call") or record.part("request").id
    return call_id


def latest_calls(thread: ThreadReader, tool: str, most: int) -> list[Effect]:
    """Return the `most` calls of a tool that began last, newest first."""
    keys: dict[str, None] = {}
    for start in thread.latest(TOOL.start, name=tool):
        keys[start.key or ""] = None
        if len(keys) == most:
            break
    return [Effect(thread, TOOL, key) for key in keys]


def has_begun(thread: ThreadReader, request: ToolCall) -> bool:
    """Whether a call of this tool, with this id from a model, has begun anywhere in the thread."""

    def with_new_ids(ids: frozenset[str], after: int) -> frozenset[str]:
        starts = thread.recorded(TOOL.start, after=after, name=request.name)
        return ids.union(start.get("call") for start in starts) if starts else ids

    tally: Tally[frozenset[str]] = Tally(thread, ("call ids", request.name), frozenset())
    return request.id in tally.update(with_new_ids)


def closed_by_repeats(thread: ThreadReader, tool: str, after: int) -> list[Effect]:
    """Return a tool's open calls that a repeat has closed past entry `after`."""
    closings = thread.recorded(TOOL.repeat, after=after, name=tool)
    return [Effect(thread, TOOL, each.key or "") for each in closings]


def late_results(thread: ThreadReader, request: Request) -> list[dict[str, Any]]:
    """Return the late results of a request's tool that have come since the request was made."""
    asked = thread.last("pause", request.id)
    after = asked.seq if asked else 0
    return [
        {
            "arguments": effect.start.get("arguments"),
            "status": record.get("status"),
            "text": record.get("text"),
        }
        for record, effect in effects.news(thread, after)
        if record.kind == TOOL.late and effect.name == request.tool
    ]
