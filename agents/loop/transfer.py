"""Transfers: an agent hands its conversation, or its task, to another, and does not wait."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core import (
    END,
    Command,
    HumanMessage,
    Send,
    ToolCall,
    UndeclaredDestinationError,
    call,
    new_id,
)
from ...tools import Outcome, ToolError
from .. import records
from ..handoffs import Assignment, Handoff
from ..team.member import Member
from ..team.team_tools import TeamTool, transfer_tool_name
from . import switches, to_staff
from .catch_up import hidden_count
from .context import step_context
from .nesting import record_event
from .step import Commands, Step
from .team_calls import ToolHandoffs, announce_progress, find_team_tool, guarded_arguments, refuse

if TYPE_CHECKING:
    from .then import Then

LEAVE = "__leave__"
"""The stored name of the node through which a supervisor or a peer leaves its team's graph."""
_HIDDEN_SENDER = "Another agent"


class Transfer(NamedTuple):
    """A transfer that has passed its checks."""

    to: str
    jump: Command[Any]


async def answer_transfers(
    step: Step, tool_handoffs: ToolHandoffs, taken: Transfer | None = None
) -> Commands | None:
    """Answer the calls that still wait, and take the first allowed transfer unless one is `taken`.

    Return the step's commands, or None if control stays with the agent.
    """
    for request in step.transcript.waiting_calls():
        command = tool_handoffs.get(request.id)
        if command:
            tool = _handoff_of_tool(step.member, request, command)
        else:
            tool = find_team_tool(step, request)
        try:
            if taken:
                raise ToolError(f"This transfer was not taken: the one to {taken.to} came first.")
            taken = await _take_call(step, request, tool, command)
        except Exception as error:
            if command and isinstance(error, ToolError):
                error = ToolError(f"The tool ran. {error}")
            refuse(step, request, error)
        else:
            step.transcript.add(Outcome("ok", f"Transferred to {taken.to}.").message(request))
    return step.goto(END, taken.jump) if taken else None


async def _take_call(
    step: Step, request: ToolCall, tool: TeamTool | None, command: Command[Any] | None
) -> Transfer:
    """Take the transfer that a call asks for, itself or by the `command` that its tool returned."""
    if tool:
        return await take(step, tool, request, in_code=command is not None)
    if command:
        await switches.check_jump(step, command)
        for each in step.member.handoffs_of(command):
            if then := _then_of(step, each, request):
                await then.run(None)
        return Transfer("the parent graph", command)
    raise ToolError(await switches.TeamSwitches(step).refusal(request.name))


def _handoff_of_tool(member: Member, request: ToolCall, command: Command[Any]) -> TeamTool | None:
    """Return the handoff that a tool's command means, or None if it is for the graph around."""
    if command.graph and member.is_alone and not member.in_chat:
        return None
    return declared_handoff(member, f"Tool {request.name!r}", command)


def declared_handoff(member: Member, author: str, command: Command[Any]) -> TeamTool:
    """Return the handoff that `author` means by `command`. Raise if the agent declares none."""
    name = command.goto
    if isinstance(name, list | tuple) and len(name) == 1:
        name = name[0]
    if name == END:
        raise UndeclaredDestinationError(
            f"{author} went to END. To end the turn, raise EndTurn(text)."
        )
    tool = member.team_tools.get(transfer_tool_name(name))
    if tool is None:
        raise UndeclaredDestinationError(
            f"{author} hands off to {name!r}, which {member.name!r} does not declare. "
            f"Add to its class:\n    handoffs = (Handoff({name!r}, offered=False),)"
        )
    return tool


async def take(
    step: Step, tool: TeamTool, request: ToolCall, *, in_code: bool, payload: Any = None
) -> Transfer:
    """Check a transfer, run its `then` and record it, or raise `ToolError` if it is not made.

    A model's `request` holds its own payload. For a transfer that is made `in_code`, `request` is
    the call that led to that code, which may give a payload.
    """
    member = step.member
    handoff = tool.handoff
    assert handoff
    then = _then_of(step, tool, request) if handoff.then else None
    # An earlier attempt's `then` may have changed what `when` reads, or have done its work.
    was_allowed = then is not None and await then.has_begun()
    if member.has_switches and not was_allowed:
        check = switches.check_route if in_code else switches.check_call
        await check(step, tool)
    _check_is_free(step, tool)
    if not (member.in_chat or tool.to_staff or tool.to in member.everyone):
        _check_has_graph_around(step, tool)
    reason = None
    if not in_code:
        arguments = await guarded_arguments(step, tool, request)
        reason = str(arguments.reason) or None
        if cls := handoff.payload:  # `arguments` is that class with a reason added
            fields = {name: getattr(arguments, name) for name in cls.model_fields}
            payload = cls.model_construct(**fields)
    when = None if was_allowed else handoff.when
    if when is not None and not await call(when, step_context(step), payload):
        raise ToolError(f"The transfer to {tool.to} is not allowed now: its condition is not met.")
    if tool.to_staff:
        if then:
            await then.run(payload)
        return Transfer(tool.to, to_staff.transfer(step, tool.to, reason))
    why = step.budgets.reserve(step.runtime, "handoffs", (member.name, tool.to))
    if why and not was_allowed:
        raise ToolError(f"The transfer was not made. {why}")
    if then:
        await _run_or_release(step, then, payload, None if why else (member.name, tool.to))

    assignment = _passed_on(step, handoff, reason, payload)
    content = {"from": member.name, "reason": reason, "asker": assignment.asker}
    record_event(member, step.runtime, records.TRANSFER, tool.to, content)
    announce_progress(step, assignment)
    return Transfer(tool.to, _jump(step, assignment))


