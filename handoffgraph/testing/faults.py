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
from ..core import Append, InvalidInputError, Saver, effects
from ..tools import TOOL, around_calls
from .clock import Clock
from .dying import CrashError, DoomedStore, Fate, RepliesBeforeCrash
from .lost_replies import AskingAgain, Calls, NthCall
from .models import NextStep, Outcome, reply_hook

T = TypeVar("T")

_KEY = "sim_fault_"
_ENDS = (TOOL.end, effects.ONCE.end)
_OF_CALLS = (*_ENDS, TOOL.start, effects.ONCE.start)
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
    """The tool; or the kind of an entry in the commit, which is a call's if it has any."""
    number: int
    """Which call of that tool it was, or which entry of that kind, from 1."""

    def __str__(self) -> str:
        if self.kind == "lost_reply":
            return f"the reply lost to call {self.number} of {self.at}"
        return f"a crash just {self.kind.removeprefix('crash_')} {self.at} {self.number} was stored"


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
        self._visits[fault] += 1
        lots = random.Random(f"{self._faults.seed} {self._trial} {fault} {self._visits[fault]}")
        chance = self._faults.crash / 2 if fault.kind in _CRASHES else self._faults.lost_reply
        return lots.random() < chance


class Recorded:
    """The faults that a thread's metadata tells of, as far as they changed what a call did."""

    def __init__(self, metadata: Mapping[str, Any]) -> None:
        faults = [Fault(*value) for key, value in metadata.items() if key.startswith(_KEY)]
        self._left = Counter(filter(_touches_a_call, faults))

    def __bool__(self) -> bool:
        return bool(self._left)

    def strikes(self, fault: Fault) -> bool:
        """Return whether the recording has this fault once more."""
        if not self._left[fault]:
            return False
        self._left[fault] -= 1
        return True


def _touches_a_call(fault: Fault) -> bool:
    """Return whether a fault may have come between a call's start and its end."""
    if fault.kind == "crash_before":
        return fault.at in _ENDS
    return fault.kind == "lost_reply" or fault.at in _OF_CALLS


def as_metadata(faults: list[Fault]) -> dict[str, Any]:
    """Return the items from which `Recorded` reads these faults."""
    return {f"{_KEY}{number}": list(fault) for number, fault in enumerate(faults, 1)}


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
        self._open_chat = open_chat
        self._make_saver = partial(Saver, clock=clock, audit_key=audit_key)
        self._schedule = schedule
        self._asking_again = AskingAgain(self.calls) if asks_again else None
        self._replies = RepliesBeforeCrash()
        self._stored: Counter[str] = Counter()
        self._is_running = False
        self._store = DoomedStore(self._fate)
        self.chat = open_chat(self._make_saver(self._store))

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
            with setting(around_calls, self.calls.wrap), setting(reply_hook, hook):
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

    def _restart(self) -> None:
        self._replies.note_crash()
        self._store = DoomedStore(self._fate, threads_of=self._store)
        self.chat = self._open_chat(self._make_saver(self._store))

    def _fate(self, batch: Append) -> Fate:
        if self._schedule is None:
            return Fate.LIVES
        kinds = [entry.kind for entry in batch.entries]
        at = next((kind for kind in _OF_CALLS if kind in kinds), kinds[0])
        fate = Fate.LIVES
        if self._is_running:
            crashes = (Fault(kind, at, self._stored[at] + 1) for kind in _CRASHES)
            if crash := next(filter(self._strikes, crashes), None):
                fate = _CRASHES[crash.kind]
        if fate is not Fate.DIES_BEFORE:
            self._stored.update(kinds)
        return fate

    def _loses(self, call: NthCall) -> bool:
        before = Fault("lost_reply", call.tool, call.number - 1)
        return before not in self.struck and self._strikes(before._replace(number=call.number))

    def _strikes(self, fault: Fault) -> bool:
        if self._schedule is None or not self._schedule.strikes(fault):
            return False
        self.struck.append(fault)
        return True


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
