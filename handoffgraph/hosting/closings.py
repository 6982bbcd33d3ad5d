"""What became of an item that has left the inbox: how it ended, by whom, and when."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass

from ..agents import records
from ..core import AuditEvent, End, Record, Reject, Saver, effects
from ..tools import TOOL
from .outcomes import Outcomes

_ENTRIES_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class Closing:
    """How something ceased to need a person.

    Attributes:
        how: For a request, an `Ending.how`, `"edited"` or `"cancelled"`. For an open call,
            `"took_effect"`, `"no_effect"`, `"late"` if its result came, or `"repeated"`. For a chat
            with staff, `"handed_back"`. For an unfinished turn, `"continued"`, `"cancelled"`,
            `"taken_over"`, or `"answered"` if staff gave the reply that it lacked.
        role: The role that it was for.
        seq: The number of the entry that says so.
        time: When, in UTC.
        actors: Who ended it, as far as they were named.
        text: A rejection's reason, a settlement's note, a late result, or the agent that got a
            chat back.
        tool: The tool that a request was about, if it was about one.
    """

    how: str
    role: str
    seq: int
    time: dt.datetime
    actors: tuple[str, ...] = ()
    text: str = ""
    tool: str | None = None


class Closings(Outcomes):
    """A `StoredThread` that also tells how its items of the inbox ended.

    Each method returns None if the thread tells of no such ending, as after an erasure.

    Args:
        saver: Where the thread is kept.
        thread_id: The thread's id.
    """

    def __init__(self, saver: Saver, thread_id: str) -> None:
        super().__init__(saver, thread_id)
        self._saver = saver

    def of_request(self, request_id: str) -> Closing | None:
        """Return how a request ended.

        Args:
            request_id: The request's id.
        """
        answers = self.answers(request_id)
        pause = self._reader.last("pause", request_id)
        if not (answers and answers.is_over and pause):
            return None
        role = answers.approver
        ending = answers.ending
        if ending is None:
            return _by_entry(self._first_after(pause.seq, {"cancel"}), role)
        reason = ending.value.reason if isinstance(ending.value, Reject) else ""
        how = "edited" if ending.is_edit else ending.how
        tool = pause.get("about", {}).get("tool")
        return Closing(how, role, ending.seq, ending.time, ending.actors, reason, tool)

    def of_call(self, call_id: str) -> Closing | None:
        """Return how an open call was closed.

        Args:
            call_id: The `OpenCall.id`.
        """
        for news in reversed(effects.news(self._reader)):
            if news.effect.id != call_id or news.end.is_open:
                continue
            if news.is_late:
                return _at(news.record, "late", "operator", news.record.get("text", ""))
            how = "took_effect" if news.end is End.DONE else "no_effect"
            return _at(news.record, how, "operator", news.record.get("note", ""))
        repeat = self._reader.last(TOOL.repeat, call_id)
        return _at(repeat, "repeated", "operator") if repeat else None

    def of_hold(self) -> Closing | None:
        """Return how staff last ceased to hold the chat."""
        back = self._reader.last(records.HANDED_BACK)
        if back is None:
            return None
        hold = next(self._reader.latest(records.STAFF, before=back.seq))
        return _at(back, "handed_back", hold.name, back.name)

    def of_turn(self, seq: int) -> Closing | None:
        """Return what was done about an unfinished turn.

        Args:
            seq: The number of the thread's last entry at a time when the turn was unfinished.
        """
        if self.was_erased_since(seq):
            return None
        found = self._first_after(seq, {"cancel", "run", records.STAFF, records.MESSAGE})
        said = next(self._reader.latest(records.STAFF_SAID, after=seq), None)
        # Staff's words are the reply that a hand back lacked, but they end no turn that is open.
        if said and (found is None or (found.kind == records.MESSAGE and said.seq < found.seq)):
            return _at(said, "answered", "operator")
        if found and found.kind == records.MESSAGE:  # its actor is the customer
            return Closing("continued", "operator", found.seq, found.time)
        return _by_entry(found, "operator")

    def was_erased_since(self, seq: int) -> bool:
        """Return whether the thread no longer holds anything of what an item then stood on.

        Args:
            seq: The number of the thread's last entry at a time when it had an item.
        """
        earlier = (self._reader.latest(kind, before=seq + 1) for kind in ("run", records.STAFF))
        return not any(next(found, None) for found in earlier)

    def _first_after(self, seq: int, kinds: Collection[str]) -> AuditEvent | None:
        """Return the root's first entry of these kinds past `seq`. A cancel is no record."""
        while entries := self._saver.audit(self.thread_id, after=seq, limit=_ENTRIES_AT_ONCE):
            for entry in entries:
                if entry.kind in kinds and not entry.path:
                    return entry
            seq += len(entries)
        return None


def _by_entry(entry: AuditEvent | None, role: str) -> Closing | None:
    if entry is None:
        return None
    how = {"cancel": "cancelled", records.STAFF: "taken_over"}.get(entry.kind, "continued")
    return Closing(how, role, entry.seq, entry.time, _named(entry.actor))


def _at(record: Record, how: str, role: str, text: str = "") -> Closing:
    return Closing(how, role, record.seq, record.time, _named(record.actor), text)


def _named(actor: str | None) -> tuple[str, ...]:
    return (actor,) if actor else ()
