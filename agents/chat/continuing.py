"""What lets a turn that has stopped go on: answers, a signal, a deadline, or another try."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...core import (
    Command,
    InvalidInputError,
    Record,
    Reject,
    Roles,
    RunCancelledError,
    Thread,
    ending_of,
    expire_due,
    fetch_signal,
    give_signal,
    is_repeated_signal,
)
from ..staff import hold_entry
from . import kinds
from .answers import check_answers
from .inputs import ChatInput
from .replies import Reply
from .turns import Turns


async def fire_due(thread: Thread, by: ChatInput | None = None) -> bool:
    """End the turn's pauses whose time is up, and return whether there was one.

    That is committed, so it stands even if the turn then cannot go on.
    """
    if not (_has_open_turn(thread) and expire_due(thread)):
        return False
    await _commit_waking(thread, by)
    return True


def _has_open_turn(thread: Thread) -> bool:
    return thread.unfinished and thread.last(kinds.MESSAGE) is not None


async def _commit_waking(thread: Thread, by: ChatInput | None) -> None:
    """Commit the ends of pauses, with the entry by which a repeat of their input goes on."""
    if by and by.id:
        thread.record(kinds.WOKEN, key=_key_of(by))
    await thread.commit()


def _key_of(chat_input: ChatInput) -> str:
    return f"{chat_input.kind}:{chat_input.id}"


async def _woken_by(thread: Thread, chat_input: ChatInput) -> Record | None:
    """Return the entry at which an earlier delivery of this input let a turn go on."""
    if not chat_input.id:
        return None
    return await thread.looking_back(thread.last, kinds.WOKEN, _key_of(chat_input))


async def was_cut_off(thread: Thread, chat_input: ChatInput) -> bool:
    """Return whether a crash stopped the work that an earlier delivery of a message let go on."""
    woken = await _woken_by(thread, chat_input)
    if woken is None:
        return False
    if not await thread.looking_back(_has_not_rested, thread, woken):
        return False
    reply = next(thread.latest(kinds.REPLY, after=woken.seq), None)
    return reply is None or reply.part("status") != "failed"


# Answers


async def resume(turns: Turns, chat_input: ChatInput) -> Reply:
    """Continue the turn with an input's answers, unless it has none or they are stored."""
    thread = turns.thread
    if chat_input.id:
        await thread.fetch([kinds.ANSWERED], chat_input.id)
        if thread.last(kinds.ANSWERED, chat_input.id):
            return await do_what_is_left(turns)
    if not chat_input.has_answers:
        return await do_what_is_left(turns, chat_input.actor)

    # They are checked before anything expires, or one with no id could meet a later request.
    await thread.prefetch(lambda: _read_endings(thread, chat_input.answers))
    answers = check_answers(turns.top, thread, chat_input)
    await fire_due(thread)
    turns.require_context()
    _mark_own_words(thread, answers, chat_input.role)
    if chat_input.id:
        thread.record(kinds.ANSWERED, key=chat_input.id)  # committed with the answers
    command: Command[Any] = Command(resume=answers, actor=chat_input.actor, role=chat_input.role)
    return await turns.drain(await turns.run(command))


def _read_endings(thread: Thread, answers: Any) -> None:
    """Ask how the requests that are answered have ended, as the refusal of a late answer does."""
    for id in answers if isinstance(answers, Mapping) else ():
        if isinstance(id, str):
            ending_of(thread, id)


def _mark_own_words(thread: Thread, answers: dict[str, Any], role: Roles) -> None:
    """Record which answers are words of the user's own, which the user may be shown again."""
    if role == "operator" or (not isinstance(role, str) and "operator" in role):
        return
    for request in thread.pending(answers):
        answer = answers[request.id]
        has_reason = isinstance(answer, Reject) and bool(answer.reason)
        if request.approver == "user" and (has_reason or not request.is_approval):
            thread.record(kinds.OWN_WORDS, answer, key=request.id)


