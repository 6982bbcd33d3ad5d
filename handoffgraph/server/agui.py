"""The AG-UI route: a run takes the client's answers and its last message, and hands them on."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from .. import (
    Approve,
    Chat,
    ChatView,
    Event,
    Reject,
    ShownMessage,
    ShownPause,
    UnknownInterruptError,
)
from ..hosting import check_id
from .agui_events import Translator
from .agui_input import read_run
from .api import HEARTBEAT, event_stream
from .screen import Screen, view_for
from .service import Identity, Service, check_answer

MAX_QUEUED = 20
_WITHDRAWN = object()
"""The answer to a question that the client cancels, which closes the turn."""


async def run(service: Service, request: Request) -> Response:
    """`POST agent`: take what is new in the client's input, and stream the run's events.

    With nothing new, it continues a turn that was cut off, or waits for one that is running.
    """
    who = await service.identify(request)
    body, posted = await read_run(service, request)
    thread_id = body.thread_id
    thread = await service.reach(who, thread_id)
    last = _last_message(body)
    reader = service.reader(thread_id) if thread else None
    view = await view_for(reader, posted, last) if reader else ChatView()
    answers = _answers(who, body, view)
    message = last if last and _is_new(last, view) else None

    stays_paused = any(pause.id not in answers for pause in view.pauses)
    if message and stays_paused and view.queued >= MAX_QUEUED:
        raise HTTPException(429, f"{MAX_QUEUED} messages already wait on this paused thread.")
    if message and not thread:
        await service.claim(who, thread_id)

    running = service.running(thread_id) if thread else []
    has_work_left = view.unfinished or view.queued > 0
    is_cut_off = has_work_left and not view.pauses and not running
    translator = Translator(body, Screen(posted, view), view, message)
    if answers or message or is_cut_off:
        chat = await service.runner(who, thread_id, thread)
        events = _act(chat, who, answers, message)
        turn = service.start(request, who, thread_id, events, answering=bool(answers))
        return event_stream(_lines(translator.events(chat, turn, [])))

    service.follow(request, who)
    return event_stream(_lines(translator.events(reader, None, running)))


def _last_message(body: ag.RunAgentInput) -> ShownMessage | None:
    """Return the last user message. It is the only one of the client's that may be stored."""
    last = next((m for m in reversed(body.messages) if isinstance(m, ag.UserMessage)), None)
    if last is None:
        return None
    return ShownMessage(check_id("The message's id", last.id), "user", None, _text(last))


def _is_new(message: ShownMessage, view: ChatView) -> bool:
    """Return whether a message is yet to be stored, or refuse one that cannot be."""
    if message in view.messages:
        return False
    if any(known.id == message.id for known in view.messages):
        raise HTTPException(409, "That message id was used for another text. Use a new one.")
    if not message.text.strip():
        raise HTTPException(400, "The message is empty. Send some text.")
    return True


def _text(message: ag.UserMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    texts = [part.text for part in message.content if part.type == "text"]
    if len(texts) < len(message.content):
        raise HTTPException(400, "Only text can be sent.")
    return "\n".join(texts)


def _answers(who: Identity, body: ag.RunAgentInput, view: ChatView) -> dict[str, Any]:
    """Return the client's answers, checked, by the ids of their pauses.

    An answer to a pause that has since closed is dropped, so that its client can go on.
    """
    pauses = {pause.id: pause for pause in view.pauses}
    answers = {}
    for entry in body.resume or ():
        pause = pauses.get(entry.interrupt_id)
        if pause:
            answer = _answer(pause, entry)
            check_answer(who, pause, answer)
            answers[pause.id] = answer
    return answers


def _answer(pause: ShownPause, entry: ag.ResumeEntry) -> Any:
    if entry.status == "cancelled":
        return Reject() if pause.kind == "approval" else _WITHDRAWN
    if pause.kind == "question":
        return entry.payload
    match entry.payload:
        case {"approved": True, **rest} if not rest.keys() - {"reason"}:
            return Approve()
        case {"approved": True, "arguments": dict(arguments)}:
            return Approve(arguments)
        case {"approved": False, **rest}:
            return Reject(str(rest.get("reason") or ""))
    raise HTTPException(400, 'The payload must be {"approved": true} or {"approved": false}.')


async def _act(
    chat: Chat, who: Identity, answers: dict[str, Any], message: ShownMessage | None
) -> AsyncIterator[Event]:
    """Give the answers and then send the message, and yield the events of both."""
    if _WITHDRAWN in answers.values():
        await chat.acancel(actor=who.id)
        answers = {}
        if not message and not await _has_queued(chat):
            return
    if answers or not message:
        with suppress(UnknownInterruptError):  # another run has just given the answer
            async for event in chat.astream(answers, actor=who.id, role=who.role):
                yield event
    if message:
        sent = chat.astream(message.text, message_id=message.id, if_paused="queue", actor=who.id)
        async for event in sent:
            yield event


async def _has_queued(chat: Chat) -> bool:
    view = await chat.aview(limit=1)
    return view.queued > 0


async def _lines(events: AsyncIterator[ag.BaseEvent | None]) -> AsyncIterator[str]:
    encoder = EventEncoder()
    async for event in events:
        yield encoder.encode(event) if event else HEARTBEAT
