"""The fault in which a process dies at a commit, and the next one finds only the journal."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from ..agents import ModelRequest
from ..core import Append, Lease, MemoryStore, StoreError
from .models import NextStep, Outcome


class CrashError(StoreError):
    """The process is dead: nothing that it does from here on is stored."""


class Fate(Enum):
    """What becomes of a process at one commit."""

    LIVES = auto()
    DIES_BEFORE = auto()
    DIES_AFTER = auto()


def dying_at(commit: int, stored: bool) -> Callable[[Append], Fate]:
    """Return the fates of a process that dies at that commit, counted from 1."""
    fates = iter([*[Fate.LIVES] * (commit - 1), Fate.DIES_AFTER if stored else Fate.DIES_BEFORE])
    return lambda batch: next(fates)


class DoomedStore(MemoryStore):
    """A store whose process may die at any commit, just after storing it or just before.

    Args:
        fate: Is asked about each commit that has entries, until the process is dead.
        threads_of: The store of the process before, if there was one.
    """

    def __init__(
        self, fate: Callable[[Append], Fate], threads_of: MemoryStore | None = None
    ) -> None:
        super().__init__(threads_of)
        self.is_dead = False
        self._fate = fate

    def append(self, lease: Lease, batch: Append) -> bool:
        """Add the batch, unless the process dies first."""
        if self.is_dead:
            raise CrashError
        fate = self._fate(batch) if batch.entries else Fate.LIVES
        self.is_dead = fate is not Fate.LIVES
        if fate is not Fate.DIES_BEFORE:
            super().append(lease, batch)
        if self.is_dead:
            raise CrashError
        return True


class RepliesBeforeCrash:
    """Keeps a test model's replies, so that it says the same if it is asked again after a crash."""

    def __init__(self) -> None:
        self._given: dict[Any, list[Outcome]] = {}
        self._before_crash: dict[Any, list[Outcome]] = {}

    def note_crash(self) -> None:
        """Begin to give the replies so far again."""
        self._before_crash = {asked: list(replies) for asked, replies in self._given.items()}

    async def reply(self, request: ModelRequest, next_step: NextStep) -> Outcome:
        """Return the reply that this request had before the crash, or else the next step."""
        said = tuple((message.role, message.content) for message in request.messages)
        asked = (request.agent, said)
        if earlier := self._before_crash.get(asked):
            return earlier.pop()
        reply = await next_step(request)
        self._given.setdefault(asked, []).append(reply)
        return reply
