"""Taking an input while the chat's thread is held, or giving it up."""

from __future__ import annotations

from ...core import Thread, describe, fetch_signal, give_signal, masked, masks
from ..staff import hold_entry
from ..team.shared import first_to_write
from . import continuing, kinds, sending
from .inputs import ChatInput
from .replies import Reply, in_charge
from .turns import Turns


async def take(turns: Turns, chat_input: ChatInput) -> Reply | None:
    """Take an input, and return the reply of the last turn that then runs.

    Only a signal or a tick may have none.
    """
    if masks.get():
        chat_input = chat_input.masked()
    thread = turns.thread
    await thread.prefetch(turns.look_back)
    first_to_write(thread, turns.shared)  # if it refuses, nothing has changed yet
    if chat_input.tick or chat_input.signal is not None:
        return await continuing.wake(turns, chat_input)
    if hold_entry(thread):
        await turns.close(None)
    if chat_input.message:
        return await sending.send(turns, chat_input.message, chat_input)
    if not chat_input.has_answers and await thread.looking_back(turns.was_left_with_staff):
        return await turns.take_back(chat_input.actor)
    return await continuing.resume(turns, chat_input)


async def abandon(turns: Turns, chat_input: ChatInput | None, error: Exception) -> None:
    """Record an input that will not be tried again. Its message or signal is kept, begun or not."""
    from ..loop.screening import withheld  # few inputs are given up

    thread = turns.thread
    await thread.prefetch(turns.look_back)
    if chat_input is None:
        chat_input = ChatInput()
    if chat_input.signal is not None and chat_input.id:  # by which one that is stored is known
        await fetch_signal(thread, chat_input.id)
        give_signal(thread, chat_input.signal, chat_input.value, chat_input.actor, chat_input.id)
    agent = in_charge(thread, turns.top)
    is_cut_off = thread.unfinished and not thread.pending()
    message = masked(chat_input.message)
    # No guard has passed it, or else its entry has it.
    if message and turns.graph.plan.tags["screens"]:
        message = withheld(message)
    content = {"error": describe(error), "message": message, "begun": is_cut_off}
    thread.record(kinds.ABANDONED, content, name=agent, key=chat_input.id, actor=chat_input.actor)
    if is_cut_off and not _has_failed_reply(thread):
        turns.record_unanswered("failed")


def _has_failed_reply(thread: Thread) -> bool:
    """Return whether the latest turn's last reply says that it failed."""
    reply = thread.last(kinds.REPLY)
    turn = thread.last(kinds.MESSAGE)
    if reply is None or turn is None:
        return False
    return reply.seq > turn.seq and reply.content["status"] == "failed"
