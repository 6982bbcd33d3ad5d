"""Finding a page of a conversation. Every search starts at the newest message."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core import AnyMessage, HumanMessage, InvalidInputError, Record, SystemMessage, ThreadReader
from . import kinds

_CURSOR = re.compile(r"[0-9]{1,18}\..+", re.DOTALL)
_LOOK_BACK = 100
"""Among how many messages ahead of a page the start of an earlier turn is looked for."""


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


def find_page(thread: ThreadReader, messages: Sequence[AnyMessage], page: Page) -> range:
    """Return the positions of a page's messages. It starts at 0 if no earlier one is shown.

    Raises:
        InvalidInputError: The conversation no longer has the message at which the page ends.
    """
    stop = len(messages)
    if end := page.end:
        found = _earliest(messages, {end.id})
        if found is None:
            raise InvalidInputError("The chat has changed since that page. Read its latest again.")
        stop = found
    if page.limit is None:
        return range(stop)

    start = _step_back(messages, stop, page.limit)
    included = _earliest(messages, {_own_id(thread, id) for id in page.including})
    if included is not None:
        start = min(start, included)
    has_earlier = any(is_shown(messages[position]) for position in range(start))
    return range(start if has_earlier else 0, stop)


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


def turns_of(
    thread: ThreadReader, messages: Sequence[AnyMessage], positions: range, before: int
) -> dict[str | None, Record]:
    """Return the entry that began a turn with each message of a page, by the message's own id.

    Only entries ahead of `before` are read.
    """
    start = positions.start
    on_page = messages[start : positions.stop]
    wanted = {message.id for message in on_page if isinstance(message, HumanMessage)}
    if not wanted:
        return {}
    # A message that a graph wrote began no turn, so the search also ends at a turn before the page.
    before_page = {message.id for message in messages[max(start - _LOOK_BACK, 0) : start]}
    found = {}
    for turn in thread.latest(kinds.MESSAGE, before=before):
        id = turn.part("message").id
        if id in wanted:
            found[id] = turn
        if len(found) == len(wanted) or id in before_page:
            break
    return found
