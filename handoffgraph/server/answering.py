"""Answering a request: who may, and what a repeat and the loser of a race are told."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from starlette.exceptions import HTTPException
from starlette.requests import Request as HTTPRequest
from starlette.responses import Response

from .. import Approve, InvalidInputError, Reject, Request, RequestExpiredError, ThreadInfo
from ..hosting import Answers, ChatInput, Outcomes, read_typed
from .guards import OnThread, read_json
from .identity import Identity
from .refusals import NOT_YOURS_TO_ANSWER, RefusedError, not_allowed, not_stored, not_yours, refusal
from .responses import done
from .running import Turn
from .service import Service

ASKING_SECONDS = 5
"""How long the response to an edit, or to a typed answer, waits for a request that it causes."""
EXPIRED = "The time to answer this has run out."
GONE = "This was already answered or closed."
UNFIT = "That does not fit the question. Please answer it again."
_UNANSWERED = {"expired": "expired", "withdrawn": "closed", "cancelled": "closed"}
"""The code of a refusal, for each way in which a request ends without an answer."""


class _Answer(OnThread):
    id: str
    decision: Literal["approve", "reject"] | None = None
    arguments: dict[str, Any] | None = None
    reason: str | None = None
    value: Any = None
    seen: int | None = None

    def given(self) -> Any:
        """Return the answer as a chat takes it, or refuse a body that gives none or two."""
        if self.decision and "value" in self.model_fields_set:
            raise HTTPException(
                400, 'A value answers a question. To edit a call, give "arguments".'
            )
        if self.decision == "approve":
            return Approve(self.arguments)
        if self.decision == "reject":
            return Reject(self.reason or "")
        if "value" not in self.model_fields_set:
            raise HTTPException(400, "Give a decision, or a value for a question.")
        return self.value


@dataclass(frozen=True)
class Asked:
    """A request as the store has it at one moment.

    Attributes:
        waiting: The request, if it still waits.
        answers: What it has been answered, or None if there never was one with that id.
    """

    waiting: Request | None
    answers: Answers | None

    @classmethod
    def read(cls, request_id: str, thread: Outcomes) -> Asked:
        """Return how a thread's request stands. It blocks."""
        answers = thread.answers(request_id)  # first, so that one that is over never waits
        waiting = next((each for each in thread.pending() if each.id == request_id), None)
        return cls(waiting, answers)

    @property
    def is_over(self) -> bool:
        """Whether it is certain to take no more answers."""
        return self.answers is None or self.answers.is_over

    def has(self, actor: str, answer: Any) -> bool:
        """Return whether this person's answer is stored, and is the same as `answer`."""
        if self.answers is None:
            return False
        ending = self.answers.ending
        if ending and ending.actors[-1:] == (actor,):
            return _is_same(answer, ending.value)
        is_plain_yes = isinstance(answer, Approve) and not self._edits(answer)
        is_undone = self.is_over and not (ending and ending.how == "approved")
        return is_plain_yes and actor in self.answers.approved_by and not is_undone

    def typed(self, answer: Any) -> Any:
        """Return an answer in text as the type that is asked for, and any other as it is.

        Raises:
            InvalidInputError: The text is not of that type.
        """
        if isinstance(answer, str) and self.answers:
            return read_typed(answer, self.answers.response_schema)
        return answer

    def _edits(self, answer: Approve) -> bool:
        asked = self.waiting.arguments if self.waiting else None
        return answer.arguments not in (None, asked)


def _is_same(given: Any, stored: Any) -> bool:
    """Compare two answers. An edit is stored with the arguments that it left as they were."""
    if isinstance(given, Reject):
        return isinstance(stored, Reject)
    if isinstance(given, Approve) and isinstance(stored, Approve) and given.arguments:
        return given.arguments.items() <= (stored.arguments or {}).items()
    return bool(given == stored)


