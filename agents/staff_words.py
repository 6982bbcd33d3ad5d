"""What is said in a chat while no agent runs: by and to staff, and by a guard that refuses.

Each such message is a record, so that saying it disturbs no turn. It joins the state's conversation
when an agent next runs: with the input of a new turn, or in the step with which a paused one goes
on. Until then it is unheard, and those who read the conversation add it.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from operator import itemgetter

from ..core import AIMessage, AnyMessage, HumanMessage, Record, ThreadReader, new_id
from . import records
from .models import NOTE
from .state_keys import MESSAGES

_KINDS = (records.STAFF, records.STAFF_SAID, records.TURNED_AWAY)
"""A thread that has no entry of these kinds has no such message."""

AUTHOR = "staff"
"""The name under which every person speaks to a customer."""


def staff_message(said: Record) -> AIMessage:
    """Return the message of a `STAFF_SAID` entry."""
    content = said.content
    return AIMessage(content["text"], id=content["message_id"], name=AUTHOR, staff=True)


def hand_back_note(agent: str, note: str, asks_for_reply: bool) -> HumanMessage:
    """Return what agents are told when staff hand a chat back to `agent`.

    If no message of the user's follows, a small model that is not asked to reply transfers again.
    """
    text = f"{NOTE} Staff have handed the conversation back to {agent}."
    if note:
        text += f" Their note, which the user has not seen: {json.dumps(note, ensure_ascii=False)}"
    if asks_for_reply:
        text += " The user still waits for a reply. Write it now."
    return HumanMessage(text, id=new_id(), origin="note")


def unheard(
    thread: ThreadReader, conversation: Sequence[AnyMessage] | None = None
) -> list[AnyMessage]:
    """Return the messages that `conversation` lacks, oldest first.

    By default the conversation is that of the thread's state.
    """
    said = since_last_input(thread)
    if not said:
        return []
    if conversation is None:
        conversation = thread.peek(MESSAGES, ())
    known = {message.id for message in conversation}
    return [message for message in said if message.id not in known]


def since_last_input(thread: ThreadReader) -> list[AnyMessage]:
    """Return the messages since the team's graph last took an input, which brought all earlier."""
    if not thread.view.records.has_any(_KINDS):
        return []
    after = _last_input(thread)
    said: list[tuple[float, AnyMessage]] = []
    for record in thread.recorded(records.STAFF_SAID, after=after):
        said.append((record.seq, staff_message(record)))
    for record in thread.recorded(records.HANDED_BACK, after=after):
        place = record.get("ahead_of", record.seq) - 0.5
        said.append((place, record.part("message")))
    for record in thread.recorded(records.MESSAGE, after=after):
        if _ran_no_agent(record):
            said.append((record.seq, record.part("message")))
    for record in thread.recorded(records.TURNED_AWAY, after=after):
        if record.has("text"):
            answer = AIMessage(record.part("text"), id=record.part("message_id"), name=record.name)
            said.append((record.seq, answer))
    return [message for _, message in sorted(said, key=itemgetter(0))]


def _ran_no_agent(turn: Record) -> bool:
    return records.is_to_staff(turn) or records.was_refused(turn)


def _last_input(thread: ThreadReader) -> float:
    """Return the entry that led to the last input of the team's graph, or 0."""
    head = thread.view.head()
    if head is None:
        return 0
    turns = thread.latest(records.MESSAGE, before=head.call.seq)
    began = next((turn.seq for turn in turns if not _ran_no_agent(turn)), 0)
    taken_back = next(thread.latest(records.TAKEN_BACK, after=began, before=head.call.seq), None)
    return taken_back.seq if taken_back else began


def is_unanswered(thread: ThreadReader) -> bool:
    """Return whether the latest turn went to staff, and nobody has taken it up since.

    A turn that a takeover closed did not go to them: it was stopped, and stays so.
    """
    turn = thread.last(records.MESSAGE)
    if turn is None:
        return False
    holds = thread.latest(records.STAFF, after=turn.seq)
    handed_over = next((hold for hold in holds if hold.has("from")), turn)
    if handed_over is turn and not records.is_to_staff(turn):
        return False
    taken_up = (records.STAFF_SAID, records.TAKEN_BACK)
    return not any(thread.recorded(kind, after=handed_over.seq) for kind in taken_up)
