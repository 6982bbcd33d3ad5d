"""A thread's flat journal, as turns in which agents, model calls and tools nest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from .. import (
    AIMessage,
    Approve,
    AuditEvent,
    BaseMessage,
    Citation,
    Reject,
    Usage,
)
from ..hosting import Expired, describe_cost, parts_of_entry
from . import downloads, graph_steps
from .staff_text import details_of, error_details, short

Json = dict[str, Any]
Path = tuple[str, ...]

MOVES = ("delegate", "transfer")
BOOKKEEPING = ("metadata", "snapshot")
TROUBLE = ("failure", "refusal", "limit", "stopped", "model_retry", "abandoned", "damaged")
CALL_STARTS = ("tool_start", "once_start")
CALL_ENDS = ("tool_end", "once", "tool_pause", "once_pause")
CALL_NEWS = ("tool_late", "once_late", "settled")
BY_PEOPLE = ("queued", "staff", "staff_said", "handed_back", "signal", "metadata", "erase")
_WITHHELD = "The request and the reply are not stored. They held what a guard changed or refused."


def _trouble_details(entry: AuditEvent, content: Json) -> dict[str, str]:
    if entry.kind == "failure":
        return error_details(content)
    rest = {key: value for key, value in content.items() if key != "error"}
    return error_details(content.get("error")) | details_of(Details=rest)


def _words(content: Json) -> str:
    """Return the text of the message in an entry's content. An erased entry has none."""
    message = content.get("message")
    return short(message.text) if isinstance(message, BaseMessage) else ""


def _describe_tokens(usage: Usage) -> str:
    read = _of_which({"cached": usage.cached_tokens, "cache write": usage.cache_write_tokens})
    written = _of_which({"reasoning": usage.reasoning_tokens})
    return f"{usage.input_tokens:,} in{read}, {usage.output_tokens:,} out{written}"


def _of_which(counts: Mapping[str, int]) -> str:
    shares = [f"{count:,} {name}" for name, count in counts.items() if count]
    return f" ({', '.join(shares)})" if shares else ""


def _cited(citations: Iterable[Citation]) -> Json:
    """Return the field of a row that has sources."""
    listed = [asdict(each) for each in citations]
    return {"citations": listed} if listed else {}


class Source(NamedTuple):
    """The thread that entries come from, and whether it is a graph's, which no chat has used."""

    thread_id: str
    is_graph: bool

    def begins_turn(self, entry: AuditEvent) -> bool:
        """Return whether an entry has a user's message, or else a graph's input."""
        return graph_steps.is_input(entry) if self.is_graph else entry.kind == "message"


def split_turns(source: Source, entries: list[AuditEvent]) -> list[list[AuditEvent]]:
    """Return entries in groups, one for each turn.

    What only keeps the books, such as the claim of a new thread, begins no group.
    """
    turns: list[list[AuditEvent]] = []
    for entry in entries:
        last = turns[-1] if turns else []
        if source.is_graph and source.begins_turn(entry) and last and last[-1].kind == "run":
            if len(last) > 1:  # a graph's run begins just ahead of its input
                turns.append([last.pop()])
        elif source.begins_turn(entry) or (not turns and entry.kind not in BOOKKEEPING):
            turns.append([])
        if turns:
            turns[-1].append(entry)
    return turns


def turn(
    source: Source, entries: list[AuditEvent], pauses: Mapping[str, str], open_status: str
) -> Json:
    """Return one turn's entries as a tree of rows.

    Args:
        source: Their thread.
        entries: The turn's entries.
        pauses: The status of each pause that the thread still has, by its id. No other waits.
        open_status: The status of the turn if its entries leave it running or paused.
    """
    builder = _Turn(source, entries[0])
    for entry in entries:
        # An erased or damaged entry has no content, and still has its place.
        builder.add(entry, entry.content if isinstance(entry.content, dict) else {})
    builder.finish(pauses, open_status)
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


def _describe_answer(entry: AuditEvent, asked: object) -> tuple[str, dict[str, str]]:
    """Return the status and the details that an answer or a withdrawal gives its pause's row.

    `asked` has the arguments that were to be approved, if any were.
    """
    if entry.kind == "withdraw":
        return "withdrawn", {}
    match entry.content:
        case Approve(arguments=given) if given in (None, asked):
            return "approved", {}
        case Approve(arguments=edit):
            return "edited", details_of(Edit=edit)
        case Expired():
            return "expired", {}
        case Reject(reason=reason):
            return "rejected", details_of(Reason=reason)
    return "answered", details_of(Answer=entry.content)


