"""Finding a page of a conversation. Every search starts at the newest message."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core import AnyMessage, HumanMessage, InvalidInputError, Record, SystemMessage, ThreadReader
from .. import records
from . import kinds

_CURSOR = re.compile(r"[0-9]{1,18}\..+", re.DOTALL)
_LOOK_BACK = 1000
"""Among how many messages ahead of a page the start of its first turn is looked for."""


class Cursor(NamedTuple):
    """A place in a conversation: just ahead of the message `id`.

    The turns of the messages ahead of it began before entry `seq`, so no later entry is read.
    """

    seq: int
    id: str | None

    def __str__(self) -> str:
        return f"{self.seq}.{self.id}"


@dataclass(frozen=True, slots=True)
class Page:
    """Which messages a view holds. `Chat.view` describes the fields. By default it is all."""

    limit: int | None = None
    before: str | None = None
    including: Collection[str] = ()

    def __post_init__(self) -> None:
        is_count = isinstance(self.limit, int) and self.limit >= 1
        if self.limit is not None and not is_count:
            raise InvalidInputError("limit must be a whole number, 1 or more.")
        is_cursor = isinstance(self.before, str) and _CURSOR.fullmatch(self.before)
        if self.before is not None and not is_cursor:
            raise InvalidInputError("before must be the `earlier` of another view of this chat.")
        if isinstance(self.including, str):
            raise InvalidInputError("including takes a list of ids: including=[id].")

    @property
    def end(self) -> Cursor | None:
        """Where the page ends, or None if that is with the conversation."""
        if self.before is None:
            return None
        seq, _, id = self.before.partition(".")
        return Cursor(int(seq), id)


@dataclass(slots=True)
class Excerpt:
    """A page of a conversation, with the rest of the turns at its two ends.

    Attributes:
        messages: The shown messages of those turns, in the order in which they were said.
        page: The positions in `messages` of the page's own.
        entries: The entry that tells of each message, by the message's own id. One that was
            imported, or that a tool wrote, has none.
        after: The turns begin past this entry, and `before` is the one ahead of which they end.
        earlier: Where the page before this one ends, if there is one.
    """

    messages: list[AnyMessage]
    page: range
    entries: dict[str | None, Record]
    after: int
    before: int
    earlier: Cursor | None


def read_page(
    thread: ThreadReader, messages: Sequence[AnyMessage], page: Page, seq: int
) -> Excerpt:
    """Return a page of a conversation that stands at entry `seq`. Only its own turns are read.

    Raises:
        InvalidInputError: The conversation no longer has the message at which the page ends.
    """
    end = page.end
    rough = _rough_page(thread, messages, page)
    before = min(end.seq, seq + 1) if end else seq + 1
    start, turns = _turns_from(thread, messages, rough.start, before)
    stop = _turns_end(thread, messages, rough.stop, before)
    after = min((turn.seq for turn in turns.values()), default=before) - 1 if start else 0

    entries = turns | _spoken(thread, after, before)
    ordered = _in_order(filter(is_shown, messages[start:stop]), entries)
    last = _end_in(ordered, end) if rough.stop < stop else len(ordered)
    first = _start_in(thread, ordered, last, page)

    earlier = None
    if first or _shows_any(messages, start):
        on_page = (entries.get(message.id) for message in ordered[first:last])
        begun = (each.seq for each in on_page if each and each.kind == kinds.MESSAGE)
        earlier = Cursor(next(begun, before), ordered[first].id)
    return Excerpt(ordered, range(first, last), entries, after, before, earlier)


def _rough_page(thread: ThreadReader, messages: Sequence[AnyMessage], page: Page) -> range:
    """Return the positions of a page in the chat's state, which may have staff's words late."""
    stop = _end_in(messages, page.end)
    start = _start_in(thread, messages, stop, page)
    return range(start if _shows_any(messages, start) else 0, stop)


def _end_in(messages: Sequence[AnyMessage], end: Cursor | None) -> int:
    if end is None:
        return len(messages)
    found = _earliest(messages, {end.id})
    if found is None:
        raise InvalidInputError("The chat has changed since that page. Read its latest again.")
    return found


def _start_in(thread: ThreadReader, messages: Sequence[AnyMessage], stop: int, page: Page) -> int:
    if page.limit is None:
        return 0
    start = _step_back(messages, stop, page.limit)
    included = _earliest(messages, {_own_id(thread, id) for id in page.including})
    return start if included is None else min(start, included)


def _shows_any(messages: Sequence[AnyMessage], stop: int) -> bool:
    return any(is_shown(messages[position]) for position in range(stop))


def is_shown(message: AnyMessage) -> bool:
    """Return whether a message of the chat's state is part of what the user sent and was told."""
    if isinstance(message, HumanMessage):
        return message.origin != "note"
    return not isinstance(message, SystemMessage)


