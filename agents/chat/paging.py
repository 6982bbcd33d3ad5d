"""Finding a page of a conversation. Every search starts at the newest message."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...core import AnyMessage, HumanMessage, InvalidInputError, SystemMessage, ThreadReader
from . import kinds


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
        if not isinstance(self.before, str | None):
            raise InvalidInputError("before must be a message's id, such as a view's `earlier`.")
        if isinstance(self.including, str):
            raise InvalidInputError("including takes a list of ids: including=[id].")


def find_page(thread: ThreadReader, messages: Sequence[AnyMessage], page: Page) -> range:
    """Return the positions of a page's messages. It starts at 0 if no earlier one is shown.

    Raises:
        InvalidInputError: No message has the id `page.before`.
    """
    stop = len(messages)
    if page.before is not None:
        found = _earliest(thread, messages, [page.before])
        if found is None:
            raise InvalidInputError(
                f"The chat has no message {page.before[:80]!r}. Read its latest messages again."
            )
        stop = found
    if page.limit is None:
        return range(stop)

    start = _step_back(messages, stop, page.limit)
    included = _earliest(thread, messages, page.including)
    if included is not None:
        start = min(start, included)
    has_earlier = any(is_shown(messages[position]) for position in range(start))
    return range(start if has_earlier else 0, stop)


def is_shown(message: AnyMessage) -> bool:
    """Return whether a message of the chat's state is part of what the user sent and was told."""
    return not isinstance(message, SystemMessage)


def _step_back(messages: Sequence[AnyMessage], position: int, count: int) -> int:
    """Return the position that is `count` shown messages before this one, or 0."""
    while position and count:
        position -= 1
        if is_shown(messages[position]):
            count -= 1
    return position


def _earliest(
    thread: ThreadReader, messages: Sequence[AnyMessage], shown_ids: Collection[str]
) -> int | None:
    """Return the position of the earliest message that is shown under one of these ids."""
    missing = {_own_id(thread, id) for id in shown_ids}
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


def sent_ids(
    thread: ThreadReader, messages: Sequence[AnyMessage], positions: range
) -> dict[str | None, str | None]:
    """Return the `message_id` that each user's message of a page was sent with, by its own id."""
    start = positions.start
    on_page = messages[start : positions.stop]
    missing = {message.id for message in on_page if isinstance(message, HumanMessage)}
    if not missing:
        return {}
    # A message that a graph wrote began no turn, so the search ends at a turn before the page.
    before_page = {message.id for message in messages[max(start - len(positions), 0) : start]}
    found = {}
    for turn in thread.latest(kinds.MESSAGE):
        id = turn.part("message").id
        found[id] = turn.key
        missing.discard(id)
        if not missing or id in before_page:
            break
    return found
