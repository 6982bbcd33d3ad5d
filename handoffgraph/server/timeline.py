"""A thread's flat journal, as turns in which agents, model calls and tools nest."""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import to_jsonable_python

from .. import Approve, AuditEvent, Reject

Json = dict[str, Any]
Path = tuple[str, ...]

LONGEST_TEXT = 4000
MOVES = ("delegate", "transfer")
BOOKKEEPING = ("metadata", "snapshot")
TROUBLE = ("failure", "refusal", "limit", "stopped", "model_retry", "tool_late", "damaged")


def as_text(value: Any) -> str:
    """Return text as it is, and anything else as JSON with its invisible characters spelt out."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, indent=2, ensure_ascii=False, default=_plain, skipkeys=True)
    return "".join(map(_visible, text))


def _visible(char: str) -> str:
    if char.isprintable() or char == "\n":
        return char
    return json.dumps(char)[1:-1]


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=repr, bytes_mode="base64")


def short(value: Any) -> str:
    """Return `as_text(value)`, cut off where it is too long to show."""
    text = as_text(value)
    rest = len(text) - LONGEST_TEXT
    return f"{text[:LONGEST_TEXT]}… ({rest:,} more characters)" if rest > 0 else text


def _details(**values: Any) -> dict[str, str]:
    return {label: short(value) for label, value in values.items() if value}


def split_turns(entries: list[AuditEvent]) -> list[list[AuditEvent]]:
    """Return entries in groups, with a new group at each of the user's messages.

    What only keeps the books, such as the claim of a new thread, begins no group.
    """
    turns: list[list[AuditEvent]] = []
    for entry in entries:
        is_first = not turns and entry.kind not in BOOKKEEPING
        if entry.kind == "message" or is_first:
            turns.append([])
        if turns:
            turns[-1].append(entry)
    return turns


def turn(entries: list[AuditEvent]) -> Json:
    """Return one turn's entries as a tree of rows."""
    builder = _Turn(entries[0])
    for entry in entries:
        # An erased or damaged entry has no content, and still has its place.
        builder.add(entry, entry.content if isinstance(entry.content, dict) else {})
    _total(builder.root)
    return builder.root


def _row(entry: AuditEvent, kind: str, name: str, **more: Any) -> Json:
    time = entry.time.timestamp()
    row = {"seq": entry.seq, "kind": kind, "name": name, "start": time, "end": time}
    return row | {"status": "", "tokens": 0, "details": {}, "rows": []} | more


def _total(row: Json) -> None:
    """Add the tokens of a row's descendants to its own, and stretch its times to theirs."""
    for child in row["rows"]:
        _total(child)
        row["tokens"] += child["tokens"]
        row["start"] = min(row["start"], child["start"])
        row["end"] = max(row["end"], child["end"])


def _describe_answer(entry: AuditEvent) -> tuple[str, dict[str, str]]:
    """Return the status and the details that an answer or a withdrawal gives its pause's row."""
    if entry.kind == "withdraw":
        return "withdrawn", {}
    match entry.content:
        case Approve(arguments=None):
            return "approved", {}
        case Approve(arguments=edit):
            return "edited", _details(Edit=edit)
        case Reject(reason=reason):
            return "rejected", _details(Reason=reason)
    return "answered", _details(Answer=entry.content)


