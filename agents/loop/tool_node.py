"""An agent's tool node: run a reply's tools, then its delegations, and last its first transfer.

Where the entries of the calls' ends say all that the step has done, a checkpoint would only repeat
them. In a chat the step then goes on to ask the model. If it is cut off there, its next attempt, or
its closing, reads the same results from those entries. In a user's graph, whose streams and history
show each node, every model call has a step of the model node.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core import AIMessage, Command, InvalidUpdateError, ToolCall, current_runtime, is_fatal
from ...tools import Outcome, Tool, check_writers, run_calls, take_answer
from ..team.member import Member
from ..transcript import conversation_only
from . import unfinished_calls
from .delegation import delegate_or_transfer
from .model_node import think
from .step import MODEL_NODE, Commands, Step
from .team_calls import end_turn, find_team_tool
from .tool_host import ToolHost


async def tool_node(member: Member, state: Mapping[str, Any]) -> Commands:
    """See to the calls of the agent's last reply."""
    runtime = current_runtime()
    step = Step(member, state, runtime)
    try:
        commands = await _run_calls(step)
    except InvalidUpdateError as error:
        if not step.recipient.takes_failures or is_fatal(error):
            raise
        # The step may hold a part of the refused write, so a new one starts from the journal.
        failed_step = Step(member, state, runtime)
        unfinished_calls.answer_calls(failed_step)
        return failed_step.fail(error)
    return commands or await _think_at_once(step)


async def _think_at_once(step: Step) -> Commands:
    """Go on as the model node, after all that the engine does between two steps."""
    runtime = step.runtime
    step.end_calls()
    runtime.name = MODEL_NODE
    runtime.frame.run.check()
    await runtime.commit()
    return await think(step, None, [])


async def _run_calls(step: Step) -> Commands | None:
    """Return the step's commands, or None if it may go on to ask the model."""
    runtime = step.runtime
    reply, waiting = step.transcript.unanswered()
    assert reply
    host = ToolHost(step, reply)
    team_tools = step.member.team_tools
    requests = [
        each for each in waiting if each.name not in team_tools or not find_team_tool(step, each)
    ]
    host.alone = len(waiting) == 1
    if not (host.alone and _starts_at_once(step, host.tools.get(waiting[0].name))):
        await runtime.commit()
    step.apply_deadline()
    outcomes = await run_calls(host, runtime, requests)
    if len(requests) == len(waiting) and _are_in_journal(step, outcomes):
        limit = step.member.agent.max_result_chars
        for request, outcome in zip(requests, outcomes, strict=True):
            step.transcript.add(outcome.message(request, limit))
        return None
    return await _take_outcomes(step, host, reply, requests, outcomes)


def _are_in_journal(step: Step, outcomes: list[Outcome]) -> bool:
    """Return whether these results are final, and the calls of a chat's agent left nothing else.

    Once it is true for a task, it is for each later attempt, so that a `once` or a pause in the
    model's part of the step is always found again.
    """
    for outcome in outcomes:
        if outcome.status != "ok" or outcome.command:
            return False
    return step.member.in_chat and not step.has_writes()


async def _take_outcomes(
    step: Step, host: ToolHost, reply: AIMessage, requests: list[ToolCall], outcomes: list[Outcome]
) -> Commands:
    """Answer the calls and keep their writes. Then see to the reply's delegations and transfers."""
    check_writers(step.runtime, requests, outcomes)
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
    if not tool or tool.check is not None or callable(tool.approval) or step.member.has_switches:
        return False
    return "before_tool" not in step.member.guardrails and not step.budgets.gates


def _handoff_left(host: ToolHost, command: Command[Any]) -> Command[Any]:
    """Return a tool's command without the writes that the step has taken from it."""
    command = conversation_only(command)
    if host.is_for_outside(command):
        return command
    return replace(command, update=None)
