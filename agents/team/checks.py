"""Mistakes in one agent's settings and guardrails, found before any of them runs."""

from __future__ import annotations

from difflib import get_close_matches
from inspect import getattr_static, isfunction
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ...core import GraphDefinitionError
from ...tools import takes
from ..limits import Limits
from ..models import Model

if TYPE_CHECKING:
    from ..agent import Agent

GUARDS = {
    "before_model": ("ctx", "request"),
    "after_model": ("ctx", "message"),
    "before_tool": ("ctx", "name", "args"),
    "after_tool": ("ctx", "name", "args", "result"),
}
_GUARDED = ("model", "tool")
_MISTAKEN = (
    ("instruction", "instructions", str),
    ("system_prompt", "instructions", str),
    ("input_type", "input", type),
    ("output_type", "output", type),
    ("handoff", "handoffs", tuple),
)
"""Names from other frameworks and slips of the pen, which a class would take without a word."""


def problem(agent: Agent) -> str | None:
    """The first setting that cannot work, as the rest of a sentence about the agent."""
    for name in ("input", "output", "Scratch"):
        if not is_model_or_none(getattr(agent, name)):
            return f"needs a pydantic model class for {name}."
    if agent.Scratch and any(f.is_required() for f in agent.Scratch.model_fields.values()):
        return "starts with an empty Scratch, so each of its fields needs a default."
    if agent.sees not in ("conversation", "task"):
        return f'has sees={agent.sees!r}. Use "conversation" or "task".'
    if not isinstance(agent.limits, Limits | None):
        return "needs limits = Limits(...)."
    if not isinstance(agent.progress, str | None):
        return "needs text for progress. In a tool, call ctx.progress(text)."
    if not isinstance(agent.retries, int):
        return "needs a whole number for retries."
    for name in ("context_tokens", "max_result_chars"):
        if (size := getattr(agent, name)) is not None and (type(size) is not int or size < 1):
            return f"needs None, or a whole number above 0, for {name}."
    if not isinstance(agent.summarize, bool | Model) or isinstance(agent.summarize, type):
        return "needs True, False or a model for summarize."
    if isinstance(agent.model, type):
        return f"has a class for its model. Make one: {agent.model.__name__}(...)"
    if not (agent.model is None or isinstance(agent.model, Model) or callable(agent.model)):
        return f"has model={agent.model!r}. Give a model, such as OpenAIModel(name)."
    if not (isinstance(agent.instructions, str) or callable(agent.instructions)):
        return "needs text, or a function of ctx, for instructions."
    if (route := router_of(agent)) and not takes(route, 3):
        return "needs after_delegate to take (ctx, name, result), after self in a method."
    return _guard_problem(agent)


def _guard_problem(agent: Agent) -> str | None:
    for name, arguments in GUARDS.items():
        guard = getattr(agent, name)
        if not _does_nothing(guard) and not takes(guard, len(arguments)):
            return f"needs {name} to take ({', '.join(arguments)}), after self in a method."
    for name in dir(agent):
        when, _, what = name.removesuffix("_callback").removesuffix("_call").partition("_")
        if name in GUARDS or when not in ("before", "after"):
            continue
        for meant in (f"{when}_{each}" for each in get_close_matches(what, _GUARDED, 1, 0.8)):
            if isfunction(getattr_static(agent, name)) and _does_nothing(getattr(agent, meant)):
                return f"has {name!r}, which nothing calls. The guardrail is named {meant!r}."
    return None


def guards_of(agent: Agent) -> dict[str, Any]:
    return {name: guard for name in GUARDS if not _does_nothing(guard := getattr(agent, name))}


def router_of(agent: Agent) -> Any:
    """Return the supervisor's `after_delegate`, if it has one of its own."""
    route = getattr(agent, "after_delegate", None)
    return None if _does_nothing(route) else route


def _does_nothing(guard: Any) -> bool:
    return bool(getattr(guard, "does_nothing", False))


def check_names(agent: Agent) -> None:
    """For an agent that is fully built: its `__init__` may go on to use such a name."""
    for name, meant, kind in _MISTAKEN:
        if isinstance(getattr(agent, name, None), kind) and not getattr(agent, meant):
            raise GraphDefinitionError(
                f"{type(agent).__name__} sets {name!r}, which nothing reads. Name it {meant!r}."
            )


def is_model_or_none(value: Any) -> bool:
    return value is None or (isinstance(value, type) and issubclass(value, BaseModel))