class _Turn:
    """Builds the tree of one turn under `root`, an entry at a time."""

    def __init__(self, first: AuditEvent) -> None:
        self.root = _row(first, "turn", "", status="unfinished", moves=[], agents=[], outcomes={})
        self._agents: dict[Path, Json] = {}
        self._askers: dict[str, Json] = {}
        self._open: dict[str, Json] = {}  # tool calls and pauses, until their other half comes
        self._answered: list[AuditEvent] = []  # in this run

    def add(self, entry: AuditEvent, content: Json) -> None:
        """Add an entry's row, or update the row that it belongs to."""
        match entry.kind:
            case "message" | "run" | "end" | "reply":
                self._update_root(entry, content)
            case "input" | "result":
                self._agent(entry, entry.path)
            case "model_call":
                self._model(entry, content)
            case "tool_start" | "tool_end":
                self._tool(entry, content)
            case "settled" | "metadata":
                self._put(entry, entry.kind, details=_details(Details=content))
            case "pause":
                self._pause(entry, content)
            case "answer" | "withdraw":
                self._answer(entry)
            case kind if kind in MOVES:
                self._move(entry, content)
            case kind if kind in TROUBLE:
                self._put(entry, kind, status="error", details=_details(Details=content))

    def _update_root(self, entry: AuditEvent, content: Json) -> None:
        match entry.kind:
            case "message":
                self.root["message"] = short(getattr(content.get("message"), "content", ""))
            case "run":
                self.root["status"] = "unfinished"
                self._answered = []
            case "end":
                self.root["status"] = entry.name
            case "reply":
                # Where its content is erased, only an `end` entry can say how the turn ended.
                known = "" if self.root["status"] == "unfinished" else self.root["status"]
                self.root["status"] = content.get("status", known)
                self.root.update(reply=short(content.get("text", "")), speaker=entry.name)

    def _pause(self, entry: AuditEvent, content: Json) -> None:
        details = _details(Request=content.get("about", {}).get("arguments"))
        if not details:
            details = _details(Question=content.get("value"))
        row = self._put(entry, "pause", status="waiting", details=details)
        self._open[entry.key or entry.name] = row

    def _take_open(self, entry: AuditEvent, kind: str) -> Json:
        """Return the row that an entry completes, or a new one: a refused call has no start."""
        row = self._open.pop(entry.key or entry.name, None)
        return self._put(entry, kind) if row is None else row

    def _agent(self, entry: AuditEvent, path: Path) -> Json:
        """Return the row of the agent at `path`. One that takes the chat back gets a new row."""
        if not path:
            return self.root
        name, _, task = path[-1].partition(":")
        if task and path in self._agents:
            return self._agents[path]
        parent = self._agent(entry, path[:-1])
        if task:
            parent = self._askers.get(name, parent)
        elif parent["name"] == name:  # a nested team and its supervisor share a name
            return parent
        elif parent["rows"] and parent["rows"][-1] is self._agents.get(path):
            return self._agents[path]
        row = _row(entry, "agent", name)
        self._agents[path] = row
        parent["rows"].append(row)
        self.root["agents"].append(name)
        return row

    def _put(self, entry: AuditEvent, kind: str, **more: Any) -> Json:
        row = _row(entry, kind, entry.name) | more
        self._agent(entry, entry.path)["rows"].append(row)
        return row

    def _model(self, entry: AuditEvent, content: Json) -> None:
        message = content.get("message")
        usage = content.get("usage")
        calls = getattr(message, "tool_calls", ())
        details = _details(
            Text=getattr(message, "content", ""),
            Calls="\n".join(f"{call.name} {call.arguments}" for call in calls),
            Model=content.get("model"),
            Error=content.get("error"),
            Tokens=f"{usage.input_tokens:,} in, {usage.output_tokens:,} out" if usage else None,
        )
        did = f"calls {', '.join(call.name for call in calls)}" if calls else "answers"
        row = self._put(entry, "model", name=did if message else "", details=details)
        row["start"] -= content.get("seconds", 0)
        row["tokens"] = usage.total_tokens if usage else 0
        row["status"] = "error" if "error" in content else ""

    def _tool(self, entry: AuditEvent, content: Json) -> None:
        if entry.kind == "tool_start":
            details = _details(Arguments=content.get("arguments"))
            row = self._put(entry, "tool", status="unfinished", details=details)
            self._open[entry.key or entry.name] = row
            return
        row = self._take_open(entry, "tool")
        row.update(end=entry.time.timestamp(), status=content.get("status", ""))
        row["details"] |= _details(
            Arguments=getattr(content.get("request"), "arguments", None),
            Result=content.get("text"),
            Error=content.get("error"),
        )
        # An end does not name its approval, so they are paired only where there is no doubt.
        if len(self._answered) == 1 and self._answered[0].name == entry.name:
            outcome = {"status": row["status"], "text": row["details"].get("Result", "")}
            self.root["outcomes"][self._answered.pop().key] = outcome

    def _answer(self, entry: AuditEvent) -> None:
        self._answered.append(entry)
        row = self._take_open(entry, "pause")
        status, details = _describe_answer(entry)
        row.update(end=entry.time.timestamp(), status=status, actor=entry.actor)
        row["details"] |= details

    def _move(self, entry: AuditEvent, content: Json) -> None:
        sender = self._agent(entry, entry.path)
        details = _details(Task=content.get("task"), Reason=content.get("reason"))
        self._put(entry, entry.kind, details=details)
        self.root["moves"].append((content.get("from", sender["name"]), entry.name, entry.kind))
        if entry.kind == "delegate":
            self._askers[entry.name] = sender
