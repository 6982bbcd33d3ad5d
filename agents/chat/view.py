"""A chat as its customer sees it at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...core import AIMessage, AnyMessage, HumanMessage, Request, SystemMessage, ThreadReader
from ..team.member import Member
from .events import prompt_of


@dataclass(frozen=True, slots=True)
class ShownMessage:
    id: str
    """For a user's message, the `message_id` that it was sent with, if any."""
    role: str
    agent: str | None
    text: str


@dataclass(frozen=True, slots=True)
class ShownPause:
    id: str
    approver: str
    prompt: str
    kind: str  # approval or question


@dataclass(frozen=True, slots=True)
class ChatView:
    messages: tuple[ShownMessage, ...] = ()
    pauses: tuple[ShownPause, ...] = ()
    seq: int = 0
    queued: int = 0
    """How many of the last messages wait for their turn."""
    unfinished: bool = False
    """Whether a turn is running, paused, or was cut off."""


def history_of(thread: ThreadReader) -> list[AnyMessage]:
    """What the user sent and was told."""
    with thread.lock:
        messages = [*thread.value("messages", []), *_said_meanwhile(thread)]
    return [message for message in messages if not isinstance(message, SystemMessage)]


def _said_meanwhile(thread: ThreadReader) -> list[AnyMessage]:
    """What the user was told in the latest turn, and the chat's state does not have yet.

    An agent's words reach that state when it returns.
    """
    turn, reply = thread.last("message"), thread.last("reply")
    if not turn or (reply and reply.seq > turn.seq and reply.part("status") == "done"):
        return []
    known = {message.id for message in thread.value("messages", [])}
    return [
        AIMessage(said["text"], id=said["message_id"], name=record.name)
        for record in thread.recorded("said", after=turn.seq)
        if "inner" not in (said := record.content) and said["message_id"] not in known
    ]


def view_of(
    thread: ThreadReader, top: Member, waiting: Mapping[str, AnyMessage] | None = None
) -> ChatView:
    """`waiting` has messages, by id, that are on their way to the thread."""
    with thread.lock:
        sent_as = {r.content["message"].id: r.key for r in thread.recorded("message")}
        told = [_message(top, each, sent_as.get(each.id)) for each in history_of(thread)]
        queued = [
            _message(top, record.content["message"], record.key)
            for record in thread.recorded("queued")
            if not thread.last("message", record.key)
        ]
        queued += [
            _message(top, message, id)
            for id, message in (waiting or {}).items()
            if not (thread.last("message", id) or thread.last("queued", id))
        ]
        pauses = tuple(map(_pause, thread.pending()))
        return ChatView((*told, *queued), pauses, thread.seq, len(queued), thread.unfinished)


def _message(top: Member, message: AnyMessage, sent_as: str | None) -> ShownMessage:
    id, text = sent_as or message.id or "", _utf8(message.text)
    if isinstance(message, HumanMessage):
        return ShownMessage(id, "user", None, text)
    return ShownMessage(id, "assistant", message.name and top.public_name(message.name, 1), text)


def _pause(request: Request) -> ShownPause:
    is_approval = request.arguments is not None
    prompt = _utf8(prompt_of(request.approver, request.prompt, request.value, is_approval))
    return ShownPause(
        request.id, request.approver, prompt, "approval" if is_approval else "question"
    )


def _utf8(text: str) -> str:
    return text.encode(errors="replace").decode()
