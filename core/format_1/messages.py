"""Format 1 did not say who wrote a message in the user's role."""

from __future__ import annotations

from dataclasses import replace

from ..messages import HumanMessage


def with_origin(message: HumanMessage) -> HumanMessage:
    """Return an agent's private message with its origin.

    The user's words are never private, and a task's id ends in ".0".
    """
    if message.origin != "user":
        return message
    return replace(message, origin="task" if str(message.id).endswith(".0") else "note")
