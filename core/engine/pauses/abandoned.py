"""What an earlier attempt at a task began, and this attempt has not taken up.

Its pauses can never be answered, so they are withdrawn. Its effects must not happen again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...errors import RepeatedEffectError
from ...journal.records import Note, Record
from ...journal.view import CallLog, TaskLog

if TYPE_CHECKING:
    from ..runtime import TaskRuntime
    from ..state.frames import Frame


def withdraw_children(runtime: TaskRuntime) -> None:
    """Close the pauses of children that this attempt, unlike the last, did not call."""
    for call in runtime.task.calls:
        if isinstance(call, CallLog) and call.slot == runtime.slot and call not in runtime.claimed:
            _withdraw_call(runtime, call)


def withdraw_branch(runtime: TaskRuntime, slot: str) -> None:
    """Close the pauses of a branch that this attempt does not run."""
    log, view = runtime.task.log, runtime.frame.run.thread.view
    if log is None:
        return
    for note in view.pauses(log):
        if note in log.pauses and f"{view.slot_of(note)}/".startswith(f"{slot}/"):
            _withdraw(runtime, log, note)
    for call in log.calls:
        if f"{call.slot}/".startswith(f"{slot}/"):
            _withdraw_call(runtime, call)


def _withdraw_call(runtime: TaskRuntime, call: CallLog) -> None:
    view = runtime.frame.run.thread.view
    for task in view.unfinished(call.head):
        for note in view.pauses(task):
            if note in task.pauses:
                _withdraw(runtime, task, note)


def withdraw(runtime: TaskRuntime, pause: Record) -> None:
    """Close one of this task's own pauses."""
    if runtime.task.log:
        _withdraw(runtime, runtime.task.log, pause)


def _withdraw(runtime: TaskRuntime, task: TaskLog, note: Note | Record) -> None:
    where = (None, runtime.frame, {"task": task.id})
    runtime.frame.run.thread.prepare("withdraw", None, note.name, note.key, *where, ours=True)()


def check_effect(runtime: TaskRuntime, name: str) -> None:
    """Refuse an effect that a replaced call already had, or that a replacing call will have."""
    if any(each.given_up for each in runtime.lineage()):
        raise RepeatedEffectError(
            f"{name!r} did not start: its call timed out, and may be made anew."
        )
    frame = runtime.frame
    while (caller := frame.caller) and not frame.run.repeat_effects:
        left = set(_replaced(caller, frame)) if len(caller.task.calls) > 1 else set()
        for effect in frame.run.thread.view.effects if left else ():
            calls = (task.checkpoint.call for task in effect.task.lineage())
            if effect.name == name and not left.isdisjoint(calls):
                raise RepeatedEffectError(
                    f"Node {caller.task.node.name!r} runs again and has given its child another "
                    f"input, so {name!r} would run again too (it ran at entry {effect.seq}). Give "
                    "the child the input that it had, making times and ids with once(), or "
                    "continue with invoke(None, config, repeat_effects=True). If the node skipped "
                    "that call, make it again: it returns its stored result."
                )
        frame = caller.frame


def _replaced(wrapper: TaskRuntime, child: Frame) -> Iterator[CallLog]:
    """The calls of earlier attempts that `child` may stand for."""
    task, records = wrapper.task, wrapper.frame.run.thread.view.records
    if task.log is None:
        return
    runs = (note.seq for note in records.find("run", after=task.log.checkpoint.seq))
    began = max((seq for seq in (*runs, task.began) if seq < child.seq), default=0)
    left, reached = [], wrapper.answered
    for each in task.calls:
        call = each if isinstance(each, CallLog) else each.checkpoint and each.checkpoint.call
        if call and call.seq < began and each.slot == wrapper.slot:
            if each in wrapper.claimed or call.head.seq > began:
                reached = max(reached, call.seq)
            else:
                left.append(call)
    # A wrapper that has got past a finished call skipped it on purpose, unless it was edited.
    edited = task.log.checkpoint is not wrapper.frame.checkpoint
    yield from (call for call in left if edited or call.head.tasks or call.seq > reached)