def check_edit(who: Identity, thread: ThreadInfo, answer: Any) -> None:
    """Refuse a customer's answer that changes a call's arguments."""
    if _is_edit(answer) and not who.is_staff_on(thread.metadata):
        raise not_allowed("You can confirm or decline this, but not change it.")


def _check_kind(request: Request, answer: Any) -> None:
    is_decision = isinstance(answer, Approve | Reject)
    if is_decision != request.is_approval:
        needed = "a decision" if request.is_approval else "a value"
        raise HTTPException(400, f"Answer this {request.kind} with {needed}.")


def check_role(who: Identity, thread: ThreadInfo, request: Request) -> None:
    """Refuse a caller who may not answer a request. Only staff learn who may."""
    if request.allows(who.roles_on(thread.metadata)):
        return
    if not who.is_staff_on(thread.metadata):
        raise not_allowed(NOT_YOURS_TO_ANSWER)
    if request.kind == "signal":
        raise not_allowed("This waits for a signal, and takes no answer.")
    raise not_allowed(f'Only someone with the role "{request.approver}" may answer this.')


def roles_for(who: Identity, thread: ThreadInfo, requests: list[Request]) -> frozenset[str]:
    """Return the roles in which someone answers. A customer's own requests need no more."""
    if who.owns(thread.metadata) and all(each.approver == "user" for each in requests):
        return frozenset({"user"})
    return who.roles_on(thread.metadata)


async def answer(service: Service, request: HTTPRequest) -> Response:
    """`POST api/answer`: answer a request, and respond once that is stored. The turn runs on."""
    who = await service.identify(request)
    body = await read_json(request, _Answer, service.max_body_bytes)
    thread = await service.find(who, body.thread)
    if thread is None:
        raise refusal(409, GONE, "closed")
    return await _Answering(service, who, thread, body).respond(request)


