"""A chat that goes on through crashes and lost replies, wherever a schedule puts them."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from ..agents import Chat, ModelRequest
from ..core import Append, InvalidInputError, Saver, current_runtime, effects
from ..tools import TOOL, Tool, around_calls
from .clock import Clock
from .cut_offs import Cut, InFlight
from .dying import CrashError, DoomedStore, Fate, RepliesBeforeCrash
from .lost_replies import AskingAgain, Calls, NthCall
from .models import NextStep, Outcome, reply_hook

T = TypeVar("T")

_KEY = "sim_fault_"
_CUT_KEY = "sim_cut_"
_OF_CALLS = (TOOL.end, effects.ONCE.end, TOOL.start, effects.ONCE.start)
_MOST_CRASHES = 0.5
"""With a higher chance, a turn may take very long to get anywhere."""


@dataclass(frozen=True)
class Faults:
    """How often `simulate` injects the faults of `crash_test`.

    Attributes:
        crash: The chance, up to 0.5, that the process dies at a commit, just before it or after.
        lost_reply: The chance that a tool which is not read-only runs, and a connection error takes
            the place of its result. No tool loses two replies running.
        seed: With a case's id and a trial's number, it decides where the faults fall.

    Raises:
        InvalidInputError: A chance is out of its range.
    """

    crash: float = 0.05
    lost_reply: float = 0.25
    seed: int = 0

    def __post_init__(self) -> None:
        for name, most in (("crash", _MOST_CRASHES), ("lost_reply", 1)):
            chance = getattr(self, name)
            if not (isinstance(chance, int | float) and 0 <= chance <= most):
                raise InvalidInputError(f"{name} is {chance!r}. Give a chance from 0 to {most}.")


class Fault(NamedTuple):
    """A fault that struck: a crash at a commit, or the lost reply of a call."""

    kind: str
    """`"crash_before"`, `"crash_after"` or `"lost_reply"`."""
    at: str
    """The tool; or the kind and name of an entry in the commit, which is a call's if it has any."""
    number: int
    """Which call of that tool it was, or which such entry, from 1."""

    def __str__(self) -> str:
        if self.kind == "lost_reply":
            return f"the reply lost to call {self.number} of {self.at}"
        when = self.kind.removeprefix("crash_")
        return f"a crash just {when} storing {self.at} number {self.number}"


_CRASHES = {"crash_before": Fate.DIES_BEFORE, "crash_after": Fate.DIES_AFTER}


class Schedule(Protocol):
    """Says where faults fall."""

    def strikes(self, fault: Fault) -> bool:
        """Return whether this fault happens, now that the chat has come to its place."""


class Drawn:
    """A schedule that is drawn by lot. Each place has its own lots, so order does not matter."""

    def __init__(self, faults: Faults, trial: str) -> None:
        self._faults = faults
        self._trial = trial
        self._visits: Counter[Fault] = Counter()

    def strikes(self, fault: Fault) -> bool:
        """Draw a lot. A commit that is made again after a crash gets a new one."""
        if fault.kind not in _CRASHES:
            return self._is_lost(fault)
        self._visits[fault] += 1
        return self._lot(fault, self._visits[fault]) < self._faults.crash / 2

    def _is_lost(self, fault: Fault) -> bool:
        """Spare the call that follows a loss, so that asking again can succeed."""
        is_lost = False
        while fault.number and self._lot(fault, 1) < self._faults.lost_reply:
            is_lost = not is_lost
            fault = fault._replace(number=fault.number - 1)
        return is_lost

    def _lot(self, fault: Fault, visit: int) -> float:
        return random.Random(f"{self._faults.seed} {self._trial} {fault} {visit}").random()


class Recorded:
    """The faults that a thread's metadata tells of."""

    def __init__(self, metadata: Mapping[str, Any]) -> None:
        faults = [Fault(*value) for key, value in metadata.items() if key.startswith(_KEY)]
        self._left = Counter(faults)
        self.cuts = [Cut(*value) for key, value in metadata.items() if key.startswith(_CUT_KEY)]

    def __bool__(self) -> bool:
        return bool(self._left or self.cuts)

    def strikes(self, fault: Fault) -> bool:
        """Return whether the recording has this fault once more."""
        if not self._left[fault]:
            return False
        self._left[fault] -= 1
        return True


