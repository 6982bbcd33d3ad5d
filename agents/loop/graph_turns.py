"""`before_turn` for an agent in a user's graph, whose input holds the user's messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core import END, AnyMessage, HumanMessage
from .. import records
from ..state_keys import MESSAGES
from .context import step_context
from .screening import screen
from .step import MODEL_NODE, Commands, Step

_NO_PAUSE = "before_turn cannot pause. Ask in before_model, or in a tool."


async def screen_latest(step: Step) -> Commands | None:
    """Pass the user's latest messages through the guards, unless this team has done so.

    If that changes anything, the step ends with it, and the next one reads the new conversation.
    """
    if not step.recipient.reads_conversation:
        return None
    conversation = step.transcript.public
    latest = _latest_from_user(conversation)
    refusal = None
    for message in latest:
        verdict = _stored_verdict(step, message)
        if verdict is None:
            verdict = await _new_verdict(step, message)
        elif message is not latest[-1] or verdict.get("message") == message:
            continue  # its refusal has been given
        refusal = verdict.get("refusal", refusal)

    # A task's node writes no messages, so its graph still has the earlier ones as they came.
    changed = []
    for each in conversation if step.member.mode == "node" else latest:
        passed = (_stored_verdict(step, each) or {}).get("message", each)
        if passed != each:
            changed.append(passed)
    if not changed and refusal is None:
        return None
    if refusal is not None:
        step.recipient.end_with(refusal)
    step.update[MESSAGES] = [*changed, *step.update.get(MESSAGES, ())]  # each replaces, by its id
    return step.goto(MODEL_NODE if refusal is None else END)


def _key(step: Step, message: AnyMessage) -> str:
    return f"{step.member.top.name} {message.id}"


def _stored_verdict(step: Step, message: AnyMessage) -> dict[str, Any] | None:
    """Return the content of a message's `SCREENED` entry, if it has one."""
    entries = step.runtime.recorded(records.SCREENED, _key(step, message))
    return dict(entries[-1].content) if entries else None


async def _new_verdict(step: Step, message: HumanMessage) -> dict[str, Any]:
    """Run the guards, and return the content of the entry that says what they made of it."""
    runtime = step.runtime
    key = _key(step, message)
    with runtime.unpausable(_NO_PAUSE):
        verdict = await screen(step.member, step_context(step), message)
    content: dict[str, Any] = {"by": list(verdict.by)}
    if verdict.by:
        content["message"] = verdict.message
    if verdict.answer is not None:
        content["refusal"] = verdict.answer
    runtime.record(records.SCREENED, content, name=step.member.name, key=key, now=True)
    return content


def _latest_from_user(conversation: Sequence[AnyMessage]) -> list[HumanMessage]:
    """Return the user's last message, with any others of theirs that stand just before it."""
    found = []
    for message in reversed(conversation):
        if isinstance(message, HumanMessage) and message.origin == "user":
            found.append(message)
        elif found:
            break
    return found[::-1]
