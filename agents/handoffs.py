"""Handoff, which users declare, and Assignment, which carries work from one agent to another."""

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
    """A transfer with rules.

    `payload` adds typed arguments, which the target reads as `ctx.input`. `when(ctx, payload)` must
    be true at the time of the call. `sees` overrides the target's own. With `offered=False` only a
    tool's `Command` makes this transfer, and the model has no tool for it.
    """

    to: Any
    _: KW_ONLY
    payload: type[BaseModel] | None = None
    when: Callable[..., Any] | None = None
    sees: Literal["conversation", "task"] | None = None
    description: str | None = None
    offered: bool = True


@storable("brief", frozen=True, lenient=True)
@dataclass(frozen=True, slots=True)
class Assignment:
    """Why an agent is at work."""

    id: str
    to: str
    task: str | None = None
    reason: str | None = None
    sender: str | None = None
    """The agent that transferred, and why."""
    input: Any = None
    """A model; or its fields, if a deploy has renamed or removed its class."""
    sees: str | None = None
    asker: str | None = None
    """The supervisor that waits for the answer. None when the answer goes to the user."""
    tickets: tuple[str, ...] = ()
    """The delegations that this work is part of, outermost first. The last gets the answer."""
    under: str | None = None
    """In a nested team, the id of the team's own brief. A new one voids this."""
    traffic: tuple[Any, ...] = ()
    """An imported history."""
    after: int | None = None
    """How many public messages came before the transfer."""
    floor: int = 0
    """How many public messages are hidden from the team that the agent works in."""

    @property
    def note(self) -> str | None:
        """A transfer in words. A model wrote the reason, so it is quoted."""
        if self.sender is None:
            return None
        note = f"{NOTE} {self.sender} has handed over to you."
        if self.reason:
            note += f" Its reason: {json.dumps(self.reason, ensure_ascii=False)}"
        if (
            isinstance(self.input, BaseModel)
            and (details := self.input.model_dump_json()) != self.task
        ):
            note += f" Details: {details}"
        return note
