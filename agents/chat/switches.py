"""Reading an agent's switch between turns, when staff would hand a chat to it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from ...core import InvalidInputError, Thread
from ...tools import ReadOnly, Switches, ToolContext, outputs_in
from ..team.member import Member
from .shared_values import shared_values


async def check_is_on(
    target: Member, thread: Thread, context: Any, first: Mapping[str, Any]
) -> None:
    """Raise if this agent, or one between it and the top one, is not enabled.

    A function is not asked without the context that the turns have had. The next turn asks it.
    """
    can_ask = context is not None or not thread.had_context
    member = target
    while member is not member.top:
        if can_ask or isinstance(member.enabled, bool):
            switches = Switches(partial(_context_of, member, thread, context, first))
            if not await switches.is_on(member.enabled, "agent", member.name):
                raise InvalidInputError(
                    f"Cannot hand back to {target.name!r}, which is not enabled for this chat. "
                    "Name another agent."
                )
        member = member.parent or member.top


def _context_of(
    member: Member, thread: Thread, context: Any, first: Mapping[str, Any]
) -> ToolContext[Any]:
    values = shared_values(thread, member.top, first)
    return ToolContext(
        context=context,
        shared=ReadOnly({key: values[key] for key in member.shared if key in values}),
        agent=member.name,
        thread_id=thread.id,
        _run=SimpleNamespace(store=thread.memory, thread=thread),
        _progress=lambda text: None,
        _outputs=partial(outputs_in, thread, known=member.everyone),
    )
