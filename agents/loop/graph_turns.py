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
    changed = []
    refusal = None
    for message in _latest_from_user(step.transcript.public):
        verdict = await _verdict(step, message)
        if "message" in verdict and verdict["message"] != message:
            changed.append(verdict["message"])
            refusal = verdict.get("refusal", refusal)
    if not changed:
        return None
    if refusal is not None:
        step.recipient.end_with(refusal)
    step.update[MESSAGES] = [*changed, *step.update.get(MESSAGES, ())]  # each replaces, by its id
    return step.goto(MODEL_NODE if refusal is None else END)


async def _verdict(step: Step, message: HumanMessage) -> dict[str, Any]:
    """Return the content of the message's `SCREENED` entry, which is made at the first need."""
    runtime = step.runtime
    key = f"{step.member.top.name} {message.id}"
    if earlier := runtime.recorded(records.SCREENED, key):
        return dict(earlier[-1].content)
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
