"""Running the calls of one reply. Those that touch state take turns, and the others run at once."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter

from ...core import (
    Jumped,
    Paused,
    TaskRuntime,
    ToolCall,
    effects,
)
from ..records import call_in
from .host import Host
from .late_writes import FIRST, TurnWrites, fetch_owed, owed
from .outcomes import NOT_DONE, Outcome, outcome_of, recorded_outcome
from .progress import Progress, progress_of
from .run import ask_early, run_call

_name = attrgetter("name")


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
    thread = runtime.thread
    if effects.has_news(thread):
        await fetch_owed(thread)
        if owed(thread) and not _has_any_ended(runtime, numbers):
            late.take(FIRST, host.can_write)
    batch = _Batch(host, runtime, dict(zip(numbers, requests, strict=True)), late)
    try:
        await batch.run()
    except Paused:
        if not batch.got_end_turn:
            batch.carry_writes()
            raise
        batch.close()
    late.replay()
    return list(map(batch.outcome, numbers))


def _has_any_ended(runtime: TaskRuntime, numbers: Sequence[int]) -> bool:
    return any(recorded_outcome(runtime.numbered(number)) for number in numbers)


class _Batch:
    """The calls of one reply, in its order, each known by the number of its branch."""

    def __init__(
        self, host: Host, runtime: TaskRuntime, requests: dict[int, ToolCall], late: TurnWrites
    ) -> None:
        self._host = host
        self._runtime = runtime
        self._requests = requests
        self._late = late
        self._progress = progress_of(runtime)
        self._outcomes: dict[int, Outcome] = {}
        self.got_end_turn = False
        self._in_turn = _taking_turns(host, requests)
        """The calls that run one after another."""
        self._to_come = self._in_turn[::-1]  # those whose turn is not over, with the next one last

    async def run(self) -> None:
        """Run the calls that have something to do, and pause if any call is left without an end."""
        due = list(self._requests)
        waiting: set[int] = set()
        if self._progress:
            waiting = self._runtime.left_waiting(due)
            due = self._due(self._progress, waiting)
        in_turn = set(self._in_turn)
        works = []
        places_in_turn = []
        for place, number in enumerate(due):
            works.append(partial(self._run_one, number, number in in_turn))
            if number in in_turn:
                places_in_turn.append(place)
        try:
            await self._runtime.gather(works, due, places_in_turn)
        except Jumped:
            if not waiting:  # a jump waits for the others to finish
                raise
        if waiting:
            raise Paused

    def _due(self, progress: Progress, waiting: set[int]) -> list[int]:
        """Return the calls that this attempt must go to, and count the others' turns as over."""
        requests = self._requests
        idle = progress.passed_over(list(requests), self._in_turn)
        idle.update(self._take_over_writes(progress))
        if after_writes := self._late.calls_after():
            idle = {number for number in idle if requests[number].id not in after_writes}
        self._to_come = [number for number in self._to_come if number not in idle]
        idle |= waiting | progress.held_up(self._in_turn, waiting)
        return [number for number in requests if number not in idle]

    def carry_writes(self) -> None:
        """Leave the writes of the calls whose turns are over to the next attempt, as a whole."""
        progress = self._progress
        if progress is None or not progress.heeded or self._late.is_in_use:
            return
        over = self._in_turn[: len(self._in_turn) - len(self._to_come)]
        if progress.ended.issuperset(over) and set(over).isdisjoint(self._to_come):
            progress.carried = (over, self._host.writes_so_far())

    def _take_over_writes(self, progress: Progress) -> list[int]:
        """Give the host what `carry_writes` left, if that still holds, and return its calls."""
        carried = progress.carried
        progress.carried = None
        if carried is None or self._late.is_in_use:
            return []
        over, writes = carried
        if over == self._in_turn[: len(over)] and self._host.go_on_from(writes):
            return over
        return []

    def outcome(self, number: int) -> Outcome:
        """Return the outcome of a call that has ended, in this attempt or in an earlier one."""
        outcome = self._outcomes.get(number) or recorded_outcome(self._runtime.numbered(number))
        assert outcome
        return outcome

    def close(self) -> None:
        """Give an outcome to each call that had paused when another ended the turn."""
        for number in self._requests:
            branch = self._runtime.numbered(number)
            branch.drop_pauses()  # nobody will be asked what the others paused for
            effect = call_in(branch)
            if number not in self._outcomes and not effect.ending:
                self._outcomes[number] = outcome_of(effect) if effect.starts else NOT_DONE

    async def _run_one(self, number: int, in_turn: bool, branch: TaskRuntime) -> None:
        """Run one call in its own branch, and keep its outcome."""
        if in_turn:
            outcome = await self._take_turn(number, branch)
        else:
            outcome = await run_call(self._host, self._requests[number], branch, in_turn=False)
        self._outcomes[number] = outcome
        if outcome.status == "ended" and self._host.stops_at_end_turn:
            self.got_end_turn = True
        elif self._progress:
            if outcome.command:
                self._progress.heeded.add(number)
            self._progress.ended.add(number)

    async def _take_turn(self, number: int, branch: TaskRuntime) -> Outcome:
        """Run a call if all before it have ended. If one has not, this one pauses behind it."""
        host = self._host
        request = self._requests[number]
        self._late.replay(request.id)
        is_next = self._to_come[-1] == number
        if self.got_end_turn or not is_next:
            outcome = await self._out_of_turn(number, branch)
            self._to_come.remove(number)
        else:
            if owed(branch.thread) and not recorded_outcome(branch):
                self._late.take(request.id, host.can_write)
            try:
                outcome = await run_call(host, request, branch, in_turn=True)
            except Jumped:
                self._to_come.pop()
                raise
            self._to_come.pop()
        if outcome.command:
            with suppress(Exception):  # a write that does not fit fails the step, once all have run
                host.took_turn(request, outcome)
        return outcome

    async def _out_of_turn(self, number: int, branch: TaskRuntime) -> Outcome:
        """Return the outcome that a call has from an earlier run, or pause without running it."""
        if outcome := recorded_outcome(branch):
            return outcome
        if not self.got_end_turn:
            has_asked_all = await ask_early(self._host, self._requests[number], branch)
            if has_asked_all and self._progress:
                self._progress.queued.add(number)
        raise Paused


def _taking_turns(host: Host, requests: dict[int, ToolCall]) -> list[int]:
    """Return the numbers of the calls that run one after another, in their order."""
    names = set()
    for name in host.tools.keys() & map(_name, requests.values()):
        if host.takes_turns(host.tools[name]):
            names.add(name)
    if not names:
        return []
    return [number for number, request in requests.items() if request.name in names]
