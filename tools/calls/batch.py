"""Running the calls of one reply. Those that touch state take turns, and the others run at once."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ...core import (
    InvalidUpdateError,
    Jumped,
    Overwrite,
    Paused,
    TaskRuntime,
    ToolCall,
    as_mapping,
)
from ..records import TOOL
from .host import Host
from .late_writes import FIRST, TurnWrites, owed
from .outcomes import NOT_DONE, Outcome, outcome_of
from .run import CALL, ask_early, ended, run_call


async def run_calls(
    host: Host, runtime: TaskRuntime, requests: Sequence[ToolCall], numbers: Sequence[int] = ()
) -> list[Outcome]:
    """Return each call's outcome, or pause. `numbers` are as for `TaskRuntime.gather`."""
    late = TurnWrites(runtime, host.write_late)
    numbers = numbers or range(len(requests))
    if owed(runtime.thread) and not any(ended(runtime.numbered(number)) for number in numbers):
        late.take(FIRST, host.can_write)
    batch = _Batch(host, requests, late)
    works = [partial(batch.run, place) for place in range(len(requests))]
    try:
        outcomes = await runtime.gather(works, numbers, batch.in_turn)
    except Paused:
        if not batch.has_ended_turn:
            raise
        outcomes = _closed(runtime, batch, numbers)
    late.replay()
    return outcomes


def _closed(runtime: TaskRuntime, batch: _Batch, numbers: Sequence[int]) -> list[Outcome]:
    """Return the outcomes of a reply in which one call ended the turn while others had paused."""
    outcomes = []
    for place, number in enumerate(numbers):
        branch = runtime.numbered(number)
        branch.drop_pauses()  # nobody will be asked what the others paused for
        effect = branch.effect(TOOL, CALL)
        left = outcome_of(effect) if effect.starts else NOT_DONE
        outcomes.append(batch.outcomes.get(place, left))
    return outcomes


class _Batch:
    def __init__(self, host: Host, requests: Sequence[ToolCall], late: TurnWrites) -> None:
        self._host, self._requests, self._late = host, requests, late
        tools = [host.tools.get(request.name) for request in requests]
        self.in_turn = [n for n, tool in enumerate(tools) if tool and host.takes_turns(tool)]
        self.outcomes: dict[int, Outcome] = {}
        self.has_ended_turn = False
        self._to_come = self.in_turn[::-1]

    async def run(self, place: int, branch: TaskRuntime) -> Outcome:
        request = self._requests[place]
        if place in self.in_turn:
            outcome = await self._take_turn(place, branch)
        else:
            outcome = await run_call(self._host, request, branch, in_turn=False)
        self.outcomes[place] = outcome
        if outcome.status == "ended" and self._host.ends_turn:
            self.has_ended_turn = True
        return outcome

    async def _take_turn(self, place: int, branch: TaskRuntime) -> Outcome:
        host, request = self._host, self._requests[place]
        self._late.replay(request.id)
        is_next = self._to_come[-1] == place
        if self.has_ended_turn or not is_next:
            outcome = ended(branch)
            if outcome is None:
                if not self.has_ended_turn:
                    await ask_early(host, request, branch)
                raise Paused
        else:
            if owed(branch.thread) and not ended(branch):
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


def check_writers(
    runtime: TaskRuntime, requests: Sequence[ToolCall], outcomes: Sequence[Outcome]
) -> None:
    """Raise if two calls wrote one plain key, unless the later saw what the earlier wrote."""
    writers: dict[str, tuple[str, bool, bool]] = {}
    for request, outcome in zip(requests, outcomes, strict=True):
        command = outcome.command
        if command is None or command.goto or command.graph:  # only one handoff is taken
            continue
        for key, value in (as_mapping(command.update) or {}).items():
            adds = runtime.has_reducer(key) and not isinstance(value, Overwrite)
            other, other_adds, other_in_turn = writers.get(key, ("", True, True))
            if other and not (adds and other_adds) and not (outcome.in_turn and other_in_turn):
                raise InvalidUpdateError(
                    f"Calls of {other!r} and {request.name!r} both wrote {key!r} in one "
                    "reply. Give the key a reducer, and write only the change, with no Overwrite:\n"
                    f"    {key}: Annotated[..., operator.add]"
                )
            writers[key] = request.name, adds and other_adds, outcome.in_turn and other_in_turn
