"""A supervisor takes its members' answers, which it reads from the journal."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...core import END, AIMessage, Effect, End, Record, ToolCall, effects, new_id
from ...tools import NOT_HANDED, NOT_RUN, EndTurn, Outcome
from .. import records
from ..records import Result, read_result
from ..state_keys import READ_ASSIGNMENTS, TOOL_HANDOFFS
from ..team.member import Member
from .after_delegate import Answer, Routing, route
from .context import step_context
from .delegation import delegate, delegate_or_transfer, delegation_id
from .guardrails import call_after
from .step import MODEL_NODE, Commands, Step
from .team_calls import ToolHandoffs, end_turn, explain
from .transfer import answer_transfers

_ENDINGS = {
    End.DONE: "finished",
    End.DECLINED: "ran and failed",
    End.FAILED: "ran and failed",
    End.UNKNOWN: "outcome unknown",
}

RecordsByCall = dict[ToolCall, Record]


async def collect(step: Step, reply: AIMessage, waiting: list[ToolCall]) -> Commands | None:
    """Go on with a reply whose calls wait for members.

    Return the step's commands if that ends the step, or None if the model is to be called.
    """
    step.begin_calls(reply)
    # The journal says what was delegated: a deploy may have removed the member since.
    delegations = _last_records(step, records.DELEGATE, reply, waiting)
    results = _last_records(step, records.RESULT, reply, list(delegations))
    if not _can_go_on(step, delegations, results):
        for request in waiting:
            await _answer_left_call(step, reply, request, results.get(request))
        return None
    if len(results) == len(waiting):
        return await _take_answers(step, reply, results)
    try:
        if commands := await delegate(step, reply, _tool_handoffs(step)):
            return commands  # it is the next task's turn
    except EndTurn as end:
        for request, result in results.items():
            await _answer_left_call(step, reply, request, result)
        return end_turn(step, end.text)
    return await _take_answers(step, reply, results)


def _last_records(
    step: Step, kind: str, reply: AIMessage, requests: list[ToolCall]
) -> RecordsByCall:
    """Return the last entry of one kind for each of these delegations that has one."""
    last = {}
    for request in requests:
        if found := step.runtime.recorded(kind, delegation_id(reply, request)):
            last[request] = found[-1]
    return last


def _can_go_on(step: Step, delegations: RecordsByCall, results: RecordsByCall) -> bool:
    """Return whether all were answered, and in the turn and the task that are still running."""
    if not delegations or delegations.keys() != results.keys():
        return False
    turn_start = step.runtime.graph_calls[0].seq
    if not all(record.seq > turn_start for record in delegations.values()):
        return False
    return step.assignment is None or step.assignment.id in step.state.get(READ_ASSIGNMENTS, ())


def _tool_handoffs(step: Step) -> ToolHandoffs:
    return step.state.get(TOOL_HANDOFFS) or {}


async def _answer_left_call(
    step: Step, reply: AIMessage, request: ToolCall, record: Record | None
) -> None:
    """Tell the model what became of a call in a turn or a task that has been closed since."""
    task_id = delegation_id(reply, request)
    if record:
        result = read_result(record)
        outcome = await _guarded_outcome(step, request, result)
        outcome = _with_tools_run(step, reply, request, result, outcome)
    elif step.runtime.recorded(records.DELEGATE, task_id):
        tools_run = _describe_tools_run(step, task_id)
        outcome = Outcome(
            "unknown", f"The task was interrupted before it had an answer. {tools_run}"
        )
    elif request.id in _tool_handoffs(step):
        outcome = NOT_HANDED
    else:
        outcome = NOT_RUN
    _answer_call(step, request, outcome)


async def _take_answers(step: Step, reply: AIMessage, recorded: RecordsByCall) -> Commands | None:
    """Tell the supervisor what its members answered, and go on as those answers say."""
    results = {request: read_result(record) for request, record in recorded.items()}
    outcomes = {}
    for request, result in results.items():
        outcomes[request] = await _guarded_outcome(step, request, result)
    routing = await _route(step, recorded, outcomes)
    for request, outcome in outcomes.items():
        shown = _with_tools_run(step, reply, request, results[request], outcome)
        _answer_call(step, request, shown, routing.lines.get(request, ""))

    if routing.ending is not None:
        return end_turn(step, routing.ending)
    if routing.taken:
        return await answer_transfers(step, _tool_handoffs(step), routing.taken)
    if len(reply.tool_calls) == 1 and not routing.refused:
        request, result = next(iter(results.items()))
        if outcomes[request].status == "ok" and _forwards(step.member, request, result.agent):
            return await _forward(step, result, outcomes[request].text)
    if commands := await delegate_or_transfer(step, reply, _tool_handoffs(step)):
        return commands
    if step.commands:  # the model's request must follow the writes of `after_delegate`
        return step.goto(MODEL_NODE)
    return None


async def _route(step: Step, recorded: RecordsByCall, outcomes: dict[ToolCall, Outcome]) -> Routing:
    for outcome in outcomes.values():
        if outcome.status == "ended":
            return Routing(ending=outcome.text)
    if step.member.after_delegate is None:
        return Routing()
    answers = []
    for request, record in recorded.items():
        result = read_result(record)  # a copy of its own, with any output that a guardrail hid
        shown = outcomes[request]
        if shown.status != "ok" or result.ended:
            continue
        member = step.member.member_holding(result.agent)
        value = result.text if result.output is None else result.output
        reworded = None if shown.text == result.text else shown.text
        answers.append(Answer(request, member, value, reworded))
    return await route(step, answers)


def _forwards(supervisor: Member, request: ToolCall, answerer: str) -> bool:
    """Return whether an answer goes on unchanged.

    The task may have been passed on, to a member whose answers are not for the user. So both the
    member that was asked and the one that answered must forward.
    """
    tool = supervisor.team_tools.get(request.name)
    if tool is None or supervisor.output:
        return False
    if not supervisor.members[tool.to].agent.forward:
        return False
    for member in supervisor.members.values():
        if any(each.name == answerer for each in member.tree()):
            return bool(member.agent.forward)
    return True


async def _forward(step: Step, result: Result, text: str) -> Commands:
    """Give a member's answer as the supervisor's own, so that it passes the same guardrail."""
    answer = AIMessage(
        text, id=new_id(), name=result.author or result.agent, citations=result.citations
    )
    output: Any = result.output
    guardrail = step.member.guardrails.get("after_model")
    if guardrail is not None:
        changed = await call_after(guardrail, step_context(step), answer)
        changed_text = changed.text if isinstance(changed, AIMessage) else changed
        if changed_text is not None and changed_text != answer.text:
            answer = replace(answer, content=changed_text, citations=())
            output = None
    step.recipient.answer(answer, output)
    return step.goto(END)


async def _guarded_outcome(step: Step, request: ToolCall, result: Result) -> Outcome:
    """Return a member's result as `after_tool` lets the supervisor's model see it.

    If the guardrail changes the text, `result` loses its typed output and its citations, which
    would repeat it.
    """
    if result.failed:
        return Outcome("error", result.text)
    guardrail = step.member.guardrails.get("after_tool")
    if guardrail is None:
        return Outcome("ok", result.text)
    try:
        ctx = step_context(step)
        changed = await call_after(guardrail, ctx, request.name, request.args, result.text)
    except EndTurn as end:
        return Outcome("ended", end.text, ran=True)
    except Exception as error:
        why = explain(step, error)
        return Outcome("error", f"The task was done, but its result is withheld. {why}")
    if changed is not None and changed != result.text:
        result.output = None
        result.citations = ()
        return Outcome("ok", str(changed))
    return Outcome("ok", result.text)


def _with_tools_run(
    step: Step, reply: AIMessage, request: ToolCall, result: Result, outcome: Outcome
) -> Outcome:
    """Add which tools had run, if the member failed or was ended early.

    Such a member has not said what it did, and might be asked to do it again.
    """
    if not (result.failed or result.ended):
        return outcome
    tools_run = _describe_tools_run(step, delegation_id(reply, request))
    return replace(outcome, text=f"{outcome.text} {tools_run}")


def _describe_tools_run(step: Step, task_id: str) -> str:
    """Name a task's calls and how each ended. Their arguments and results stay the member's own."""
    delegated_at = step.runtime.recorded(records.DELEGATE, task_id)[0].seq
    return describe_calls(
        effect
        for effect in effects.all_begun(step.runtime.thread, delegated_at)
        if task_id in (*effect.start.get("origin", ()), *effect.start.get("within", ()))
    )


def describe_calls(begun: Iterable[Effect]) -> str:
    """Name these calls, and how each ended."""
    calls = [f"{effect.name} ({_ENDINGS[effect.end]})" for effect in begun]
    return f"These tools had run: {', '.join(calls)}." if calls else "No tool had run."


def _answer_call(step: Step, request: ToolCall, outcome: Outcome, last_line: str = "") -> None:
    message = outcome.for_model().message(request, step.member.agent.max_result_chars)
    if last_line:  # added after the cut to `max_result_chars`, so that it is never lost
        message = replace(message, content=message.text + last_line)
    step.transcript.add(message)
