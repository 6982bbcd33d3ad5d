"""Moving control: delegating and transferring."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ...core import (
    END,
    AIMessage,
    Command,
    Send,
    ToolCall,
    UndeclaredDestinationError,
    call,
    is_fatal,
    new_id,
)
from ...tools import NOT_DONE, EndTurn, Outcome, ToolError, parse_model
from .. import transcript
from ..handoffs import Assignment
from ..state_keys import assignment_key
from ..team.member import Move
from .step import Work

LEAVE = "__leave__"

Commands = list[Command[Any]]
Handed = Mapping[str, Command[Any]]
"""The commands with which tools asked to hand off, by call id."""


class Taken(NamedTuple):
    """A transfer that has passed its checks."""

    to: str
    jump: Command[Any]


def find(work: Work, request: ToolCall) -> Move | None:
    """Return the move that a call means, if it was offered."""
    move = work.member.moves.get(request.name)
    is_usual = move and work.member.offers(move, work.asked_by_parent)
    return move if is_usual and work.was_offered(request.name) else None


def only_delegates(work: Work, reply: AIMessage) -> bool:
    return all((move := find(work, each)) and not move.handoff for each in reply.tool_calls)


def ticket(reply: AIMessage, request: ToolCall) -> str:
    """A delegation's id. It rests on our id for the reply, since providers reuse theirs."""
    return f"{reply.id}.{reply.tool_calls.index(request)}"


def end_turn(work: Work, text: str) -> Commands:
    for request in transcript.unanswered(work.traffic)[1]:
        work.add(NOT_DONE.message(request))
    return work.say(text)


async def make(work: Work, reply: AIMessage, handed: Handed) -> Commands | None:
    """Make the moves that the reply still waits for. None if control stays with the agent."""
    if not transcript.unanswered(work.traffic)[1]:
        return None
    try:
        return await delegate(work, reply, handed) or await transfer(work, handed)
    except EndTurn as end:
        return end_turn(work, end.text)


async def delegate(work: Work, reply: AIMessage, handed: Handed) -> Commands | None:
    """Send the reply's tasks whose turn has come. None if there are none."""
    sends = await _sends(work, reply)
    if not sends:
        return None
    if handed or work.state.get("handed"):
        work.update["handed"] = dict(handed)
    return work.goto(END, Command(graph=Command.PARENT, goto=[*sends, work.member.name]))


def explain(work: Work, error: Exception) -> str:
    """What a model may be told of an error in the user's code."""
    if is_fatal(error) or isinstance(error, EndTurn):
        raise error
    if isinstance(error, ToolError):
        return str(error)
    work.runtime.log_failure(error)
    return f"The call failed with {type(error).__name__}."


def _refuse(work: Work, request: ToolCall, error: Exception) -> None:
    text = explain(work, error)
    work.runtime.record("refusal", {"request": request, "text": text}, name=work.member.name)
    work.add(Outcome("refused", text).message(request))


async def _arguments(work: Work, move: Move, request: ToolCall) -> Any:
    parsed = parse_model(move.arguments, request.arguments)
    if "before_tool" in work.member.guards:
        changed = await work.before_tool(work.context(work.runtime), request.name, dict(parsed))
        if changed is not None:
            parsed = move.arguments.model_validate(changed, by_name=True)
    return parsed


async def _sends(work: Work, reply: AIMessage) -> list[Send]:
    """Of the tasks that may write `Shared`, only one is sent at a time."""
    member, sends = work.member, []
    has_writer = False
    for request in transcript.unanswered(work.traffic)[1]:
        move = find(work, request)
        if not move or move.handoff or work.runtime.recorded("delegate", ticket(reply, request)):
            continue
        if has_writer and member.members[move.to].may_write:
            continue
        try:
            given = await _arguments(work, move, request)
        except Exception as error:
            _refuse(work, request, error)
            continue
        id, typed = ticket(reply, request), member.members[move.to].agent.input
        task = given.model_dump_json() if typed else given.task or "(The task was left empty.)"
        tickets = (*work.tickets, id)
        brief = Assignment(
            id,
            move.to,
            task,
            input=given if typed else None,
            asker=member.name,
            tickets=tickets,
            floor=work.floor(),
        )
        work.note("delegate", move.to, {"from": member.name, "task": task}, key=id)
        _announce(work, brief)
        has_writer = has_writer or member.members[move.to].may_write
        sends.append(Send(move.to, {assignment_key(member.level + 1): brief}))
    return sends


