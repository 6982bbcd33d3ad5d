"""What users see. Every event but `Detail` is safe to send to a customer.

This is the one exit: an event is built field by field from what is known to be public, and a record
that is not named here shows only as detail.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_serializer
from pydantic_core import to_jsonable_python

from ...core import Record, effects
from ...tools import TOOL
from ..team.member import Member
from ..tokens import Token

PAUSE_KINDS = ("pause", "answer", "withdraw", "reply")
PUBLIC_KINDS = ("progress", "transfer", "said", "result", "abandoned", *PAUSE_KINDS)
DETAIL_KINDS = (
    *("model_call", "model_retry", "delegate", "refusal", "scratch", "limit", "failure"),
    *(TOOL.start, TOOL.end, TOOL.late, TOOL.pause, effects.SETTLED),
)


def _encodable(value: Any) -> Any:
    """A lone surrogate is not UTF-8, so in JSON each becomes a "?"."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return list(map(_encodable, value)) if isinstance(value, list) else value


class _Event(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    seq: int | None = None
    """Its entry in the journal, for `chat.events(after=)`. Live tokens have none."""

    @field_serializer("text", "prompt", "content", check_fields=False, when_used="json")
    def _as_json(self, value: Any) -> Any:
        return _encodable(value)


class ProgressEvent(_Event):
    type: Literal["progress"] = "progress"
    agent: str
    task_id: str
    text: str


class HandoffEvent(_Event):
    type: Literal["handoff"] = "handoff"
    agent: str
    to: str


class TextEvent(_Event):
    """More of the message `message_id`. One with a `seq` is that whole message."""

    type: Literal["text"] = "text"
    agent: str
    text: str
    message_id: str


class TextResetEvent(_Event):
    type: Literal["text_reset"] = "text_reset"
    agent: str
    message_id: str


class PausedEvent(_Event):
    type: Literal["paused"] = "paused"
    id: str
    approver: str
    prompt: str


class DoneEvent(_Event):
    """A live stream raises where `chat.events()` has the status "failed" or "cancelled"."""

    type: Literal["done"] = "done"
    agent: str
    text: str
    status: str


class DetailEvent(_Event):
    """Anything private: an entry of the journal, or a token of `kind` text or reasoning."""

    type: Literal["detail"] = "detail"
    kind: str
    name: str
    path: tuple[str, ...]
    content: Any


Event = (
    ProgressEvent
    | HandoffEvent
    | TextEvent
    | TextResetEvent
    | PausedEvent
    | DoneEvent
    | DetailEvent
)


def prompt_of(approver: str, prompt: str | None, value: Any, is_approval: bool) -> str:
    """Only words that the tool's author wrote for the user."""
    if not is_approval:
        asked = value.get("prompt", value.get("question")) if isinstance(value, dict) else value
        return asked if isinstance(asked, str) else "Waiting for your answer."
    return prompt or ("Waiting for approval." if approver == "operator" else "Please confirm.")


class Audience:
    """Turns a thread's records and tokens into the events that one listener may see."""

    def __init__(self, top: Member, depth: int, detail: bool, live: bool) -> None:
        self._top, self._seats = top, top.everyone
        self._depth, self._detail, self._live = depth, detail, live
        self._speaker = cache(partial(top.public_name, depth=depth))
        self._pauses: dict[str | None, Record] = {}

    def _shows(self, *names: str) -> bool:
        return all(name in self._seats and self._seats[name].level <= self._depth for name in names)

    def of_token(self, path: tuple[str, ...], token: Token) -> Event | None:
        if token.public:
            agent = self._speaker(token.agent)
            if token.kind == "reset":
                return TextResetEvent(agent=agent, message_id=token.message_id)
            return TextEvent(agent=agent, text=token.text, message_id=token.message_id)
        if self._detail:
            return DetailEvent(kind=token.kind, name=token.agent, path=path, content=token.text)
        return None

    def of_record(self, record: Record) -> Iterator[Event]:
        if self._detail and record.kind not in ("run", "end", "reply", "message"):
            content = to_jsonable_python(
                _encodable(record.content), fallback=repr, bytes_mode="base64"
            )
            yield DetailEvent(
                seq=record.seq,
                kind=record.kind,
                name=record.name,
                path=record.path,
                content=content,
            )
        for each in self.hold_back(record) if record.kind in PUBLIC_KINDS else ():
            if event := self._public(each, each.content):
                yield event

    def hold_back(self, record: Record) -> list[Record]:
        """Return what may be shown now. A pause may not, until its turn has stopped for it."""
        if record.kind == "pause":
            self._pauses[record.key] = record
        elif record.kind in ("answer", "withdraw"):
            self._pauses.pop(record.key, None)
        elif record.kind == "reply":
            pauses, self._pauses = self._pauses, {}
            return [*pauses.values(), record] if record.get("status") == "paused" else [record]
        else:
            return [record]
        return []

    def _public(self, record: Record, content: Any) -> Event | None:
        seq, name = record.seq, record.name
        if not isinstance(content, dict) or "inner" in content:
            return None
        match record.kind, content:
            case "progress", {"task": task, "text": text} if self._shows(name):
                return ProgressEvent(seq=seq, agent=name, task_id=task, text=text)
            case "transfer", {"from": sender} if self._shows(sender, name):
                return HandoffEvent(seq=seq, agent=sender, to=name)
            case "said" | "result", {"message_id": id, "streamed": streamed} if not (
                streamed and self._live
            ):
                agent = self._speaker(content.get("author", name))
                return TextEvent(seq=seq, agent=agent, text=content["text"], message_id=id)
            case "pause", {"about": about, "value": value}:
                approver = about.get("approver", "user")
                prompt = prompt_of(approver, about.get("prompt"), value, "arguments" in about)
                return PausedEvent(seq=seq, id=record.key or "", approver=approver, prompt=prompt)
            case "abandoned", {"begun": False, "message": message} if message:  # it has no reply
                return DoneEvent(seq=seq, agent=self._speaker(name), text="", status="failed")
            case "reply", {"status": status} if not self._live or status in (
                "done",
                "paused",
                "limit",
            ):
                return DoneEvent(
                    seq=seq, agent=self._speaker(name), text=content.get("text", ""), status=status
                )
        return None
