"""Who sees what: turning a thread's entries and a model's tokens into events.

This is the one exit. An event is built field by field from what is known to be public, and an entry
that is not named here shows only as detail.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from pydantic_core import to_jsonable_python

from ...core import Expired, Listener, Record, Thread, ThreadReader, effects
from ...tools import TOOL
from .. import records
from ..staff_words import AUTHOR
from ..team.member import Member
from ..tokens import PRIVATE_TOKENS, Token
from . import kinds, prompts
from .events import (
    CitationsEvent,
    DetailEvent,
    DoneEvent,
    Event,
    HandoffEvent,
    PausedEvent,
    ProgressEvent,
    TextEvent,
    TextResetEvent,
    encodable,
    shown_citations,
)

_PAUSE_KINDS = (kinds.PAUSE, kinds.ANSWER, kinds.WITHDRAW, kinds.REPLY)
"""The entries that decide whether a pause is shown."""
_PUBLIC_KINDS = (
    records.PROGRESS,
    records.TRANSFER,
    records.SAID,
    records.RESULT,
    records.STAFF_SAID,
    records.TURNED_AWAY,
    kinds.ABANDONED,
    *_PAUSE_KINDS,
)
"""The entries that a public event may be built from."""
_NOTE_KINDS = (
    TOOL.end,
    TOOL.late,
    effects.ONCE.late,
    effects.SETTLED,
    kinds.ANSWER,
    records.STAFF,
    records.HANDED_BACK,
)
"""The entries that a `NoteEvent` may be built from."""
_DETAIL_KINDS = (
    records.MODEL_CALL,
    records.MODEL_RETRY,
    records.DELEGATE,
    records.REFUSAL,
    records.SCRATCH,
    records.LIMIT,
    "failure",
    TOOL.start,
    TOOL.end,
    TOOL.late,
    TOOL.pause,
    effects.SETTLED,
)
"""The further entries that are read back for a listener who asks for detail."""
_NEVER_DETAIL = ("run", "end", kinds.REPLY, kinds.MESSAGE)
_LIVE_STATUSES = ("done", "paused", "limit", "staff")
"""The replies that a live stream shows. For the others it raises."""


@dataclass(slots=True)
class Subscriber:
    """Someone who hears a turn's events as they happen.

    Attributes:
        on_event: Called with each event, in order, on any thread. It must not block.
        depth: How many levels of members show by name, as in `Chat.stream`.
        detail: Whether it also gets all that is private, as in `Chat.stream`.
    """

    on_event: Callable[[Event], None]
    depth: int = 1
    detail: bool = False


def subscribe(subscriber: Subscriber, thread: Thread, top: Member) -> Listener:
    """Have a held thread tell `subscriber` of its entries, and return the listener for tokens."""
    audience = Audience(thread, top, subscriber.depth, subscriber.detail, live=True)
    on_event = subscriber.on_event
    told: set[int] = set()

    def on_record(record: Record) -> None:
        if record.seq not in told:  # a pause is replayed before its reply
            told.add(record.seq)
            for event in audience.of_record(record):
                on_event(event)

    def on_chunk(path: tuple[str, ...], mode: str, chunk: Any) -> None:
        if isinstance(chunk, Token):
            event = audience.of_token(path, chunk)
            if event:
                on_event(event)

    thread.on_record = on_record
    modes = frozenset({"custom", PRIVATE_TOKENS} if subscriber.detail else {"custom"})
    return Listener(on_chunk, modes, subgraphs=True)


def stored_events(
    thread: ThreadReader, top: Member, after: int, depth: int, detail: bool
) -> list[Event]:
    """Return the events of a thread's committed entries past entry `after`."""
    audience = Audience(thread, top, depth, detail, live=False)
    if after:
        for record in _pauses_not_yet_shown(thread, after):
            audience.hold_back(record)
    wanted = {*_PUBLIC_KINDS, *_NOTE_KINDS, *(_DETAIL_KINDS if detail else ())}
    entries = thread.committed(wanted, after)
    return [event for record in entries for event in audience.of_record(record)]


def _pauses_not_yet_shown(thread: ThreadReader, after: int) -> list[Record]:
    """Return the entries about pauses since the last reply that a listener at `after` has seen.

    A pause is shown with its turn's reply, so a listener may be past it and not have seen it.
    """
    with thread.lock:
        seen = (reply.seq for reply in thread.latest(kinds.REPLY) if reply.seq <= after)
        last_seen = next(seen, 0)
    entries = thread.committed(_PAUSE_KINDS, last_seen)
    if any(record.seq == after and record.kind == kinds.PAUSE for record in entries):
        return []  # it stopped among them
    return [record for record in entries if record.seq <= after]