class FaultyChat:
    """A chat in memory. After each crash it is opened again, as the next process would.

    Args:
        open_chat: Opens the chat on a saver.
        clock: The savers' clock.
        schedule: Where the faults fall. With None there are none.
        asks_again: Whether a test model asks again for an idempotent call whose reply was lost.
        audit_key: The savers' key.

    Attributes:
        chat: The chat, in the process that is alive.
        calls: What is known of its tools' calls from outside the journal.
        struck: The faults so far.
    """

    def __init__(
        self,
        open_chat: Callable[[Saver], Chat],
        clock: Clock,
        schedule: Schedule | None,
        *,
        asks_again: bool,
        audit_key: str | bytes | None = None,
    ) -> None:
        self.calls = Calls(self._loses)
        self.struck: list[Fault] = []
        self._felt: list[Fault] = []
        cuts = schedule.cuts if isinstance(schedule, Recorded) else ()
        self._in_flight = InFlight(self._die, cuts)
        self._open_chat = open_chat
        self._make_saver = partial(Saver, clock=clock, audit_key=audit_key)
        self._schedule = schedule
        self._asking_again = AskingAgain(self.calls) if asks_again else None
        self._replies = RepliesBeforeCrash()
        self._stored: Counter[str] = Counter()
        self._is_running = False
        self._store = DoomedStore(self._fate)
        self.chat = open_chat(self._make_saver(self._store))

    def as_metadata(self) -> dict[str, Any]:
        """Return, for `Recorded`, the faults that came between a call's start and its end.

        No other changes what is said.
        """
        faults = {f"{_KEY}{number}": list(each) for number, each in enumerate(self._felt, 1)}
        cuts = enumerate(self._in_flight.cuts(), 1)
        return faults | {f"{_CUT_KEY}{number}": list(each) for number, each in cuts}

    async def run(
        self,
        action: Callable[[Chat], Awaitable[T]],
        recovery: Callable[[Chat], Awaitable[T]] = Chat.aresume,  # type: ignore[assignment]
    ) -> T:
        """Do something that runs a turn, with `recovery` after each crash. Only this has faults."""
        hook = None if self._schedule is None else self
        self._replies = RepliesBeforeCrash()  # those of earlier actions are stored
        self._is_running = True
        try:
            with setting(around_calls, self._wrap), setting(reply_hook, hook):
                while True:
                    try:
                        return await action(self.chat)
                    except CrashError:
                        self._restart()
                        action = recovery
        finally:
            self._is_running = False

    async def reply(self, request: ModelRequest, next_step: NextStep) -> Outcome:
        """Answer for a test model, so that a fault uses up no step of its script."""
        if self._asking_again:
            next_step = partial(self._asking_again.reply, next_step=next_step)
        return await self._replies.reply(request, next_step)

    def _wrap(self, tool: Tool, function: Callable[[], Any]) -> Callable[[], Any]:
        """Return a tool's function, with the faults that are due to it."""
        attempt = self._in_flight.attempts.get(current_runtime().in_call)
        if attempt and attempt.cut:
            return self._in_flight.held(attempt, function)
        function = self.calls.wrap(tool, function)
        return attempt.watch(function) if attempt else function

    def _die(self) -> None:
        self._store.is_dead = True
        self._in_flight.release()

    def _restart(self) -> None:
        self._replies.note_crash()
        self._in_flight.clear()
        self._store = DoomedStore(self._fate, threads_of=self._store)
        self.chat = self._open_chat(self._make_saver(self._store))

    def _fate(self, batch: Append) -> Fate:
        if self._schedule is None:
            return Fate.LIVES
        if self._in_flight.comes_too_late(batch):
            self._die()
            return Fate.DIES_BEFORE
        labels = {_label(entry.kind, entry.name): entry.kind for entry in batch.entries}
        of_calls = (label for wanted in _OF_CALLS for label in labels if labels[label] == wanted)
        at = next(of_calls, next(iter(labels)))
        crashes = (Fault(kind, at, self._stored[at] + 1) for kind in _CRASHES)
        crash = next(filter(self._strikes, crashes), None) if self._is_running else None

        fate = _CRASHES[crash.kind] if crash else Fate.LIVES
        is_stored = fate is not Fate.DIES_BEFORE
        for entry in batch.entries:
            self._stored[_label(entry.kind, entry.name)] += is_stored
        self._in_flight.note(batch, is_stored)
        if crash:
            if not self._in_flight.cut_off():  # only its commit places it among a call's entries
                self._felt.append(crash)
            self._in_flight.release()
            return fate
        self._in_flight.die_if_due()
        return Fate.DIES_AFTER if self._store.is_dead else fate

    def _loses(self, call: NthCall) -> bool:
        """Return whether a reply is lost. A replay goes by its attempt, as the order may differ."""
        attempt = self._in_flight.attempts.get(self.calls.returned[call] or "")
        if attempt is None:  # its process has died
            return False
        recorded = Fault("lost_reply", attempt.name, attempt.number)
        drawn = Fault("lost_reply", call.tool, call.number)
        if not self._strikes(recorded if isinstance(self._schedule, Recorded) else drawn):
            return False
        self._felt.append(recorded)
        return True

    def _strikes(self, fault: Fault) -> bool:
        if self._schedule is None or not self._schedule.strikes(fault):
            return False
        self.struck.append(fault)
        return True


def _label(kind: str, name: str) -> str:
    """Return what an entry is counted as. A name may be long, and metadata holds little."""
    return f"{kind} {name[:32]}".strip()


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
