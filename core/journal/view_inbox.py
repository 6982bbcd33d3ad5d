"""What a thread's entries make it wait for: the rows that the inbox and the timers find it by."""

from __future__ import annotations

from itertools import chain

from ..encoding.codec import ANY
from . import effect_records
from . import inbox_rows as kinds
from .inbox_rows import InboxRow, Rows, item_id
from .reader import ThreadReader
from .records import Note
from .requests import BY_SIGNAL, about_pause
from .stalls import STAFF_KEY, staff_hold, stall_of
from .view import View

NO_ROLES = ("user", BY_SIGNAL)
"""The approvers of the pauses that need none of the staff."""
_OPERATOR = "operator"


def pause_rows(view: View, thread_id: str) -> Rows:
    """Return the rows of the pauses that wait. Each pause is read only once."""
    rows: Rows = ()
    for task in view.unfinished(view.head()):
        if waiting := task.waiting:
            for id in waiting.notes.keys() - waiting.rows.keys():
                waiting.rows[id] = _rows_of_pause(view, thread_id, waiting.notes[id])
            rows += tuple(chain.from_iterable(waiting.rows.values()))
    return rows


def _rows_of_pause(view: View, thread_id: str, pause: Note) -> Rows:
    about = about_pause(view, pause)
    key = pause.key or ""
    role = about.get("approver", "user")
    expires = about.get("expires")
    rows = []
    if role not in NO_ROLES:
        kind = kinds.QUESTION if about.get("arguments") is None else kinds.APPROVAL
        name = about.get("tool") or pause.name
        rows.append(_row(thread_id, pause, kind, role, key, name)._replace(expires=expires))
    if expires is not None:
        row = _row(thread_id, pause, kinds.DEADLINE, "", key, about.get("graph") or "")
        rows.append(row._replace(since=expires))
    return tuple(rows)


def unsettled_rows(view: View, thread_id: str, held_since: int | None) -> Rows:
    """Return the rows of the open calls, and that of staff's hold."""
    rows = _call_rows(view, thread_id, held_since)
    if hold := staff_hold(view):
        began = _began_to_wait(view, hold)
        rows.append(_row(thread_id, began, kinds.STAFF, hold.name, "", hold.name))
    return tuple(rows)


def _call_rows(view: View, thread_id: str, held_since: int | None) -> list[InboxRow]:
    """Return a row for each open call. It dates from its first attempt, whichever of them runs."""
    thread = ThreadReader(thread_id, view, ANY)
    attempts = effect_records.unsettled(thread)
    running = () if held_since is None else effect_records.in_hand(thread, held_since)
    firsts: dict[str, Note] = {}
    for attempt in attempts:
        start = view.records.find(attempt.kinds.start, attempt.key)[0]
        firsts[attempt.id] = min(start, firsts.get(attempt.id, start))
    return [
        _row(thread_id, firsts[call.id], kinds.OPEN_CALL, _OPERATOR, call.id, firsts[call.id].name)
        for call in effect_records.open_among(attempts, running)
    ]


def _began_to_wait(view: View, hold: Note) -> Note:
    """Return the record with which a chat last began to wait for its present desk."""
    began = hold
    for earlier in view.records.latest(STAFF_KEY, STAFF_KEY, before=hold.seq):
        is_first = "since" not in began.data
        ended_a_lull = earlier.data.get("answered") and not began.data.get("answered")
        if is_first or ended_a_lull or earlier.name != hold.name:
            break
        began = earlier
    return began


def unfinished_rows(view: View, thread_id: str) -> Rows:
    """Return the row of a thread that has no holder, if it has work that nothing will set going."""
    stall = stall_of(view)
    return (turn_row(thread_id, *stall),) if stall else ()


def turn_row(thread_id: str, seq: int, time: int, name: str) -> InboxRow:
    """Return the row of a turn that has been unfinished since entry `seq`."""
    id = item_id(thread_id, kinds.UNFINISHED, str(seq))
    return InboxRow(time, thread_id, seq, kinds.UNFINISHED, id, _OPERATOR, "", name)


def _row(thread_id: str, note: Note, kind: str, role: str, key: str, name: str) -> InboxRow:
    id = item_id(thread_id, kind, key)
    return InboxRow(note.time, thread_id, note.seq, kind, id, role, key, name)
