"""A clock that a test moves by hand."""

from __future__ import annotations

import datetime as dt

from ..core import InvalidInputError


class Clock:
    """A clock that stands still until it is advanced. Give it to a saver as `clock=`.

    Deadlines, and the times in the journal, then follow it. Advancing it fires nothing by itself:
    `Chat.tick`, `Chat.resume` and a server's timer do that.

    Args:
        start: Where it stands at first. By default, the present time.

    Raises:
        InvalidInputError: `start` has no time zone.
    """

    def __init__(self, start: dt.datetime | None = None) -> None:
        if start is None:
            start = dt.datetime.now(dt.UTC)
        if not isinstance(start, dt.datetime) or start.utcoffset() is None:
            raise InvalidInputError(
                "start must be a datetime with a time zone, such as datetime.now(UTC)."
            )
        self._now = start.astimezone(dt.UTC)

    def __call__(self) -> dt.datetime:
        """Return the time at which it stands, in UTC."""
        return self._now

    def advance(self, by: dt.timedelta | float) -> None:
        """Move it forward.

        Args:
            by: How far: a timedelta, or a number of seconds.

        Raises:
            InvalidInputError: That is negative.
        """
        span = by if isinstance(by, dt.timedelta) else dt.timedelta(seconds=by)
        if span < dt.timedelta():
            raise InvalidInputError("A clock goes only forward. Advance it by zero or more.")
        self._now += span


class RunningClock(Clock):
    """A clock that keeps the system's pace, and can be advanced too."""

    def __init__(self) -> None:
        super().__init__()
        self._start = self._now

    def __call__(self) -> dt.datetime:
        """Return the present time, plus all that it has been advanced by."""
        return dt.datetime.now(dt.UTC) + (self._now - self._start)
