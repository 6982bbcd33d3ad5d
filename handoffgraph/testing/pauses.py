"""Ending a chat's pauses as people and time would."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from ..agents import Chat, Reply
from ..core import Request
from .clock import Clock

Answered = tuple[Request, Any]
"""A request, with its answer or its signal's value."""


async def go_on(
    chat: Chat, requests: Sequence[Request], given: Sequence[Answered], clock: Clock, actor: str
) -> Reply:
    """Give all the answers that there are, or else one signal, or else let time pass."""
    asked = [(each, answer) for each, answer in given if each.signal is None]
    if asked:
        answers = {each.id: answer for each, answer in asked}
        roles = {each.approver for each, _ in asked}
        return await chat.aresume(answers, actor=_new_actor(actor, requests), role=roles)
    if given:
        wait, value = given[0]
        return await chat.asignal(wait.signal or "", value, actor=actor) or await chat.aresume()
    soonest = min(each.expires for each in requests if each.expires)
    clock.advance(max(soonest - clock(), timedelta()))
    return await chat.aresume()


def _new_actor(name: str, requests: Sequence[Request]) -> str:
    """Return `name`, with a number if it has approved one of these requests."""
    taken = {actor for request in requests for actor in request.approved_by}
    others = (f"{name} {number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], others) if each not in taken)
