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
)
from ...tools import EndTurn, ToolError, validate_model
from ..team.member import Move
from . import transfer
from .step import Work, write_shared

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
    taken: transfer.Taken | None = None
    refused: bool = False
    lines: dict[ToolCall, str] = field(default_factory=dict)
    """What the supervisor's model is told, after each answer."""


async def route(work: Work, answers: list[Answer]) -> Routing:
    """Show every answer to `after_delegate`, and only then take the first allowed handoff.

    So an `EndTurn` or a mistake stops a handoff, in whichever order the model made its calls.
    """
    routing = Routing()
    written_before = len(work.commands)
    try:
        with current_runtime().unpausable(_NO_PAUSE):
            decided = [(answer, await _decide(work, answer, routing)) for answer in answers]
            for answer, move in decided:
                if move:
                    await _hand_off(work, answer, move, routing)
    except EndTurn as end:
        routing.ending = end.text
    except Exception:
        del work.commands[written_before:]  # a nested team would report its failure with these
        raise
    return routing


async def _decide(work: Work, answer: Answer, routing: Routing) -> Move | None:
    context = work.context(work.runtime)
    try:
        command = await call(work.member.router, context, answer.member, answer.result)
    except ToolError as error:
        _refuse(work, answer, str(error), routing)
        return None
    if command is None:
        return None
    if not isinstance(command, Command):
        raise InvalidUpdateError(
            f"after_delegate of {work.member.name!r} returned a {type(command).__name__}. "
            'Return Command(goto="name"), or None.'
        )
    if unknown := set(as_mapping(from_pairs(command.update)) or ()) - {
        *work.member.shared,
        "messages",
    }:
        raise InvalidUpdateError(
            f"after_delegate of {work.member.name!r} wrote {sorted(unknown)}. "
            "Declare each such key in its Shared."
        )
    if command.update is not None:
        write_shared(work, command.update)
    return transfer.declared(work, "after_delegate", command) if command.goto else None


async def _hand_off(work: Work, answer: Answer, move: Move, routing: Routing) -> None:
    if routing.taken:
        why = f"The transfer to {move.to} was not taken: the one to {routing.taken.to} came first."
        return _refuse(work, answer, why, routing)
    try:
        routing.taken = await transfer.take(work, move, None, _payload(answer, move))
    except Exception as error:  # a handoff's own rules refuse by failing too
        return _refuse(work, answer, transfer.explain(work, error), routing)
    routing.lines[answer.request] = f"\n[Transferred to {move.to}.]"


def _payload(answer: Answer, move: Move) -> Any:
    """The target's model reads the payload, so it holds no more than the guardrail let through."""
    wanted = move.handoff and move.handoff.payload
    if not (wanted and isinstance(answer.result, wanted)):
        return None
    if answer.reworded is None:
        return answer.result
    try:
        return validate_model(wanted, answer.reworded)
    except ValidationError:
        raise ToolError(
            f"The transfer to {move.to} was not made: after_tool left no {wanted.__name__} for it."
        ) from None


def _refuse(work: Work, answer: Answer, why: str, routing: Routing) -> None:
    work.runtime.record("refusal", {"request": answer.request, "text": why}, name=work.member.name)
    routing.refused = True
    routing.lines[answer.request] = f"\n[{why}]"