class _Answering:
    """One person's answer to one request."""

    def __init__(self, service: Service, who: Identity, thread: ThreadInfo, body: _Answer) -> None:
        self._service = service
        self._who = who
        self._thread = thread
        self._body = body
        self._given = body.given()
        self._is_staff = who.is_staff_on(thread.metadata)
        self._seen = None if isinstance(self._given, Reject) else body.seen

    async def respond(self, http_request: HTTPRequest) -> Response:
        asked = await self._read()
        self._check_reach(asked)
        check_edit(self._who, self._thread, self._given)
        misfit = self._take_typed(asked)
        if asked.has(self._who.id, self._given):
            return self._stored(asked.waiting, is_repeat=True)
        if asked.is_over:
            raise self._lost(asked)
        if asked.waiting:  # else another answer is about to be committed, or to be lost
            check_role(self._who, self._thread, asked.waiting)
            _check_kind(asked.waiting, self._given)
        if misfit:
            raise refusal(400, misfit, "unfit")
        await self._check_seen()

        turn = await self._start(http_request, asked.waiting)
        decided = await turn.until(self._decided)
        if asked.waiting and asked.waiting.response_schema is not None:
            await self._check_fit(turn)
        if decided is None:
            await self._check_seen()
            raise self._failure(turn.error)
        if not decided.has(self._who.id, self._given) and not self._took_edit(asked, decided):
            raise self._lost(decided)
        return self._stored(decided.waiting or await self._successor(turn, asked.waiting))

    def _take_typed(self, asked: Asked) -> str | None:
        """Turn an answer in text into the type that is asked for, or return why it is not one."""
        try:
            self._given = self._service.masked(asked.typed(self._given))
        except InvalidInputError as error:
            return str(error)
        return None

    async def _read(self) -> Asked:
        return await self._service.look_up(self._body.thread, partial(Asked.read, self._body.id))

    async def _decided(self) -> Asked | None:
        asked = await self._read()
        return asked if asked.is_over or asked.has(self._who.id, self._given) else None

    def _check_reach(self, asked: Asked) -> None:
        """Refuse another's thread, unless the request is, or was, for a role of the caller's."""
        if self._who.is_operator or self._who.owns(self._thread.metadata):
            return
        approver = asked.answers.approver if asked.answers else None
        if approver not in self._who.roles:
            raise not_yours()

    async def _check_seen(self) -> None:
        seen = self._seen
        if seen is None:
            return
        if await self._service.look_up(self._body.thread, lambda t: t.has_message_after(seen)):
            raise refusal(409, "The customer has written since. Read that first.", "unread")

    async def _start(self, http_request: HTTPRequest, waiting: Request | None) -> Turn:
        who = self._who
        thread_id = self._body.thread
        roles = roles_for(who, self._thread, [waiting] if waiting else [])
        answers = {self._body.id: self._given}
        chat_input = ChatInput.from_answers(answers, who.id, roles, seen=self._seen)
        chat = await self._service.runner(who, thread_id, self._thread)
        events = chat.astream(chat_input)
        return self._service.start(http_request, who, thread_id, events, as_staff=self._is_staff)

    async def _check_fit(self, turn: Turn) -> None:
        """Refuse an answer after which its question is asked again. Only its node can tell."""
        if not await turn.ended(ASKING_SECONDS) or turn.error:
            return
        again = (await self._read()).waiting
        if again and again.refusal:
            raise refusal(400, f"{UNFIT} {again.refusal}" if self._is_staff else UNFIT, "unfit")

    def _took_edit(self, before: Asked, after: Asked) -> bool:
        """Return whether the caller's edit ended the request, in the form that its tool read."""
        ending = after.answers.ending if after.answers else None
        if ending is None or before.waiting is None or ending.actors != (self._who.id,):
            return False
        return _is_edit(self._given) and _is_edit(ending.value)

    async def _successor(self, turn: Turn, edited: Request | None) -> Request | None:
        """Return the new request that an edit has made, if others must approve it too."""
        if edited is None or edited.approvals == 1 or not _is_edit(self._given):
            return None
        await turn.ended(ASKING_SECONDS)
        pending = await self._service.look_up(self._body.thread, Outcomes.pending)
        mine = [each for each in pending if each.approved_by == (self._who.id,)]
        return next((each for each in reversed(mine) if each.tool == edited.tool), None)

    def _stored(self, waiting: Request | None, *, is_repeat: bool = False) -> Response:
        content: dict[str, Any] = {"answered": self._body.id}
        if waiting and self._is_staff:
            content["waiting"] = {
                "id": waiting.id,
                "approvals": waiting.approvals,
                "approved_by": waiting.approved_by,
            }
        return done(content, is_repeat=is_repeat)

    def _failure(self, error: Exception | None) -> RefusedError:
        if isinstance(error, RequestExpiredError):  # and its timer has yet to fire
            more: dict[str, Any] = {"how": "expired", "by": [], "time": None, "mine": False}
            return refusal(409, EXPIRED, "expired", **(more if self._is_staff else {}))
        return not_stored(error, for_staff=self._is_staff)

    def _lost(self, asked: Asked) -> RefusedError:
        """Return the refusal of an answer that came too late. Only staff learn whose was first."""
        ending = asked.answers.ending if asked.answers else None
        how: str = ending.how if ending else "cancelled"
        if ending and ending.is_edit:
            how = "edited"
        code = _UNANSWERED.get(how, "answered")
        if not self._is_staff:
            return refusal(409, EXPIRED if code == "expired" else GONE, code)

        actors = ending.actors if ending else ()
        if code == "expired":
            words = EXPIRED
        elif code == "closed":
            words = "This request was closed without an answer."
        else:
            names = ["You" if actor == self._who.id else actor for actor in actors]
            words = f"{' and '.join(names) or 'Someone'} already {how} this request."
        time = ending.time if ending else None
        return refusal(409, words, code, how=how, by=actors, time=time, mine=self._who.id in actors)


def _is_edit(answer: Any) -> bool:
    return isinstance(answer, Approve) and answer.arguments is not None
