"""What a user's message does: it begins a turn, unless it is a repeat or has to wait."""

from __future__ import annotations

from ...core import HumanMessage, InvalidInputError, PendingInterruptError, Record, Thread
from .. import records
from . import continuing, kinds
from .arrivals import Arrival, record_without_turn
from .inputs import ChatInput
from .replies import Reply
from .turns import Turns, following


async def send(turns: Turns, message: HumanMessage, chat_input: ChatInput) -> Reply:
    """Take a message, and return the reply of the last turn that then runs."""
    thread = turns.thread
    if chat_input.id is not None:
        await thread.fetch((kinds.MESSAGE, kinds.QUEUED), chat_input.id)
        first_sent = _find_sent(thread, chat_input.id, message)
        if first_sent:
            return await _repeat(turns, first_sent)
    if not thread.unfinished:
        return await _begin_in_order(turns, await turns.admit(message), chat_input)

    earlier = None
    was_cut_off = await continuing.was_cut_off(thread, chat_input)
    has_expired = await continuing.fire_due(thread, chat_input)
    if (has_expired or was_cut_off) and chat_input.if_paused != "cancel":
        earlier = await turns.go_on()
    is_paused = bool(thread.pending())
    if is_paused and chat_input.if_paused == "raise":
        raise _is_paused(thread)
    arrival = await turns.admit(message)
    if is_paused and chat_input.if_paused == "queue":
        _enqueue(thread, arrival, chat_input, behind=False)
        return earlier if earlier else turns.last_reply()

    # The run of the new turn brings in the writes of the one that this closes, if it has a run.
    if arrival.refusal is not None:
        await turns.close(chat_input.actor)
    elif thread.cancel(chat_input.actor):
        turns.record_unanswered("cancelled")
    return following(earlier, await _begin_in_order(turns, arrival, chat_input))


def _is_paused(thread: Thread) -> PendingInterruptError:
    waits_for = "an answer. Give it with chat.resume(...)"
    if all(request.kind == "signal" for request in thread.pending()):
        waits_for = "a signal. Give it with chat.signal(...)"
    return PendingInterruptError(
        f'Chat {thread.id!r} waits for {waits_for}, or send with if_paused="queue" or '
        'if_paused="cancel".'
    )


async def _begin_in_order(turns: Turns, arrival: Arrival, chat_input: ChatInput) -> Reply:
    """Begin the message's turn, after those of any that are queued."""
    message_id = chat_input.id
    if not turns.next_queued():
        return await turns.begin(arrival, message_id, chat_input.actor)
    if message_id or not _is_last_in_queue(turns.thread, arrival):
        _enqueue(turns.thread, arrival, chat_input, behind=not message_id)
    else:
        record_without_turn(turns.thread, arrival.entries)
    return await turns.drain(None)


def _enqueue(thread: Thread, arrival: Arrival, chat_input: ChatInput, behind: bool) -> None:
    key = chat_input.id if chat_input.id else arrival.message.id
    content = arrival.as_queued() | {"behind": behind}
    thread.record(kinds.QUEUED, content, key=key, actor=chat_input.actor)


def _is_last_in_queue(thread: Thread, arrival: Arrival) -> bool:
    """Return whether a message with no id waits already, behind other queued ones.

    Its sender may have got the error of an earlier message's turn, and be trying again.
    """
    last = thread.last(kinds.QUEUED)
    if last is None or not last.get("behind"):
        return False
    waiting = Arrival.of_queued(last)
    has_same_text = waiting.message.content == arrival.message.content
    return has_same_text and waiting.guarded == arrival.guarded


def _find_sent(thread: Thread, message_id: str, message: HumanMessage) -> Record | None:
    """Return the entry of the message that has this id, or raise if its text was another."""
    sent = thread.last(kinds.MESSAGE, message_id)
    if sent is None:
        sent = thread.last(kinds.QUEUED, message_id)
    if sent and not records.may_be_of(sent, message):
        raise InvalidInputError(
            f"The message_id {message_id!r} was used for another text. Use a new one."
        )
    return sent


async def _repeat(turns: Turns, sent: Record) -> Reply:
    """Return the reply to a message that was sent before, after any work that it needs."""
    if sent.kind == kinds.MESSAGE:
        return await continuing.repeat(turns, sent)
    thread = turns.thread
    latest = await continuing.do_what_is_left(turns)
    turn = thread.last(kinds.MESSAGE, sent.key)
    if turn and turn.seq != turns.latest().seq:
        return turns.last_reply(turn)
    return latest
