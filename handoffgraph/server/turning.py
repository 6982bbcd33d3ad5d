"""The routes that begin a turn with a message, continue one, and cancel one."""

from __future__ import annotations

from functools import partial

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from .. import ChatView, HumanMessage, Part, ShownMessage, ThreadInfo, part_from_base64
from ..hosting import Outcomes, check_id
from . import uploads
from .guards import Body, Extra, OnThread, parse, read_body, read_json, too_large, validate
from .identity import Identity
from .refusals import id_used, not_stored, refusal
from .responses import done
from .service import Service
from .staff import store_words
from .standing import Standing, for_workers, read_standing

MAX_QUEUED = 20


class _Upload(Body):
    name: str = ""
    media_type: str = ""
    data: str | None = None
    url: str | None = None

    def as_part(self) -> Part:
        if self.data is not None and self.url is None:
            return part_from_base64(self.data, self.media_type, self.name)
        if self.url is not None and self.data is None:
            return uploads.linked_part(self.url, self.media_type, self.name)
        raise HTTPException(400, "A part needs either its data, in base64, or a url.")


class _Message(OnThread):
    id: str
    text: str = ""
    parts: list[_Upload] = Field(default_factory=list)


class _OnTurn(OnThread):
    turn: str | None = None

    def means_stalled(self, standing: Standing, thread: Outcomes) -> bool:
        """Return whether the chat has work left, after the turn that this is about and no other."""
        return thread.is_stalled and self.turn in (None, standing.turn, thread.latest_turn())


async def send(service: Service, request: Request) -> Response:
    """`POST api/send`: send a message, and respond once it is stored. The turn runs on."""
    who = await service.identify(request)
    body = await _read_message(service, request)
    check_id("The message's id", body.id)
    parts = tuple(upload.as_part() for upload in body.parts)
    uploads.check_message(body.text, parts, service.max_file_bytes)
    thread = await service.reach(who, body.thread)
    if thread and not who.owns(thread.metadata):
        uploads.check_from_staff(parts)
        is_repeat = await store_words(service, who, body.thread, body.id, body.text)
        return done({"sent": body.id}, is_repeat=is_repeat)

    texts = [body.text] if body.text.strip() else []
    message = service.masked(HumanMessage((*texts, *parts) if parts else body.text))
    is_kept = partial(_is_kept, service, body.thread, body.id, message)
    if thread is None:
        await service.claim(who, body.thread)
    if await is_kept():
        return done({"sent": body.id}, is_repeat=True)
    view = await service.reader(body.thread).aview(limit=1, including=[body.id])
    if any(each.id == body.id and each.role != "user" for each in view.messages):
        raise id_used()
    if view.pauses:
        check_room(view)

    turn = service.turns.sending(body.thread, body.id)
    if turn is None:
        chat = await service.runner(who, body.thread, thread)
        events = chat.astream(message.content, message_id=body.id, if_paused="queue", actor=who.id)
        turn = service.start(request, who, body.thread, events, message_id=body.id)
    if not await turn.until(is_kept):
        raise not_stored(turn.error, for_staff=False)
    return done({"sent": body.id})


async def _read_message(service: Service, request: Request) -> _Message:
    """Return the body of a send. The data of its files does not count towards `max_body_bytes`."""
    limit = service.max_body_bytes
    most = service.max_file_bytes
    extra = Extra(b'"parts"', uploads.room_for(most), uploads.too_heavy(most)) if most else None
    body = await read_body(request, limit, extra)
    carried = 0
    fields = parse(body, limit)
    match fields:
        case {"parts": list(parts)}:
            uploads.check_count(len(parts))
            carried = sum(map(_inline_length, parts))
    if len(body) - carried > limit:
        raise too_large(limit)
    return validate(_Message, fields)


def _inline_length(upload: object) -> int:
    match upload:
        case {"data": str(data)}:
            return len(data)
        case {"url": str(url)} if url.startswith("data:"):
            return len(url)
    return 0


def check_room(view: ChatView) -> None:
    """Refuse one more message for a paused chat whose queue is full."""
    if view.queued >= MAX_QUEUED:
        words = f"{MAX_QUEUED} of your messages are waiting already. Wait for a reply first."
        raise refusal(429, words, "queue_full")


async def _is_kept(service: Service, thread_id: str, id: str, message: HumanMessage) -> bool:
    """Return whether a message is stored or waits for a worker. Refuse the id of another."""
    kept: ShownMessage | HumanMessage | None = None
    if service.is_remote:  # first, so that one which moves on meanwhile is in the journal
        view = await service.reader(thread_id).aview(limit=1)
        kept = next((each for each in for_workers(view) if each.id == id), None)
    if kept is None:
        kept = await service.look_up(thread_id, lambda thread: thread.sent_message(id))
    if kept and (kept.text, kept.parts) != (message.text, message.parts):
        await check_repeat(service, thread_id, id, message)
    return kept is not None


async def check_repeat(service: Service, thread_id: str, id: str, message: HumanMessage) -> None:
    """Refuse a message that differs from the stored one, unless a guard made the difference."""
    if not await service.look_up(thread_id, lambda thread: thread.was_sent_as(id, message)):
        raise id_used()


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
    now = await service.summary(before.thread_id)
    return now is not None and now.entries > before.entries


async def cancel(service: Service, request: Request) -> Response:
    """`POST api/cancel`: stop a thread's turn, and say whether it had one."""
    who = await service.identify(request)
    body = await read_json(request, _OnTurn, service.max_body_bytes)
    if not await _has_begun(service, who, body.thread):
        return done({"cancelled": False})
    if body.turn is not None and service.turns.sending(body.thread, body.turn):
        await service.shown(body.thread, body.turn)  # so that no cancel overtakes its message
    cancelled = await service.reader(body.thread).acancel(actor=who.id, turn=body.turn)
    service.bells.ring(body.thread)
    return done({"cancelled": cancelled})


async def _has_begun(service: Service, who: Identity, thread_id: str) -> bool:
    """Return whether a thread has had a message, and refuse one that is not the caller's."""
    if await service.reach(who, thread_id):
        return True
    if not service.turns.of(thread_id):
        return False
    if who.tenant or not who.is_operator:  # its first message still waits, as for a worker
        await service.claim(who, thread_id)
    return True
