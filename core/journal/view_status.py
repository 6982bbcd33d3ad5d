"""The status that a thread's entries give it."""

from __future__ import annotations

from ..encoding.codec import ANY
from .status import ERASED, IDLE, NEW, PAUSED, PAUSED_FOR_OPERATOR, UNFINISHED
from .view import View
from .waiting import Waiting


def status_of(view: View) -> str:
    """Return the status that a thread's entries give it."""
    return pause_status(view) or work_status(view)


def pause_status(view: View) -> str | None:
    """Return the status of a thread in which a pause waits, and None for any other."""
    if not view.waiting():
        return None
    for task in view.unfinished(view.head()):
        if task.waiting and _needs_operator(view, task.waiting):
            return PAUSED_FOR_OPERATOR
    return PAUSED


def work_status(view: View) -> str:
    """Return the status of a thread in which no pause waits."""
    head = view.head()
    if head is not None:
        return UNFINISHED if head.tasks else IDLE
    if view.size:
        return IDLE
    if not view.erased:
        return NEW
    return IDLE if view.metadata else ERASED


def _needs_operator(view: View, waiting: Waiting) -> bool:
    """Return whether one of a task's pauses is an operator's. Each is read only once."""
    with view.lock:
        for id in waiting.notes.keys() - waiting.approvers.keys():
            about = view.pool.decode(waiting.notes[id].data.get("about", {}), ANY)
            waiting.approvers[id] = about.get("approver")
        return "operator" in waiting.approvers.values()