class Audience:
    """Turns a thread's entries and tokens into the events that one listener may see.

    A `live` listener hears tokens, and so is not sent a streamed message again as a whole.
    """

    def __init__(
        self, thread: ThreadReader, top: Member, depth: int, detail: bool, live: bool
    ) -> None:
        self._thread = weakref.proxy(thread)  # a held thread refers to its listener
        self._members = top.everyone
        self._depth = depth
        self._detail = detail
        self._live = live
        self._speaker = cache(partial(top.public_name, depth=depth))
        self._pauses: dict[str | None, Record] = {}

    def of_token(self, path: tuple[str, ...], token: Token) -> Event | None:
        """Return the event for a token, or None if this listener may not see it."""
        if token.public:
            agent = self._speaker(token.agent)
            if token.kind == "reset":
                return TextResetEvent(agent=agent, message_id=token.message_id)
            return TextEvent(agent=agent, text=token.text, message_id=token.message_id)
        if self._detail:
            return DetailEvent(kind=token.kind, name=token.agent, path=path, content=token.text)
        return None

    def of_record(self, record: Record) -> Iterator[Event]:
        """Yield the events for the next entry. Entries must be given in their order."""
        if self._detail and record.kind not in _NEVER_DETAIL:
            yield _detail_event(record)
        if record.kind in _NOTE_KINDS and self._is_news(record):
            from .notes.news import event_at  # most streams have no such entry

            if note := event_at(self._thread, record):
                yield note
        if record.kind not in _PUBLIC_KINDS:
            return
        for shown in self.hold_back(record):
            content = shown.content
            if not isinstance(content, dict) or records.is_inner(shown):
                continue
            if event := self._public_event(shown, content):
                yield event
            if "citations" in content and (sources := self._sources(shown, content)):
                yield sources

    def _is_news(self, record: Record) -> bool:
        """Return whether an entry may change a note, of which this listener must be told.

        The other notes come of what a turn does, and its `DoneEvent` follows them.
        """
        if record.kind == kinds.ANSWER:
            return isinstance(record.content, Expired)
        if record.kind == TOOL.end:
            return record.has("receipt")
        if not self._live:
            return True
        if record.kind == records.STAFF:
            return not record.has("since")
        return record.has("receipt")

    def hold_back(self, record: Record) -> list[Record]:
        """Take an entry, and return those that may be shown now.

        A pause may not, until its turn has stopped for it.
        """
        match record.kind:
            case kinds.PAUSE:
                self._pauses[record.key] = record
                return []
            case kinds.ANSWER | kinds.WITHDRAW:
                self._pauses.pop(record.key, None)
                return []
            case kinds.REPLY:
                pauses = self._pauses
                self._pauses = {}
                if record.get("status") == "paused":
                    return [*pauses.values(), record]
        return [record]

    def _sources(self, record: Record, content: dict[str, Any]) -> CitationsEvent | None:
        """Return the citations of an entry, if it is a message to the user."""
        cited = shown_citations(content["citations"])
        if not cited or "message_id" not in content:
            return None
        agent = self._speaker(content.get("author", record.name))
        id = content["message_id"]
        return CitationsEvent(seq=record.seq, agent=agent, message_id=id, citations=cited)

    def _public_event(self, record: Record, content: dict[str, Any]) -> Event | None:
        seq = record.seq
        name = record.name
        match record.kind, content:
            case records.PROGRESS, {"task": task, "text": text} if self._shows(name):
                return ProgressEvent(seq=seq, agent=name, task_id=task, text=text)
            case records.TRANSFER, {"from": sender} if self._shows(sender, name):
                return HandoffEvent(seq=seq, agent=sender, to=name)
            case records.SAID | records.RESULT, {"message_id": id, "streamed": streamed}:
                if streamed and self._live:
                    return None
                agent = self._speaker(content.get("author", name))
                return TextEvent(seq=seq, agent=agent, text=content["text"], message_id=id)
            case records.STAFF_SAID, {"message_id": id, "text": text}:
                return TextEvent(seq=seq, agent=AUTHOR, text=text, message_id=id, staff=True)
            case records.TURNED_AWAY, {"message_id": id, "text": text}:
                return TextEvent(seq=seq, agent=self._speaker(name), text=text, message_id=id)
            case kinds.PAUSE, {"about": about, "value": value}:
                approver = prompts.approver_of(about)
                prompt = prompts.prompt_of(about, value)
                return PausedEvent(seq=seq, id=record.key or "", approver=approver, prompt=prompt)
            case kinds.ABANDONED, {"begun": False, "message": message} if message:
                # A message whose turn never began has no reply to say that it failed.
                return DoneEvent(seq=seq, agent=self._speaker(name), text="", status="failed")
            case kinds.REPLY, {"status": status} if not self._live or status in _LIVE_STATUSES:
                text = content.get("text", "")
                return DoneEvent(seq=seq, agent=self._speaker(name), text=text, status=status)
        return None

    def _shows(self, *names: str) -> bool:
        """Return whether all of these are members that this listener may know by name."""
        members = self._members
        return all(name in members and members[name].level <= self._depth for name in names)


def _detail_event(record: Record) -> DetailEvent:
    content = to_jsonable_python(encodable(record.content), fallback=repr, bytes_mode="base64")
    return DetailEvent(
        seq=record.seq, kind=record.kind, name=record.name, path=record.path, content=content
    )
