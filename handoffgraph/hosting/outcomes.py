"""What became of people's inputs, so that a front end can tell a repeat from a lost race."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field
from typing import Any

from ..agents import records
from ..core import (
    End,
    Ending,
    HumanMessage,
    Record,
    earlier_approvers,
    effects,
    ending_of,
    signal_of,
)
from .threads import StoredThread


@dataclass(frozen=True, slots=True)
class Answers:
    """The answers that a request has had.

    Attributes:
        approver: The role that must answer it, as in `Request`.
        approved_by: Who said yes to it, apart from whoever ended it.
        ending: How it ended. None if it waits, or was closed with its turn.
        is_over: Whether it has ceased to wait, with an ending or without.
        response_schema: The JSON Schema of its answer, as in `Request`.
    """

    approver: str
    approved_by: tuple[str, ...]
    ending: Ending | None
    is_over: bool
    response_schema: dict[str, Any] | None = field(default=None, hash=False)


@dataclass(frozen=True, slots=True)
class Settlement:
    """Someone's word on an open call.

    Attributes:
        took_effect: What they said of it.
        actor: Who they are, if that was given.
        time: When, in UTC.
    """

    took_effect: bool
    actor: str | None
    time: dt.datetime


@dataclass(frozen=True, slots=True)
class HandBack:
    """The end of a time in which staff held a chat.

    Attributes:
        desk: The desk that had the chat.
        actor: Who handed it back.
        time: When, in UTC.
    """

    desk: str
    actor: str | None
    time: dt.datetime


class Outcomes(StoredThread):
    """A `StoredThread` that also says which inputs are stored, and who gave them.

    An input counts only once it is committed. Every method may read the store, and so blocks.

    Args:
        saver: Where the thread is kept.
        thread_id: The thread's id.
    """

    def answers(self, request_id: str) -> Answers | None:
        """Return the answers to a request, whether it waits or not. None if there never was one.

        Args:
            request_id: The request's id.
        """
        reader = self._reader
        pause = reader.last("pause", request_id)
        if pause is None:
            return None
        is_over = not reader.pending([request_id])
        ending = ending_of(reader, request_id)
        if ending:
            is_over = ending.seq <= reader.view.committed
        yeses = reader.recorded("approval", request_id, after=pause.seq)
        uncommitted = {yes.actor for yes in yeses if not self._committed(yes)}
        approved_by = [who for who in earlier_approvers(reader, pause) if who not in uncommitted]
        about = pause.get("about", {})
        return Answers(
            approver=about.get("approver", "user"),
            approved_by=tuple(approved_by),
            ending=ending if is_over else None,
            is_over=is_over,
            response_schema=about.get("response_schema"),
        )

    def settlement(self, call_id: str) -> Settlement | None:
        """Return the last word that was given on a call, if any was.

        Args:
            call_id: The `id` that the call had as an `OpenCall`.
        """
        for news in reversed(effects.news(self._reader)):
            record = self._committed(news.record)
            if record and not news.is_late and news.effect.id == call_id:
                return Settlement(news.end is End.DONE, record.actor, record.time)
        return None

    def hand_back(self) -> HandBack | None:
        """Return the last time that staff handed the chat back, if they ever did."""
        record = self._committed(self._reader.last(records.HANDED_BACK))
        if record is None:
            return None
        hold = next(self._reader.latest(records.STAFF, before=record.seq))
        return HandBack(hold.name, record.actor, record.time)

    def sent(self, message_id: str) -> str | None:
        """Return the text of the user's message that has this id, queued or not, if there is one.

        Args:
            message_id: The id that it was sent with.
        """
        message = self.sent_message(message_id)
        return message.text if message else None

    def sent_message(self, message_id: str) -> HumanMessage | None:
        """Return the whole message of which `sent` gives the text, with its images and files.

        Args:
            message_id: The id that it was sent with.
        """
        entry = self._entry_of(message_id)
        return entry.part("message") if entry else None

    def was_sent_as(self, message_id: str, message: HumanMessage) -> bool:
        """Return whether `Chat.send` would take this message for a repeat of the one with this id.

        What is stored is another text, if `before_turn` changed or refused it.

        Args:
            message_id: The id that it was sent with.
            message: The message, as its sender has it.
        """
        entry = self._entry_of(message_id)
        return entry is not None and records.may_be_of(entry, message)

    def said(self, message_id: str) -> str | None:
        """Return the words that staff said under this id, if they said any.

        Args:
            message_id: The id that was given to `Chat.say`.
        """
        record = self._committed(self._reader.last(records.STAFF_SAID, message_id))
        return record.part("text") if record else None

    def signalled(self, signal_id: str) -> str | None:
        """Return the name of the signal that has this id, if there is one.

        Args:
            signal_id: The id that was given to `Chat.signal`.
        """
        record = self._committed(signal_of(self._reader, signal_id))
        return record.part("name") if record else None

    def has_message_after(self, seq: int) -> bool:
        """Return whether the user has written since an entry.

        Args:
            seq: The number of the entry.
        """
        return records.has_written_since(self._reader, seq)

    def latest_turn(self) -> str | None:
        """Return the id, as a `ShownMessage` has it, of the message that began the latest turn."""
        turn = self._reader.last(records.MESSAGE)
        return records.shown_id(turn) if turn else None

    def _entry_of(self, message_id: str) -> Record | None:
        for kind in records.FROM_USER:
            if record := self._committed(self._reader.last(kind, message_id)):
                return record
        return None

    def _committed(self, record: Record | None) -> Record | None:
        is_committed = record is not None and record.seq <= self._reader.view.committed
        return record if is_committed else None