def _then_of(step: Step, tool: TeamTool, request: ToolCall) -> Then | None:
    if not (tool.handoff and tool.handoff.then):
        return None
    from .then import Then  # most teams have none

    return Then(step, tool, request)


async def _run_or_release(
    step: Step, then: Then, payload: Any, counted: tuple[str, str] | None
) -> None:
    """Run a `then`. If it refuses or pauses, the limits no longer count its transfer."""
    try:
        await then.run(payload)
    except BaseException:
        if counted:
            step.budgets.release(counted)
        raise


def give_back(step: Step, reason: str) -> Command[Any]:
    """Record that an agent which is not enabled leaves its place to the one above, and go there.

    No rule or limit can refuse this, since the agent cannot stay.
    """
    member = step.member
    to = (member.parent or member.top).name
    assignment = replace(_passed_on(step, Handoff(to), reason, None), sender=_HIDDEN_SENDER)
    public = step.transcript.public
    if public and isinstance(public[-1], HumanMessage):  # no model has put it in the reason
        assignment = replace(assignment, after=len(public) - 1)
    content = {"from": member.name, "reason": reason, "asker": None, "disabled": True}
    record_event(member, step.runtime, records.TRANSFER, to, content)
    return _jump(step, assignment)


def _check_is_free(step: Step, tool: TeamTool) -> None:
    """Raise `ToolError` if whoever waits for the agent's answer rules this transfer out."""
    parent = step.member.parent
    if tool.to_staff:
        to_staff.check_may_transfer(step, tool.to)
    elif step.recipient.is_parent and parent and tool.to == parent.name:
        raise ToolError(f"{tool.to} waits for your answer. Answer, and do not transfer.")


def _check_has_graph_around(step: Step, tool: TeamTool) -> None:
    """Fail the run, before any `then`, if a transfer would leave a graph that runs alone."""
    *_, outermost = step.runtime.lineage()
    tops = [each for each in step.runtime.graph_calls if each.tags.get("top")]
    if tops[-1] is outermost.frame:
        error = UndeclaredDestinationError(
            f"Agent {step.member.name!r} hands off to {tool.to!r}, but its graph has no parent. "
            "Run it as a node of a graph that has that one, or pass peers=True to include it."
        )
        error.fatal = True
        raise error


def _passed_on(step: Step, handoff: Handoff, reason: str | None, payload: Any) -> Assignment:
    """Return the target's assignment. It keeps the agent's own task, and who waits for that."""
    own = step.assignment or Assignment("", step.member.name)
    keeps_input = payload is None and own.task
    return replace(
        own,
        id=new_id(),
        to=handoff.to,
        part_of=own.delegation_ids,
        reason=reason,
        sender=step.member.name,
        input=own.input if keeps_input else payload,
        sees=handoff.sees,
        history=(),
        onward=None,
        after=len(step.transcript.public),
    )


def _jump(step: Step, assignment: Assignment) -> Command[Any]:
    """Return the command that starts the target, with its assignment."""
    member = step.member
    if assignment.to in member.members:
        return _jump_to_member(step, assignment)
    if member.parent is None:
        return _jump_to_peer(step, assignment)
    if assignment.to == member.parent.name:  # it has its task already
        assignment = replace(assignment, task=None)

    update = {member.assignment_key: assignment}
    jump: Command[Any]
    if step.recipient.is_parent:  # other tasks may be under way, so this one travels alone
        jump = Command(graph=Command.PARENT, goto=Send(assignment.to, update))
    else:
        jump = Command(graph=Command.PARENT, goto=assignment.to, update=update)
    if member.members:
        return Command(graph=Command.PARENT, goto=Send(LEAVE, {"command": jump}))
    return jump


def _jump_to_peer(step: Step, assignment: Assignment) -> Command[Any]:
    """Return the jump of an agent with no supervisor: to a peer, or to a node around its team."""
    member = step.member
    jump: Command[Any] = Command(graph=Command.PARENT, goto=assignment.to)
    if member.is_alone:
        return jump
    if assignment.to in member.peers:
        return replace(jump, update={member.assignment_key: assignment})
    return Command(graph=Command.PARENT, goto=Send(LEAVE, {"command": jump}))


def _jump_to_member(step: Step, assignment: Assignment) -> Command[Any]:
    under = step.assignment.id if step.assignment else None
    assignment = replace(assignment, under=under, hidden_count=hidden_count(step))
    update = {step.member.members_assignment_key: assignment}
    return Command(graph=Command.PARENT, goto=assignment.to, update=update)
