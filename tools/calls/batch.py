"""Running the calls of one reply. Those that touch state take turns, and the others run at once."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ...core import (
    Jumped,
    Paused,
    TaskRuntime,
    ToolCall,
)
from ..records import call_in
from .host import Host
from .late_writes import FIRST, TurnWrites, owed
from .outcomes import NOT_DONE, Outcome, outcome_of, recorded_outcome
from .run import ask_early, run_call


async def run_calls(
    host: Host,
    runtime: TaskRuntime,
    requests: Sequence[ToolCall],
    numbers: Sequence[int] = (),
    reply: int = 0,
) -> list[Outcome]:
    """Return each call's outcome, or pause.

    `numbers` are as for `TaskRuntime.gather`, and `reply` tells the replies of one task apart.
    """
    late = TurnWrites(runtime, host.write_late, reply)
    numbers = numbers or range(len(requests))
    if owed(runtime.thread) and not _has_any_ended(runtime, numbers):
        late.take(FIRST, host.can_write)
    batch = _Batch(host, requests, late)
    works = [partial(batch.run, place) for place in range(len(requests))]
    try:
        outcomes = await runtime.gather(works, numbers, batch.in_turn)
    except Paused:
        if not batch.got_end_turn:
            raise
        outcomes = _closed(runtime, batch, numbers)
    late.replay()
    return outcomes


def _has_any_ended(runtime: TaskRuntime, numbers: Sequence[int]) -> bool:
    return any(recorded_outcome(runtime.numbered(number)) for number in numbers)


def _closed(runtime: TaskRuntime, batch: _Batch, numbers: Sequence[int]) -> list[Outcome]:
    """Return the outcomes of a reply in which one call ended the turn while others had paused."""
    outcomes = []
    for place, number in enumerate(numbers):
        branch = runtime.numbered(number)
        branch.drop_pauses()  # nobody will be asked what the others paused for
        effect = call_in(branch)
        left = outcome_of(effect) if effect.starts else NOT_DONE
        outcomes.append(batch.outcomes.get(place, left))
    return outcomes


class _Batch:
    """The calls of one reply, each known by its place in that reply."""

    def __init__(self, host: Host, requests: Sequence[ToolCall], late: TurnWrites) -> None:
        self._host = host
        self._requests = requests
        self._late = late
        tools = [host.tools.get(request.name) for request in requests]
        self.in_turn = [n for n, tool in enumerate(tools) if tool and host.takes_turns(tool)]
        """The places of the calls that run one after another."""
        self.outcomes: dict[int, Outcome] = {}
        self.got_end_turn = False
        self._to_come = self.in_turn[::-1]  # those whose turn is not over, with the next one last

    async def run(self, place: int, branch: TaskRuntime) -> Outcome:
        """Run the call at this place in its own branch, and return its outcome."""
        request = self._requests[place]
        if place in self.in_turn:
            outcome = await self._take_turn(place, branch)
        else:
            outcome = await run_call(self._host, request, branch, in_turn=False)
        self.outcomes[place] = outcome
        if outcome.status == "ended" and self._host.stops_at_end_turn:
            self.got_end_turn = True
        return outcome

    async def _take_turn(self, place: int, branch: TaskRuntime) -> Outcome:
        """Run a call if all before it have ended. If one has not, this one pauses behind it."""
        host = self._host
        request = self._requests[place]
        self._late.replay(request.id)
        is_next = self._to_come[-1] == place
        if self.got_end_turn or not is_next:
            outcome = await self._out_of_turn(request, branch)
        else:
            if owed(branch.thread) and not recorded_outcome(branch):
                self._late.take(request.id, host.can_write)
            try:
                outcome = await run_call(host, request, branch, in_turn=True)
            except Jumped:
                self._to_come.pop()
                raise
        self._to_come.remove(place)
        with suppress(Exception):  # a write that does not fit fails the step, once all have run
            host.took_turn(request, outcome)
        return outcome

    async def _out_of_turn(self, request: ToolCall, branch: TaskRuntime) -> Outcome:
        """Return the outcome that a call has from an earlier run, or pause without running it."""
        if outcome := recorded_outcome(branch):
            return outcome
        if not self.got_end_turn:
            await ask_early(self._host, request, branch)
        raise Paused
