"""What delegations and transfers have in common: finding, parsing and refusing a model's call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...core import END, Command, ToolCall, is_fatal, masks
from ...tools import NOT_DONE, EndTurn, Outcome, ToolError, mask_changes, parse_form
from .. import records
from ..handoffs import Assignment
from ..team.team_tools import TeamTool
from .context import step_context
from .guardrails import before_tool
from .nesting import record_event
from .step import Commands, Step

ToolHandoffs = Mapping[str, Command[Any]]
"""The commands with which tools asked to hand off, by call id."""


def find_team_tool(step: Step, request: ToolCall) -> TeamTool | None:
    """Return the team tool that a call names, or None if no such tool was offered."""
    tool = step.member.team_tools.get(request.name)
    if tool is None or not step.member.offers(tool, step.recipient.answers):
        return None
    return tool if step.was_offered(request.name) else None


async def guarded_arguments(step: Step, tool: TeamTool, request: ToolCall) -> Any:
    """Return a call's arguments as a filled form, after `before_tool` has seen them."""
    parsed = parse_form(tool.arguments, request.arguments)
    if "before_tool" not in step.member.guardrails:
        return parsed
    changed = await before_tool(step.member, step_context(step), request.name, dict(parsed))
    if changed is None:
        return parsed
    if masks.get():
        changed = {**changed, **mask_changes(request.name, dict(parsed), changed)}
    return tool.arguments.from_values(changed)


def explain(step: Step, error: Exception) -> str:
    """Return what a model may be told of an error in the user's code.

    An `EndTurn` or a fatal error is raised again.
    """
    if is_fatal(error) or isinstance(error, EndTurn):
        raise error
    if isinstance(error, ToolError):
        return str(error)
    step.runtime.log_failure(error)
    return f"The call failed with {type(error).__name__}."


def record_refusal(step: Step, request: ToolCall, text: str) -> None:
    """Record that a call did not pass control, and why."""
    step.runtime.record(records.REFUSAL, {"request": request, "text": text}, name=step.member.name)


def refuse(step: Step, request: ToolCall, error: Exception) -> None:
    """Answer a call with the error that refused it."""
    text = explain(step, error)
    record_refusal(step, request, text)
    step.transcript.add(Outcome("refused", text).message(request))


def announce_progress(step: Step, assignment: Assignment) -> None:
    """Record the `progress` text of the agent that is about to start, unless it is handed back."""
    member = step.member
    target = member.everyone.get(assignment.to)
    if target and target.agent.progress and target is not member.parent:
        content = {"task": assignment.id, "text": target.agent.progress}
        record_event(member, step.runtime, records.PROGRESS, assignment.to, content)


def end_turn(step: Step, text: str) -> Commands:
    """End the step with the text of an `EndTurn`, and answer the calls that still wait."""
    for request in step.transcript.waiting_calls():
        step.transcript.add(NOT_DONE.message(request))
    step.recipient.end_with(text)
    return step.goto(END)
