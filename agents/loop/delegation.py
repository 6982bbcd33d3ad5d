"""Delegations: a supervisor gives members tasks, and goes on when they have answered.

This module sends the tasks. `delegation_results` takes the answers.
"""

from __future__ import annotations

from typing import Any

from ...core import END, AIMessage, Command, Send, ToolCall
from ...tools import EndTurn
from .. import records
from ..handoffs import Assignment
from ..state_keys import TOOL_HANDOFFS
from ..team.member import Member
from . import switches
from .catch_up import hidden_count
from .nesting import record_event
from .step import Commands, Step
from .team_calls import (
    ToolHandoffs,
    announce_progress,
    end_turn,
    find_team_tool,
    guarded_arguments,
    refuse,
)
from .transfer import answer_transfers

_EMPTY_TASK = "(The task was left empty.)"


def delegation_id(reply: AIMessage, request: ToolCall) -> str:
    """Return a delegation's id. It rests on our id for the reply, since providers reuse theirs."""
    return f"{reply.id}.{reply.tool_calls.index(request)}"


def only_delegates(step: Step, reply: AIMessage) -> bool:
    """Return whether every call of the reply is a delegation."""
    for request in reply.tool_calls:
        tool = find_team_tool(step, request)
        if tool is None or tool.handoff:
            return False
    return True


async def delegate_or_transfer(
    step: Step, reply: AIMessage, tool_handoffs: ToolHandoffs
) -> Commands | None:
    """Send the tasks that the reply still waits for, or if there are none, take its transfer.

    Return the step's commands, or None if control stays with the agent.
    """
    if not step.transcript.waiting_calls():
        return None
    try:
        if commands := await delegate(step, reply, tool_handoffs):
            return commands
        return await answer_transfers(step, tool_handoffs)
    except EndTurn as end:
        return end_turn(step, end.text)


async def delegate(step: Step, reply: AIMessage, tool_handoffs: ToolHandoffs) -> Commands | None:
    """Send the reply's tasks whose turn has come. Return the step's commands, or None for none."""
    sends = await _due_tasks(step, reply)
    if not sends:
        return None
    if tool_handoffs or step.state.get(TOOL_HANDOFFS):  # they are taken once the answers are in
        step.update[TOOL_HANDOFFS] = dict(tool_handoffs)
    return step.goto(END, Command(graph=Command.PARENT, goto=[*sends, step.member.name]))


async def _due_tasks(step: Step, reply: AIMessage) -> list[Send]:
    """Return the tasks to send now. Of those that may write `Shared`, only one goes at a time."""
    sends = []
    has_writer = False
    for request in step.transcript.waiting_calls():
        tool = find_team_tool(step, request)
        if tool is None or tool.handoff:
            continue
        task_id = delegation_id(reply, request)
        if step.runtime.recorded(records.DELEGATE, task_id):
            continue
        target = step.member.members[tool.to]
        if has_writer and target.may_write_shared:
            continue
        try:
            if step.member.has_switches:
                await switches.check_call(step, tool)
            arguments = await guarded_arguments(step, tool, request)
        except Exception as error:
            refuse(step, request, error)
            continue
        sends.append(_assign(step, request, target, task_id, arguments))
        if target.may_write_shared:
            has_writer = True
    return sends


def _assign(step: Step, request: ToolCall, target: Member, task_id: str, arguments: Any) -> Send:
    """Record a delegation, and return the `Send` that starts it."""
    supervisor = step.member
    if target.agent.input:
        task = arguments.model_dump_json()
        typed_input = arguments
    else:
        task = arguments.task or _EMPTY_TASK
        typed_input = None
    if pool := step.runtime.thread.pool:
        pool.excerpt(task, request.arguments)
    assignment = Assignment(
        task_id,
        target.name,
        task,
        input=typed_input,
        asker=supervisor.name,
        part_of=(*step.delegation_ids, task_id) if step.delegation_ids else (),
        hidden_count=hidden_count(step),
    )
    content = {"from": supervisor.name, "task": task}
    record_event(supervisor, step.runtime, records.DELEGATE, target.name, content, key=task_id)
    announce_progress(step, assignment)
    return Send(target.name, {target.assignment_key: assignment})
