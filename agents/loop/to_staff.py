"""An agent's transfer of its conversation to staff."""

from __future__ import annotations

from typing import Any

from ...core import Command
from ...tools import ToolError
from .. import records
from ..staff import HOLD_KEY, desk_node, first_content
from .step import Step


def check_may_transfer(step: Step, desk: str) -> None:
    """Raise `ToolError` unless the agent holds a chat's conversation, and so can give it away."""
    if not step.recipient.is_customer:
        raise ToolError(
            f"The transfer to {desk} was not made: you are not talking to the user. "
            "Say in your answer that a person is needed, and why."
        )


def transfer(step: Step, desk: str, reason: str | None) -> Command[Any]:
    """Record that staff hold the chat, and return the jump that ends the turn.

    No limit counts it, since it calls no model and cannot go round in a circle.
    """
    content = first_content(None, reason) | {"from": step.member.name}
    step.runtime.record(records.STAFF, content, name=desk, key=HOLD_KEY, settled=False)
    return Command(graph=Command.PARENT, goto=desk_node(desk))