def _step_back(messages: Sequence[AnyMessage], position: int, count: int) -> int:
    """Return the position that is `count` shown messages before this one, or 0."""
    while position and count:
        position -= 1
        if is_shown(messages[position]):
            count -= 1
    return position


def _earliest(messages: Sequence[AnyMessage], ids: set[str | None]) -> int | None:
    """Return the position of the earliest message that has one of these ids."""
    missing = set(ids)
    if not missing:
        return None
    earliest = None
    for position in reversed(range(len(messages))):
        id = messages[position].id
        if id in missing:
            earliest = position
            missing.remove(id)
            if not missing:
                break
    return earliest


def _own_id(thread: ThreadReader, shown_id: str) -> str:
    """Return the id that a message has in the chat's state, given the one that it is shown by."""
    turn = thread.last(kinds.MESSAGE, shown_id)
    return str(turn.part("message").id) if turn else shown_id


def _turns_from(
    thread: ThreadReader, messages: Sequence[AnyMessage], position: int, before: int
) -> tuple[int, dict[str | None, Record]]:
    """Return where the turn of the message at `position` begins, and the turns from there on.

    Those are by the ids of their messages. Only entries ahead of `before` are read.
    """
    nearest = range(max(position - _LOOK_BACK, 0), position + 1) if position else ()
    ahead = {messages[each].id: each for each in nearest}
    turns = {}
    for turn in thread.latest(kinds.MESSAGE, before=before):
        opening = turn.part("message").id
        turns[opening] = turn
        if opening in ahead:
            return ahead[opening], turns
    return 0, turns


def _turns_end(
    thread: ThreadReader, messages: Sequence[AnyMessage], position: int, before: int
) -> int:
    """Return the position, from this one on, of the message of the turn that begins at `before`."""
    if position == len(messages):
        return position
    turn = next(thread.latest(kinds.MESSAGE, after=before - 1, before=before + 1), None)
    opening = turn.part("message").id if turn else None
    later = range(position, len(messages))
    return next((each for each in later if messages[each].id == opening), len(messages))


def _spoken(thread: ThreadReader, after: int, before: int) -> dict[str | None, Record]:
    """Return the entries of what agents and staff told the user, by the ids of those messages."""
    return {
        message_id: record
        for kind in (records.SAID, records.RESULT, records.STAFF_SAID, records.TURNED_AWAY)
        for record in thread.latest(kind, after=after, before=before)
        if (message_id := record.get("message_id"))
    }


def _in_order(
    messages: Iterable[AnyMessage], entries: dict[str | None, Record]
) -> list[AnyMessage]:
    """Move staff's words to where they were said. The state gets them when an agent next thinks."""
    ordered: list[AnyMessage] = []
    for message in messages:
        entry = entries.get(message.id)
        position = len(ordered)
        if entry and entry.kind == records.STAFF_SAID:
            position = _ahead_of_later(ordered, entries, entry.seq)
        ordered.insert(position, message)
    return ordered


def _ahead_of_later(
    messages: Sequence[AnyMessage], entries: dict[str | None, Record], seq: int
) -> int:
    """Return the position of the first of the last messages that were said past entry `seq`."""
    found = len(messages)
    for position in reversed(range(found)):
        if entry := entries.get(messages[position].id):
            if entry.seq < seq:
                break
            found = position
    return found
