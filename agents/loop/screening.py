"""Passing one of the user's messages through `before_turn`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ...core import GraphDefinitionError, HumanMessage, call, masked
from ...tools import EndTurn, ToolContext
from ..held_calls import HeldCalls
from ..team.member import Member

WITHHELD = "[This message was withheld.]"
"""What stands in the conversation for a message that may not be stored."""


class Verdict(NamedTuple):
    """What the guards made of a message."""

    message: HumanMessage
    """What is stored, under the id of what was sent."""
    by: tuple[str, ...] = ()
    """The guards that changed or refused it, by the names of their classes."""
    answer: str | None = None
    """The text of the `EndTurn` that refused it, if one did."""


async def screen(member: Member, ctx: ToolContext[Any], message: HumanMessage) -> Verdict:
    """Return what the agent's guards make of a message. Their other errors are raised."""
    by: list[str] = []
    with HeldCalls(ctx) as held:
        for method in member.guardrails["before_turn"].methods:
            try:
                passed = _as_message(method, message, await call(method, ctx, message))
            except EndTurn as end:
                held.withhold(len(held))
                return Verdict(withheld(message), (*by, _owner(method)), masked(str(end.text)))
            except BaseException:
                held.withhold(len(held))
                raise
            if passed != message:
                held.withhold(len(held))
                by.append(_owner(method))
                message = passed
    return Verdict(message, tuple(by))


def withheld(message: HumanMessage) -> HumanMessage:
    """Return a message that has only the id of this one."""
    return HumanMessage(WITHHELD, id=message.id)


def _as_message(method: Callable[..., Any], given: HumanMessage, returned: Any) -> HumanMessage:
    """Return the message that a guard's value stands for. Text keeps the images and files."""
    if returned is None:
        return given
    if isinstance(returned, str):
        if returned == given.text:
            return given
        message = replace(given, content=(returned, *given.parts) if given.parts else returned)
    elif isinstance(returned, HumanMessage):
        message = replace(returned, id=given.id, origin=given.origin)
    else:
        raise _mistake(method, f"a value of the type {type(returned).__name__}")
    if not (message.text.strip() or message.parts):
        raise _mistake(method, "an empty message")
    return masked(message)


def _mistake(method: Callable[..., Any], what: str) -> GraphDefinitionError:
    error = GraphDefinitionError(
        f"The before_turn of {_owner(method)} returned {what}. Return text, a HumanMessage or "
        "None. To refuse the message, raise EndTurn(text)."
    )
    error.fatal = True  # another attempt would end the same way
    return error


def _owner(method: Callable[..., Any]) -> str:
    owner = getattr(method, "__self__", None)
    return getattr(method, "__name__", "a guard") if owner is None else type(owner).__name__
