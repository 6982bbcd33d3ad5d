"""Threads a page at a time, for a customer's list of chats and for the console's."""

from __future__ import annotations

import datetime as dt
from typing import Any

from .. import InvalidInputError, Saver, ThreadInfo


def latest_threads(
    saver: Saver, after: str, limit: int, **filters: Any
) -> tuple[list[ThreadInfo], str | None]:
    """Return a page of what `filters` select in `Saver.threads`, and the cursor of any next page.

    The latest come first. `after` is the cursor that the page before gave, or empty.
    """
    place = _place(after) if after else None
    found = saver.threads(after=place, limit=limit + 1, order="newest", **filters)
    page = found[:limit]
    return page, _cursor(page[-1]) if len(found) > limit else None


def _cursor(thread: ThreadInfo) -> str:
    return f"{thread.listed:%Y-%m-%dT%H:%M:%S.%fZ}/{thread.thread_id}"


def _place(cursor: str) -> tuple[dt.datetime, str]:
    time, _, thread_id = cursor.partition("/")
    try:
        return dt.datetime.fromisoformat(time), thread_id
    except ValueError:
        raise InvalidInputError("after must be the `next` of the page before.") from None
