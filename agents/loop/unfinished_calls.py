"""What an agent's tool step returns when its run is closed before it could finish."""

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
from .. import transcript
from ..team.member import Member
from .step import Work
from .tool_host import ToolHost


async def close(member: Member, closing: Closing, runtime: TaskRuntime) -> list[Command[Any]]:
    """Answer the reply's calls, and return those answers with the finished calls' writes."""
    if closing.input is None:
        return []
    work = Work(member, closing.state, runtime)
    answer_calls(work)
    return [Command(update=work.update | work.scratch.as_update(None)), *work.commands]


def answer_calls(work: Work) -> None:
    """Add to `work` what the journal knows of each call that the last reply waits for."""
    reply, waiting = transcript.unanswered(work.traffic)
    if reply is None:
        return
    host, runtime = ToolHost(work, reply), work.runtime
    after = runtime.task.log.checkpoint.call.seq if runtime.task.log else 0
    known = calls_of(runtime, reply.id, after)
    late = TurnWrites(runtime, partial(_write_late, host))
    for request in waiting:
        late.replay(request.id)
        outcome = outcome_of(known[request.id]) if request.id in known else NOT_RUN
        told = _kept(host, request, outcome, runtime).for_model()
        work.add(told.message(request, work.member.agent.max_result_chars))
    late.replay()


def _write_late(host: ToolHost, call_id: str, update: dict[str, Any]) -> None:
    with suppress(Exception):  # it fitted when it was first made, under the code of that time
        host.write_late(call_id, update)


def _kept(host: ToolHost, request: ToolCall, outcome: Outcome, runtime: TaskRuntime) -> Outcome:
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
