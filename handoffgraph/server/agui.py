"""The AG-UI route: a run takes the client's answers and its last message, and hands them on."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from .. import Chat, ChatView, Event, HumanMessage, ShownMessage, ThreadInfo, UnknownInterruptError
from ..hosting import check_id
from .agui_content import read_content
from .agui_events import Translator, empty_run
from .agui_input import read_run
from .agui_messages import Links
from .agui_resume import BadResumeError, Resume, entries_of, read_resume
from .answering import roles_for
from .identity import Identity
from .responses import HEARTBEAT, event_stream
from .screen import Screen, view_for
from .service import Service
from .staff import store_words
from .turning import check_repeat, check_room
from .uploads import check_from_staff, check_message

SUGGEST = "copilotkitSuggest"
"""The tool that CopilotKit offers when it asks, as a user, for things that the user might say."""


async def run(service: Service, request: Request) -> Response:
    """`POST agent`: take what is new in the client's input, and stream the run's events.

    With nothing new, it continues a turn that was cut off, or waits for one that is running.
    """
    who = await service.identify(request)
    body, posted = await read_run(service, request)
    if _asks_for_suggestions(body):
        return event_stream(_lines(empty_run(body)))

    thread_id = body.thread_id
    thread = await service.reach(who, thread_id)
    sent = service.masked(_last_message(body))
    last = _as_shown(sent) if sent else None
    reader = service.reader(thread_id) if thread else None
    view = await view_for(reader, posted, last) if reader else ChatView()
    links = Links(_root_of(request), thread_id)
    message = sent if sent and await _is_new(service, thread_id, sent, view, links) else None

    screen = Screen(posted, view, links)
    try:
        entries = entries_of(body.resume)
        addressed = {entry.interrupt_id for entry in entries}
        if message and any(pause.id not in addressed for pause in view.pauses):
            check_room(view)
        resume = await read_resume(service, who, thread, entries)
    except BadResumeError as error:
        return event_stream(_lines(Translator(body, screen, view, None).refusing(view, error)))
    action = _Action(service, who, thread_id, thread, resume, message)
    return event_stream(_lines(await action.begin(request, body, screen, view)))


def _asks_for_suggestions(body: ag.RunAgentInput) -> bool:
    match body.forwarded_props:
        case {"toolChoice": {"function": {"name": name}}} if name == SUGGEST:
            return True
    return any(tool.name == SUGGEST for tool in body.tools or ())


def _root_of(request: Request) -> str:
    """Return the URL of the app, as the client reached it."""
    return str(request.url.replace(query="")).removesuffix("agent")


def _last_message(body: ag.RunAgentInput) -> HumanMessage | None:
    """Return the last user message. It is the only one of the client's that may be stored."""
    last = next((m for m in reversed(body.messages) if isinstance(m, ag.UserMessage)), None)
    if last is None:
        return None
    return HumanMessage(read_content(last), id=check_id("The message's id", last.id))


def _as_shown(message: HumanMessage) -> ShownMessage:
    return ShownMessage(message.id or "", "user", None, message.text, parts=message.parts)


async def _is_new(
    service: Service, thread_id: str, message: HumanMessage, view: ChatView, links: Links
) -> bool:
    """Return whether a message is yet to be stored, or refuse one that cannot be."""
    known = next((each for each in view.messages if each.id == message.id), None)
    if known:
        if not _is_same(_as_shown(message), known, links):
            await check_repeat(service, thread_id, known.id, message)
        return False
    check_message(message.text, message.parts, service.max_file_bytes)
    if any(links.is_ours(part.url) for part in message.parts):
        raise HTTPException(400, "A new message cannot link to an earlier file. Attach it again.")
    return True


def _is_same(posted: ShownMessage, stored: ShownMessage, links: Links) -> bool:
    """Return whether a client's message is the stored one, perhaps with links for its data."""
    if posted.text != stored.text or len(posted.parts) != len(stored.parts):
        return False
    pairs = zip(posted.parts, stored.parts, strict=True)
    return all(theirs.url == ours.url or links.is_ours(theirs.url) for theirs, ours in pairs)


@dataclass
class _Action:
    """What one run does to its chat: it gives new answers, and then sends a new message."""

    service: Service
    who: Identity
    thread_id: str
    thread: ThreadInfo | None
    resume: Resume
    message: HumanMessage | None

    async def begin(
        self, request: Request, body: ag.RunAgentInput, screen: Screen, view: ChatView
    ) -> AsyncIterator[ag.BaseEvent | None]:
        """Begin the work, if there is any, and return the run's events."""
        service = self.service
        thread_id = self.thread_id
        running = service.turns.of(thread_id) if self.thread else []
        has_work_left = view.unfinished or view.queued > 0
        is_cut_off = has_work_left and not view.pauses and not running
        if await self._speak_as_staff():
            is_cut_off = False
        elif self.message and not self.thread:
            await service.claim(self.who, thread_id)

        new = _as_shown(self.message) if self.message else None
        translator = Translator(body, screen, view, new)
        resumes = bool(self.resume.answers) or self.resume.withdraws or self.resume.is_due
        if not (resumes or self.message or is_cut_off):
            service.follow(request, self.who)
            reader = service.reader(thread_id) if self.thread else None
            return translator.events(reader, None, running)

        chat = await service.runner(self.who, thread_id, self.thread)
        turn = service.start(
            request,
            self.who,
            thread_id,
            self._act(chat),
            as_staff=resumes and self.who.is_operator,
            message_id=self.message.id if self.message else None,
        )
        return translator.events(chat, turn, [])

    async def _speak_as_staff(self) -> bool:
        """Store a message on another's thread as staff's words, and return whether it was one."""
        message = self.message
        if message is None or self.thread is None or self.who.owns(self.thread.metadata):
            return False
        check_from_staff(message.parts)
        await store_words(self.service, self.who, self.thread_id, message.id or "", message.text)
        self.message = None
        return True

    async def _act(self, chat: Chat) -> AsyncIterator[Event]:
        """Give the answers and then send the message, and yield the events of both."""
        actor = self.who.id
        message = self.message
        if self.resume.withdraws:
            await chat.acancel(actor=actor)
            continues = not message and await _has_queued(chat)
        else:
            continues = not message and not self.resume.answers
            async for event in self._answer(chat):
                yield event
        if continues:
            async for event in chat.astream(actor=actor):
                yield event
        if message:
            sent = chat.astream(
                message.content, message_id=message.id, if_paused="queue", actor=actor
            )
            async for event in sent:
                yield event

    async def _answer(self, chat: Chat) -> AsyncIterator[Event]:
        resume = self.resume
        if not (self.thread and resume.answers):
            return
        roles = roles_for(self.who, self.thread, resume.requests)
        try:
            async for event in chat.astream(resume.answers, actor=self.who.id, role=roles):
                yield event
        except UnknownInterruptError:
            # They were overtaken. That is a repeat if by the same answers, and otherwise raises.
            left = await read_resume(self.service, self.who, self.thread, resume.entries)
            if left.answers:
                raise


async def _has_queued(chat: Chat) -> bool:
    view = await chat.aview(limit=1)
    return view.queued > 0


async def _lines(events: AsyncIterator[ag.BaseEvent | None]) -> AsyncIterator[str]:
    encoder = EventEncoder()
    async for event in events:
        yield encoder.encode(event) if event else HEARTBEAT
