"""A hand-built graph as a team member: it runs where the model node would call a model."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from ...core import END, AIMessage, AnyMessage, HumanMessage, call, new_id, to_message
from ...tools import validate_model
from ..models import ModelError
from ..state_keys import MESSAGES
from ..team import shared
from .context import step_context
from .step import Commands, Step


async def ask_graph(step: Step) -> Commands:
    """Run the agent's graph on its transcript, and end the step with the graph's answer."""
    agent: Any = step.member.agent
    messages = step.transcript.messages(step.memo)
    if agent.to_input is not None:
        graph_input = await call(agent.to_input, _task(step, messages), step_context(step))
    else:
        graph_input = shared.own_keys(step.member, step.state) | {MESSAGES: messages}
    step.runtime.within = step.delegation_ids  # its supervisor may have to be told what it ran
    step.apply_deadline()
    graph_output = await agent.graph.ainvoke(graph_input)

    if agent.from_output is not None:
        result = await call(agent.from_output, graph_output)
    else:
        result = _last_text(agent.name, graph_output, messages)
    output = None
    if agent.output:
        output = _typed(agent.output, result)
        result = output
    text = result.model_dump_json() if isinstance(result, BaseModel) else str(result)
    step.recipient.answer(AIMessage(text, id=new_id(), name=agent.name), output)
    return step.goto(END)


def _task(step: Step, messages: list[AnyMessage]) -> str:
    """Return the text that `to_input` is given."""
    public = step.transcript.public
    # The user may have spoken since the transfer, whose reason is then no longer the task.
    user_spoke = step.recipient.reads_conversation and public and messages[-1].id == public[-1].id
    if not user_spoke:
        return step.task or messages[-1].text
    if _origin(messages[-1]) == "note":  # staff's, which came after the user's words
        by_user = (each for each in reversed(messages) if _origin(each) == "user")
        return next(by_user, messages[-1]).text
    return messages[-1].text


def _origin(message: AnyMessage) -> str | None:
    return message.origin if isinstance(message, HumanMessage) else None


def _last_text(name: str, graph_output: Any, given: list[AnyMessage]) -> str:
    """Return the text of the AI message that the graph added last, or raise if it added none."""
    messages = graph_output.get(MESSAGES)
    last = to_message(messages[-1]) if messages else None
    if not isinstance(last, AIMessage) or last in given:
        raise ModelError(f"Graph {name!r} must end with an AI message, or have from_output=.")
    return last.text


def _typed(cls: type[BaseModel], result: Any) -> Any:
    if isinstance(result, str):
        return validate_model(cls, result)
    return cls.model_validate(result)
