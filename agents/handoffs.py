"""Handoff, which users declare, and Assignment, which carries a task from one agent to another."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pydantic import BaseModel

from ..core import storable
from .models import NOTE


@dataclass(frozen=True)
class Handoff:
    """A transfer with rules, for an agent's `handoffs`.

    Attributes:
        to: The agent to transfer to: its class, an instance, or its name. Or a `Staff`, which takes
            neither `payload` nor `sees`.
        payload: A pydantic model whose fields become arguments of the transfer. The target reads
            it as `ctx.input`. By default it is the target's `input`, except in a transfer back to
            the agent's supervisor.
        when: A function `(ctx, payload)`, sync or async, that must return true at the time of the
            transfer. Otherwise the transfer is refused, and the model is told.
        sees: What the target sees after this transfer, in place of its own `sees`.
        description: What the model is told of the transfer's tool. By default it is made from the
            target's description.
        offered: Whether the model has a tool for it. If not, only a `Command` from a tool or from
            `after_delegate` makes this transfer.
        enabled: False, or a function of `ctx` that returns False, hides the transfer and bars it.
        then: A function `(ctx, payload)`, sync or async, that runs once when the transfer is taken,
            after all that may refuse it. It runs as a tool of the sender does: it has an
            `idempotency_key`, and may return `Command(update=...)` to write `Shared` keys. If it
            raises, the transfer is not made. Unless it raised `ToolError`, it is then an open call.
        idempotent: Whether `then` may run again unasked, with the same key, as for a `Tool`.
        read_only: Whether `then` has no effect besides what it returns, as for a `Tool`.
        receipt: What the customer is told when `then` is done. By default, nothing.
    """

    to: Any
    _: KW_ONLY
    payload: type[BaseModel] | None = None
    when: Callable[..., Any] | None = None
    sees: Literal["conversation", "task"] | None = None
    description: str | None = None
    offered: bool = True
    enabled: bool | Callable[..., Any] = True
    then: Callable[..., Any] | None = None
    idempotent: bool = False
    read_only: bool = False
    receipt: str | None = None


def destination_of(item: Any) -> Any:
    """Return the agent, the name or the `Staff` that an item of `handoffs` leads to."""
    return item.to if isinstance(item, Handoff) else item


# The tag, the fields and their order are stored. Three fields are stored under another spelling.
_STORED_NAMES = {"part_of": "tickets", "history": "traffic", "hidden_count": "floor"}


@storable("brief", frozen=True, lenient=True, stored_names=_STORED_NAMES)
@dataclass(frozen=True, slots=True)
class Assignment:
    """Why an agent is running: a task that was delegated to it, a transfer, or both."""

    id: str
    to: str
    task: str | None = None
    asker: str | None = None
    """The supervisor that waits for the answer. None when the answer goes to the user."""
    part_of: tuple[str, ...] = ()
    """Its `delegation_ids`, unless it is itself the only delegation."""
    reason: str | None = None
    """Why it was transferred to, in the words of the sender's model."""
    sender: str | None = None
    """The agent that transferred."""
    input: Any = None
    """A pydantic model; or its fields, if a deploy has renamed or removed its class."""
    sees: str | None = None
    """The `sees` of the handoff, which overrides the agent's own."""
    under: str | None = None
    """In a nested team, the id of the team's own assignment. A new one voids this."""
    history: tuple[Any, ...] = ()
    """The items of an imported transcript."""
    after: int | None = None
    """How many public messages came before the transfer."""
    hidden_count: int = 0
    """How many public messages are hidden from the team that the agent belongs to."""
    onward: Assignment | None = None
    """If staff handed back to an agent inside the team that this is for, the next on the way."""

    @property
    def delegation_ids(self) -> tuple[str, ...]:
        """The delegations that this is part of, outermost first. The last gets the answer."""
        if self.asker and not self.part_of:
            return (self.id,)
        return self.part_of

    @property
    def asks(self) -> str | None:
        """What it asks of the agent: its task, or else the reason for the transfer."""
        return self.task or self.reason

    def is_for(self, agent: str) -> bool:
        """Return whether this agent may act on it. A transfer to another, who has left, is void."""
        return self.to == agent or self.sender is None

    def is_under(self, team_assignment: Assignment | None) -> bool:
        """Return whether it was made while its team had this assignment, and so still holds."""
        return self.under == (team_assignment.id if team_assignment else None)

    @property
    def note(self) -> str | None:
        """What the target's model is told of a transfer, or None if there was none."""
        if self.sender is None:
            return None
        note = f"{NOTE} {self.sender} has handed over to you."
        if self.reason:  # a model wrote it, so it is quoted
            note += f" Its reason: {json.dumps(self.reason, ensure_ascii=False)}"
        if isinstance(self.input, BaseModel):
            details = self.input.model_dump_json()
            if details != self.task:
                note += f" Details: {details}"
        return note
