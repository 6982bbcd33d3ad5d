"""Refusing an effect that would happen twice because one call has replaced another.

A wrapper that runs again and gives its child another input makes a new call, with new keys. So the
new call would not find the effects that the old one had.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import RepeatedEffectError
from ...journal.checkpoints import CallLog
from ..state.frames import Frame, TaskState


def check_effect(attempt: TaskState, name: str) -> None:
    """Refuse an effect that a replaced call already had, or that a replacing call will have."""
    if any(each.given_up for each in attempt.lineage()):
        raise RepeatedEffectError(
            f"{name!r} did not start: its call timed out, and may be made anew."
        )
    frame = attempt.frame
    if frame.run.repeat_effects:
        return
    while frame.caller:
        if len(frame.caller.task.children) > 1:
            _check_replaced(frame.caller, frame, name)
        frame = frame.caller.frame


def _check_replaced(wrapper: TaskState, child: Frame, name: str) -> None:
    replaced = set(_replaced(wrapper, child))
    if not replaced:
        return
    for effect in child.run.thread.view.effects:
        calls_around = (task.checkpoint.call for task in effect.task.lineage())
        if effect.name == name and not replaced.isdisjoint(calls_around):
            raise RepeatedEffectError(
                f"Node {wrapper.task.node.name!r} runs again and has given its child another "
                f"input, so {name!r} would run again too (it ran at entry {effect.seq}). Give "
                "the child the input that it had, making times and ids with "
                "once(..., idempotent=True), or continue with "
                "invoke(None, config, repeat_effects=True). If the node skipped that call, make "
                "it again: it returns its stored result."
            )


def _replaced(wrapper: TaskState, child: Frame) -> Iterator[CallLog]:
    """Yield the calls of earlier attempts that `child` may stand for."""
    task = wrapper.task
    if task.log is None:
        return
    # The entry at which the attempt that made `child` began.
    runs = wrapper.frame.run.thread.view.records.find("run", after=int(task.log.checkpoint.seq))
    starts = [*(run.seq for run in runs), task.began]
    child_began = child.call.seq if child.call else 0
    began = max((seq for seq in starts if seq < child_began), default=0)

    not_taken_up = []
    reached: float = wrapper.answered
    for each in task.children:
        call = _log_of(each)
        if not (call and call.seq < began and each.slot == wrapper.slot):
            continue
        if each in wrapper.claimed or call.head.seq > began:
            reached = max(reached, call.seq)
        else:
            not_taken_up.append(call)
    # A wrapper that has got past a finished call skipped it on purpose, unless it was edited.
    was_edited = task.log.checkpoint is not wrapper.frame.checkpoint
    for call in not_taken_up:
        if was_edited or call.head.tasks or call.seq > reached:
            yield call


def _log_of(call: Frame | CallLog) -> CallLog | None:
    if isinstance(call, CallLog):
        return call
    return call.checkpoint.call if call.checkpoint else None
