"""A stored thread, read as what was done to the chat and what its models said."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core import AIMessage, AuditEvent, End, HumanMessage, Overwrite, ToolMessage, effects
from ..tools import TOOL

Lane = tuple[str, ...]


class Settled(NamedTuple):
    """An open call, and what was said of it."""

    id: str | None
    tool: str
    arguments: dict[str, Any]
    took_effect: bool
    note: str


@dataclass(eq=False)
class Action:
    """One use of the chat: "send", "queue", "resume", "settle" or "cancel", and its reply."""

    kind: str
    message: Any = None
    actor: str | None = None
    answers: list[tuple[Any, Any]] = field(default_factory=list)
    """What each pause asked, with its answer."""
    reply: dict[str, Any] | None = None
    settled: Settled | None = None


@dataclass(eq=False)
class Call:
    """One model call. The calls of a `lane` follow one another; delegated lanes may overlap."""

    number: int
    action: Action
    agent: str
    lane: Lane
    content: dict[str, Any]
    delegated: bool
    task: str | None
    """None outside a delegation, and where the journal does not tie the call to one."""
    results: list[tuple[str | None, str]] | None
    """What the tools of the lane's previous reply gave, if it called any."""


def read(events: Sequence[AuditEvent]) -> tuple[list[Action], list[Call]]:
    tasks = {e.key: e.content["task"] for e in events if e.kind == "delegate"}
    results, actions = _results(events), _Actions()
    first_told = _first_told(events, set(tasks.values()))
    previous: dict[Lane, str | None] = {}
    calls: list[Call] = []
    for index, event in enumerate(events):
        actions.take(event)
        if event.kind != "model_call":
            continue
        lane, ticket = event.path, _ticket(event, events, index)
        delegated = ticket is not None or any(":" in part for part in lane)
        task = tasks.get(ticket) or (first_told.get(lane) if delegated else None)
        summary = "purpose" in event.content  # its request has neither the task nor the results
        about = (None, None) if summary else (task, results.get(previous.get(lane)))
        made = (len(calls) + 1, actions.all[-1], event.name, lane, event.content, delegated)
        calls.append(Call(*made, *about))
        if "message" in event.content and not summary:
            previous[lane] = event.key
    return actions.all, calls


class _Actions:
    def __init__(self) -> None:
        self.all: list[Action] = []
        self._asked: dict[str | None, Any] = {}
        self._queued: set[str | None] = set()
        self._starts: dict[str | None, dict[str, Any]] = {}

    def take(self, event: AuditEvent) -> None:
        content, ended = event.content, self.all[-1].reply if self.all else None
        match event.kind:
            case "message" if event.key not in self._queued:
                self.all.append(Action("send", content["message"].content, event.actor))
            case "message" if self.all[-1].kind in (
                "cancel",
                "settle",
            ):  # the queue was taken up again
                self.all.append(Action("resume"))
            case "message":
                self.all[-1].reply = None
            case "queued":
                self._queued.add(event.key)
                self.all.append(Action("queue", content["message"].content, event.actor))
            case "pause":
                self._asked[event.key] = content["value"]
            case "answer":
                if ended or self.all[-1].kind != "resume":
                    self.all.append(Action("resume", actor=event.actor))
                self.all[-1].answers.append((self._asked[event.key], content))
            case TOOL.start | effects.ONCE.start:
                self._starts[event.key] = content
            case effects.SETTLED:
                self._settle(event)
            case "model_call" if (
                ended or self.all[-1].kind == "settle"
            ):  # a failed turn was continued
                self.all.append(Action("resume"))
            case "reply" if content["status"] == "cancelled":
                self.all.append(Action("cancel"))
            case "reply":
                self.all[-1].reply = {"agent": event.name, **content}

    def _settle(self, event: AuditEvent) -> None:
        """Each attempt at a call has an entry, and they were settled as one."""
        start, said = self._starts[event.key], event.content
        id = start.get("idempotency_key", event.key)
        took_effect = said["end"] == End.DONE
        settled = Settled(id, event.name, start.get("arguments", {}), took_effect, said["note"])
        if self.all[-1].settled != settled:
            self.all.append(Action("settle", actor=event.actor, settled=settled))


def _ticket(call: AuditEvent, events: Sequence[AuditEvent], index: int) -> str | None:
    """The delegation that a call served. Its lane's next tool call or result names it."""
    for event in (events[later] for later in range(index + 1, len(events))):
        if event.path != call.path:
            continue
        if event.kind == "result":
            return event.key
        if event.kind == "transfer":
            break
        if event.kind == TOOL.start and event.content["origin"]:
            tickets = event.content["origin"][:-1]
            return str(tickets[-1]) if tickets else None
    return None


def _first_told(events: Sequence[AuditEvent], tasks: set[str]) -> dict[Lane, str]:
    """Each lane's task, for a member that passed it on and so left no result."""
    told: dict[Lane, str] = {}
    for event in events:
        for item in _traffic(event):
            if isinstance(item, HumanMessage) and item.text in tasks:
                told.setdefault(event.path, item.text)
    return told


def _results(events: Sequence[AuditEvent]) -> dict[str | None, list[tuple[str | None, str]]]:
    """By a reply's id, its calls' results as the model was shown them: guarded and cut to size."""
    shown: dict[str | None, dict[str, tuple[str | None, str]]] = {}
    latest: dict[Lane, str | None] = {}
    for event in events:
        for item in _traffic(event):
            if isinstance(item, AIMessage):
                latest[event.path] = item.id
            elif isinstance(item, ToolMessage) and (reply := latest.get(event.path)):
                shown.setdefault(reply, {})[item.tool_call_id] = (item.name, item.text)
    return {reply: list(results.values()) for reply, results in shown.items()}


def _traffic(event: AuditEvent) -> Iterator[Any]:
    for key, value in event.content["writes"] if event.kind in ("step", "handoff") else ():
        if key == "traffic":
            yield from value.value if isinstance(value, Overwrite) else value
