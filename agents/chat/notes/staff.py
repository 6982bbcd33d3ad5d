"""When a chat began to wait for staff, and when they joined and left."""

from __future__ import annotations

from collections.abc import Iterator

from ....core import Record, ThreadReader
from ... import records
from .remarks import Remark, Span, remark_at

_WORDS = {
    "waiting": "Waiting for a member of our team. You can keep writing here.",
    "joined": "A member of our team has joined.",
    "left": "You are back with the assistant.",
}


def in_span(thread: ThreadReader, span: Span) -> Iterator[Remark]:
    """Yield each change in who has the chat."""
    for kind in (records.STAFF, records.HANDED_BACK):
        for record in span.records(thread, kind):
            if remark := change_at(thread, record):
                yield remark


def change_at(thread: ThreadReader, record: Record) -> Remark | None:
    """Return what a `STAFF` or `HANDED_BACK` entry changed for the customer, if anything."""
    status = "left" if record.kind == records.HANDED_BACK else _status(record)
    if record.has("since"):
        previous = next(thread.latest(records.STAFF, before=record.seq), None)
        if previous and _status(previous) == status:
            return None
    return remark_at(record, "staff", status, _WORDS[status])


def _status(hold: Record) -> str:
    return "waiting" if hold.get("holder") is None else "joined"
