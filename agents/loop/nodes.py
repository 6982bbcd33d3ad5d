"""The agent loop: `think` is the model node, and `act` the tool node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from ...core import (
    END,
    AIMessage,
    Command,
    HumanMessage,
    InvalidUpdateError,
    TaskRuntime,
    is_fatal,
    new_id,
)
from ...tools import EndTurn, Tool, check_writers, faults, run_calls, take_answer, validate_model
from .. import transcript
from ..limits import LimitError
from ..models import NOTE, MalformedReplyError, ModelError
from ..team.member import Member
from . import delegation, late_results, model_call, transfer, unfinished_calls
from .graph_agent import ask_graph
from .step import Work
from .tool_host import ToolHost

Commands = list[Command[Any]]

_AGAIN = f"{NOTE} Your last reply could not be used."


class OutputError(ModelError):
    """A model went on giving empty replies, or answers that do not fit the agent's `output`."""


async def think(member: Member, state: Mapping[str, Any], runtime: TaskRuntime) -> Commands:
    work = Work(member, state, runtime)
    try:
        reply, waiting = transcript.unanswered(work.traffic)
        if reply and waiting and (moved := await delegation.go_on(work, reply, waiting)):
            return moved
        work.catch_up(late_results.take_in(work))
        return await (ask_graph(work) if hasattr(member.agent, "graph") else _ask_model(work))
    except EndTurn as end:
        return work.say(end.text)
    except LimitError as error:
        return _stop(work, error)
    except Exception as error:
        if not work.asker or is_fatal(error):
            raise
        return work.fail_with(error)


async def _ask_model(work: Work) -> Commands:
    try:
        reply, streamed = await model_call.complete(work)
    except MalformedReplyError as error:
        return _ask_again(work, f"None of its calls ran. The server said: {error.complaint!r}")
    if reply.tool_calls:
        work.take_up(reply)
        if work.asker:
            work.add(reply)
        else:
            work.publish(reply)
            if reply.text.strip():
                said = {"text": reply.text, "message_id": reply.id, "streamed": streamed}
                work.note("said", work.member.name, said)
        if "before_tool" not in work.member.guards and transfer.only_delegates(work, reply):
            # None of this can pause or has an effect, so it needs no step of its own.
            return await transfer.make(work, reply, {}) or work.goto("model")
        return work.goto("tools")
    typed, text = work.member.agent.output, reply.text.strip()
    if not text:
        return _ask_again(work, "It was empty.")
    if typed is None:
        return work.answer(reply, streamed=streamed)
    try:
        output = validate_model(typed, text.removeprefix("```json").strip("`") or text)
    except ValidationError as error:
        work.add(reply)
        return _ask_again(work, f"{faults(error)}. Answer with one JSON {typed.__name__}, alone.")
    return work.answer(reply, output)


def _ask_again(work: Work, problem: str) -> Commands:
    tries = 0
    for item in reversed(work.traffic):
        if isinstance(item, HumanMessage) and item.name == "retry":
            tries += 1
        elif not isinstance(item, AIMessage):
            break
    if tries >= work.member.agent.retries:
        raise OutputError(
            f"The model of {work.member.name!r} gave no usable answer in {tries + 1} tries. "
            f"{problem}"
        )
    work.add(HumanMessage(f"{_AGAIN} {problem}", id=new_id(), name="retry", origin="note"))
    return work.goto("model")


def _stop(work: Work, error: LimitError) -> Commands:
    """Each agent under a limit stops in turn, so that running tools finish and are recorded."""
    if work.asker:
        return work.fail(f"{work.member.name} stopped before it had an answer. {error}")
    if work.member.mode != "chat":
        raise error
    work.runtime.record("stopped", {"reason": str(error)}, name=work.member.name)
    return work.goto(END)


def _starts_at_once(work: Work, tool: Tool | None) -> bool:
    """Whether the commit of a call's start comes before any rule of the user's, and any wait."""
    ruled = not tool or tool.check or callable(tool.approval) or "before_tool" in work.member.guards
    return not ruled and not work.budgets.gated


async def act(member: Member, state: Mapping[str, Any], runtime: TaskRuntime) -> Commands:
    work = Work(member, state, runtime)
    try:
        return await _run_calls(work)
    except InvalidUpdateError as error:
        if not work.asker or is_fatal(error):
            raise
        failed = Work(member, state, runtime)
        unfinished_calls.answer_calls(failed)
        return failed.fail_with(error)


async def _run_calls(work: Work) -> Commands:
    """Run the reply's tools. Then come its delegations, and last the first of its transfers."""
    runtime = work.runtime
    reply, calls = transcript.unanswered(work.traffic)
    assert reply
    host = ToolHost(work, reply)
    tools = [call for call in calls if not transfer.find(work, call)]
    host.alone = len(calls) == 1
    if not (host.alone and _starts_at_once(work, host.tools.get(calls[0].name))):
        await runtime.commit()
    work.bound_calls()
    outcomes = await run_calls(host, runtime, tools)
    check_writers(runtime, tools, outcomes)
    handed, ended = {}, None
    for call, outcome in zip(tools, outcomes, strict=True):
        host.keep_writes(call, outcome)
        outcome = take_answer(call, outcome)
        if (command := outcome.command) and (command.goto or command.graph):
            is_written = not host.is_for_outside(command)
            command = transcript.without_traffic(command)
            handed[call.id] = replace(command, update=None) if is_written else command
            continue
        if outcome.status == "ended" and ended is None:
            ended = outcome.text
        work.add(outcome.for_model().message(call, work.member.agent.max_result_chars))
    if ended is not None:
        return transfer.end_turn(work, ended)
    return await transfer.make(work, reply, handed) or work.goto("model")
