"""Bringing an agent's transcript up to date before its model is called."""

from __future__ import annotations

from collections.abc import Sequence

from ...core import HumanMessage
from ..handoffs import Assignment
from ..state_keys import HELD_MESSAGES, READ_ASSIGNMENTS
from .step import Step

_TAKE_OVER = " Now do your job."
"""A small model that is only told of a handoff often answers with another."""


def catch_up(step: Step, notes: Sequence[HumanMessage]) -> None:
    """Add what has been said since the agent last ran, any new assignment, and `notes`."""
    transcript = step.transcript
    public_count = len(transcript.public)

    if held := step.update.get(HELD_MESSAGES) or step.state.get(HELD_MESSAGES):
        transcript.add(*held)
        step.update[HELD_MESSAGES] = None
    to_announce = _take_new_assignments(step)
    last_mark = transcript.realign()
    has_read_before = last_mark is not None
    has_read_all = last_mark is not None and last_mark.count == public_count
    if has_read_all and not (to_announce or notes):
        return

    if step.assignment and step.assignment.hidden_count:
        transcript.read_up_to(min(step.assignment.hidden_count, public_count), hidden=True)
    if step.member.agent.sees == "task" and not to_announce and not has_read_before:
        transcript.read_up_to(public_count - 1, hidden=True)  # the last message is its task
    for assignment in to_announce:
        _announce(step, assignment)
    if notes:
        _add_notes(step, notes)
    transcript.read_up_to(public_count)


def hear_staff(step: Step) -> None:
    """Add what staff have said while the turn stood still, unless the agent only has a task."""
    assignment = step.assignment
    if assignment and assignment.asker and _sees_only_task(step, assignment):
        return
    step.transcript.hear()


def _take_new_assignments(step: Step) -> list[Assignment]:
    """Mark the assignments as read, and return the new ones that have something to say."""
    assignments = step.assignments()
    if not assignments:
        return []
    read = step.state.get(READ_ASSIGNMENTS, ())
    new = [each for each in assignments if each.id not in read]
    if not new:
        return []
    step.update[READ_ASSIGNMENTS] = [each.id for each in assignments]
    for assignment in new:
        step.transcript.add(*assignment.history)
    return [each for each in new if each.task or each.note]


def _announce(step: Step, assignment: Assignment) -> None:
    """Add an assignment's task and note, at the place in the conversation where it was given."""
    transcript = step.transcript
    position = len(transcript.public)
    if assignment.after is not None:
        position = min(assignment.after, position)
    transcript.read_up_to(position, hidden=_sees_only_task(step, assignment))

    # The ids are stable, since a graph member that resumes must be given the very same input.
    if assignment.task:
        transcript.add(HumanMessage(assignment.task, id=f"{assignment.id}.0", origin="task"))
    if note := assignment.note:
        if not step.member.is_graph:  # a graph may take the note as its task
            note += _TAKE_OVER
        transcript.add(HumanMessage(note, id=f"{assignment.id}.1", origin="note"))


def _add_notes(step: Step, notes: Sequence[HumanMessage]) -> None:
    """Add notes before the user's new message, which is what the model is to answer."""
    public = step.transcript.public
    position = len(public)
    if public and isinstance(public[-1], HumanMessage):
        position -= 1
    step.transcript.read_up_to(position)
    step.transcript.add(*notes)


def hidden_count(step: Step) -> int:
    """Return how many public messages the agent was not shown. Its members are not either."""
    assignment = step.assignment
    if assignment is None:
        return step.transcript.hidden_at_start() if step.member.agent.sees == "task" else 0
    if not _sees_only_task(step, assignment):
        return assignment.hidden_count
    return len(step.transcript.public) if assignment.after is None else assignment.after


def _sees_only_task(step: Step, assignment: Assignment) -> bool:
    sees = assignment.sees or step.member.agent.sees
    return sees == "task"
