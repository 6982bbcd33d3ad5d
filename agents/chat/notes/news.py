"""The notes that a listener is sent as events, because no other event would tell of them."""

from __future__ import annotations

from ....core import Record, ThreadReader
from ... import records
from .. import kinds
from ..events import NoteEvent
from . import questions, receipts, staff
from .remarks import Remark


def event_at(thread: ThreadReader, record: Record) -> NoteEvent | None:
    """Return the note that an entry has added or changed, if it has."""
    remark = _remark_at(thread, record)
    if remark is None:
        return None
    return NoteEvent(
        seq=record.seq, id=remark.id, kind=remark.kind, status=remark.status, text=remark.text
    )


def _remark_at(thread: ThreadReader, record: Record) -> Remark | None:
    if record.kind in (records.STAFF, records.HANDED_BACK):
        return staff.change_at(thread, record)
    if record.kind == kinds.ANSWER:
        pause = thread.last(kinds.PAUSE, record.key, codec=thread.lenient_codec)
        return questions.answer_to(thread, pause, record.seq + 1) if pause else None
    return receipts.news_at(thread, record)
