"""Calling an agent's guardrails, where more than one part of the loop does so."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from ...core import call, current_runtime, isolate, same
from ...tools import ToolContext
from ..team.guards import Chain
from ..team.member import Member

_NO_PAUSE = (
    "after_model and after_tool cannot pause, since what they guard would run again. "
    "Ask in before_tool or in the tool, or give the tool an approval."
)


def call_guardrail(guardrail: Callable[..., Any], *args: Any) -> Awaitable[Any]:
    """Call one of `Member.guardrails`. A chain is our own code, and needs no event loop."""
    return guardrail(*args) if isinstance(guardrail, Chain) else call(guardrail, *args)


async def call_after(guardrail: Callable[..., Any], *args: Any) -> Any:
    """Call `after_model` or `after_tool`, in which a pause is an error."""
    with current_runtime().unpausable(_NO_PAUSE):
        return await call_guardrail(guardrail, *args)


async def before_tool(
    member: Member, ctx: ToolContext[Any], name: str, arguments: dict[str, Any]
) -> Any:
    """Return the arguments that `before_tool` gives in place of these, or None if they stand."""
    guardrail = member.guardrails.get("before_tool")
    if guardrail is None:
        return None
    copy = isolate(arguments)
    returned = await call_guardrail(guardrail, ctx, name, copy)
    if returned is None and not same(copy, arguments):  # it changed them in place
        return copy
    return returned
