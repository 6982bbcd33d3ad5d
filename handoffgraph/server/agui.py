"""AG-UI: a run takes the client's answers and last message, and ends with the stored chat."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ..agents import Chat, DoneEvent, Event, TextEvent, TextResetEvent
from ..agents.chat.view import ChatView, ShownMessage, ShownPause
from ..core import RunCancelledError, ThreadBusyError, UnknownInterruptError, check_label
from ..tools import Approve, Reject
from .api import HEARTBEAT, event_stream
from .guards import read_json
from .running import HEARTBEAT_SECONDS, Turn
from .service import Identity, Service, check_answer

MAX_QUEUED = 20
_CONFIRMATION = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
_WITHDRAWN = object()
"""The answer to a question that the client cancels, which closes the turn."""


async def run(service: Service, request: Request) -> Response:
    who = await service.identify(request)
    body = await read_json(request, ag.RunAgentInput, service.max_body_bytes)
    thread_id = body.thread_id
    thread = await service.reach(who, thread_id)
    view = await service.reader(thread_id).aview() if thread else ChatView()
    answers, message = _answers(who, body, view), _new_message(body, view)
    if message and view.queued >= MAX_QUEUED and any(p.id not in answers for p in view.pauses):
        raise HTTPException(429, f"{MAX_QUEUED} messages already wait on this paused thread.")
    if message and not thread:
        await service.claim(who, thread_id)
    running = service.running(thread_id) if thread else []
    cut_off = (view.unfinished or view.queued) and not view.pauses and not running
    if answers or message or cut_off:
        chat = await service.runner(who, thread_id, thread)
        events = _act(chat, who, answers, message)
        turn = service.start(request, who, thread_id, events, answering=bool(answers))
        return event_stream(_lines(_Run(body, view, message).events(chat, turn, [])))
    service.follow(request, who)
    reader = service.reader(thread_id) if thread else None
    return event_stream(_lines(_Run(body, view, None).events(reader, None, running)))


def _new_message(body: ag.RunAgentInput, view: ChatView) -> ShownMessage | None:
    """The last user message, unless it is stored. The rest of the client's history is not read."""
    last = next((m for m in reversed(body.messages) if isinstance(m, ag.UserMessage)), None)
    if last is None:
        return None
    message = ShownMessage(check_label("The message's id", last.id), "user", None, _text(last))
    if message in view.messages:
        return None
    if any(known.id == message.id for known in view.messages):
        raise HTTPException(409, "That message id was used for another text. Use a new one.")
    if not message.text.strip():
        raise HTTPException(400, "The message is empty. Send some text.")
    return message