def _describe_deed(entry: AuditEvent, content: Json) -> Json:
    """Return the fields of the row of one of `BY_PEOPLE`."""
    match entry.kind:
        case "queued":
            return {"name": _words(content), "details": details_of(Message=_words(content))}
        case "staff":
            details = details_of(Reason=content.get("reason"), Holder=content.get("holder"))
            return {"details": details}
        case "staff_said":
            text = short(content.get("text", ""))
            return {"name": text, "details": details_of(Text=text)}
        case "handed_back":
            return {"details": details_of(Note=_words(content))}
        case "signal":
            details = {"Value": short(content["value"])} if "value" in content else {}
            return {"name": content.get("name", ""), "details": details}
    return {"details": details_of(Details=content)}


class _Turn:
    """Builds the tree of one turn under `root`, an entry at a time."""

    def __init__(self, source: Source, first: AuditEvent) -> None:
        self._source = source
        self.root = _row(first, "turn", "", status="unfinished", moves=[], agents=[])
        self._agents: dict[Path, Json] = {}
        self._askers: dict[str, Json] = {}
        self._open: dict[str, Json] = {}  # calls and pauses, until their other half comes
        self._calls: dict[str, Json] = {}  # all calls, since news of one may follow its end
        self._asked: dict[str | None, object] = {}  # the arguments of each request for approval
        self._has_run = False

    def add(self, entry: AuditEvent, content: Json) -> None:
        """Add an entry's row, or update the row that it belongs to."""
        match entry.kind:
            case "message" | "run" | "end" | "reply" | "cancel":
                self._update_root(entry, content)
            case "input" | "step" if self._source.is_graph and not entry.path:
                self._graph_step(entry, content)
            case "input" | "result":
                self._result(entry, content)
            case "model_call":
                self._model(entry, content)
            case "pause" | "approval" | "answer" | "withdraw":
                self._update_pause(entry, content)
            case kind if kind in (*CALL_STARTS, *CALL_ENDS, *CALL_NEWS):
                self._update_call(entry, content)
            case kind if kind in BY_PEOPLE:
                deed = _describe_deed(entry, content) | self._parts(entry)
                self._put(entry, kind, actor=entry.actor, **deed)
            case kind if kind in MOVES:
                self._move(entry, content)
            case kind if kind in TROUBLE:
                self._put(entry, kind, status="error", details=_trouble_details(entry, content))

    def finish(self, pauses: Mapping[str, str], open_status: str) -> None:
        """Give what the entries left open the status that it has now."""
        for key, row in self._open.items():
            if row["kind"] == "pause":
                row["status"] = pauses.get(key, "closed")
            elif row["status"] == "unfinished" and open_status == "running":
                row["status"] = "running"
        if not self._has_run and self.root["status"] == "unfinished":
            self.root["status"] = ""  # it holds only what people did between turns
        elif self.root["status"] in ("unfinished", "paused"):
            self.root["status"] = open_status

    def _update_root(self, entry: AuditEvent, content: Json) -> None:
        self._has_run = True
        match entry.kind:
            case "message":
                self.root.update(message=_words(content), **self._parts(entry))
                if guarded := content.get("guarded"):
                    did = "refused" if "refusal" in content else "changed"
                    details = details_of(Guards=", ".join(guarded["by"]))
                    self._put(entry, "guard", name=f"{did} the message", details=details)
            case "run":
                self.root["status"] = "unfinished"
            case "end":
                self.root["status"] = entry.name
            case "cancel" if not entry.path:
                self._cancel(entry)
            case "reply":
                # Where its content is erased, only an `end` entry can say how the turn ended.
                known = "" if self.root["status"] == "unfinished" else self.root["status"]
                self.root["status"] = content.get("status", known)
                if content.get("text"):
                    self.root.update(reply=short(content["text"]), speaker=entry.name)

    def _graph_step(self, entry: AuditEvent, content: Json) -> None:
        """Add a row with what a graph's input or one of its steps wrote."""
        is_input = entry.kind == "input"
        writes = graph_steps.labelled_writes(content)
        details = {label: short(value) for label, value in writes.items()}
        row = self._put(entry, "input" if is_input else "node", details=details)
        row.update(self._parts(entry))
        said = graph_steps.last_said("user" if is_input else "assistant", content)
        if is_input:
            self.root["message"] = short(said.text) if said else ", ".join(writes)
        elif isinstance(said, AIMessage) and said.text and not said.tool_calls:
            self.root.pop("citations", None)
            self.root.update(reply=short(said.text), speaker=entry.name, **_cited(said.citations))

    def _parts(self, entry: AuditEvent) -> Json:
        """Return the field of a row whose entry has images or files."""
        parts = downloads.of_entry(self._source.thread_id, entry.seq, parts_of_entry(entry))
        return {"parts": parts} if parts else {}

    def _cancel(self, entry: AuditEvent) -> None:
        self.root["status"] = "cancelled"
        self._put(entry, "cancel", actor=entry.actor)
        for key, row in list(self._open.items()):
            if row["kind"] == "pause":
                row.update(end=entry.time.timestamp(), status="cancelled", actor=entry.actor)
                del self._open[key]

    def _result(self, entry: AuditEvent, content: Json) -> None:
        row = self._agent(entry, entry.path)
        if entry.kind == "result" and content.get("failed"):
            details = error_details(content.get("error"))
            self._put(entry, "failure", status="error", details=details)
        elif entry.kind == "result" and entry.key and row is not self.root:
            row["details"] |= details_of(Answer=content.get("text"))
        elif entry.kind == "result" and "message_id" in content:
            cited = (*content.get("citations", ()), *content.get("private_citations", ()))
            self.root.update(_cited(cited))

    def _update_pause(self, entry: AuditEvent, content: Json) -> None:
        if entry.kind == "pause":
            self._pause(entry, content)
        elif entry.kind == "approval":
            self._put(entry, "approval", actor=entry.actor)
        else:
            self._answer(entry)

    def _pause(self, entry: AuditEvent, content: Json) -> None:
        about = content.get("about", {})
        row = self._put(entry, "pause", status="waiting")
        self._open[entry.key or entry.name] = row
        if "signal" in about:
            row.update(name=f"for the signal {about['signal']}", is_wait=True)
            return
        if "arguments" in about:
            self._asked[entry.key] = about["arguments"]
            row["details"] = details_of(Request=about["arguments"])
        else:
            row["details"] = details_of(Question=content.get("value"))
        row["details"] |= details_of(For=about.get("approver"), Needs=about.get("approvals"))

    def _answer(self, entry: AuditEvent) -> None:
        row = self._take_open(entry, "pause")
        status, details = _describe_answer(entry, self._asked.get(entry.key))
        if status == "answered" and row.get("is_wait"):
            status = "signalled"
        row.update(end=entry.time.timestamp(), status=status, actor=entry.actor)
        row["details"] |= details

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
        details = details_of(
            Text=getattr(message, "text", ""),
            Calls="\n".join(f"{call.name} {call.arguments}" for call in calls),
            Withheld=_WITHHELD if content.get("withheld") else None,
            Model=content.get("model"),
            Tokens=_describe_tokens(usage) if usage else None,
            Cost=describe_cost(usage.cost) if usage else None,
        )
        details |= error_details(content.get("error"))
        did = f"calls {', '.join(call.name for call in calls)}" if calls else "answers"
        name = did if message else ""
        if content.get("purpose") == "ask":
            name = "answers a guard or a tool"
        row = self._put(entry, "model", name=name, details=details)
        row.update(self._parts(entry) | _cited(getattr(message, "citations", ())))
        row["start"] -= content.get("seconds", 0)
        row["tokens"] = usage.total_tokens if usage else 0
        row["status"] = "error" if "error" in content else ""

    def _update_call(self, entry: AuditEvent, content: Json) -> None:
        key = entry.key or entry.name
        if entry.kind in CALL_NEWS:
            self._news(entry, content)
        elif entry.kind in CALL_STARTS:
            details = details_of(Arguments=content.get("arguments"))
            row = self._put(entry, "tool", status="unfinished", details=details)
            self._open[key] = row
            self._calls[key] = row
        else:
            row = self._take_open(entry, "tool")
            status = content.get("status", content.get("end", ""))
            if entry.kind.endswith("_pause"):
                status = "began"  # its pause has a row, and so has its next attempt
            row.update(end=entry.time.timestamp(), status=status, **self._parts(entry))
            row["details"] |= details_of(
                Arguments=getattr(content.get("request"), "arguments", None),
                Result=content.get("text"),
                Structured=content.get("structured"),
            )
            row["details"] |= error_details(content.get("error"))

    def _news(self, entry: AuditEvent, content: Json) -> None:
        """Add a row for a settlement or a late result, and mark its call if this turn has it."""
        is_settlement = entry.kind == "settled"
        kind = "settled" if is_settlement else "tool_late"
        end = str(content.get("end", content.get("status", "")))
        status = {"done": "took effect", "declined": "had no effect"}.get(end, end)
        details = details_of(Note=content.get("note"), Result=content.get("text"))
        details |= error_details(content.get("error"))
        row = self._put(entry, kind, status=status, actor=entry.actor, details=details)
        row.update(self._parts(entry))
        call = self._calls.get(entry.key or "")
        if call and status:
            call["status"] = "settled" if is_settlement else status

    def _move(self, entry: AuditEvent, content: Json) -> None:
        sender = self._agent(entry, entry.path)
        details = details_of(Task=content.get("task"), Reason=content.get("reason"))
        self._put(entry, entry.kind, details=details)
        self.root["moves"].append((content.get("from", sender["name"]), entry.name, entry.kind))
        if entry.kind == "delegate":
            self._askers[entry.name] = sender
