"""A supervisor takes its members' answers, which it reads from the journal."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...core import AIMessage, Command, End, Record, ToolCall, effects, new_id
from ...tools import NOT_HANDED, NOT_RUN, EndTurn, Outcome
from ..team.member import Member
from . import transfer
from .after_delegate import Answer, Routing, route
from .step import Work, call_after

_FATES = {
    End.DONE: "finished",
    End.DECLINED: "ran and failed",
    End.FAILED: "ran and failed",
    End.UNKNOWN: "outcome unknown",
}


async def go_on(work: Work, reply: AIMessage, waiting: list[ToolCall]) -> list[Command[Any]] | None:
    """Go on with a reply that waits for members. Return the step's commands if that ends it."""
    runtime = work.runtime
    work.take_up(reply)
    # The journal says what was delegated: a deploy may have removed the member since.
    asked = _recorded(work, "delegate", reply, waiting)
    results = _recorded(work, "result", reply, list(asked))
    in_this_turn = all(record.seq > runtime.calls[0].seq for record in asked.values())
    in_this_task = work.brief is None or work.brief.id in work.state.get("briefed", ())
    if not (asked and asked.keys() == results.keys() and in_this_turn and in_this_task):
        for request in waiting:
            _tell(work, request, await _as_left(work, reply, request, results.get(request)))
        return None
    try:
        if moved := await transfer.delegate(work, reply, work.state.get("handed") or {}):
            return moved  # it is the next one's turn
    except EndTurn as end:
        for request, result in results.items():
            _tell(work, request, await _as_left(work, reply, request, result))
        return transfer.end_turn(work, end.text)
    return await _take_answers(work, reply, results)


def _recorded(
    work: Work, kind: str, reply: AIMessage, requests: list[ToolCall]
) -> dict[ToolCall, Record]:
    """Return the last entry of one kind for each of these delegations that has one."""
    found = {each: work.runtime.recorded(kind, transfer.ticket(reply, each)) for each in requests}
    return {request: records[-1] for request, records in found.items() if records}


async def _as_left(
    work: Work, reply: AIMessage, request: ToolCall, result: Record | None
) -> Outcome:
    """Return what became of a move in a turn or a task that has been closed since."""
    ticket = transfer.ticket(reply, request)
    if result:
        content = result.content
        outcome = await _delegated(work, request, content)
        return _with_effects(work, reply, request, content, outcome)
    if work.runtime.recorded("delegate", ticket):
        ran = _tools_run(work, ticket)
        return Outcome("unknown", f"The task was interrupted before it had an answer. {ran}")
    return NOT_HANDED if request.id in (work.state.get("handed") or {}) else NOT_RUN


async def _take_answers(
    work: Work, reply: AIMessage, records: dict[ToolCall, Record]
) -> list[Command[Any]] | None:
    """Tell the supervisor what its members answered, and move on as those answers say."""
    results = {request: record.content for request, record in records.items()}
    outcomes = {request: await _delegated(work, request, results[request]) for request in records}
    routing = await _route(work, records, outcomes)
    for request, outcome in outcomes.items():
        told = _with_effects(work, reply, request, results[request], outcome)
        _tell(work, request, told, routing.lines.get(request, ""))

    handed = work.state.get("handed") or {}
    if routing.ending is not None:
        return transfer.end_turn(work, routing.ending)
    if routing.taken:
        return await transfer.transfer(work, handed, routing.taken)
    request, record = next(iter(records.items()))
    alone = len(reply.tool_calls) == 1 and outcomes[request].status == "ok"
    move = work.member.moves.get(request.name)
    if alone and move and not routing.refused and _forwards(work.member, move.to, record.name):
        author = results[request].get("author", record.name)
        answer = AIMessage(outcomes[request].text, id=new_id(), name=author)
        return await _forward(work, answer, results[request].get("output"))
    if moved := await transfer.make(work, reply, handed):
        return moved
    return work.goto("model") if work.commands else None  # the model's request follows the writes


async def _route(
    work: Work, records: dict[ToolCall, Record], outcomes: dict[ToolCall, Outcome]
) -> Routing:
    for outcome in outcomes.values():
        if outcome.status == "ended":
            return Routing(ending=outcome.text)
    if not work.member.router:
        return Routing()
    answers = []
    for request, record in records.items():
        result = record.content
        shown = outcomes[request]
        if shown.status == "ok" and "ended" not in result:
            holding = work.member.member_holding(record.name)
            reworded = None if shown.text == result["text"] else shown.text
            answers.append(Answer(request, holding, result.get("output", result["text"]), reworded))
    return await route(work, answers)


def _forwards(member: Member, asked: str, holder: str) -> bool:
    """A task may have been passed on, to a member whose answers are not for the user."""
    members = member.members
    last = (each for each in members.values() if holder in [s.name for s in each.tree()])
    return not member.output and all(each.agent.forward for each in (members[asked], *last))


def _with_effects(
    work: Work, reply: AIMessage, request: ToolCall, result: dict[str, Any], outcome: Outcome
) -> Outcome:
    """A member that failed or was stopped has not said what it did, and might be asked again."""
    if "failed" not in result and "ended" not in result:
        return outcome
    return replace(
        outcome, text=f"{outcome.text} {_tools_run(work, transfer.ticket(reply, request))}"
    )


def _tell(work: Work, request: ToolCall, outcome: Outcome, ending: str = "") -> None:
    message = outcome.for_model().message(request, work.member.agent.max_result_chars)
    work.add(replace(message, content=message.text + ending) if ending else message)


async def _forward(work: Work, answer: AIMessage, output: Any) -> list[Command[Any]]:
    """A forwarded answer is said in the supervisor's stead, so it passes the same guardrail."""
    if guard := work.member.guards.get("after_model"):
        changed = await call_after(guard, work.context(work.runtime), answer)
        text = changed.text if isinstance(changed, AIMessage) else changed
        if text is not None and text != answer.text:
            answer, output = replace(answer, content=text), None
    return work.answer(answer, output)


async def _delegated(work: Work, request: ToolCall, result: dict[str, Any]) -> Outcome:
    if "failed" in result:
        return Outcome("error", result["text"])
    if guard := work.member.guards.get("after_tool"):
        try:
            changed = await call_after(
                guard, work.context(work.runtime), request.name, request.args, result["text"]
            )
        except EndTurn as end:
            return Outcome("ended", end.text, ran=True)
        except Exception as error:
            why = transfer.explain(work, error)
            return Outcome("error", f"The task was done, but its result is withheld. {why}")
        if changed is not None and changed != result["text"]:
            result.pop("output", None)
            return Outcome("ok", str(changed))
    return Outcome("ok", result["text"])


def _tools_run(work: Work, ticket: str) -> str:
    """Names and fates only: a member's arguments and results stay its own."""
    after = work.runtime.recorded("delegate", ticket)[0].seq
    fates = [
        f"{each.name} ({_FATES[each.end]})"
        for each in effects.all_begun(work.runtime.thread, after)
        if ticket in (*each.start.get("origin", ()), *each.start.get("within", ()))
    ]
    return f"These tools had run: {', '.join(fates)}." if fates else "No tool had run."
