"""A hand-built graph as a team member."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from ...core import AIMessage, Command, call, new_id, to_message
from ...tools import validate_model
from ..models import ModelError
from .step import Work


async def ask_graph(work: Work) -> list[Command[Any]]:
    agent: Any = work.member.agent
    messages = work.messages()
    if agent.to_input:
        # The user may have spoken since the transfer, whose reason is then no longer the task.
        spoke = not work.asker and work.public and messages[-1].id == work.public[-1].id
        task = messages[-1].text if spoke or not work.task else work.task
        given = await call(agent.to_input, task, work.context(work.runtime))
    else:
        shared = {key: work.state[key] for key in work.member.shared if key in work.state}
        given = shared | {"messages": messages}
    work.runtime.within = work.tickets  # its supervisor may have to be told what it ran
    work.bound_calls()
    output = await agent.graph.ainvoke(given)
    if agent.from_output:
        result = await call(agent.from_output, output)
    else:
        last = to_message(output["messages"][-1]) if output.get("messages") else None
        if not isinstance(last, AIMessage) or last in messages:
            raise ModelError(
                f"Graph {agent.name!r} must end with an AI message, or have from_output=."
            )
        result = last.text
    if agent.output and isinstance(result, str):
        result = validate_model(agent.output, result)
    elif agent.output:
        result = agent.output.model_validate(result)
    text = result.model_dump_json() if isinstance(result, BaseModel) else str(result)
    return work.answer(
        AIMessage(text, id=new_id(), name=agent.name), result if agent.output else None
    )
