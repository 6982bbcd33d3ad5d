"""The status that a thread's entries give it."""

from __future__ import annotations

from ..encoding.codec import Codec
from .records import Note
from .status import ERASED, IDLE, NEW, PAUSED, PAUSED_FOR_OPERATOR, UNFINISHED
from .view import View

_ANY = Codec(lenient=True)


def status_of(view: View) -> str:
    """Return the status that a thread's entries give it."""
    return pause_status(view) or work_status(view)


def pause_status(view: View) -> str | None:
    """Return the status of a thread in which a pause waits, and None for any other."""
    pauses = view.waiting().values()
    if not pauses:
        return None
    if any(_approver(view, pause) == "operator" for pause in pauses):
        return PAUSED_FOR_OPERATOR
    return PAUSED


def work_status(view: View) -> str:
    """Return the status of a thread in which no pause waits."""
    head = view.head()
    if head is not None:
        return UNFINISHED if head.tasks else IDLE
    if view.size:
        return IDLE
    return ERASED if view.erased else NEW


def _approver(view: View, pause: Note) -> object:
    about = view.pool.decode(pause.data.get("about", {}), _ANY)
    return about.get("approver")
