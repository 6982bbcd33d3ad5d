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


def catch_up(work: Work) -> None:
    """Add a note for each piece of news that concerns the agent, and make its late writes."""
    thread = work.runtime.thread
    unheard = effects.news(thread, heard(work), work.runtime.frame.codec)
    if not unheard:
        return
    work.update[HEARD] = max(each.record.seq for each in unheard)
    for each in unheard:
        if _concerns(work.seat, each.effect.name):
            text = tell(each, work.agent, work.seat.agent.max_result_chars)
            work.add(HumanMessage(f"{NOTE} {text}", id=new_id(), origin="note"))
    take_late_writes(work.runtime, partial(shared.write_late, work))


def _concerns(seat: Seat, tool: str) -> bool:
    """Whether the agent could call that tool, or have it called. The top agent hears of all."""
    return seat.parent is None or any(tool in each.tools for each in seat.tree())
