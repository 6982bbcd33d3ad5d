"""What the tools and the model report, and what the public API shows between operations."""

from typing import NamedTuple

from .scripts import Arguments, Mishap

OPENING_BALANCE = 1000
OPERATOR = "ops"


class Key(NamedTuple):
    """An idempotency key, named by when it first appeared: the nth new key of that tool."""

    tool: str
    number: int


class Shared(NamedTuple):
    balance: int = OPENING_BALANCE
    """A plain key. A call writes what it read, less its cents."""
    ledger: tuple[str, ...] = ()
    """A key with a reducer. A call adds its id."""


class View(NamedTuple):
    """What `ctx` shows."""

    shared: Shared
    scratch: tuple[str, ...]


class Result(NamedTuple):
    """A tool message in a request to the model."""

    call: str
    is_success: bool
    receipt: str | None
    """The id of the call whose return value it holds."""


class Note(NamedTuple):
    """What the model is told of a settle or a late result."""

    tool: str
    took_effect: bool
    receipt: str | None


class ModelCalled(NamedTuple):
    task: str
    number: int
    view: View
    results: tuple[Result, ...]
    notes: tuple[Note, ...]
    mishap: Mishap | None
    late_call: str | None
    """The call whose late result comes meanwhile."""


class ToolRan(NamedTuple):
    call: str
    key: Key
    arguments: Arguments
    approved_by: str | None
    view: View


class Looked(NamedTuple):
    """A read-only call ran."""

    call: str
    view: View


Event = ModelCalled | ToolRan | Looked


class Pending(NamedTuple):
    call: str
    agent: str
    tool: str
    arguments: Arguments
    reason: str
    """One of "approval", "repeat" and "question"."""


class Open(NamedTuple):
    key: Key
    arguments: Arguments
    end: str


class Standing(NamedTuple):
    """What can be read of a thread while nothing runs."""

    pending: list[Pending]
    open_calls: list[Open]
    messages: list[str]
    """The user's messages in the conversation."""
    shared: Shared | None
    """The root's values, where the form has a way to read them."""
