"""The journal entries of tool calls, and the questions that they answer.

Core writes them, as it does for any sort of call. This module declares their kinds to core.
"""

from __future__ import annotations

from typing import Any

from ..core import Effect, Record, Request, TaskRuntime, ThreadReader, effects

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


def calls_named(thread: ThreadReader, tool: str, *, most: int = 0) -> list[Effect]:
    """Return a tool's calls that have begun, oldest first, or only the `most` latest."""
    return effects.begun(thread, TOOL, name=tool, most=most)


def has_begun(runtime: TaskRuntime, call_id: str) -> bool:
    """Whether a call with this id from a model has begun anywhere in the thread."""
    return any(start.get("call") == call_id for start in runtime.recorded(TOOL.start))


def closed_by_repeats(thread: ThreadReader, tool: str, after: int) -> list[Effect]:
    """Return a tool's open calls that a repeat has closed past entry `after`."""
    closings = thread.recorded(TOOL.repeat, after=after)
    return [Effect(thread, TOOL, each.key or "") for each in closings if each.name == tool]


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