async def do_what_is_left(turns: Turns, actor: str | None = None) -> Reply:
    """Continue the unfinished turn, then the queue. If nothing is left, repeat the reply."""
    thread = turns.thread
    await thread.prefetch(lambda: turns.read_turn(thread.last(kinds.MESSAGE)))
    is_with_staff = hold_entry(thread) is not None
    if not (is_with_staff or thread.last(kinds.MESSAGE)):
        raise InvalidInputError(f"Chat {thread.id!r} has no turn to continue. Send a message.")
    if thread.unfinished:
        await fire_due(thread)
        return await turns.go_on(actor)
    if turns.next_queued():
        return await turns.drain(None)
    if is_with_staff:
        return turns.staff_reply()
    return await turns.drain(turns.last_reply())


# Signals and deadlines


async def wake(turns: Turns, chat_input: ChatInput) -> Reply | None:
    """Fire what is due, store any signal, and continue the turn if either has ended a pause."""
    thread = turns.thread
    if chat_input.signal is not None:
        await fetch_signal(thread, chat_input.id)
        is_repeated_signal(thread, chat_input.signal, chat_input.id)  # it refuses a reused id
    if woken := await _woken_by(thread, chat_input):
        return await _wake_again(turns, woken)

    has_turn = _has_open_turn(thread)
    has_expired = has_turn and expire_due(thread)
    has_arrived = False
    if chat_input.signal is not None:
        has_arrived = give_signal(
            thread, chat_input.signal, chat_input.value, chat_input.actor, chat_input.id
        )
    if not (has_turn and (has_expired or has_arrived)):
        return None
    await _commit_waking(thread, chat_input)  # all this stands even if the turn cannot go on
    return await turns.go_on()


async def _wake_again(turns: Turns, woken: Record) -> Reply | None:
    """Finish what an input began at the entry `woken`, and return the reply.

    There is none if the turn was closed. An error would have a webhook try again for ever.
    """
    thread = turns.thread
    has_work = thread.unfinished or turns.next_queued() is not None
    if has_work and await thread.looking_back(_has_not_rested, thread, woken):
        return await do_what_is_left(turns)
    turn = await thread.looking_back(next, thread.latest(kinds.MESSAGE, before=woken.seq))
    if await _must_go_on(turns, turn):
        return await turns.go_on()
    try:
        return turns.last_reply(turn)
    except RunCancelledError:
        return None


def _has_not_rested(thread: Thread, woken: Record) -> bool:
    """Return whether all since `woken` is that input's work: its turn, and the queue behind it."""
    turn = next(thread.latest(kinds.MESSAGE, after=woken.seq), None)
    if turn:
        queued = thread.last(kinds.QUEUED, turn.key) if turn.key else None
        if queued is None or queued.seq > woken.seq:
            return False
    replies = thread.latest(kinds.REPLY, after=woken.seq)
    return all(reply.part("status") not in ("paused", "cancelled") for reply in replies)


# An input that was delivered before


async def repeat(turns: Turns, turn: Record) -> Reply:
    """Return the reply of the turn that a message began, after any work that it needs."""
    if await _must_go_on(turns, turn):
        return await turns.go_on()
    return turns.last_reply(turn)


async def _must_go_on(turns: Turns, turn: Record) -> bool:
    """Fire what is due in a turn, and return whether it has work to do."""
    thread = turns.thread
    await thread.prefetch(lambda: turns.read_turn(turn))
    await thread.fetch([kinds.MESSAGE], most=1)
    if turn.seq != turns.latest().seq or not thread.unfinished:
        return False
    await fire_due(thread)
    return not _rests_at_pause(thread, turn)


def _rests_at_pause(thread: Thread, turn: Record) -> bool:
    """Return whether a turn waits for an answer, and has had none since its last reply."""
    reply = thread.last(kinds.REPLY)
    if reply is None or reply.seq <= turn.seq:
        return False
    answer = thread.last(kinds.ANSWER)
    if answer and reply.seq <= answer.seq:
        return False
    return bool(thread.pending())
