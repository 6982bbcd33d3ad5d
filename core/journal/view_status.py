"""The status that a thread's entries give it, and with it all that it waits for."""

from __future__ import annotations

from . import status as statuses
from .inbox_rows import DEADLINE, Rows
from .stalls import OWING_KINDS, staff_hold
from .view import View
from .view_inbox import pause_rows, unfinished_rows, unsettled_rows

Standing = tuple[str, Rows]
"""A thread's status, and its rows of the inbox and of deadlines."""


def standing_of(
    view: View, thread_id: str, held_since: int | None = None, unsettled: Rows | None = None
) -> Standing:
    """Return what the index must say of a thread. Hold the view's lock.

    Args:
        view: The thread.
        thread_id: Its id.
        held_since: If its holder has more to commit, the last entry from before it was held.
        unsettled: What `unsettled_rows` would return in the middle of a run, if that is known.
    """
    head = view.head()
    if head is None or not head.tasks:
        if view.records.unsettled or view.records.has_any(OWING_KINDS):
            return _standing_between_runs(view, thread_id, is_held=held_since is not None)
        return (statuses.IDLE if head else _status_with_no_run(view)), ()

    if unsettled is None:
        unsettled = unsettled_rows(view, thread_id, held_since) if view.records.unsettled else ()
    status = statuses.FAILED
    rows = unsettled
    if view.waiting():
        paused = pause_rows(view, thread_id)
        needs_staff = any(row.kind != DEADLINE for row in paused)
        status = statuses.PAUSED_FOR_OPERATOR if needs_staff else statuses.PAUSED
        rows += paused
    if held_since is not None:
        return statuses.HELD[status], rows
    stalled = unfinished_rows(view, thread_id)
    if status == statuses.FAILED and not stalled and not staff_hold(view):
        status = statuses.STOPPED
    return status, rows + stalled


def _standing_between_runs(view: View, thread_id: str, is_held: bool) -> Standing:
    rows = unsettled_rows(view, thread_id, None) if view.records.unsettled else ()
    owed = unfinished_rows(view, thread_id)
    if not owed:
        return (statuses.STAFF if staff_hold(view) else statuses.IDLE), rows
    return (statuses.UNFINISHED, rows) if is_held else (statuses.FAILED, rows + owed)


def _status_with_no_run(view: View) -> str:
    if view.size:
        return statuses.IDLE
    if not view.erased:
        return statuses.NEW
    return statuses.IDLE if view.metadata else statuses.ERASED
