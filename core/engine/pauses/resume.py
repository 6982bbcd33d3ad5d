"""Matching the `resume` of a run's `Command` to the pauses that wait."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ...clock import to_time
from ...control import Command
from ...data_masks import masked, masks, with_bare_marks
from ...errors import InvalidInputError, RequestExpiredError, UnknownInterruptError
from ...journal.reader import ThreadReader
from ...journal.requests import APPROVAL, Request, Roles
from ..thread import Thread
from .answers import check_answer, check_approver, ends_request
from .endings import ending_of
from .response_schemas import as_data

_PAUSE_ID = re.compile("[0-9a-f]{32}")


class Answer(NamedTuple):
    """An answer that has been admitted, with a function that appends its entry."""

    request: Request
    append: Callable[[], object]


def prepare_answers(thread: Thread, command: Command[Any], *, is_fork: bool) -> list[Answer]:
    """Check a command's answers, and return them.

    Nothing is appended yet, so one bad answer leaves every pause as it was.
    """
    with thread.lock:
        pending = {} if is_fork else thread.view.waiting()
    answers = command.resume
    if not _is_by_id(answers, pending):
        ids = [] if is_fork else answerable_ids(thread)
        if len(ids) != 1:
            raise UnknownInterruptError(_no_single_pause(thread, ids, is_fork=is_fork))
        answers = {ids[0]: answers}
    for id in answers:
        if id not in pending:
            ids = [] if is_fork else answerable_ids(thread)
            raise not_waiting(thread, id, f"The pending ids are {ids}.")
    prepared = []
    for request in thread.pending(answers):
        answer = answers[request.id]
        admit_answer(thread, request, answer, command.role, command.actor)
        if command.goto and request.response_schema is not None:
            raise InvalidInputError(
                f"The answer to {request.id} may be refused by its response_schema, and a goto "
                "cannot be taken back. Send the answer with no goto, and have the node route."
            )
        kind = "answer" if ends_request(request, answer) else APPROVAL
        name = pending[request.id].name
        answer = as_data(request, answer)
        if masks.get():
            answer = masked(answer)
            _check_edit(request, answer)
        append = thread.prepare(kind, answer, name, request.id, command.actor, ours=True)
        prepared.append(Answer(request, append))
    return prepared


def _check_edit(request: Request, answer: Any) -> None:
    """Refuse an edit that masking has emptied. Its call would not be the one that was approved."""
    edit = getattr(answer, "arguments", None) if request.is_approval else None
    if isinstance(edit, Mapping) and (lost := with_bare_marks(edit)):
        raise InvalidInputError(
            f"Redact masks the value of {lost[0]!r} in this edit, so the tool would get a mark. "
            "The request still waits. Approve it as it is, reject it, or give another value."
        )


def admit_answer(
    thread: Thread, request: Request, answer: Any, role: Roles, actor: str | None
) -> None:
    """Raise unless this person may give this answer to a request that waits, and is in time."""
    check_answer(request, answer, role)
    if request.is_overdue(to_time(thread.decided_at)):
        raise _expired(request.id)
    check_approver(request, answer, actor)


def answerable_ids(thread: ThreadReader) -> list[str]:
    """Return the ids that an answer with no id may be meant for, in the order of their tasks.

    Waits for signals count only if nothing else waits, so that the refusal says why.
    """
    requests = thread.pending()
    asked = [request for request in requests if request.signal is None]
    return [request.id for request in asked or requests]


def not_waiting(thread: ThreadReader, id: Any, hint: str) -> UnknownInterruptError:
    """Return the error for an answer to `id`, which no request that waits has."""
    ending = ending_of(thread, id) if isinstance(id, str) else None
    if ending and ending.how == "expired":
        return _expired(id)
    return UnknownInterruptError(
        f"No pause has the id {id!r}: it was answered or closed, or is mistyped. {hint}"
    )


def _expired(id: str) -> RequestExpiredError:
    return RequestExpiredError(
        f"Request {id} has expired, and takes no answer. If it is still wanted, have it asked anew."
    )


def _is_by_id(resume: Any, pending: Mapping[Any, Any]) -> bool:
    """Return whether `resume` maps the ids of pauses to answers, and is not itself an answer."""
    if not isinstance(resume, dict) or not resume:
        return False
    if any(key in pending for key in resume):
        return True
    return all(isinstance(key, str) and _PAUSE_ID.fullmatch(key) for key in resume)


def _no_single_pause(thread: Thread, ids: list[str], *, is_fork: bool) -> str:
    if ids:
        return f"{len(ids)} pauses wait. Answer by id: Command(resume={{{ids[0]!r}: answer, ...}})"
    if is_fork:
        return "A past checkpoint has no pause to answer. Fork it with invoke(None, config) first."
    if not thread.writer:
        return "A pause can be answered only if the graph is compiled with a checkpointer."
    return (
        f"Thread {thread.id!r} has no pause to answer. To continue a run, use invoke(None, config)."
    )
