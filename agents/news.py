"""Telling an agent that an open call has been settled, or that its result has come late."""

from __future__ import annotations

from functools import partial

from ..core import HumanMessage, effects, new_id
from ..tools import take_late_writes, tell
from . import shared
from .models import NOTE
from .seats import HEARD, Seat
from .work import Work


def heard(work: Work) -> int:
    """Return the entry of the last news that the agent's transcript has had the chance to hold."""
    return int(work.state.get(HEARD) or 0)


def take_in(work: Work) -> list[HumanMessage]:
    """Make the agent's late writes, and return a note for each piece of news that concerns it."""
    unheard = effects.news(work.runtime.thread, heard(work), work.runtime.frame.codec)
    if not unheard or hasattr(work.seat.agent, "graph"):  # a graph that resumes needs its old input
        return []
    work.update[HEARD] = max(each.record.seq for each in unheard)
    take_late_writes(work.runtime, partial(shared.write_late, work))
    told = [
        tell(each, work.agent, work.seat.agent.max_result_chars)
        for each in unheard
        if _concerns(work.seat, each.effect.name)
    ]
    return [HumanMessage(f"{NOTE} {text}", id=new_id(), origin="note") for text in told]


def _concerns(seat: Seat, tool: str) -> bool:
    """Whether the agent could call that tool, or have it called. The top agent hears of all."""
    return seat.parent is None or any(tool in each.tools for each in seat.tree())
