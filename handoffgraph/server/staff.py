"""The routes by which staff act on a chat. Each is recorded with its actor, and safe to repeat."""

from __future__ import annotations

import datetime as dt
import os
from contextlib import suppress
from typing import Any

from pydantic import AwareDatetime, StrictBool
from starlette.requests import Request
from starlette.responses import Response

from .. import InvalidInputError, NotAllowedError, StaffHold, ThreadInfo
from ..hosting import ChatInput, HandBack, Outcomes, Settlement, arun_callback, log_failure
from .guards import Body, OnThread, read_json
from .identity import Identity
from .refusals import RefusedError, id_used, no_such_thread, not_allowed, not_stored, refusal
from .responses import done
from .service import Service

_SAME_TIME = dt.timedelta(milliseconds=1)
"""How far a time may move on its way through JavaScript."""


class _Settle(OnThread):
    id: str
    took_effect: StrictBool
    note: str = ""


class _Signal(OnThread):
    name: str
    value: Any = True
    id: str | None = None


class _TakeOver(OnThread):
    force: StrictBool = False


class _Say(OnThread):
    id: str
    text: str


class _HandBack(OnThread):
    to: str | None = None
    note: str = ""
    since: AwareDatetime | None = None

    def means(self, hold: StaffHold) -> bool:
        """Return whether it is about this hold, and not one that has ended."""
        return self.since is None or abs(hold.since - self.since) <= _SAME_TIME


class _Looking(Body):
    item: str | None


async def _find(service: Service, who: Identity, thread_id: str) -> ThreadInfo:
    thread = await service.find(who, thread_id)
    if thread is None or thread.status == "erased":
        raise no_such_thread()
    return thread


# Open calls and signals, which are for operators


async def settle(service: Service, request: Request) -> Response:
    """`POST api/settle`: close an open call with the caller's word on whether it took effect."""
    who = await service.operator(request)
    body = await read_json(request, _Settle, service.max_body_bytes)
    await _find(service, who, body.thread)
    chat = service.reader(body.thread)
    if any(call.id == body.id for call in await chat.aopen_calls()):
        with suppress(InvalidInputError):  # someone else has just settled it
            await chat.asettle(body.id, took_effect=body.took_effect, actor=who.id, note=body.note)
            service.bells.ring(body.thread)
            return done({"settled": body.id})

    earlier = await service.look_up(body.thread, lambda thread: thread.settlement(body.id))
    if earlier and earlier.actor == who.id and earlier.took_effect == body.took_effect:
        return done({"settled": body.id}, is_repeat=True)
    raise _settled_before(who, earlier)


def _settled_before(who: Identity, earlier: Settlement | None) -> RefusedError:
    if earlier is None:
        return refusal(409, "That call is not open. Its result may have come since.", "closed")
    mine = earlier.actor == who.id
    name = "You" if mine else earlier.actor or "Someone"
    verdict = "took effect" if earlier.took_effect else "had no effect"
    return refusal(
        409,
        f"{name} already settled this call: it {verdict}.",
        "settled",
        how="took_effect" if earlier.took_effect else "no_effect",
        by=[earlier.actor] if earlier.actor else [],
        time=earlier.time,
        mine=mine,
    )


async def signal(service: Service, request: Request) -> Response:
    """`POST api/signal`: give a signal, and respond once it is stored. The turn runs on."""
    who = await service.operator(request)
    body = await read_json(request, _Signal, service.max_body_bytes)
    thread = await _find(service, who, body.thread)
    signal_id = os.urandom(16).hex() if body.id is None else body.id
    chat_input = ChatInput.from_signal(body.name, body.value, who.id, signal_id)

    async def is_stored() -> bool:
        name = await service.look_up(body.thread, lambda stored: stored.signalled(signal_id))
        if name not in (None, body.name):
            raise refusal(409, "That id was used for another signal. Use a new one.", "id_used")
        return name is not None

    if await is_stored():
        return done({"signalled": body.name}, is_repeat=True)
    chat = await service.runner(who, body.thread, thread)
    turn = service.start(request, who, body.thread, chat.astream(chat_input), as_staff=True)
    if not await turn.until(is_stored):
        raise not_stored(turn.error, for_staff=True)
    return done({"signalled": body.name})


# Holding a chat, which is for operators and for the people of its desk


async def _check_desk(service: Service, who: Identity, thread_id: str, desk: str | None) -> None:
    """Refuse a caller who is no operator, unless they serve `desk` in this thread."""
    if who.is_operator:
        await _find(service, who, thread_id)
        return
    thread = await service.find(who, thread_id)
    if thread is None or desk not in who.roles_on(thread.metadata):
        raise not_allowed("This chat is not at a desk of yours.")


async def _hold_of(service: Service, who: Identity, thread_id: str) -> StaffHold | None:
    """Return who holds a chat, or refuse a caller who is neither an operator nor at its desk."""
    hold = await service.reader(thread_id).astaff()
    await _check_desk(service, who, thread_id, hold.desk if hold else None)
    return hold


async def _lost(
    service: Service, who: Identity, thread_id: str, meant: StaffHold | None
) -> RefusedError:
    """Return the refusal of someone who was overtaken. A desk learns nothing of another's chats."""
    hold = await service.reader(thread_id).astaff()
    if hold and (who.is_operator or hold.is_same(meant)):
        words = f"{hold.holder} has this chat."
        return refusal(409, words, "held", by=[hold.holder], time=hold.since)
    return refusal(409, "This chat has just changed hands.", "closed")


