"""One agent's progress through a message or a delegated task."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from ..observations import Key, Pending, View
from ..scripts import Arguments, Delegation, Fate, Kind, Script
from .books import Write
from .effects import Done


class Stage(Enum):
    """How far a call has come."""

    WAITING = auto()
    NEEDS_APPROVAL = auto()
    STARTED = auto()
    """Its start is stored, and its body has not been seen to run."""
    RAN = auto()
    NEEDS_ANSWER = auto()
    CUT_OFF = auto()
    ENDED = auto()


PAUSED = (Stage.NEEDS_APPROVAL, Stage.NEEDS_ANSWER)
RUNNING = (Stage.STARTED, Stage.RAN)


class RepeatRequest(NamedTuple):
    """What an operator was shown of a tool's earlier calls."""

    attempts: frozenset[str]
    """Those that were open."""
    repeats: frozenset[Done]
    """The repeats that had closed one."""


class Progress(NamedTuple):
    """One call of a reply."""

    id: str
    agent: str
    tool: str
    kind: Kind
    asked: Arguments
    arguments: Arguments
    """As an approver may have edited them."""
    fate: Fate
    stage: Stage = Stage.WAITING
    request: RepeatRequest | None = None
    """Its last request for approval, if that was for a repeat."""
    first_yes: RepeatRequest | None = None
    """The first request for a repeat that was approved with its present arguments."""
    is_approved: bool = False
    is_rejected: bool = False
    is_asking: bool = False
    """Whether its own question waits, as it still does while the tool runs again."""
    may_ask_again: bool = False
    is_answered: bool = False
    was_cut_off: bool = False
    key: Key | None = None
    write: Write | None = None
    """What it writes if it returns."""


class Phase(Enum):
    """How far an agent has come with its current reply."""

    THINKING = auto()
    REPLYING = auto()
    """Its model has been called, and the reply is not stored yet."""
    CALLING = auto()
    DELEGATING = auto()
    FINISHED = auto()


@dataclass
class Task:
    name: str
    agent: str
    script: Script
    scratch: tuple[str, ...] = ()
    transcript: tuple[str, ...] = ()
    """The ids of all the calls that its model has made."""
    phase: Phase = Phase.THINKING
    replies: int = 0
    model_fails: bool = False
    news_heard: int = 0
    """How much news there was when its model was last called."""
    calls: dict[str, Progress] = field(default_factory=dict)
    """The calls of the current reply that take turns."""
    lookups: frozenset[str] = frozenset()
    """The read-only calls of the current reply."""
    lookups_due: frozenset[str] = frozenset()
    lookups_allowed: frozenset[str] = frozenset()
    """After a crash, a read-only call may have had its end stored, or may run again."""
    views: frozenset[View] = frozenset()
    """What a read-only call of the current reply may see, since it does not wait its turn."""
    delegations: tuple[tuple[str, Delegation], ...] = ()

    def copy(self) -> "Task":
        return replace(self, calls=dict(self.calls))

    def update(self, call: Progress, **changes) -> None:
        self.calls[call.id] = call._replace(**changes)

    def pending(self) -> Iterator[Pending]:
        for call in self.calls.values():
            if call.is_asking and call.stage is not Stage.ENDED:
                reason = "question"
            elif call.stage is Stage.NEEDS_APPROVAL:
                reason = "repeat" if call.request else "approval"
            else:
                continue
            yield Pending(call.id, self.agent, call.tool, call.arguments, reason)
