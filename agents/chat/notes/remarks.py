"""Remark: a note that has its place in the journal, and not yet among the messages."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

from ....core import Record, ThreadReader


class Remark(NamedTuple):
    """The fields of a `ShownNote`, with the `seq` at which it stands."""

    seq: int
    id: str
    kind: str
    status: str
    text: str
    time: dt.datetime
    mine: bool = False


class Span(NamedTuple):
    """The entries between two `seq`, without those two."""

    after: int
    before: int

    def records(self, thread: ThreadReader, kind: str) -> list[Record]:
        """Return its records of one kind, oldest first. No entry outside it is read for them."""
        if not thread.view.records.has_any([kind]):
            return []
        codec = thread.lenient_codec
        return list(thread.latest(kind, after=self.after, before=self.before, codec=codec))[::-1]


def remark_at(record: Record, kind: str, status: str, text: str) -> Remark:
    """Return a remark that one entry gives, and that is known by that entry."""
    return Remark(record.seq, f"{kind}:{record.seq}", kind, status, text, record.time)
