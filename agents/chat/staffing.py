"""What staff do to a chat while its thread is held. None of it calls a model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...core import InvalidInputError, NotAllowedError, Thread, masked, new_id
from .. import records, staff_words
from ..staff import DEFAULT_DESK, HOLD_KEY, StaffHold, hold_of, record_change, record_takeover
from ..state_keys import MESSAGES
from ..team.hand_backs import check_can_hold, put_in_charge
from . import kinds
from .replies import in_charge
from .switches import check_is_on
from .turns import Turns


async def take_over(turns: Turns, actor: str, desk: str | None, exclusive: bool) -> StaffHold:
    """Close any open turn, make `actor` the holder, and give them the queued messages."""
    thread = turns.thread
    await _look_back(turns)
    hold = hold_of(thread)
    if exclusive:
        _check_is_free(hold, actor)
    was_open = await turns.close(actor)
    if hold:
        record_change(thread, replace(hold, holder=actor, desk=desk or hold.desk), actor)
    else:
        record_takeover(thread, desk or DEFAULT_DESK, actor)
    if was_open:
        turns.staff_reply()  # which its sender gets, on sending the message again
    await _empty_queue(turns)
    hold = hold_of(thread)
    assert hold
    return hold


async def say(
    turns: Turns, text: str, actor: str, message_id: str | None, during: StaffHold | None
) -> str:
    """Record staff's words, unless they are a repeat, and return their id."""
    thread = turns.thread
    await _look_back(turns)
    text = masked(text)
    if message_id is None:
        message_id = new_id()
    elif await thread.looking_back(_was_said, thread, message_id, text):
        return message_id
    check_lasts(thread, during)
    if hold_of(thread):
        await _finish_transfer(turns)
    content = {"text": text, "message_id": message_id}
    said = thread.prepare(records.STAFF_SAID, content, key=message_id, actor=actor)
    if hold := hold_of(thread):  # first, so that someone has joined before they speak
        record_change(thread, replace(hold, holder=hold.holder or actor, answered=True), actor)
    said()
    return message_id


async def hand_back(
    turns: Turns, actor: str, to: str | None, note: str, exclusive: bool, context: Any
) -> bool:
    """Give the chat to the agent `to`, or else to the one that last held it.

    Return whether the user still waits for a reply.
    """
    thread = turns.thread
    await _look_back(turns)
    hold = hold_of(thread)
    if hold is None:
        raise InvalidInputError(
            f"Staff do not hold chat {thread.id!r}: it was handed back, or never taken over. "
            "chat.staff() says whether they do."
        )
    if exclusive:
        _check_is_free(hold, actor)
    last_agent = in_charge(thread, turns.top)
    agent = last_agent if to is None else to
    if agent != last_agent:
        check_can_hold(turns.top, agent)
        await check_is_on(turns.top.everyone[agent], thread, context, turns.shared)
    await _finish_transfer(turns)
    is_unanswered = await thread.looking_back(staff_words.is_unanswered, thread)
    user_wrote_last = is_unanswered and records.is_to_staff(turns.latest())
    message = staff_words.hand_back_note(agent, masked(note), is_unanswered and not user_wrote_last)
    content: dict[str, Any] = {"message": message}
    if is_unanswered:
        content["unanswered"] = True
    note_position = len(thread.peek(MESSAGES, ())) + len(staff_words.unheard(thread))
    if user_wrote_last:
        content["ahead_of"] = turns.latest().seq  # a model answers what it reads last
        note_position -= 1
    if agent != last_agent:
        await _move_conversation(turns, last_agent, agent, actor, note_position)
    thread.prepare(records.HANDED_BACK, content, agent, HOLD_KEY, actor, extra={"settled": True})()
    return is_unanswered


def check_lasts(thread: Thread, meant: StaffHold | None) -> None:
    """Raise NotAllowedError if a hold is meant, and the chat is no longer in it."""
    if meant is None:
        return
    if not isinstance(meant, StaffHold):
        raise InvalidInputError("during takes what chat.staff() returned.")
    if not meant.is_same(hold_of(thread)):
        raise NotAllowedError(
            f"Chat {thread.id!r} has left the desk {meant.desk!r} since. "
            "chat.staff() says who holds it now."
        )


def _check_is_free(hold: StaffHold | None, actor: str) -> None:
    """Raise NotAllowedError if someone other than `actor` has picked the chat up."""
    if hold and hold.holder not in (None, actor):
        raise NotAllowedError(
            f"{hold.holder!r} holds this chat. To act in their place, leave out exclusive=True."
        )


async def _look_back(turns: Turns) -> None:
    thread = turns.thread
    await thread.prefetch(turns.look_back)
    await thread.fetch([kinds.MESSAGE], most=1)


async def _finish_transfer(turns: Turns) -> None:
    """Do what a crash just after an agent's transfer to staff has left undone."""
    await turns.close(None)
    await _empty_queue(turns)


async def _empty_queue(turns: Turns) -> None:
    if turns.next_queued():
        await turns.drain(None)


def _was_said(thread: Thread, message_id: str, text: str) -> bool:
    """Return whether staff have said this under this id. Raise if another message has the id."""
    said = thread.last(records.STAFF_SAID, message_id)
    if said and said.part("text") == text:
        return True
    sent = thread.last(kinds.MESSAGE, message_id) or thread.last(kinds.QUEUED, message_id)
    conversation = [*thread.peek(MESSAGES, ()), *staff_words.unheard(thread)]
    if said or sent or any(message.id == message_id for message in conversation):
        raise InvalidInputError(
            f"The message_id {message_id!r} was used for another text. Use a new one."
        )
    return False


async def _move_conversation(
    turns: Turns, last_agent: str, agent: str, actor: str, said_so_far: int
) -> None:
    """Make `agent` the one that the next turn begins with, as a transfer to it would."""
    thread = turns.thread
    top = turns.top
    update = put_in_charge(top.everyone[agent], thread.peek, said_so_far)
    await turns.graph.edit_on(thread, update, top.name, actor=actor)
    content = {"from": last_agent, "reason": None, "asker": None}
    thread.record(records.TRANSFER, content, name=agent, actor=actor)
