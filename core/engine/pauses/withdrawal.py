"""Withdrawing the pauses that an earlier attempt at a task raised, and this one does not reach.

No answer to them could ever be used.
"""

from __future__ import annotations

from ...journal.records import Note, Record
from ...journal.view import CallLog, TaskLog
from ..state.frames import Frame, TaskState


def withdraw_children(attempt: TaskState) -> None:
    """Close the pauses of children that this attempt, unlike the last, did not call."""
    for call in attempt.task.children:
        if isinstance(call, CallLog) and call.slot == attempt.slot and call not in attempt.claimed:
            _withdraw_call(attempt.frame, call)


def withdraw_branch(branch: TaskState) -> None:
    """Close the pauses of a branch, of the branches inside it, and of their children."""
    log = branch.task.log
    if log is None:
        return
    view = branch.frame.run.thread.view
    prefix = f"{branch.slot}/"
    for note in view.pauses(log):
        if note in log.pauses and f"{view.slot_of(note)}/".startswith(prefix):
            withdraw(branch.frame, log, note)
    for call in log.children:
        if f"{call.slot}/".startswith(prefix):
            _withdraw_call(branch.frame, call)


def _withdraw_call(frame: Frame, call: CallLog) -> None:
    view = frame.run.thread.view
    for task in view.unfinished(call.head):
        for note in view.pauses(task):
            if note in task.pauses:
                withdraw(frame, task, note)


def withdraw(frame: Frame, task: TaskLog, pause: Note | Record) -> None:
    """Append, in the namespace of `frame`, the entry that closes one pause of `task`."""
    thread = frame.run.thread
    extra = {"task": task.id}
    thread.prepare("withdraw", None, pause.name, pause.key, frame=frame, extra=extra, ours=True)()
