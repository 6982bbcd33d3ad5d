"""The routes that begin a turn with a message, continue one, and cancel one."""

from __future__ import annotations

from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from .. import ChatView, ThreadInfo
from ..hosting import Outcomes, check_id
from .guards import OnThread, read_json
from .identity import Identity
from .refusals import id_used, not_stored, refusal
from .responses import done
from .service import Service
from .staff import store_words
from .standing import Standing, for_workers, read_standing

MAX_QUEUED = 20


class _Message(OnThread):
    id: str
    text: str


class _OnTurn(OnThread):
    turn: str | None = None

    def means_stalled(self, standing: Standing, thread: Outcomes) -> bool:
        """Return whether the chat has work left, after the turn that this is about and no other."""
        return thread.is_stalled and self.turn in (None, standing.turn, thread.latest_turn())


async def send(service: Service, request: Request) -> Response:
    """`POST api/send`: send a message, and respond once it is stored. The turn runs on."""
    who = await service.identify(request)
    body = await read_json(request, _Message, service.max_body_bytes)
    check_id("The message's id", body.id)
    check_text(body.text)
    thread = await service.reach(who, body.thread)
    if thread and not who.owns(thread.metadata):
        is_repeat = await store_words(service, who, body.thread, body.id, body.text)
        return done({"sent": body.id}, is_repeat=is_repeat)

    if thread is None:
        await service.claim(who, body.thread)
    if await _is_kept(service, body):
        return done({"sent": body.id}, is_repeat=True)
    view = await service.reader(body.thread).aview(limit=1, including=[body.id])
    if any(each.id == body.id and each.role != "user" for each in view.messages):
        raise id_used()
    if view.pauses:
        check_room(view)

    turn = service.turns.sending(body.thread, body.id)
    if turn is None:
        chat = await service.runner(who, body.thread, thread)
        events = chat.astream(body.text, message_id=body.id, if_paused="queue", actor=who.id)
        turn = service.start(request, who, body.thread, events, message_id=body.id)
    if not await turn.until(lambda: _is_kept(service, body)):
        raise not_stored(turn.error, for_staff=False)
    return done({"sent": body.id})


def check_text(text: str) -> None:
    """Refuse a message that says nothing."""
    if not text.strip():
        raise HTTPException(400, "The message is empty. Send some text.")


def check_room(view: ChatView) -> None:
    """Refuse one more message for a paused chat whose queue is full."""
    if view.queued >= MAX_QUEUED:
        words = f"{MAX_QUEUED} of your messages are waiting already. Wait for a reply first."
        raise refusal(429, words, "queue_full")


async def _is_kept(service: Service, message: _Message) -> bool:
    """Return whether a message is stored or waits for a worker. Refuse an id of another text."""
    text = None
    if service.is_remote:  # first, so that one which moves on meanwhile is in the journal
        view = await service.reader(message.thread).aview(limit=1)
        text = next((each.text for each in for_workers(view) if each.id == message.id), None)
    if text is None:
        text = await service.look_up(message.thread, lambda thread: thread.sent(message.id))
    if text not in (None, message.text):
        raise id_used()
    return text is not None


async def proceed(service: Service, request: Request) -> Response:
    """`POST api/continue`: go on with a turn that failed or was cut off, or with the queue."""
    who = await service.identify(request)
    body = await read_json(request, _OnTurn, service.max_body_bytes)
    thread = await service.reach(who, body.thread)
    standing = await read_standing(service, thread)
    if thread is None or standing.running:
        return done({"continued": False})
    if not await service.look_up(body.thread, partial(body.means_stalled, standing)):
        return done({"continued": False})

    chat = await service.runner(who, body.thread, thread)
    events = chat.astream(actor=who.id)
    turn = service.start(request, who, body.thread, events, as_staff=who.is_operator)
    has_begun = await turn.until(lambda: _has_grown(service, thread))
    if turn.error and not has_begun:
        raise not_stored(turn.error, for_staff=who.is_operator)
    return done({"continued": bool(has_begun)})


async def _has_grown(service: Service, before: ThreadInfo) -> bool:
    now = await service.find(before.thread_id)
    return now is not None and now.entries > before.entries


async def cancel(service: Service, request: Request) -> Response:
    """`POST api/cancel`: stop a thread's turn, and say whether it had one."""
    who = await service.identify(request)
    body = await read_json(request, _OnTurn, service.max_body_bytes)
    if not await _has_begun(service, who, body.thread):
        return done({"cancelled": False})
    if body.turn is not None:
        await _wait_until_shown(service, body.thread, body.turn)
    cancelled = await service.reader(body.thread).acancel(actor=who.id, turn=body.turn)
    service.bells.ring(body.thread)
    return done({"cancelled": cancelled})


async def _has_begun(service: Service, who: Identity, thread_id: str) -> bool:
    """Return whether a thread has had a message, and refuse one that is not the caller's."""
    if await service.reach(who, thread_id):
        return True
    if not service.turns.of(thread_id):
        return False
    if not who.is_operator:  # its first message still waits, as for a worker
        await service.claim(who, thread_id)
    return True


async def _wait_until_shown(service: Service, thread_id: str, message_id: str) -> None:
    """Wait for a message that is on its way to the chat, so that no cancel overtakes it."""

    async def is_shown() -> bool:
        view = await service.reader(thread_id).aview(limit=1, including=[message_id])
        return any(message.id == message_id for message in view.messages)

    if turn := service.turns.sending(thread_id, message_id):
        await turn.until(is_shown)
