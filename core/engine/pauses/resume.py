"""Matching the `resume` of a run's `Command` to the pauses that wait."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from ...control import Command
from ...errors import UnknownInterruptError
from ..thread import Thread
from .answers import check_answer

_PAUSE_ID = re.compile("[0-9a-f]{32}")


def prepare_answers(
    thread: Thread, command: Command[Any], *, is_fork: bool
) -> list[Callable[[], object]]:
    """Check a command's answers, and return for each a function that appends its entry.

    Nothing is appended yet, so one bad answer leaves every pause as it was.
    """
    with thread.lock:
        pending = {} if is_fork else thread.view.waiting()
    answers = command.resume
    if not _is_by_id(answers, pending):
        if len(pending) != 1:
            raise UnknownInterruptError(_no_single_pause(thread, is_fork=is_fork))
        answers = dict.fromkeys(pending, answers)
    unknown = [id for id in answers if id not in pending]
    if unknown:
        raise UnknownInterruptError(
            f"No pause has the id {unknown[0]!r}: it was answered or closed, or is mistyped. "
            f"The pending ids are {_pending_ids(thread, is_fork=is_fork)}."
        )
    prepared: list[Callable[[], object]] = []
    for request in thread.pending(answers):
        answer = answers[request.id]
        check_answer(request, answer, command.role)
        name = pending[request.id].name
        append = thread.prepare("answer", answer, name, request.id, command.actor, ours=True)
        prepared.append(append)
    return prepared


def _pending_ids(thread: Thread, *, is_fork: bool) -> list[str]:
    """Return the ids that may be answered, in the order in which their pauses are shown."""
    return [] if is_fork else [request.id for request in thread.pending()]


def _is_by_id(resume: Any, pending: Mapping[Any, Any]) -> bool:
    """Return whether `resume` maps the ids of pauses to answers, and is not itself an answer."""
    if not isinstance(resume, dict) or not resume:
        return False
    if any(key in pending for key in resume):
        return True
    return all(isinstance(key, str) and _PAUSE_ID.fullmatch(key) for key in resume)


def _no_single_pause(thread: Thread, *, is_fork: bool) -> str:
    if ids := _pending_ids(thread, is_fork=is_fork):
        return f"{len(ids)} pauses wait. Answer by id: Command(resume={{{ids[0]!r}: answer, ...}})"
    if is_fork:
        return "A past checkpoint has no pause to answer. Fork it with invoke(None, config) first."
    if not thread.writer:
        return "A pause can be answered only if the graph is compiled with a checkpointer."
    return (
        f"Thread {thread.id!r} has no pause to answer. To continue a run, use invoke(None, config)."
    )
