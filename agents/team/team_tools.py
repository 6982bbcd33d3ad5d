"""Team tools: the `ask_<name>` and `transfer_to_<name>` by which a model reaches other agents."""

from __future__ import annotations

import dataclasses
from functools import cache
from typing import NamedTuple

from pydantic import BaseModel, Field, create_model

from ..handoffs import Handoff
from ..models import ToolSpec
from .settings import AgentSettings

_HAND_OVER = "Hand over to {name}."
# Without the condition, a small model hands straight back what it has just been given.
_HAND_BACK = "Hand back to {name}, only if you cannot do what the user asks."


# The default arguments of a delegation and of a transfer. Models are sent these schemas. They are
# made on first use, since a process's first pydantic model is slow, and a plain graph needs none.
@cache
def _task_arguments() -> type[BaseModel]:
    task = Field(description="The request, with its ids and details.")
    return create_model("Task", task=(str, task))


@cache
def _transfer_arguments() -> type[BaseModel]:
    reason = Field("", description="Why, and what the next agent needs to know.")
    return create_model("Transfer", reason=(str, reason))


class TeamTool(NamedTuple):
    """A tool that passes control: a transfer if it has a `handoff`, and else a delegation."""

    to: str
    arguments: type[BaseModel]
    spec: ToolSpec
    handoff: Handoff | None = None


def transfer_tool_name(agent: object) -> str:
    """Return the name of the tool that transfers to the agent of this name."""
    return f"transfer_to_{agent}"


def delegation_tool(name: str, target: AgentSettings) -> TeamTool:
    """Return the tool that gives a member a task, and waits for its answer."""
    arguments = target.input or _task_arguments()
    description = f"Give {name} a task, and get its answer. {target.description}".strip()
    spec = ToolSpec(f"ask_{name}", description, arguments.model_json_schema())
    return TeamTool(name, arguments, spec)


def transfer_tool(
    handoff: Handoff, name: str, target: AgentSettings | None, hands_back: bool
) -> TeamTool:
    """Return the tool that takes a handoff.

    `target` is None for a destination outside the team. With `hands_back` it is the agent's own
    supervisor, which has its input already.
    """
    payload = handoff.payload
    if payload is None and target and not hands_back:
        payload = target.input
    arguments = _with_reason(payload or _transfer_arguments())

    purpose = (_HAND_BACK if hands_back else _HAND_OVER).format(name=name)
    about_target = target.description if target else ""
    description = handoff.description or f"{purpose} {about_target}"
    spec = ToolSpec(transfer_tool_name(name), description.strip(), arguments.model_json_schema())
    return TeamTool(name, arguments, spec, dataclasses.replace(handoff, to=name, payload=payload))


def _with_reason(arguments: type[BaseModel]) -> type[BaseModel]:
    if "reason" in arguments.model_fields:
        return arguments
    reason = (str, _transfer_arguments().model_fields["reason"])
    return create_model(arguments.__name__, __base__=arguments, reason=reason)
