"""What the agents' models will say, and how each tool call will go."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

TOP = "desk"
MEMBERS = ("north", "south")


@dataclass(frozen=True, repr=False)
class Form:
    """Where the agent runs, and what follows from that."""

    name: str
    is_chat: bool = False
    has_members: bool = False
    has_shared: bool = True
    """Members with `Shared` take turns. Those without it run at once, on tools of their own."""
    keeps_scratch: bool = False
    """Whether the top agent's scratch outlasts a turn."""

    def __repr__(self):
        return f"<{self.name}>"


FORMS = (
    Form("chat", is_chat=True, keeps_scratch=True),
    Form("team", is_chat=True, keeps_scratch=True, has_members=True),
    Form("parallel team", is_chat=True, keeps_scratch=True, has_members=True, has_shared=False),
    Form("node"),
    Form("child with memory", keeps_scratch=True),
    Form("Send"),
)


class Kind(Enum):
    DEFAULT = "pay"
    IDEMPOTENT = "charge"
    APPROVAL = "refund"
    QUESTION = "confirm"
    UNIQUE = "ship"
    READ_ONLY = "look"

    def __repr__(self):
        return f"Kind.{self.name}"


CAN_TIME_OUT = (Kind.DEFAULT, Kind.IDEMPOTENT, Kind.APPROVAL, Kind.UNIQUE)


def tool_name(form: Form, agent: str, kind: Kind) -> str:
    """Name an agent's tool of that kind.

    Members that run at once have no tool in common: which of two such calls saw the other open
    would be a race.
    """
    return kind.value if form.has_shared else f"{kind.value}_{agent}"


class Fate(Enum):
    """How a call goes, if it gets to run."""

    RETURNS = auto()
    DECLINES = auto()
    RAISES = auto()
    LOSES_REPLY = auto()
    TIMES_OUT = auto()
    OUTLASTS_CANCEL = auto()
    """The turn is cancelled while it runs, and then it returns."""

    def __repr__(self):
        return f"Fate.{self.name}"


class Mishap(Enum):
    """What happens while the model is being called."""

    OUTAGE = auto()
    CANCEL = auto()
    LATE_RESULT = auto()
    """A call that has just timed out, if there is one, returns."""

    def __repr__(self):
        return f"Mishap.{self.name}"


class Arguments(NamedTuple):
    order: str
    cents: int


class Call(NamedTuple):
    kind: Kind
    arguments: Arguments
    fate: Fate


class Delegation(NamedTuple):
    member: str
    script: "Script"


class Reply(NamedTuple):
    calls: tuple[Call, ...] = ()
    delegations: tuple[Delegation, ...] = ()


class Script(NamedTuple):
    """The replies to one message or task. A text answer follows the last."""

    replies: tuple[Reply, ...]
    mishap: tuple[int, Mishap] | None = None
    """The number of a model call, and what happens at its first try."""


def call_id(task: str, reply: int, position: int) -> str:
    return f"{task}-r{reply}c{position}"


def delegation_id(task: str, reply: int, position: int) -> str:
    """The id of a delegating call, which is also the text of the task that it gives."""
    return f"{task}-r{reply}d{position}"
