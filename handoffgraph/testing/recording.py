"""A stored thread, read as what was done to the chat and what its models said."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..agents import records, state_keys
from ..core import AIMessage, AuditEvent, HumanMessage, Overwrite, ToolMessage
from ..tools import TOOL
from .actions import Action, Actions

EntryPath = tuple[str, ...]
"""Where in a team an entry was recorded, as `AuditEvent.path` has it."""
ToolResult = tuple[str | None, str]
"""A tool's name, and the text that its model was shown."""


@dataclass(eq=False)
class ModelCall:
    """One recorded model call. Those on one path follow one another; delegated ones may overlap."""

    number: int
    """Its place among the thread's model calls, from 1."""
    seq: int
    action: Action
    """The use of the chat during which it was made."""
    agent: str
    path: EntryPath
    content: dict[str, Any]
    """The content of its entry, with the reply or the error."""
    delegated: bool
    task: str | None
    """None outside a delegation, and where the journal does not tie the call to one."""
    results: list[ToolResult] | None
    """What the tools of the path's previous reply gave, if it called any."""


def is_summary(content: dict[str, Any]) -> bool:
    """Return whether the model call with this content wrote a summary, and not a reply."""
    return "purpose" in content


def is_ask(call: ModelCall) -> bool:
    """Return whether a guardrail or a tool made a call, with `ctx.ask`."""
    return call.content.get("purpose") == records.ASK


def read(events: Sequence[AuditEvent]) -> tuple[list[Action], list[ModelCall]]:
    """Return what was done to a chat, and the calls of its models, each in order."""
    tasks = {event.key: event.content["task"] for event in events if event.kind == records.DELEGATE}
    results_by_reply = _results_by_reply(events)
    first_tasks = _first_tasks(events, set(tasks.values()))
    actions = Actions()
    previous_reply: dict[EntryPath, str | None] = {}
    calls: list[ModelCall] = []
    for index, event in enumerate(events):
        actions.take(event)
        if event.kind != records.MODEL_CALL:
            continue
        if not actions.all:  # a guard failed on the first message, which was not stored
            continue
        delegation_id = _delegation_id(events, index)
        delegated = delegation_id is not None or any(":" in part for part in event.path)
        task = None
        results = None
        if not is_summary(event.content):  # a summary's request has neither of those
            task = tasks.get(delegation_id)
            if not task:
                task = first_tasks.get(event.path) if delegated else None
            results = results_by_reply.get(previous_reply.get(event.path))
            if "message" in event.content:
                previous_reply[event.path] = event.content["message"].id
        call = ModelCall(
            number=len(calls) + 1,
            seq=event.seq,
            action=actions.last,
            agent=event.name,
            path=event.path,
            content=event.content,
            delegated=delegated,
            task=task,
            results=results,
        )
        calls.append(call)
    return actions.all, calls


def _delegation_id(events: Sequence[AuditEvent], index: int) -> str | None:
    """Return the delegation that the model call at `index` served.

    The next tool call or result on the same path names it.
    """
    path = events[index].path
    for later in range(index + 1, len(events)):
        event = events[later]
        if event.path != path:
            continue
        if event.kind == records.RESULT:
            return event.key
        if event.kind == records.TRANSFER:
            break
        if event.kind == TOOL.start and event.content["origin"]:
            delegation_ids = event.content["origin"][:-1]
            return str(delegation_ids[-1]) if delegation_ids else None
    return None


def _first_tasks(events: Sequence[AuditEvent], tasks: set[str]) -> dict[EntryPath, str]:
    """Return each path's first task, for a member that passed it on and so left no result."""
    first: dict[EntryPath, str] = {}
    for path, item in _transcript_writes(events):
        if isinstance(item, HumanMessage) and item.text in tasks:
            first.setdefault(path, item.text)
    return first


def _results_by_reply(events: Sequence[AuditEvent]) -> dict[str | None, list[ToolResult]]:
    """Return, by a reply's id, its calls' results as the model saw them: guarded and cut."""
    shown: dict[str | None, dict[str, ToolResult]] = {}
    latest_reply: dict[EntryPath, str | None] = {}
    for path, item in _transcript_writes(events):
        if isinstance(item, AIMessage):
            latest_reply[path] = item.id
        elif isinstance(item, ToolMessage):
            reply_id = latest_reply.get(path)
            if reply_id:
                shown.setdefault(reply_id, {})[item.tool_call_id] = (item.name, item.text)
    return {reply_id: list(results.values()) for reply_id, results in shown.items()}


def _transcript_writes(events: Sequence[AuditEvent]) -> Iterator[tuple[EntryPath, Any]]:
    """Yield each item that a step wrote to an agent's private transcript, after its path."""
    for path, writes in _steps(events):
        for key, value in writes:
            if key == state_keys.TRANSCRIPT:
                items = value.value if isinstance(value, Overwrite) else value
                yield from ((path, item) for item in items)


def _steps(events: Sequence[AuditEvent]) -> Iterator[tuple[EntryPath, list[Any]]]:
    """Yield the path and the writes of each step, whether or not it has an entry of its own."""
    for event in events:
        if event.kind in ("step", "handoff"):
            yield event.path, event.content["writes"]
        for move in event.moves:
            if move["kind"] != "input":
                yield move["path"], move["writes"]