def _announce(work: Work, brief: Assignment) -> None:
    target = work.member.everyone.get(brief.to)
    if target and target.agent.progress and target is not work.member.parent:
        work.note("progress", brief.to, {"task": brief.id, "text": target.agent.progress})


async def transfer(work: Work, handed: Handed, taken: Taken | None = None) -> Commands | None:
    """Answer the reply's transfers. Take the first that is allowed, unless one is `taken`."""
    for request in transcript.unanswered(work.traffic)[1]:
        command = handed.get(request.id)
        move = _of_tool(work, request, command) if command else find(work, request)
        try:
            if taken:
                raise ToolError(f"This transfer was not taken: the one to {taken.to} came first.")
            if move:
                taken = await take(work, move, None if command else request)
            elif command:
                taken = Taken("the parent graph", command)
            else:
                raise ToolError(f"There is no tool {request.name!r}. The tools are {work.names()}.")
        except Exception as error:
            if command and isinstance(error, ToolError):
                error = ToolError(f"The tool ran. {error}")
            _refuse(work, request, error)
        else:
            work.add(Outcome("ok", f"Transferred to {taken.to}.").message(request))
    return work.goto(END, taken.jump) if taken else None


def _of_tool(work: Work, request: ToolCall, command: Command[Any]) -> Move | None:
    """The handoff that a tool's command means. None leaves it to the graph around a lone agent."""
    member = work.member
    if member.mode != "chat" and not member.parent and not member.members and command.graph:
        return None
    return declared(work, f"Tool {request.name!r}", command)


def declared(work: Work, author: str, command: Command[Any]) -> Move:
    """Return the handoff that `author` means by `command`. Raise if the agent declares none."""
    member, goto = work.member, command.goto
    name = goto[0] if isinstance(goto, list | tuple) and len(goto) == 1 else goto
    move = member.moves.get(f"transfer_to_{name}")
    if name == END:
        raise UndeclaredDestinationError(
            f"{author} went to END. To end the turn, raise EndTurn(text)."
        )
    if move is None:
        raise UndeclaredDestinationError(
            f"{author} hands off to {name!r}, which {member.name!r} does not declare. "
            f"Add to its class:\n    handoffs = (Handoff({name!r}, offered=False),)"
        )
    return move


async def take(work: Work, move: Move, request: ToolCall | None, payload: Any = None) -> Taken:
    """Check a transfer and record it. A model's `request` holds its own payload."""
    member, handoff = work.member, move.handoff
    assert handoff
    if work.asked_by_parent and member.parent and move.to == member.parent.name:
        raise ToolError(f"{move.to} waits for your answer. Answer, and do not transfer.")
    reason = None
    if request:
        given = await _arguments(work, move, request)
        reason = str(given.reason) or None
        if cls := handoff.payload:  # `given` is that class with a reason added
            payload = cls.model_construct(
                **{name: getattr(given, name) for name in cls.model_fields}
            )
    if handoff.when and not await call(handoff.when, work.context(work.runtime), payload):
        raise ToolError(f"The transfer to {move.to} is not allowed now: its condition is not met.")
    if why := work.budgets.reserve("handoffs", (member.name, move.to)):
        raise ToolError(f"The transfer was not made. {why}")
    held = work.brief or Assignment("", member.name)
    brief = replace(
        held,
        id=new_id(),
        to=move.to,
        reason=reason,
        sender=member.name,
        input=held.input if payload is None and held.task else payload,
        sees=handoff.sees,
        traffic=(),
        after=len(work.public),
    )
    work.note("transfer", move.to, {"from": member.name, "reason": reason, "asker": work.asker})
    _announce(work, brief)
    return Taken(move.to, _jump(work, brief))


def _jump(work: Work, brief: Assignment) -> Command[Any]:
    member = work.member
    if brief.to in member.members:
        brief = replace(brief, under=work.brief.id if work.brief else None, floor=work.floor())
        return Command(
            graph=Command.PARENT, goto=brief.to, update={assignment_key(member.level + 1): brief}
        )
    if member.parent is None:
        return Command(graph=Command.PARENT, goto=brief.to)
    if brief.to == member.parent.name:  # it has its task already
        brief = replace(brief, task=None)
    passed = {assignment_key(member.level): brief}
    jump: Command[Any] = (
        Command(graph=Command.PARENT, goto=Send(brief.to, passed))
        if work.asked_by_parent  # other tasks may be under way, so this one travels alone
        else Command(graph=Command.PARENT, goto=brief.to, update=passed)
    )
    if member.members:
        return Command(graph=Command.PARENT, goto=Send(LEAVE, {"command": jump}))
    return jump
