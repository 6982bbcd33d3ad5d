"""Which calls a crash cut off, and cutting off the same ones in a replay.

Among calls that run side by side, timing decides which have ended at a given commit. So a replay
does not count commits. It holds each call that was cut off, and dies when as many calls have begun
as had then, and the others have ended.
"""

from __future__ import annotations

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..agents import records
from ..core import Append, call, effects, is_async
from ..tools import TOOL
from .dying import CrashError

_STARTS = (TOOL.start, effects.ONCE.start)
_STOPS = (TOOL.end, TOOL.pause, effects.ONCE.end, effects.ONCE.pause)
_LONGEST_NAME = 100
_PATIENCE = 2.0
"""For how many seconds held calls wait for one that changed code may never begin."""


class Cut(NamedTuple):
    """How a crash found an attempt.

    Attributes:
        name: The attempt's.
        number: The attempt's.
        has_run: Whether its function ran.
        begun: How many attempts of the chat had begun.
    """

    name: str
    number: int
    has_run: bool
    begun: int


@dataclass
class Attempt:
    """One start of a `once`, or of a tool that is not read-only. Any other is simply run again.

    Attributes:
        name: What was called, with the model's id for the call, which a replay repeats.
        number: Which attempt of that name it is, from 1.
        path: Where in the graph it runs.
        is_plain: Whether it is a tool's call that has stored nothing between its start and its end.
        cut: In a replay, what a crash is to do to it.
        has_run: Whether its function ran to its end.
        is_held: Whether it waits for a replay's crash.
    """

    name: str
    number: int
    path: str
    is_plain: bool
    cut: Cut | None
    has_run: bool = False
    is_held: bool = False

    def watch(self, function: Callable[[], Any]) -> Callable[[], Any]:
        """Return its function, made to note that it has run."""

        def run_sync() -> Any:
            self.has_run = True  # no crash stops a thread
            return function()

        async def run_async() -> Any:
            self.has_run = True
            try:
                return await function()
            except asyncio.CancelledError:
                self.has_run = False
                raise

        return run_async if is_async(function) else run_sync


class InFlight:
    """The attempts that have a start in the store and no end, by their keys.

    Args:
        kill: Makes the process die.
        cuts: Those to repeat, in a replay.
    """

    def __init__(self, kill: Callable[[], None], cuts: Iterable[Cut]) -> None:
        self.attempts: dict[str, Attempt] = {}
        self._to_repeat = {(cut.name, cut.number): cut for cut in cuts}
        self._cut_off: list[tuple[Attempt, int]] = []
        self._kill = kill
        self._counts: Counter[str] = Counter()
        self._death: Future[None] = Future()
        self._lock = threading.Lock()

    def note(self, batch: Append, is_stored: bool) -> None:
        """Take in the entries that the process tried to store."""
        with self._lock:
            for entry in batch.entries:
                if entry.kind in (*_STARTS, *_STOPS, records.MODEL_CALL):
                    content = entry.parse()
                    self._note_work(entry.kind, entry.path, content)
                    if is_stored and _is_attempt(entry.kind, content):
                        self._start(entry.kind, entry.name, entry.path, content)
                    elif is_stored and entry.kind in _STOPS:
                        self.attempts.pop(content["key"], None)

    def _note_work(self, kind: str, path: str, content: dict[str, Any]) -> None:
        """Mark the attempts inside which this entry may have been made."""
        is_of_a_tool = kind in (TOOL.start, TOOL.end, TOOL.pause)
        if not is_of_a_tool or content.get("data", {}).get("within"):
            for attempt in self.attempts.values():
                attempt.is_plain &= not path.startswith(attempt.path)

    def _start(self, kind: str, name: str, path: str, content: dict[str, Any]) -> None:
        data = content["data"]
        call_id = data["call"] if data.get("agent") else ""  # a graph's node makes up its own
        name = f"{name} {call_id}"[:_LONGEST_NAME]
        self._counts[name] += 1
        number = self._counts[name]
        cut = self._to_repeat.get((name, number))
        self.attempts[content["key"]] = Attempt(name, number, path, kind == TOOL.start, cut)

    def cut_off(self) -> bool:
        """Note that a crash has struck, and return whether `cuts` is enough to repeat it."""
        running = list(self.attempts.values())
        if not all(attempt.is_plain for attempt in running):
            return False
        self._cut_off += [(attempt, self._counts.total()) for attempt in running]
        return True

    def cuts(self) -> list[Cut]:
        """Return what the crashes so far have cut off."""
        return [Cut(each.name, each.number, each.has_run, begun) for each, begun in self._cut_off]

    def comes_too_late(self, batch: Append) -> bool:
        """Return whether a commit begins a call that had not begun at the crash which is due."""
        if not self._is_due():
            return False
        starts = (entry for entry in batch.entries if entry.kind in _STARTS)
        return any(_is_attempt(entry.kind, entry.parse()) for entry in starts)

    def _is_due(self) -> bool:
        cuts = [attempt.cut for attempt in list(self.attempts.values())]
        return bool(cuts) and all(cut and cut.begun <= self._counts.total() for cut in cuts)

    def held(self, attempt: Attempt, function: Callable[[], Any]) -> Callable[[], Any]:
        """Return what runs a function as far as it was recorded to, and then waits for death."""
        death = self._death

        async def run() -> None:
            try:
                if attempt.cut and attempt.cut.has_run:
                    await call(function)
            finally:
                attempt.is_held = True
                self.die_if_due()
                dying = asyncio.wrap_future(death)
                while not (await asyncio.wait([dying], timeout=_PATIENCE))[0]:
                    self.die_if_due(is_patient=False)
            raise CrashError

        return run

    def die_if_due(self, is_patient: bool = True) -> None:
        """Kill the process if only held calls are left, and no other is still to begin."""
        with self._lock:
            are_held = self.attempts and all(each.is_held for each in self.attempts.values())
            if are_held and (self._is_due() or not is_patient):
                self._kill()

    def release(self) -> None:
        """Let the held calls go, now that the process is dead."""
        if not self._death.done():
            self._death.set_result(None)

    def clear(self) -> None:
        """Begin the next process, in which nothing runs."""
        self.attempts = {}
        self._death = Future()


def _is_attempt(kind: str, content: dict[str, Any]) -> bool:
    return kind in _STARTS and not content["data"].get("read_only")