async def take_over(service: Service, request: Request) -> Response:
    """`POST api/take_over`: make the caller the one who holds a chat."""
    who = await service.staff(request)
    body = await read_json(request, _TakeOver, service.max_body_bytes)
    hold = await _hold_of(service, who, body.thread)
    if hold and hold.holder == who.id:
        return done({"holder": hold.holder, "desk": hold.desk}, is_repeat=True)
    during = None if who.is_operator else hold
    try:
        chat = service.reader(body.thread)
        hold = await chat.atake_over(actor=who.id, exclusive=not body.force, during=during)
    except NotAllowedError:
        raise await _lost(service, who, body.thread, during) from None
    service.bells.ring(body.thread)
    return done({"holder": hold.holder, "desk": hold.desk})


async def say(service: Service, request: Request) -> Response:
    """`POST api/say`: speak to a chat's customer, as staff."""
    who = await service.staff(request)
    body = await read_json(request, _Say, service.max_body_bytes)
    try:
        is_repeat = await store_words(service, who, body.thread, body.id, body.text)
    except RefusedError:  # a repeat may come after the chat has left their desk
        if await service.look_up(body.thread, lambda thread: thread.said(body.id)) != body.text:
            raise
        await _last_hand_back(service, who, body.thread)
        is_repeat = True
    return done({"said": body.id}, is_repeat=is_repeat)


async def store_words(
    service: Service, who: Identity, thread_id: str, message_id: str, text: str
) -> bool:
    """Store words as staff's, if the caller may speak there, and return whether they were there."""
    hold = await _hold_of(service, who, thread_id)
    earlier = await service.look_up(thread_id, lambda thread: thread.said(message_id))
    if earlier == service.masked(text):
        return True
    if earlier is not None:
        raise id_used()
    during = None if who.is_operator else hold
    try:
        chat = service.reader(thread_id)
        await chat.asay(text, actor=who.id, message_id=message_id, during=during)
    except NotAllowedError:
        raise await _lost(service, who, thread_id, during) from None
    service.bells.ring(thread_id)
    return False


async def hand_back(service: Service, request: Request) -> Response:
    """`POST api/hand_back`: return a chat to the agents."""
    who = await service.staff(request)
    body = await read_json(request, _HandBack, service.max_body_bytes)
    hold = await service.reader(body.thread).astaff()
    if hold and body.means(hold) and await _end_hold(service, request, who, body, hold):
        return done({"handed_back": True})

    earlier = await _last_hand_back(service, who, body.thread)
    if earlier and earlier.actor == who.id:
        return done({"handed_back": True}, is_repeat=True)
    if earlier is None:
        raise refusal(409, "Staff do not hold this chat.", "closed")
    words = f"{earlier.actor} already handed this chat back."
    raise refusal(409, words, "handed_back", by=[earlier.actor], time=earlier.time)


async def _end_hold(
    service: Service, request: Request, who: Identity, body: _HandBack, hold: StaffHold
) -> bool:
    """Hand a chat back, or return False if someone else has just ended this hold."""
    await _check_desk(service, who, body.thread, hold.desk)
    chat = service.reader(body.thread)
    if body.to and service.thread_context:  # with a context, it can tell whether that agent is on
        with suppress(Exception):  # staff may leave a chat whose context cannot be made
            chat = await service.runner(who, body.thread, await service.find(who, body.thread))
    try:
        waits = await chat.ahand_back(
            actor=who.id, to=body.to, note=body.note, exclusive=True, during=hold
        )
    except NotAllowedError:
        now = await chat.astaff()
        if now is None or now.since != hold.since:
            return False
        raise await _lost(service, who, body.thread, hold) from None
    service.bells.ring(body.thread)
    if waits:
        await _answer_customer(service, request, who, body.thread)
    return True


async def _answer_customer(
    service: Service, request: Request, who: Identity, thread_id: str
) -> None:
    """Have the agents answer what staff left unanswered. The hand back stands if they cannot."""
    try:
        chat = await service.runner(who, thread_id, await service.find(who, thread_id))
        service.start(request, who, thread_id, chat.astream(actor=who.id), as_staff=True)
    except Exception as error:
        log_failure("hand_back_unanswered", error, thread=thread_id)


async def _last_hand_back(service: Service, who: Identity, thread_id: str) -> HandBack | None:
    """Return a chat's last hand back, or refuse a caller whose desk did not have the chat."""
    earlier = await service.look_up(thread_id, Outcomes.hand_back)
    await _check_desk(service, who, thread_id, earlier.desk if earlier else None)
    return earlier


async def looking(service: Service, request: Request) -> Response:
    """`POST api/looking`: note which item the caller has open, and say who else has."""
    who = await service.staff(request)
    body = await read_json(request, _Looking, service.max_body_bytes)
    item = await arun_callback(service.saver.inbox_item, body.item) if body.item else None
    if item is None or not who.may_see(item):  # it has gone, or is not theirs to know of
        await arun_callback(service.triage.look, None, who.id)
        return done({"others": []})
    await arun_callback(service.triage.look, item.id, who.id)
    others = await arun_callback(service.triage.others, who.id)
    return done({"others": others.get(item.id, [])})
