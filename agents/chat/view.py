"""A chat as its customer sees it at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from operator import itemgetter

from ...core import AIMessage, AnyMessage, HumanMessage, Request, ThreadReader
from .. import records, staff_words
from ..state_keys import MESSAGES
from ..team.member import Member
from . import kinds
from .audience import prompt_of
from .paging import Cursor, Page, find_page, is_shown, turns_of
from .replies import still_queued


@dataclass(frozen=True, slots=True)
class ShownMessage:
    """A message on a customer's screen.

    Attributes:
        id: The `message_id` that a user's message was sent with, or else the message's own id. A
            `TextEvent` names an agent's message by the same one.
        role: `"user"` or `"assistant"`.
        agent: The agent that it shows as coming from. A nested team shows as its supervisor. None
            for the user's, and for one that names no agent.
        text: Its text, without any images.
    """

    id: str
    role: str
    agent: str | None
    text: str


@dataclass(frozen=True, slots=True)
class ShownPause:
    """A request that waits, as a customer may see it: without the tool or its arguments.

    Attributes:
        id: The id to answer it by, in `Chat.resume`.
        approver: Who must answer: `"user"` or `"operator"`.
        prompt: The words that the tool's author wrote for the user, or else neutral ones.
        kind: `"approval"`, which takes `Approve` or `Reject`, or `"question"`, which takes a value.
    """

    id: str
    approver: str
    prompt: str
    kind: str


@dataclass(frozen=True, slots=True)
class ChatView:
    """All that a customer's screen shows of a chat. `Chat.view` gives one.

    Attributes:
        messages: The conversation or a page of it, oldest first, and then the queued messages.
        pauses: The requests that wait for an answer.
        seq: The number of the thread's last entry. `Chat.events(after=seq)` gives what follows.
        queued: How many of the last messages wait for their turn.
        unfinished: Whether a turn is running or paused, or has failed or was cut off.
        earlier: What to give `Chat.view` as `before` for the messages ahead of these, or None if
            there are none.
    """

    messages: tuple[ShownMessage, ...] = ()
    pauses: tuple[ShownPause, ...] = ()
    seq: int = 0
    queued: int = 0
    unfinished: bool = False
    earlier: str | None = None


def history_of(thread: ThreadReader) -> list[AnyMessage]:
    """Return what the user sent and was told."""
    with thread.lock:
        stored = thread.value(MESSAGES, [])
        messages = [*stored, *_said_meanwhile(thread, stored)]
    return list(filter(is_shown, messages))


def _said_meanwhile(thread: ThreadReader, stored: list[AnyMessage]) -> list[AnyMessage]:
    """Return the messages that the chat's state does not have yet, in order."""
    said = [*_said_in_turn(thread, stored), *staff_words.unheard(thread, stored)]
    return [message for _, message in sorted(said, key=itemgetter(0))]


def _said_in_turn(thread: ThreadReader, stored: list[AnyMessage]) -> list[tuple[int, AnyMessage]]:
    """Return what the user was told in the latest turn, and the chat's state does not have yet.

    An agent's words reach that state when it returns.
    """
    turn = thread.last(kinds.MESSAGE)
    if turn is None:
        return []
    replies = thread.recorded(kinds.REPLY, after=turn.seq)
    if replies and replies[-1].part("status") == "done":
        return []
    spoken = thread.recorded(records.SAID, after=turn.seq)
    if not spoken:
        return []

    opening = turn.part("message").id
    in_turn = takewhile(lambda message: message.id != opening, reversed(stored))
    known = {message.id for message in in_turn}
    messages: list[tuple[int, AnyMessage]] = []
    for record in spoken:
        said = record.content
        if not records.is_inner(record) and said["message_id"] not in known:
            message = AIMessage(said["text"], id=said["message_id"], name=record.name)
            messages.append((record.seq, message))
    return messages


def view_of(
    thread: ThreadReader, top: Member, page: Page, waiting: Mapping[str, AnyMessage] | None = None
) -> ChatView:
    """Return a thread's view. `waiting` has messages, by id, that are on their way to it."""
    with thread.lock:
        stored = thread.peek(MESSAGES, [])
        messages = [*stored, *_said_meanwhile(thread, stored)]
        queued = _queued(thread, top, waiting or {}) if page.before is None else []
        pauses = tuple(map(_shown_pause, thread.pending()))
        seq = thread.seq
        unfinished = thread.unfinished
    # An older page reads old entries, and a running turn must not wait for that.
    positions = find_page(thread, messages, page)
    before = page.end.seq if page.end else seq + 1
    turns = turns_of(thread, messages, positions, before)
    sent_as = {id: turn.key for id, turn in turns.items()}
    on_page = filter(is_shown, messages[positions.start : positions.stop])
    told = [_shown_message(top, each, sent_as.get(each.id)) for each in on_page]
    earlier = None
    if positions.start:
        first_turn = min((turn.seq for turn in turns.values()), default=before)
        earlier = str(Cursor(first_turn, messages[positions.start].id))
    return ChatView((*told, *queued), pauses, seq, len(queued), unfinished, earlier)


def _queued(
    thread: ThreadReader, top: Member, waiting: Mapping[str, AnyMessage]
) -> list[ShownMessage]:
    """Return the messages whose turns have not begun: the thread's own, and then `waiting`."""

    queued = [_shown_message(top, each.part("message"), each.key) for each in still_queued(thread)]
    for id, message in waiting.items():
        if not (thread.last(kinds.MESSAGE, id) or thread.last(kinds.QUEUED, id)):
            queued.append(_shown_message(top, message, id))
    return queued


def _shown_message(top: Member, message: AnyMessage, sent_as: str | None) -> ShownMessage:
    id = sent_as or message.id or ""
    text = _utf8(message.text)
    if isinstance(message, HumanMessage):
        return ShownMessage(id, "user", None, text)
    agent = top.public_name(message.name, 1) if message.name else message.name
    return ShownMessage(id, "assistant", agent, text)


def _shown_pause(request: Request) -> ShownPause:
    is_approval = request.is_approval
    prompt = prompt_of(request.approver, request.prompt, request.value, is_approval)
    kind = "approval" if is_approval else "question"
    return ShownPause(request.id, request.approver, _utf8(prompt), kind)


def _utf8(text: str) -> str:
    """Return text with a "?" for each lone surrogate, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()
