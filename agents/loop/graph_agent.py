"""A hand-built graph as a team member: it runs where the model node would call a model."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import Any

from pydantic import BaseModel

from ...core import (
    END,
    AIMessage,
    AnyMessage,
    HumanMessage,
    SystemMessage,
    call,
    masked,
    new_id,
    to_message,
)
from ...tools import validate_model
from ..models import ModelError, ModelRequest
from ..state_keys import MESSAGES
from ..team import shared
from ..team.graph_settings import approver_of, is_of
from .context import step_context
from .guardrails import call_after, call_guardrail
from .step import Commands, Step


async def ask_graph(step: Step) -> Commands:
    """Run the agent's graph on its transcript, and end the step with the graph's answer."""
    agent: Any = step.member.agent
    messages = step.transcript.messages(step.memo)
    task = _task(step, messages) if agent.to_input else None
    if "before_model" in step.member.guardrails:
        messages, task = await _guarded_input(step, messages, task)
    if agent.to_input is not None:
        graph_input = await call(agent.to_input, task, step_context(step))
    else:
        given = (
            _langchain().as_input(messages) if is_of(agent.graph, "langchain_core") else messages
        )
        graph_input = shared.own_keys(step.member, step.state) | {MESSAGES: given}
    step.runtime.within = step.delegation_ids  # its supervisor may have to be told what it ran
    step.apply_deadline()
    if is_of(agent.graph, "langgraph"):
        to_text = partial(_stored_answer, agent, messages)
        result = await _langchain().run_langgraph(agent, approver_of(agent), graph_input, to_text)
    else:
        result = await _answer(agent, messages, await agent.graph.ainvoke(graph_input))

    if "after_model" in step.member.guardrails:
        result = await _guarded_answer(step, result)
    output = None
    if agent.output:
        output = _typed(agent.output, result)
        result = output
    text = _as_text(result)
    step.recipient.answer(AIMessage(text, id=new_id(), name=agent.name), output)
    return step.goto(END)


async def _guarded_input(
    step: Step, messages: list[AnyMessage], task: str | None
) -> tuple[list[AnyMessage], str | None]:
    """Return the graph's messages, or the task for `to_input`, as `before_model` leaves them."""
    if task is not None:  # it is all that the graph is given, and so all that the request holds
        same_text = (each for each in reversed(messages) if each.text == task)
        sent: list[AnyMessage] = [next(same_text, HumanMessage(task, origin="task"))]
    else:
        sent = list(messages)
    request = ModelRequest(sent, agent=step.member.name, task=step.task)
    guardrail = step.member.guardrails["before_model"]
    request = await call_guardrail(guardrail, step_context(step), request) or request
    if task is None:
        return list(request.messages), None
    spoken = [each.text for each in request.messages if not isinstance(each, SystemMessage)]
    return messages, "\n".join(spoken)


async def _guarded_answer(step: Step, result: Any) -> Any:
    """Return the graph's answer, or the text that `after_model` gives in its place."""
    output = step.member.agent.output
    text = _as_text(_typed(output, result) if output else result)
    answer = AIMessage(text, id=new_id(), name=step.member.name)
    changed = await call_after(step.member.guardrails["after_model"], step_context(step), answer)
    changed_text = changed.text if isinstance(changed, AIMessage) else changed
    return result if changed_text in (None, text) else changed_text


def _langchain() -> Any:
    """Return the module for graphs over LangChain's messages. Only their users have LangChain."""
    return import_module("handoffgraph.langchain.graph_agents")


async def _answer(agent: Any, given: list[AnyMessage], graph_output: Any) -> Any:
    if agent.from_output is not None:
        return masked(await call(agent.from_output, graph_output))
    return _last_text(agent.name, graph_output, given)


async def _stored_answer(agent: Any, given: list[AnyMessage], graph_output: Any) -> str:
    result = await _answer(agent, given, graph_output)
    return _as_text(_typed(agent.output, result) if agent.output else result)


def _as_text(result: Any) -> str:
    return result.model_dump_json() if isinstance(result, BaseModel) else str(result)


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
    last = messages[-1] if messages else None
    if is_of(last, "langchain_core"):
        last = _langchain().as_answer(last, given)
    elif last is not None:
        last = to_message(last)
    if not isinstance(last, AIMessage) or last in given:
        raise ModelError(f"Graph {name!r} must end with an AI message, or have from_output=.")
    return last.text


def _typed(cls: type[BaseModel], result: Any) -> Any:
    if isinstance(result, str):
        return validate_model(cls, result)
    return cls.model_validate(result)
