"""A turn's tool calls, and how each had ended when a reply was recorded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from ...core import Codec, Effect, Record, Stage, ThreadReader, ToolCall
from ...tools import TOOL, outcome_of, take_answer
from .. import records
from ..team.member import Member

CallStatus = Literal["done", "declined", "failed", "unknown", "rejected", "refused", "waiting"]


@dataclass(frozen=True, slots=True)
class TurnCall:
    """One of a turn's tool calls. It is private, so do not show it to a customer.

    Attributes:
        id: The model's id for the call.
        tool: The name of the tool.
        agent: The name of the agent that made the call. None under a `ToolNode`.
        arguments: What it ran with, as JSON data. For a call that never began, what the model sent,
            or nothing if that was no JSON object.
        result: The whole text of its result, or of why it has none. None if it has no answer yet,
            or the turn moved on without trying it.
        status: A call that began is `"done"` if it returned, `"declined"` if it raised `ToolError`,
            `"failed"` if it raised anything else, and `"unknown"` if it was cut off or lost its
            answer. One that never began is `"rejected"` if an approver said no or time ran out, and
            `"refused"` for any other reason, such as a check, a guardrail or a limit. One that a
            paused turn has yet to finish is `"waiting"`.
    """

    id: str
    tool: str
    agent: str | None
    arguments: dict[str, Any]
    result: str | None
    status: CallStatus


class _Asked(NamedTuple):
    """A call that a model asked for, and the entry of that model call."""

    request: ToolCall
    model_call: Record
    reply_id: str


class _Between(ThreadReader):
    """A thread's records between two entries. Classes that are gone are read as plain data."""

    def __init__(self, thread: ThreadReader, start: int, end: int) -> None:
        super().__init__(thread.id, thread.view, thread.lenient_codec)
        self._start = start
        self._end = end

    def recorded(
        self,
        kind: str,
        key: str | None = None,
        *,
        after: float = 0,
        name: str | None = None,
        codec: Codec | None = None,
    ) -> list[Record]:
        """Return the records of one kind that lie between the two, oldest first."""
        notes = self.view.records.latest(kind, key, max(after, self._start), name, self._end)
        return [self._record(note, codec) for note in notes][::-1]


def calls_in_turn(
    thread: ThreadReader, top: Member, turn_seq: int, reply_seq: int, is_paused: bool
) -> tuple[TurnCall, ...]:
    """Return the calls between a turn's message and one of its replies, as they were asked for."""
    thread = _Between(thread, turn_seq, reply_seq)
    tried = _tried(thread)
    asked = list(_asked(thread, top))
    unfinished = _unfinished_replies(thread, asked) if is_paused else set()

    placed: list[tuple[int, TurnCall]] = []
    for request, model_call, reply_id in asked:
        is_waiting = reply_id in unfinished
        if effects := tried.get((reply_id, request.id)):
            call = _from_entries(effects.pop(), is_waiting)
        elif _is_for_team(top, model_call.name, request):
            continue
        else:
            status: CallStatus = "waiting" if is_waiting else "refused"
            call = TurnCall(request.id, request.name, model_call.name, _sent(request), None, status)
        placed.append((model_call.seq, call))

    for effects in tried.values():  # those that are left were made in a graph, or inside a tool
        placed += [(_first_entry(each).seq, _from_entries(each, is_paused)) for each in effects]
    return tuple(call for _, call in sorted(placed, key=lambda pair: pair[0]))


def calls_in_thread(thread: ThreadReader, top: Member) -> tuple[TurnCall, ...]:
    """Return the calls of all a thread's turns, whether or not they came to a reply."""
    with thread.lock:
        end = thread.seq + 1
        starts = [turn.seq for turn in thread.recorded(records.MESSAGE)]
        calls: list[TurnCall] = []
        for start, before in pairwise([*starts, end]):
            is_paused = before == end and bool(thread.pending())
            calls += calls_in_turn(thread, top, start, before, is_paused)
        return tuple(calls)


def _tried(thread: ThreadReader) -> dict[tuple[str | None, str], list[Effect]]:
    """Return the calls that began or were turned down, by the ids of their reply and their own."""
    entries = thread.recorded(TOOL.start) + thread.recorded(TOOL.end)
    tried: dict[tuple[str | None, str], list[Effect]] = {}
    for key in dict.fromkeys(entry.key or "" for entry in entries):
        effect = Effect(thread, TOOL, key)
        entry = _first_entry(effect)
        origin = entry.get("origin")
        call_id = entry.get("call") if effect.starts else entry.part("request").id
        tried.setdefault((origin[-1] if origin else None, call_id), []).append(effect)
    return tried


def _asked(thread: ThreadReader, top: Member) -> Iterator[_Asked]:
    """Yield the calls in the replies of the team's models, as `after_model` left them."""
    for model_call in thread.recorded(records.MODEL_CALL):
        if not (model_call.has("message") and model_call.path and top.at(model_call.path)):
            continue
        reply = model_call.part("message")
        revised = thread.recorded(records.REVISED, reply.id)
        for request in revised[-1].part("calls") if revised else reply.tool_calls:
            yield _Asked(request, model_call, reply.id)


def _unfinished_replies(thread: ThreadReader, asked: list[_Asked]) -> set[str]:
    """Return the id of each agent's last reply with calls, unless it has answered since."""
    latest = {each.model_call.path: each for each in asked}
    answered = {result.path: result.seq for result in thread.recorded(records.RESULT)}
    return {
        each.reply_id
        for path, each in latest.items()
        if each.model_call.seq > answered.get(path, 0)
    }


def _is_for_team(top: Member, agent: str, request: ToolCall) -> bool:
    member = top.everyone.get(agent)
    return member is not None and request.name in member.team_tools


def _first_entry(effect: Effect) -> Record:
    entry = effect.starts[0] if effect.starts else effect.ending
    assert entry
    return entry


def _from_entries(effect: Effect, may_go_on: bool) -> TurnCall:
    """Describe a call that has a start or an end. If it `may_go_on`, a pause has not ended it."""
    outcome = outcome_of(effect)
    agent = _first_entry(effect).get("agent")
    if not effect.starts:
        request = _first_entry(effect).part("request")
        status: CallStatus = "rejected" if outcome.status == "rejected" else "refused"
        text = outcome.for_model().text
        return TurnCall(request.id, request.name, agent, _sent(request), text, status)

    request = ToolCall(effect.start.part("call"), effect.name)
    arguments = effect.start.get("arguments", {})
    if may_go_on and effect.stage is Stage.PAUSED:
        return TurnCall(request.id, request.name, agent, arguments, None, "waiting")
    text = take_answer(request, outcome).for_model().text
    return TurnCall(request.id, request.name, agent, arguments, text, effect.end.value)


def _sent(request: ToolCall) -> dict[str, Any]:
    """Return the arguments that a model sent, or none if they are no JSON object."""
    try:
        arguments = request.args
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}
