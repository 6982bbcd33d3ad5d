"""An agent's tool node: run a reply's tools, then its delegations, and last its first transfer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core import Command, InvalidUpdateError, current_runtime, is_fatal
from ...tools import Tool, check_writers, run_calls, take_answer
from ..team.member import Member
from ..transcript import conversation_only
from . import unfinished_calls
from .delegation import delegate_or_transfer
from .step import MODEL_NODE, Commands, Step
from .team_calls import end_turn, find_team_tool
from .tool_host import ToolHost


async def tool_node(member: Member, state: Mapping[str, Any]) -> Commands:
    """See to the calls of the agent's last reply."""
    runtime = current_runtime()
    step = Step(member, state, runtime)
    try:
        return await _run_calls(step)
    except InvalidUpdateError as error:
        if not step.recipient.takes_failures or is_fatal(error):
            raise
        # The step may hold a part of the refused write, so a new one starts from the journal.
        failed_step = Step(member, state, runtime)
        unfinished_calls.answer_calls(failed_step)
        return failed_step.fail(error)


async def _run_calls(step: Step) -> Commands:
    runtime = step.runtime
    reply, waiting = step.transcript.unanswered()
    assert reply
    host = ToolHost(step, reply)
    requests = [request for request in waiting if not find_team_tool(step, request)]
    host.alone = len(waiting) == 1
    if not (host.alone and _starts_at_once(step, host.tools.get(waiting[0].name))):
        await runtime.commit()
    step.apply_deadline()
    outcomes = await run_calls(host, runtime, requests)
    check_writers(runtime, requests, outcomes)

    tool_handoffs = {}
    ending = None
    for request, outcome in zip(requests, outcomes, strict=True):
        host.keep_writes(request, outcome)
        answered = take_answer(request, outcome)
        command = answered.command
        if command and (command.goto or command.graph):  # answered when it is taken or refused
            tool_handoffs[request.id] = _handoff_left(host, command)
            continue
        if answered.status == "ended" and ending is None:
            ending = answered.text
        message = answered.for_model().message(request, step.member.agent.max_result_chars)
        step.transcript.add(message)

    if ending is not None:
        return end_turn(step, ending)
    if commands := await delegate_or_transfer(step, reply, tool_handoffs):
        return commands
    return step.goto(MODEL_NODE)


def _starts_at_once(step: Step, tool: Tool | None) -> bool:
    """Return whether the commit of a call's start comes before any user's rule, and any wait.

    That commit then stores the model's reply too, which saves one.
    """
    if not tool or tool.check is not None or callable(tool.approval):
        return False
    return "before_tool" not in step.member.guardrails and not step.budgets.gated


def _handoff_left(host: ToolHost, command: Command[Any]) -> Command[Any]:
    """Return a tool's command without the writes that the step has taken from it."""
    command = conversation_only(command)
    if host.is_for_outside(command):
        return command
    return replace(command, update=None)
