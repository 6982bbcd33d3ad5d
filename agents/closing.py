"""Answering the calls that an agent left open: its delegations, or whatever a closed turn cut off.

The answers come from the journal, so one path serves a return, a cancel, a failure and a crash.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..core import AIMessage, Command, Record, ToolCall, new_id
from ..tools import NOT_RUN, EndTurn, Outcome, outcome_of
from . import moves, transcript
from .routing import Answer, Routing, route
from .seats import Seat
from .work import Work, call_after

_STATES = {"ok": "finished", "error": "ran and failed", "ended": "finished"}


async def close(work: Work, reply: AIMessage, waiting: list[ToolCall]) -> list[Command[Any]] | None:
    """Give each call its result. Return the step's commands if that ends the step."""
    runtime = work.runtime
    # The journal says what was delegated: a deploy may have removed the member since.
    asked = [each for each in waiting if runtime.recorded("delegate", moves.ticket(reply, each))]
    results = {each.id: runtime.recorded("result", moves.ticket(reply, each)) for each in asked}
    mark = transcript.last_mark(work.traffic)
    same_turn = (
        bool(asked) and all(results.values()) and len(work.public) == (mark.count if mark else 0)
    )
    same_task = work.brief is None or work.brief.id in work.state.get("briefed", ())
    if not (same_turn and same_task):
        await _close_cut_off(work, reply, waiting, results)
        return None
    return await _take_answers(work, reply, {each: results[each.id][-1] for each in asked})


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
        return moves.end_turn(work, routing.ending)
    if routing.taken:
        return await moves.transfer(work, handed, routing.taken)
    request, record = next(iter(records.items()))
    alone = len(reply.tool_calls) == 1 and outcomes[request].status == "ok"
    move = work.seat.moves.get(request.name)
    if alone and move and not routing.refused and _forwards(work.seat, move.to, record.name):
        author = results[request].get("author", record.name)
        answer = AIMessage(outcomes[request].text, id=new_id(), name=author)
        return await _forward(work, answer, results[request].get("output"))
    if moved := await moves.make(work, reply, handed):
        return moved
    return work.goto("model") if work.commands else None  # the model's request follows the writes


async def _route(
    work: Work, records: dict[ToolCall, Record], outcomes: dict[ToolCall, Outcome]
) -> Routing:
    for outcome in outcomes.values():
        if outcome.status == "ended":
            return Routing(ending=outcome.text)
    if not work.seat.router:
        return Routing()
    answers = []
    for request, record in records.items():
        result = record.content
        shown = outcomes[request]
        if shown.status == "ok" and "ended" not in result:
            member = work.seat.member_holding(record.name)
            reworded = None if shown.text == result["text"] else shown.text
            answers.append(Answer(request, member, result.get("output", result["text"]), reworded))
    return await route(work, answers)


def _forwards(seat: Seat, asked: str, holder: str) -> bool:
    """A task may have been passed on, to a member whose answers are not for the user."""
    members = seat.members
    last = (each for each in members.values() if holder in [s.name for s in each.tree()])
    return not seat.output and all(each.agent.forward for each in (members[asked], *last))


def _with_effects(
    work: Work, reply: AIMessage, request: ToolCall, result: dict[str, Any], outcome: Outcome
) -> Outcome:
    """A member that failed or was stopped has not said what it did, and might be asked again."""
    if "failed" not in result and "ended" not in result:
        return outcome
    return replace(outcome, text=f"{outcome.text} {_tools_run(work, moves.ticket(reply, request))}")


def _tell(work: Work, request: ToolCall, outcome: Outcome, ending: str = "") -> None:
    message = outcome.for_model().message(request, work.seat.agent.max_result_chars)
    work.add(replace(message, content=message.text + ending) if ending else message)


async def _forward(work: Work, answer: AIMessage, output: Any) -> list[Command[Any]]:
    """A forwarded answer is said in the supervisor's stead, so it passes the same guardrail."""
    if guard := work.seat.guards.get("after_model"):
        changed = await call_after(guard, work.context(work.runtime), answer)
        text = changed.text if isinstance(changed, AIMessage) else changed
        if text is not None and text != answer.text:
            answer, output = replace(answer, content=text), None
    return work.answer(answer, output)


async def _delegated(work: Work, request: ToolCall, result: dict[str, Any]) -> Outcome:
    if "failed" in result:
        return Outcome("error", result["text"])
    if guard := work.seat.guards.get("after_tool"):
        try:
            changed = await call_after(
                guard, work.context(work.runtime), request.name, request.args, result["text"]
            )
        except EndTurn as end:
            return Outcome("ended", end.text, ran=True)
        except Exception as error:
            why = moves.explain(work, error)
            return Outcome("error", f"The task was done, but its result is withheld. {why}")
        if changed is not None and changed != result["text"]:
            result.pop("output", None)
            return Outcome("ok", str(changed))
    return Outcome("ok", result["text"])


async def _close_cut_off(
    work: Work, reply: AIMessage, waiting: list[ToolCall], results: dict[str, list[Record]]
) -> None:
    work.host_calls(reply)
    own = begun(work, reply)
    for request in waiting:
        if found := results.get(request.id):
            outcome = await _delegated(work, request, result := found[-1].content)
            outcome = _with_effects(work, reply, request, result, outcome)
        elif request.id in results:
            ran = _tools_run(work, moves.ticket(reply, request))
            outcome = Outcome("unknown", f"The task was interrupted before it had an answer. {ran}")
        elif request.id in own:
            outcome = own[request.id]
        else:
            outcome = NOT_RUN
        _tell(work, request, outcome)


def begun(work: Work, reply: AIMessage) -> dict[str, Outcome]:
    """What has become of each of the reply's own tool calls that began, by its id."""
    return {
        content["call"]: outcome_of(work.runtime, start)
        for start, content in _starts(work, reply.id)
        if content["origin"][-1] == reply.id
    }


def _starts(work: Work, origin: str | None) -> list[tuple[Record, dict[str, Any]]]:
    """The tool calls that began under a reply or a delegation."""
    made = work.runtime.recorded("model_call", (origin or "").partition(".")[0])
    starts = [
        start
        for start in work.runtime.recorded("tool_start")
        if not made or start.seq > made[0].seq
    ]
    return [(start, content) for start in starts if origin in (content := start.content)["origin"]]


def _tools_run(work: Work, ticket: str) -> str:
    """Names and fates only: a member's arguments and results stay its own."""
    asked = work.runtime.recorded("delegate", ticket)
    found = [start for start, _ in _starts(work, ticket)]
    found += work.runtime.effects_within(ticket, asked[0].seq if asked else 0)  # a graph's
    starts = {start.key: start for start in found}
    fates = [f"{start.name} ({_fate(work, start)})" for start in starts.values()]
    return f"These tools had run: {', '.join(fates)}." if fates else "No tool had run."


def _fate(work: Work, start: Record) -> str:
    if start.kind == "tool_start":
        return _STATES.get(outcome_of(work.runtime, start).status, "outcome unknown")
    ends = [end for end in work.runtime.recorded("once", start.key) if end.seq > start.seq]
    if not ends:
        return "outcome unknown"
    return _STATES["error" if "raised" in ends[-1].content else "ok"]
