"""The answers in an AG-UI run's `resume`."""

from __future__ import annotations

import datetime as dt
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ag_ui import core as ag
from pydantic import TypeAdapter, ValidationError

from .. import Approve, InvalidInputError, Reject, Request, ThreadInfo, UnknownInterruptError
from .answering import EXPIRED, GONE, Asked, check_edit, check_role
from .identity import Identity
from .service import Service

_ENTRIES: TypeAdapter[list[ag.ResumeEntry] | None] = TypeAdapter(list[ag.ResumeEntry] | None)
_FORM = 'A resume lists entries, each with an interruptId and the status "resolved" or "cancelled".'
_PAYLOAD = 'The payload must be {"approved": true} or {"approved": false}.'


class BadResumeError(UnknownInterruptError):
    """A `resume` that cannot be taken. Its text is for the customer."""

    def __init__(self, words: str, code: str) -> None:
        super().__init__(words)
        self.code = code


@dataclass
class Resume:
    """What a run's `resume` has that is new.

    Attributes:
        entries: The entries that answer a request which waits.
        requests: Those requests.
        answers: The answers, by the ids of their requests.
        withdraws: Whether it cancels a question, which closes the turn.
        is_due: Whether it declines a request whose time is up, so that the turn can go on.
    """

    entries: list[ag.ResumeEntry] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)
    withdraws: bool = False
    is_due: bool = False

    def add(
        self,
        who: Identity,
        thread: ThreadInfo,
        entry: ag.ResumeEntry,
        asked: Asked,
        now: dt.datetime,
    ) -> None:
        """Take in an entry for a request that waits."""
        request = asked.waiting
        assert request
        check_role(who, thread, request)
        if entry.status == "cancelled" and not request.is_approval:
            self.withdraws = True
            return
        answer = _decision(entry) if request.is_approval else _typed(entry, asked)
        if request.is_approval and answer is None:
            raise BadResumeError(_PAYLOAD, "invalid_resume")
        check_edit(who, thread, answer)
        if request.is_overdue(now):  # and its timer has yet to fire
            if not isinstance(answer, Reject):
                raise BadResumeError(EXPIRED, "expired")
            self.is_due = True
        elif not asked.has(who.id, answer):
            self.entries.append(entry)
            self.requests.append(request)
            self.answers[request.id] = answer


def entries_of(posted: Any) -> list[ag.ResumeEntry]:
    """Return the entries of a `resume` as it was posted.

    Raises:
        BadResumeError: It is not in AG-UI's form, or answers one interrupt twice.
    """
    try:
        entries = _ENTRIES.validate_python(posted) or []
    except ValidationError:
        raise BadResumeError(_FORM, "invalid_resume") from None
    if len({entry.interrupt_id for entry in entries}) < len(entries):
        raise BadResumeError("A question has two answers. Give it one.", "invalid_resume")
    return entries


async def read_resume(
    service: Service, who: Identity, thread: ThreadInfo | None, entries: list[ag.ResumeEntry]
) -> Resume:
    """Return what is new in a client's answers, checked.

    Raises:
        BadResumeError: A payload is of the wrong form, or an answer comes too late.
    """
    resume = Resume()
    for posted in entries:
        entry = posted.model_copy(update={"payload": service.masked(posted.payload)})
        asked = Asked(None, None)
        if thread:
            read = partial(Asked.read, entry.interrupt_id)
            asked = await service.look_up(thread.thread_id, read)
        if thread and asked.waiting:
            resume.add(who, thread, entry, asked, service.saver.now())
        else:
            _check_is_moot(who, entry, asked)
    return resume


def _decision(entry: ag.ResumeEntry) -> Approve | Reject | None:
    """Return an entry as the answer to an approval, or None if it is none."""
    if entry.status == "cancelled":
        return Reject()
    match entry.payload:
        case {"approved": True, **rest} if not rest.keys() - {"reason"}:
            return Approve()
        case {"approved": True, "arguments": dict(arguments)}:
            return Approve(arguments)
        case {"approved": False, **rest}:
            return Reject(str(rest.get("reason") or ""))
    return None


def _typed(entry: ag.ResumeEntry, asked: Asked) -> Any:
    """Return an entry as the answer to a question."""
    try:
        return asked.typed(entry.payload)
    except InvalidInputError as error:
        raise BadResumeError(str(error), "unfit") from None


def _check_is_moot(who: Identity, entry: ag.ResumeEntry, asked: Asked) -> None:
    """Raise unless an entry for a request that does not wait asks for nothing new.

    Cancelling always passes, since a client cannot run until it has addressed its interrupts.
    """
    decision = _decision(entry)
    if entry.status == "cancelled":
        return
    if asked.has(who.id, decision):
        return
    with suppress(BadResumeError):
        if asked.has(who.id, _typed(entry, asked)):
            return
    if asked.answers is None:
        raise BadResumeError("There is no such question in this conversation.", "invalid_resume")
    how = asked.answers.ending.how if asked.answers.ending else None
    if isinstance(decision, Reject) and how != "approved":
        return
    if how == "expired":
        raise BadResumeError(EXPIRED, "expired")
    raise BadResumeError(GONE, "closed")