def _text(message: ag.UserMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    texts = [part.text for part in message.content if part.type == "text"]
    if len(texts) < len(message.content):
        raise HTTPException(400, "Only text can be sent.")
    return "\n".join(texts)


def _answers(who: Identity, body: ag.RunAgentInput, view: ChatView) -> dict[str, Any]:
    """An answer to a pause that has since closed is dropped, so that its client can go on."""
    pauses, answers = {pause.id: pause for pause in view.pauses}, {}
    for entry in body.resume or ():
        if pause := pauses.get(entry.interrupt_id):
            answers[pause.id] = _answer(pause, entry)
            check_answer(who, pause, answers[pause.id])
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
    if _WITHDRAWN in answers.values():
        await chat.acancel(actor=who.id)
        answers = {}
        if not (message or (await chat.aview()).queued):
            return
    if answers or not message:
        with suppress(UnknownInterruptError):  # another run has just given the answer
            async for event in chat.astream(answers, actor=who.id, role=who.role):
                yield event
    if message:
        sent = chat.astream(message.text, message_id=message.id, if_paused="queue", actor=who.id)
        async for event in sent:
            yield event


async def _lines(events: AsyncIterator[ag.BaseEvent | None]) -> AsyncIterator[str]:
    encoder = EventEncoder()
    async for event in events:
        yield encoder.encode(event) if event else HEARTBEAT


class _Run:
    """Translates one run, and keeps what its client now shows."""

    def __init__(self, body: ag.RunAgentInput, view: ChatView, new: ShownMessage | None) -> None:
        self._ids: dict[str, Any] = {"thread_id": body.thread_id, "run_id": body.run_id}
        self._shown = {each.id: each for each in (*view.messages, new) if each}
        self._open: str | None = None
        self._result: dict[str, str] | None = None

    async def events(
        self, chat: Chat | None, turn: Turn | None, awaited: list[Turn]
    ) -> AsyncIterator[ag.BaseEvent | None]:
        yield ag.RunStartedEvent(**self._ids)
        yield self._snapshot()
        for other in awaited:
            while not await other.ended(HEARTBEAT_SECONDS):
                yield None
        if turn:
            async for event in turn.events():
                for each in self._translate(event) if event else [None]:
                    yield each
        view = await chat.aview() if chat else ChatView()
        last = turn or next(iter(awaited), None)
        for each in self._finish(view, last.error if last else None):
            yield each

    def _translate(self, event: Event) -> Iterator[ag.BaseEvent]:
        value = event.model_dump(mode="json")
        if isinstance(event, TextEvent):
            yield from self._say(event.message_id, event.agent, value["text"])
        elif isinstance(event, DoneEvent):
            yield from self._close()
            self._result = {"status": event.status, "agent": event.agent}
        elif isinstance(event, TextResetEvent):
            # AG-UI cannot take text back, but a snapshot drops the messages that it lacks.
            yield from self._close()
            self._shown.pop(event.message_id, None)
            yield ag.CustomEvent(name=event.type, value=value)
            yield self._snapshot()
        else:
            yield ag.CustomEvent(name=event.type, value=value)

    def _say(self, id: str, agent: str, text: str) -> Iterator[ag.BaseEvent]:
        if self._open != id:
            yield from self._close()
            self._open = id
            yield ag.TextMessageStartEvent(message_id=id, role="assistant", name=agent)
        so_far = self._shown.get(id) or ShownMessage(id, "assistant", agent, "")
        self._shown[id] = replace(so_far, text=so_far.text + text)
        if text:
            yield ag.TextMessageContentEvent(message_id=id, delta=text)

    def _close(self) -> Iterator[ag.BaseEvent]:
        if self._open:
            yield ag.TextMessageEndEvent(message_id=self._open)
        self._open = None

    def _snapshot(self) -> ag.BaseEvent:
        return ag.MessagesSnapshotEvent(
            messages=[
                ag.UserMessage(id=each.id, content=each.text)
                if each.role == "user"
                else ag.AssistantMessage(id=each.id, content=each.text, name=each.agent)
                for each in self._shown.values()
            ]
        )

    def _finish(self, view: ChatView, error: Exception | None) -> Iterator[ag.BaseEvent]:
        yield from self._close()
        # A client must answer every interrupt before it may run again, so an operator's pause
        # is a note in the conversation instead.
        notes = [
            ShownMessage(pause.id, "assistant", None, pause.prompt)
            for pause in view.pauses
            if pause.approver == "operator"
        ]
        self._shown = {each.id: each for each in (*view.messages, *notes)}
        yield self._snapshot()
        if isinstance(error, ThreadBusyError):
            yield ag.RunErrorEvent(message="The last turn is still running.", code="busy")
        elif getattr(error, "accepted", False):  # it waits for a worker
            text = "This is taking longer than usual. Your message is kept, and will be answered."
            yield ag.RunErrorEvent(message=text, code="waiting")
        elif error and not isinstance(error, RunCancelledError):
            yield ag.RunErrorEvent(message="Something went wrong. Try again.", code="failed")
        else:
            outcome = _outcome(view, cancelled=bool(error))
            yield ag.RunFinishedEvent(**self._ids, outcome=outcome, result=self._result)


def _outcome(view: ChatView, cancelled: bool) -> Any:
    interrupts = [
        ag.Interrupt(
            id=pause.id,
            message=pause.prompt,
            reason="confirmation" if pause.kind == "approval" else "input_required",
            response_schema=_CONFIRMATION if pause.kind == "approval" else None,
        )
        for pause in view.pauses
        if pause.approver != "operator"
    ]
    if interrupts:
        return ag.RunFinishedInterruptOutcome(interrupts=interrupts)
    return ag.RunFinishedCancelledOutcome() if cancelled else ag.RunFinishedSuccessOutcome()
