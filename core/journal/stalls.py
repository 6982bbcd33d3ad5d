"""Whether a thread has work left that no answer will set going, and since when."""

from __future__ import annotations

from .checkpoints import Checkpoint
from .records import Note
from .view import View

STAFF_KEY = "staff"
"""The kind and the key of the record that is unsettled while staff hold a thread."""
OWING_KINDS = ("queued", "handed_back")
"""The kinds of record after which a chat may owe its user a turn that has not begun."""


def staff_hold(view: View) -> Note | None:
    """Return the record by which staff hold the thread, if they do."""
    hold = view.records.unsettled.get(STAFF_KEY)
    return hold if hold and view.records.is_live(hold.seq) else None


def stall_of(view: View) -> tuple[int, int, str] | None:
    """Return the entry since which a thread has had such work, its time, and whose work it is.

    Return None if it has none, or if staff hold it: their next act deals with what is left. A run
    that is under way looks like one that was cut off. Hold the view's lock.
    """
    if staff_hold(view):
        return None
    head = view.head()
    last_run = _last_run(view)
    if head is None or not head.tasks:
        owed = _owed_turn(view, head)
        return (*_latest(head, [*last_run, owed]), owed.name) if owed else None

    if last_run and last_run[-1].kind == "end" and last_run[-1].name == "paused":
        answers = view.records.find("answer", after=last_run[-1].seq)
        if not answers:  # it rests at its pauses, or at a breakpoint
            return None
        last_run.append(answers[0])
    task = min(head.tasks, key=lambda each: (each.packed is not None, bool(each.pauses)))
    return (*_latest(head, last_run), task.node)


def _last_run(view: View) -> list[Note]:
    """Return the start of the last run, and its end if that has an entry."""
    run = view.records.last("run")
    return [run, *view.records.find("end", after=run.seq)] if run else []


def _latest(head: Checkpoint | None, notes: list[Note]) -> tuple[int, int]:
    """Return the number and the time of the last of these records, or of a later edit or cancel."""
    moments = [(note.seq, note.time) for note in notes]
    if head and (head.source != "loop" or not moments):
        moments.append((int(head.seq), head.time))
    return max(moments)


def _owed_turn(view: View, head: Checkpoint | None) -> Note | None:
    """Return the record of a message that is still queued, or of a hand back with no reply."""
    records = view.records
    queued = records.last("queued")
    if queued and not records.last("message", queued.key):
        return queued
    last_input = head.call.seq if head else 0
    back = next(records.latest("handed_back", after=last_input), None)
    if back and back.data.get("unanswered") and not records.find("staff_said", after=back.seq):
        return back
    return None
