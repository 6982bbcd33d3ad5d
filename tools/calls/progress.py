"""Which of a reply's calls have anything to do when their task runs again after a pause.

A hundred approvals that are answered one by one make a hundred attempts at the task. Each goes only
to the calls that its answers let move.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...core import TaskRuntime


class Progress:
    """What this process has learned of a paused task's calls, each known by its number.

    The journal has all of it. A call that is in none of these sets is looked up there.

    Attributes:
        ended: The calls that have ended, and have not ended the turn.
        heeded: Those of them with writes, which calls that take turns after them must see.
        queued: The calls that have nothing more to ask before their turn.
        carried: The first calls to take turns, and what the host made of their writes. Only the
            attempt after the one that left it may use it.
    """

    __slots__ = ("carried", "ended", "heeded", "queued")

    def __init__(self) -> None:
        self.ended: set[int] = set()
        self.heeded: set[int] = set()
        self.queued: set[int] = set()
        self.carried: tuple[list[int], object] | None = None

    def passed_over(self, numbers: Sequence[int], in_turn: Collection[int]) -> set[int]:
        """Return those of these calls that have ended, and that no other call has to see."""
        return self.ended.intersection(numbers) - self.heeded.intersection(in_turn)

    def held_up(self, in_turn: Sequence[int], waiting: Collection[int]) -> set[int]:
        """Return the queued calls whose turn comes after that of one that is `waiting`."""
        if self.queued:
            for place, number in enumerate(in_turn):
                if number in waiting:
                    return self.queued.intersection(in_turn[place:]) - self.ended
        return set()


def progress_of(runtime: TaskRuntime) -> Progress | None:
    """Return the progress of the calls that this branch runs, or None if its task never paused."""
    log = runtime.task.log
    if log is None or log.waiting is None:
        return None
    progress: Progress = log.waiting.derived.setdefault((Progress, runtime.slot), Progress())
    return progress
