"""A thread's flat journal, as turns in which agents, model calls and tools nest."""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import to_jsonable_python

from ..core import AuditEvent, effects
from ..tools import TOOL, Approve, Reject

Json = dict[str, Any]
Path = tuple[str, ...]

LONGEST_TEXT = 4000
MOVES = ("delegate", "transfer")
TROUBLE = ("failure", "refusal", "limit", "stopped", "model_retry", TOOL.late, "damaged")


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON in which invisible characters are spelt out."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, indent=2, ensure_ascii=False, default=_plain, skipkeys=True)
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=repr, bytes_mode="base64")


def short(value: Any) -> str:
    text = as_text(value)
    rest = len(text) - LONGEST_TEXT
    return f"{text[:LONGEST_TEXT]}… ({rest:,} more characters)" if rest > 0 else text


def _details(**values: Any) -> dict[str, str]:
    return {label: short(value) for label, value in values.items() if value}


def split_turns(entries: list[AuditEvent]) -> list[list[AuditEvent]]:
    turns: list[list[AuditEvent]] = []
    for entry in entries:
        if entry.kind == "message" or not turns:
            turns.append([])
        turns[-1].append(entry)
    return turns


def turn(number: int, entries: list[AuditEvent]) -> Json:
    builder = _Turn(entries[0])
    for entry in entries:
        # An erased or damaged entry has no content, and still has its place.
        builder.add(entry, entry.content if isinstance(entry.content, dict) else {})
    _total(builder.root)
    return builder.root | {"number": number}


def _row(entry: AuditEvent, kind: str, name: str, **more: Any) -> Json:
    time = entry.time.timestamp()
    row = {"seq": entry.seq, "kind": kind, "name": name, "start": time, "end": time}
    return row | {"status": "", "tokens": 0, "details": {}, "rows": []} | more


def _total(row: Json) -> None:
    for child in row["rows"]:
        _total(child)
        row["tokens"] += child["tokens"]
        row["end"] = max(row["end"], child["end"])


class _Turn:
    def __init__(self, first: AuditEvent) -> None:
        self.root = _row(first, "turn", "", status="unfinished", moves=[], agents=[], outcomes={})
        self._agents: dict[Path, Json] = {}
        self._askers: dict[str, Json] = {}
        self._open: dict[str, Json] = {}  # tool calls and pauses, until their other half comes
        self._answered: list[AuditEvent] = []  # in this run

    def add(self, entry: AuditEvent, content: Json) -> None:
        match entry.kind:
            case "message":
                self.root["message"] = short(getattr(content.get("message"), "content", ""))
            case "run":
                self.root["status"], self._answered = "unfinished", []
            case "end":
                self.root["status"] = entry.name
            case "reply":
                self.root["status"] = content.get("status", self.root["status"])
                self.root.update(reply=short(content.get("text", "")), speaker=entry.name)
            case "input":
                self._agent(entry, entry.path)
            case "model_call":
                self._model(entry, content)
            case TOOL.start | TOOL.end:
                self._tool(entry, content)
            case effects.SETTLED:
                self._put(entry, "settled", details=_details(Details=content))
            case "pause":
                asked = _details(Request=content.get("about", {}).get("arguments"))
                asked = asked or _details(Question=content.get("value"))
                row = self._put(entry, "pause", status="waiting", details=asked)
                self._open[entry.key or entry.name] = row
            case "answer" | "withdraw":
                self._answer(entry)
            case kind if kind in MOVES:
                self._move(entry, content)
            case kind if kind in TROUBLE:
                self._put(entry, kind, status="error", details=_details(Details=content))

    def _agent(self, entry: AuditEvent, path: Path) -> Json:
        """The row of the agent at `path`. One that takes the conversation back gets a new row."""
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
        row = self._agents[path] = _row(entry, "agent", name)
        parent["rows"].append(row)
        self.root["agents"].append(name)
        return row

    def _put(self, entry: AuditEvent, kind: str, **more: Any) -> Json:
        row = _row(entry, kind, entry.name) | more
        self._agent(entry, entry.path)["rows"].append(row)
        return row

    def _model(self, entry: AuditEvent, content: Json) -> None:
        message, usage = content.get("message"), content.get("usage")
        calls = getattr(message, "tool_calls", ())
        details = _details(
            Text=getattr(message, "content", ""),
            Calls="\n".join(f"{call.name} {call.arguments}" for call in calls),
            Model=content.get("model"),
            Error=content.get("error"),
            Tokens=usage and f"{usage.input_tokens:,} in, {usage.output_tokens:,} out",
        )
        did = f"calls {', '.join(call.name for call in calls)}" if calls else "answers"
        row = self._put(entry, "model", name=did if message else "", details=details)
        row["start"] -= content.get("seconds", 0)
        row["tokens"] = usage.total_tokens if usage else 0
        row["status"] = "error" if "error" in content else ""

    def _tool(self, entry: AuditEvent, content: Json) -> None:
        key = entry.key or entry.name
        if entry.kind == TOOL.start:
            details = _details(Arguments=content.get("arguments"))
            self._open[key] = self._put(entry, "tool", status="unfinished", details=details)
            return
        row = self._open.pop(key, None) or self._put(entry, "tool")  # a refusal has no start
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
        row = self._open.pop(entry.key or entry.name, None) or self._put(entry, "pause")
        match entry.content:
            case _ if entry.kind == "withdraw":
                status, details = "withdrawn", {}
            case Approve(arguments=edit):
                status, details = "approved" if edit is None else "edited", _details(Edit=edit)
            case Reject(reason=reason):
                status, details = "rejected", _details(Reason=reason)
            case answer:
                status, details = "answered", _details(Answer=answer)
        row.update(end=entry.time.timestamp(), status=status, actor=entry.actor)
        row["details"] |= details

    def _move(self, entry: AuditEvent, content: Json) -> None:
        sender = self._agent(entry, entry.path)
        details = _details(Task=content.get("task"), Reason=content.get("reason"))
        self._put(entry, entry.kind, details=details)
        self.root["moves"].append((content.get("from", sender["name"]), entry.name, entry.kind))
        if entry.kind == "delegate":
            self._askers[entry.name] = sender
