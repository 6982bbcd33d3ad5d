"""What an agent's tool node returns when its run is closed before it could finish."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from ...core import Closing, Command, TaskRuntime, ToolCall
from ...tools import (
    NOT_HANDED,
    NOT_KEPT,
    NOT_RUN,
    Outcome,
    TurnWrites,
    calls_of,
    outcome_of,
    take_answer,
)
from .. import records
from ..team.member import Member
from .step import Step
from .tool_host import ToolHost


async def close(member: Member, closing: Closing, runtime: TaskRuntime) -> list[Command[Any]]:
    """Answer the reply's calls, and return those answers with the finished calls' writes."""
    if closing.input is None:
        return []
    step = Step(member, closing.state, runtime, closing=True)
    answer_calls(step)
    update = step.update | step.scratch.as_update(None)
    return [Command(update=update), *step.commands]


def answer_calls(step: Step) -> None:
    """Add to the step what the journal knows of each call that the last reply waits for."""
    reply, waiting = step.transcript.unanswered()
    if reply is None:
        return
    runtime = step.runtime
    host = ToolHost(step, reply)
    after = int(runtime.task.log.checkpoint.call.seq) if runtime.task.log else 0
    begun = calls_of(runtime, reply.id, after)
    late_writes = TurnWrites(runtime, partial(_write_late, host))
    for request in waiting:
        late_writes.replay(request.id)
        outcome = outcome_of(begun[request.id]) if request.id in begun else NOT_RUN
        if outcome is NOT_RUN and (begun_then := begun.get(records.then_id(request.id))):
            outcome = _without_transfer(outcome_of(begun_then))
        shown = _keep_writes(host, request, outcome, runtime).for_model()
        step.transcript.add(shown.message(request, step.member.agent.max_result_chars))
    late_writes.replay()
    if step.member.has_then:
        from . import then  # most teams have none

        then.keep_writes(step, begun)


def _without_transfer(of_then: Outcome) -> Outcome:
    """Return the answer to a transfer that was closed after its `then` had begun."""
    text = "The turn was interrupted, and the transfer was not made."
    if of_then.status in ("ok", "ended"):
        return Outcome("error", text)
    return Outcome(of_then.status, f"{text} {of_then.text}")


def _write_late(host: ToolHost, call_id: str, update: dict[str, Any]) -> None:
    with suppress(Exception):  # it fitted when it was first made, under the code of that time
        host.write_late(call_id, update)


def _keep_writes(
    host: ToolHost, request: ToolCall, outcome: Outcome, runtime: TaskRuntime
) -> Outcome:
    """Keep a call's writes, and return what its model is to be told."""
    answered = take_answer(request, outcome)
    command = answered.command
    if command is None:
        return answered
    try:
        if not (host.is_for_outside(command) or runtime.fits(Command(update=command.update))):
            return NOT_KEPT
        host.keep_writes(request, outcome)
    except Exception:  # from its class or its reducer, and it may be what failed the run
        return NOT_KEPT
    return NOT_HANDED if command.goto or command.graph else answered
