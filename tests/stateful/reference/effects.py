"""The thread's open calls, their keys, and what they ask of a new call."""

from dataclasses import dataclass
from typing import NamedTuple

from ..observations import Key, Note, Open
from ..scripts import Arguments, Kind


class Attempt(NamedTuple):
    """A call that failed or is unknown. With its repeats that did too, it is one open call."""

    call: str
    key: Key
    arguments: Arguments
    asked: Arguments
    """What the model had asked for, before any edit."""
    end: str


class Done(NamedTuple):
    """Word that a call took effect. A settle and a late result may each give it."""

    key: Key
    arguments: Arguments
    receipt: str | None
    """The attempt that returned, or None for a settle."""


class News(NamedTuple):
    """What a settle or a late result has said of a call."""

    tool: str
    took_effect: bool
    agent: str | None = None
    receipt: str | None = None
    """The late result, which only the agent that made the call may hear."""

    def as_told_to(self, agent: str) -> Note:
        return Note(self.tool, self.took_effect, self.receipt if agent == self.agent else None)


@dataclass
class Effects:
    attempts: tuple[Attempt, ...] = ()
    """Those that nothing has closed."""
    keys: frozenset[Key] = frozenset()
    closing_repeats: frozenset[Done] = frozenset()
    done: frozenset[Done] = frozenset()
    news: tuple[News, ...] = ()

    def open_calls(self) -> list[Open]:
        calls = {}
        for attempt in self.attempts:
            if attempt.key not in calls or attempt.end == "unknown":
                calls[attempt.key] = Open(attempt.key, attempt.arguments, attempt.end)
        return list(calls.values())

    def repeated_by(self, tool: str, arguments: Arguments) -> Key | None:
        """Return the key of the open call that has these very arguments."""
        for attempt in self.attempts:
            if attempt.key.tool == tool and attempt.arguments == arguments:
                return attempt.key
        return None

    def doubts(self, kind: Kind, tool: str, arguments: Arguments) -> frozenset[str]:
        """Return the attempts that an operator must know of before a new call may run."""
        keys = set()
        attempts = self.attempts
        if same := self.repeated_by(tool, arguments):
            # Only what came after the call that is repeated may be a rewording of it.
            last = max(place for place, each in enumerate(attempts) if each.key == same)
            attempts = attempts[last + 1 :]
            if kind is not Kind.IDEMPOTENT:
                keys.add(same)

        others = {each.key for each in attempts if each.key.tool == tool}
        for attempt in self.attempts:
            is_twin = kind is Kind.UNIQUE and attempt.arguments.order == arguments.order
            is_rival = is_twin or attempt.asked == arguments
            if attempt.key in others and (attempt.end == "unknown" or is_rival):
                keys.add(attempt.key)
        return frozenset(attempt.call for attempt in self.attempts if attempt.key in keys)

    def attempts_of(self, tool: str) -> frozenset[str]:
        return frozenset(each.call for each in self.attempts if each.key.tool == tool)

    def repeats_done(self, tool: str) -> frozenset[Done]:
        """Return the repeats of this tool that have closed an open call."""
        return frozenset(done for done in self.closing_repeats if done.key.tool == tool)

    def receipts_for(self, tool: str, order: str) -> set[str | None]:
        alike = (done for done in self.done if done.key.tool == tool)
        return {done.receipt for done in alike if done.arguments.order == order}

    def took_effect(self, key: Key | None) -> bool:
        return any(done.key == key for done in self.done)

    def has_returned(self, key: Key) -> bool:
        return any(done.receipt for done in self.done if done.key == key)

    def is_open(self, key: Key) -> bool:
        return any(attempt.key == key for attempt in self.attempts)

    def take_key(self, tool: str, arguments: Arguments) -> Key:
        if key := self.repeated_by(tool, arguments):
            return key
        key = Key(tool, 1 + sum(each.tool == tool for each in self.keys))
        self.keys |= {key}
        return key

    def leave_open(self, attempt: Attempt) -> None:
        # Sorted by tool, so that the order in which parallel members ended makes no new state.
        if not self.took_effect(attempt.key):
            self.attempts = tuple(sorted((*self.attempts, attempt), key=lambda a: a.key.tool))

    def finish(self, key: Key, arguments: Arguments, call: str | None) -> None:
        self.attempts = tuple(each for each in self.attempts if each.key != key)
        self.done |= {Done(key, arguments, call)}

    def settle(self, key: Key, took_effect: bool) -> None:
        [call] = [each for each in self.open_calls() if each.key == key]
        self.attempts = tuple(each for each in self.attempts if each.key != key)
        if took_effect:
            self.finish(key, call.arguments, None)
        self.news += (News(key.tool, took_effect),)

    def return_late(self, key: Key, arguments: Arguments, call: str, agent: str) -> None:
        self.finish(key, arguments, call)
        self.news += (News(key.tool, took_effect=True, agent=agent, receipt=call),)

    def decline_late(self, key: Key, call: str) -> None:
        """One attempt has had no effect. That says nothing of the others with its key."""
        self.attempts = tuple(each for each in self.attempts if each.call != call)
        self.news += (News(key.tool, took_effect=False),)
