"""The turns that ended without an answer, and what they had streamed by then."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby

from ....core import Record, ThreadReader
from ... import records
from .. import kinds
from .remarks import Remark, Span, remark_at

_WORDS = {
    "cancelled": "The reply was stopped.",
    "failed": "Something went wrong, and the reply was not finished.",
    "limit": "We had to stop before the reply was finished.",
}
_NOT_DELIVERED = "Something went wrong, and a message that you sent did not reach us."


def in_span(thread: ThreadReader, span: Span) -> Iterator[Remark]:
    """Yield how each turn was stopped. A turn that has been continued since has not ended so."""
    for given_up in span.records(thread, kinds.ABANDONED):
        if not given_up.get("begun") and given_up.get("message"):
            yield remark_at(given_up, "ending", "failed", _NOT_DELIVERED)

    replies = span.records(thread, kinds.REPLY)
    stops = [reply for reply in replies if reply.part("status") in _WORDS]
    partials = span.records(thread, records.PARTIAL)
    if not (stops or partials):
        return
    turn_ends = [*(turn.seq for turn in span.records(thread, kinds.MESSAGE)), span.before]

    def turn_end(record: Record) -> int:
        return turn_ends[bisect_left(turn_ends, record.seq)]

    def stands(record: Record) -> bool:
        return not Span(record.seq, turn_end(record)).records(thread, "run")

    yield from map(_partial, filter(stands, partials))
    # A failed turn is closed later, by the next message. It still ended by failing.
    for _, (first, *_) in groupby(filter(stands, stops), turn_end):
        status = first.part("status")
        yield remark_at(first, "ending", status, _WORDS[status])


def _partial(record: Record) -> Remark:
    said = record.content
    return Remark(record.seq, said["message_id"], "partial", "", said["text"], record.time)
