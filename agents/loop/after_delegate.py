"""Routing in code: what a supervisor's `after_delegate` makes of its members' answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import ValidationError

from ...core import (
    Command,
    InvalidUpdateError,
    ToolCall,
    as_mapping,
    call,
    current_runtime,
    from_pairs,
    masked,
)
from ...tools import EndTurn, ToolError, validate_model
from ..state_keys import MESSAGES
from ..team.member import Member
from ..team.team_tools import TeamTool
from . import shared_writes, transfer
from .context import step_context
from .step import Step
from .team_calls import explain, record_refusal

_NO_PAUSE = "after_delegate cannot pause. Hand off to an agent whose tool has an approval."


class Answer(NamedTuple):
    """What a member answered to a delegation."""

    request: ToolCall
    member: str
    result: Any
    """Its typed output, or else its text."""
    reworded: str | None
    """What `after_tool` lets models see in its place, if that differs."""


@dataclass
class Routing:
    """What was decided for one reply's delegations."""

    ending: str | None = None
    """The text of an `EndTurn`."""
    taken: transfer.Transfer | None = None
    refused: bool = False
    lines: dict[ToolCall, str] = field(default_factory=dict)
    """What the supervisor's model is told, after each answer."""


async def route(step: Step, answers: list[Answer]) -> Routing:
    """Show every answer to `after_delegate`, and only then take the first allowed handoff.

    So an `EndTurn` or a mistake stops a handoff, in whichever order the model made its calls.
    """
    routing = Routing()
    written_before = len(step.commands)
    try:
        with current_runtime().unpausable(_NO_PAUSE):
            decisions = [(answer, await _decide(step, answer, routing)) for answer in answers]
            for answer, tool in decisions:
                if tool:
                    await _hand_off(step, answer, tool, routing)
    except EndTurn as end:
        routing.ending = end.text
    except Exception:
        del step.commands[written_before:]  # a nested team would report its failure with these
        raise
    return routing


async def _decide(step: Step, answer: Answer, routing: Routing) -> TeamTool | None:
    """Call `after_delegate`, keep its writes, and return the handoff that it asks for, if any."""
    ctx = step_context(step)
    try:
        command = await call(step.member.after_delegate, ctx, answer.member, answer.result)
    except ToolError as error:
        _refuse(step, answer, str(error), routing)
        return None
    if command is None:
        return None
    _check_returned(step.member, command)
    if command.update is not None:
        shared_writes.write(step, masked(command.update))
    if not command.goto:
        return None
    return transfer.declared_handoff(step.member, "after_delegate", command)


def _check_returned(member: Member, command: Any) -> None:
    if not isinstance(command, Command):
        raise InvalidUpdateError(
            f"after_delegate of {member.name!r} returned a {type(command).__name__}. "
            'Return Command(goto="name"), or None.'
        )
    written = set(as_mapping(from_pairs(command.update)) or ())
    if undeclared := written - {*member.shared, MESSAGES}:
        raise InvalidUpdateError(
            f"after_delegate of {member.name!r} wrote {sorted(undeclared)}. "
            "Declare each such key in its Shared."
        )


async def _hand_off(step: Step, answer: Answer, tool: TeamTool, routing: Routing) -> None:
    if routing.taken:
        why = f"This transfer was not taken: the one to {routing.taken.to} came first."
        _refuse(step, answer, why, routing)
        return
    try:
        payload = _payload(answer, tool)
        routing.taken = await transfer.take(
            step, tool, answer.request, in_code=True, payload=payload
        )
    except Exception as error:  # a handoff's own rules refuse by failing too
        _refuse(step, answer, explain(step, error), routing)
    else:
        routing.lines[answer.request] = f"\n[Transferred to {tool.to}.]"


def _payload(answer: Answer, tool: TeamTool) -> Any:
    """Return the answer as the handoff's payload, or None if it is not of that class.

    The target's model reads the payload, so it holds no more than `after_tool` let through.
    """
    wanted = tool.handoff.payload if tool.handoff else None
    if wanted is None or not isinstance(answer.result, wanted):
        return None
    if answer.reworded is None:
        return answer.result
    try:
        return validate_model(wanted, answer.reworded)
    except ValidationError:
        raise ToolError(
            f"The transfer to {tool.to} was not made: after_tool left no {wanted.__name__} for it."
        ) from None


def _refuse(step: Step, answer: Answer, why: str, routing: Routing) -> None:
    record_refusal(step, answer.request, why)
    routing.refused = True
    routing.lines[answer.request] = f"\n[{why}]"
