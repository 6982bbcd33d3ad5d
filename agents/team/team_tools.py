"""Team tools: the `ask_<name>` and `transfer_to_<name>` by which a model reaches other agents."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, create_model

from ...core import per_class
from ...tools import Form, Scalar, ScalarForm, form_of
from ..handoffs import Handoff
from ..models import ToolSpec
from ..staff import Staff
from .settings import AgentSettings

_HAND_OVER = "Hand over to {name}."
# Without the condition, a small model hands straight back what it has just been given.
_HAND_BACK = "Hand back to {name}, only if you cannot do what the user asks."
_TO_STAFF = "Hand the conversation to the people at the {name} desk."

# The default arguments of a delegation and of a transfer. Models are sent their schemas.
_TASK = Scalar(str, description="The request, with its ids and details.")
_REASON = Scalar(str, default="", description="Why, and what the next agent needs to know.")
_TASK_FORM = ScalarForm("Task", {"task": _TASK}, closed=False)
_TRANSFER_FORM = ScalarForm("Transfer", {"reason": _REASON}, closed=False)
_STAFF_REASON = Scalar(str, default="", description="Why, and what they need to know.")
_STAFF_FORM = ScalarForm("Transfer", {"reason": _STAFF_REASON}, closed=False)


class TeamTool(NamedTuple):
    """A tool that passes control: a transfer if it has a `handoff`, and else a delegation."""

    to: str
    arguments: Form
    spec: ToolSpec
    handoff: Handoff | None = None
    to_staff: bool = False
    """Whether `to` is a desk of people, and no agent."""


def transfer_tool_name(agent: object) -> str:
    """Return the name of the tool that transfers to the agent of this name."""
    return f"transfer_to_{agent}"


class TeamToolMaker:
    """Makes the team tools of one team. What would be alike for several members is made once."""

    def __init__(self, schema_of: Callable[[Form], dict[str, Any]]) -> None:
        self._schema_of = schema_of
        self._schemas: dict[Form, dict[str, Any]] = {}
        self._without_rules: dict[tuple[str, bool], TeamTool] = {}

    def delegation(self, name: str, target: AgentSettings) -> TeamTool:
        """Return the tool that gives a member a task, and waits for its answer."""
        form = form_of(target.input) if target.input else _TASK_FORM
        description = f"Give {name} a task, and get its answer. {target.description}"
        return TeamTool(name, form, self._spec(f"ask_{name}", description, form))

    def transfer(
        self, handoff: Handoff | None, name: str, target: AgentSettings | None, hands_back: bool
    ) -> TeamTool:
        """Return the tool that takes a handoff, which is None if it has no rules.

        `target` is None for a destination outside the team. With `hands_back` it is the agent's own
        supervisor, which has its input already.
        """
        if handoff is not None or target is None:
            return self._transfer(handoff or Handoff(name), name, target, hands_back)
        key = (name, hands_back)
        if key not in self._without_rules:
            self._without_rules[key] = self._transfer(Handoff(name), name, target, hands_back)
        return self._without_rules[key]

    def _transfer(
        self, handoff: Handoff, name: str, target: AgentSettings | None, hands_back: bool
    ) -> TeamTool:
        payload = handoff.payload
        if payload is None and target and not hands_back:
            payload = target.input
        form = _form_with_reason(payload) if payload else _TRANSFER_FORM

        purpose = (_HAND_BACK if hands_back else _HAND_OVER).format(name=name)
        about_target = target.description if target else ""
        description = handoff.description or f"{purpose} {about_target}"
        spec = self._spec(transfer_tool_name(name), description, form)
        if handoff.to is not name or handoff.payload is not payload:
            handoff = dataclasses.replace(handoff, to=name, payload=payload)
        return TeamTool(name, form, spec, handoff)

    def to_staff(self, staff: Staff, handoff: Handoff) -> TeamTool:
        """Return the tool that hands the conversation to a desk of people."""
        name = staff.name
        description = handoff.description or f"{_TO_STAFF.format(name=name)} {staff.description}"
        spec = self._spec(transfer_tool_name(name), description, _STAFF_FORM)
        return TeamTool(name, _STAFF_FORM, spec, handoff, to_staff=True)

    def _spec(self, name: str, description: str, form: Form) -> ToolSpec:
        if form not in self._schemas:
            self._schemas[form] = self._schema_of(form)
        return ToolSpec(name, description.strip(), self._schemas[form])


@per_class
def _form_with_reason(payload: type[BaseModel]) -> Form:
    if "reason" in payload.model_fields:
        return form_of(payload)
    reason = (str, Field(_REASON.default, description=_REASON.description))
    return form_of(create_model(payload.__name__, __base__=payload, reason=reason))
