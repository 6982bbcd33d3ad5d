"""An agent's model node: bring the transcript up to date, call the model, and act on its reply."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from ...core import END, AIMessage, HumanMessage, ToolCall, current_runtime, is_fatal, new_id
from ...tools import EndTurn
from ..limits import LimitError
from ..models import MalformedReplyError
from ..team.member import Member
from . import delegation_results, late_results, model_call
from .catch_up import catch_up, hear_staff
from .delegation import delegate_or_transfer, only_delegates
from .graph_agent import ask_graph
from .stand_down import stand_down
from .step import MODEL_NODE, TOOL_NODE, Commands, Step
from .switches import TeamSwitches
from .typed_answers import AGAIN, OutputError, how_to_mend, read_answer
from .window import RETRY


async def model_node(member: Member, state: Mapping[str, Any]) -> Commands:
    """Take any answers that members have given, then ask the agent's model what to do next."""
    step = Step(member, state, current_runtime())
    return await think(step, *step.transcript.unanswered())


async def think(step: Step, reply: AIMessage | None, waiting: list[ToolCall]) -> Commands:
    """Do the model node's work in this step. `waiting` are the calls of `reply` with no result."""
    switches = TeamSwitches(step) if step.member.has_switches else None
    try:
        if switches and not await switches.agent_is_on(step.member):
            return stand_down(step)
        if reply and waiting and (done := await delegation_results.collect(step, reply, waiting)):
            return done
        must_screen = not step.member.in_chat and "before_turn" in step.member.guardrails
        if must_screen and (done := await _screen_latest(step)):
            return done
        catch_up(step, late_results.take_in(step))
        if step.member.is_graph:
            return await ask_graph(step)
        if step.transcript.unheard:  # a graph is not told, since it resumes on its old input
            hear_staff(step)
        return await _ask_model(step, switches)
    except EndTurn as end:
        step.recipient.end_with(end.text)
        return step.goto(END)
    except LimitError as error:
        step.recipient.stop(error)
        return step.goto(END)
    except Exception as error:
        if not step.recipient.takes_failures or is_fatal(error):
            raise
        return step.fail(error)


async def _screen_latest(step: Step) -> Commands | None:
    from .graph_turns import screen_latest  # most agents have no such guard

    return await screen_latest(step)


async def _ask_model(step: Step, switches: TeamSwitches | None) -> Commands:
    if switches:
        step.hidden = await switches.hidden()
        step.hidden_hosted = await switches.hidden_hosted()
    try:
        reply, streamed = await model_call.complete(step)
    except MalformedReplyError as error:
        return _ask_again(step, f"None of its calls ran. The server said: {error.complaint!r}")
    if not reply.tool_calls:
        return _answer(step, reply, streamed)

    step.begin_calls(reply)
    step.recipient.keep_calls(reply, streamed)
    if "before_tool" in step.member.guardrails or not only_delegates(step, reply):
        return step.goto(TOOL_NODE)
    # None of this can pause or has an effect, so it needs no step of its own.
    if commands := await delegate_or_transfer(step, reply, {}):
        return commands
    return step.goto(MODEL_NODE)


def _answer(step: Step, reply: AIMessage, streamed: bool) -> Commands:
    """Deliver a reply without calls, or ask again if it is empty or not of the agent's type."""
    text = reply.text.strip()
    if not text:
        return _ask_again(step, "It was empty.")
    output_class = step.member.agent.output
    if output_class is None:
        step.recipient.answer(reply, streamed=streamed)
        return step.goto(END)

    try:
        output = read_answer(output_class, text)
    except ValidationError as error:
        step.transcript.add(reply)
        return _ask_again(step, how_to_mend(output_class, error))
    step.recipient.answer(reply, output)
    return step.goto(END)


def _ask_again(step: Step, problem: str) -> Commands:
    """Tell the model what was wrong with its reply, or raise if the retries are used up."""
    retries = _retries_so_far(step)
    if retries >= step.member.agent.retries:
        raise OutputError(
            f"The model of {step.member.name!r} gave no usable answer in {retries + 1} tries. "
            f"{problem}"
        )
    step.transcript.add(HumanMessage(f"{AGAIN} {problem}", id=new_id(), name=RETRY, origin="note"))
    return step.goto(MODEL_NODE)


def _retries_so_far(step: Step) -> int:
    retries = 0
    for item in step.transcript.backwards():
        if isinstance(item, HumanMessage) and item.name == RETRY:
            retries += 1
        elif not isinstance(item, AIMessage):
            break
    return retries
