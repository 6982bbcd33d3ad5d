"""Telling an agent that an open call has been settled, or that its result has come late."""

from __future__ import annotations

from functools import partial

from ...core import Effect, HumanMessage, effects, new_id
from ...tools import take_late_writes, tell
from ..models import NOTE
from ..state_keys import NOTIFIED_UP_TO
from ..team.member import Member
from .step import Work, write_late


def heard(work: Work) -> int:
    """Return the entry of the last news that the agent's transcript has had the chance to hold."""
    return int(work.state.get(NOTIFIED_UP_TO) or 0)


def take_in(work: Work) -> list[HumanMessage]:
    """Make the agent's late writes, and return a note for each piece of news that concerns it."""
    news = effects.news(work.runtime.thread, codec=work.runtime.frame.codec)
    if not news or hasattr(work.member.agent, "graph"):  # a graph that resumes needs its old input
        return []
    write = partial(write_late, work)
    take_late_writes(work.runtime, write, partial(can_write, work.member), work.runtime.record)
    unheard = [each for each in news if each.record.seq > heard(work)]
    if not unheard:
        return []
    work.update[NOTIFIED_UP_TO] = max(each.record.seq for each in unheard)
    told = [
        tell(each, work.agent, work.member.agent.max_result_chars)
        for each in unheard
        if _concerns(work.member, each.effect)
    ]
    return [HumanMessage(f"{NOTE} {text}", id=new_id(), origin="note") for text in told]


def can_write(member: Member, path: tuple[str, ...]) -> bool:
    """Whether the agent has all the `Shared` keys of the team's agent that works at `path`."""
    top = next(iter(member.everyone.values()))
    caller = top.at(path) if member.mode == "chat" else None
    return bool(caller and caller.shared.keys() <= member.shared.keys())


def _concerns(member: Member, call: Effect) -> bool:
    """Whether the agent could make that call, or have it made. The top agent hears of all."""
    names = (name for each in member.tree() for name in each.tools)
    return member.parent is None or any(map(call.counts_for, names))
