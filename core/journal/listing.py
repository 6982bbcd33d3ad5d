"""Finding threads: what a caller may ask for, and what a store's index says of each."""

from __future__ import annotations

import datetime as dt
import json
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..clock import to_time
from ..errors import InvalidInputError
from . import status as statuses

Order = Literal["id", "newest", "oldest"]
Status = Literal["idle", "paused", "unfinished", "staff", "erased", "running", "failed"]

MAX_LIMIT = 2**62
"""A larger limit would not fit a database's integer."""
RUNNING_BY_STATUS: dict[str | None, bool] = {"running": True, "failed": False}
"""The `Selection.running` of the filters that go by a thread's lease too."""
_BY_FILTER = statuses.BY_PUBLIC_NAME | {
    "running": tuple(statuses.LET_GO),
    "failed": (statuses.UNFINISHED, statuses.FAILED),
}
_EPOCH = to_time(0)
_MICROSECOND = dt.timedelta(microseconds=1)


@dataclass(frozen=True, slots=True)
class ThreadInfo:
    """A summary of one thread, as `Saver.threads` and `Saver.thread` return it.

    Attributes:
        thread_id: The thread's id.
        metadata: The items that the thread can be found by.
        entries: How many entries its journal has.
        updated: When its last entry was written, in UTC.
        paused: Whether a pause in it waits for an answer.
        status: `"paused"` if one does. Otherwise `"unfinished"` if a run is under way or has
            stopped short, or a message still awaits its turn, `"staff"` if staff hold it,
            `"erased"` if it has held nothing since its erasure, or else `"idle"`.
        listed: The time that it is ordered by. That is `updated`, except that a run which has not
            ended counts from when it began or last changed the status.
        running: Whether a live process holds it, as a run does.
        failed: Whether it is unfinished with no such process, and does not rest at a breakpoint.
    """

    thread_id: str
    metadata: dict[str, Any]
    entries: int
    updated: dt.datetime
    paused: bool
    status: str = statuses.IDLE
    listed: dt.datetime = _EPOCH
    running: bool = False
    failed: bool = False


class Indexed(NamedTuple):
    """What a store's index holds for one thread. Times are in microseconds, as in an entry.

    Attributes:
        metadata: Each value as JSON text.
        status: One of those in `status.py`.
        agrees: Whether every copy that the store keeps of `status` and `listed` is the same.
        running: Whether it has a live lease.
        hash: That of its last entry, if the store can tell at no cost.
    """

    thread_id: str
    metadata: dict[str, str]
    entries: int = 0
    updated: int = 0
    status: str = statuses.NEW
    listed: int = 0
    agrees: bool = True
    running: bool = False
    hash: bytes | None = None

    @property
    def is_under_way(self) -> bool:
        """Whether it has tasks left, and a live process that works on it."""
        return self.running and self.status in statuses.LET_GO

    def to_info(self) -> ThreadInfo:
        """Return the thread as users see it."""
        status = statuses.IDLE if self.status == statuses.NEW else self.status
        status = statuses.PUBLIC_NAME.get(status, status)
        return ThreadInfo(
            thread_id=self.thread_id,
            metadata={key: json.loads(text) for key, text in self.metadata.items()},
            entries=self.entries,
            updated=to_time(self.updated),
            paused=status == statuses.PAUSED,
            status=status,
            listed=to_time(self.listed),
            running=self.running,
            failed=not self.running and self.status in _BY_FILTER["failed"],
        )


class Selection(NamedTuple):
    """Which threads a store is asked for, and in what order.

    Attributes:
        where: Items that a thread's metadata must all have, as JSON text.
        statuses: A thread has one of these.
        order: By id, or by `listed` and then id: `"newest"` descends, and `"oldest"` ascends.
        since: The least `listed`, if there is one.
        containing: Text that a thread's id contains, once `lower` is applied to both.
        after: The `listed` and the id of the last thread of the page before, if there was one.
        until: What `listed` must be less than, if anything.
        running: What a thread's `is_under_way` must be. None takes both.
    """

    where: dict[str, str]
    statuses: tuple[str, ...]
    order: Order = "id"
    since: int | None = None
    containing: str = ""
    after: tuple[int, str] | None = None
    until: int | None = None
    running: bool | None = None

    def fits_lease(self, thread: Indexed) -> bool:
        """Return whether a thread passes the filter `running`."""
        return self.running in (None, thread.is_under_way)

    def following(self, last: Indexed) -> Selection:
        """Return the selection of the page after the one that ends with `last`."""
        return self._replace(after=(last.listed, last.thread_id))


def lower(text: str) -> str:
    """Return the text with A to Z in lower case, which is all that every database can do alike."""
    return text.encode().lower().decode()


def to_statuses(status: str | None, for_operator: bool) -> tuple[str, ...]:
    """Return the stored statuses that a caller's filters stand for.

    Raises:
        InvalidInputError: There is no such status, or no thread could match.
    """
    if status not in (None, *_BY_FILTER):
        known = ", ".join(map(repr, _BY_FILTER))
        raise InvalidInputError(f"There is no status {status!r}. Use one of {known}.")
    if not for_operator:
        return statuses.LISTED if status is None else _BY_FILTER[status]
    if status not in (None, statuses.PAUSED):
        raise InvalidInputError("Only a paused thread waits for an operator. Leave status out.")
    return statuses.FOR_OPERATOR


def to_microseconds(what: str, time: object) -> int:
    """Return a caller's time as it is stored.

    Raises:
        InvalidInputError: It is not a datetime with a time zone. The message begins with `what`.
    """
    if not isinstance(time, dt.datetime) or time.utcoffset() is None:
        raise InvalidInputError(
            f"{what} must be a datetime with a time zone, such as datetime.now(UTC)."
        )
    return (time - _EPOCH) // _MICROSECOND


def check_order(order: Order) -> Order:
    """Return `order`, or raise `InvalidInputError` if there is no such order."""
    if order not in ("id", "newest", "oldest"):
        raise InvalidInputError(f"There is no order {order!r}. Use 'id', 'newest' or 'oldest'.")
    return order


def check_limit(limit: int, least: int = 1) -> int:
    """Return a limit that any store can take, or raise `InvalidInputError`."""
    if not isinstance(limit, int) or limit < least:
        raise InvalidInputError(f"limit must be a whole number, {least} or more.")
    return min(limit, MAX_LIMIT)
