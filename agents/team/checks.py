"""Mistakes in one agent's settings and guardrails, found before any of them runs.

A problem is worded as the rest of a sentence that begins with the agent's name.
"""

from __future__ import annotations

from inspect import getattr_static, isfunction, isroutine
from typing import Any, TypeGuard

from pydantic import BaseModel

from ...core import GraphDefinitionError, takes
from ..limits import Limits
from ..models import Model
from .graph_settings import approver_problem
from .list_settings import list_problem
from .settings import (
    GUARDRAILS,
    AgentSettings,
    after_delegate_of,
    is_agent,
    is_placeholder,
    users_classes,
)

_HOOKS = frozenset({*GUARDRAILS, "after_delegate"})
_WHEN = ("before_", "after_")
_GUARDED = ("turn", "model", "tool")
_MISTAKEN = (
    ("instruction", "instructions", str),
    ("system_prompt", "instructions", str),
    ("input_type", "input", type),
    ("output_type", "output", type),
    ("handoff", "handoffs", tuple),
)
"""Names from other frameworks and slips of the pen, which a class would take without a word."""


def first_problem(agent: AgentSettings) -> str | None:
    """Return what is wrong with the first setting that cannot work, or None if all can."""
    for check in (
        _class_problem,
        _option_problem,
        _size_problem,
        _model_problem,
        _signature_problem,
        _misnamed_guardrail,
        _guards_problem,
        approver_problem,
    ):
        if problem := check(agent):
            return problem
    return None


def _class_problem(agent: AgentSettings) -> str | None:
    for name in ("input", "output", "Scratch"):
        if not is_model_or_none(getattr(agent, name)):
            return f"needs a pydantic model class for {name}."
    if agent.Scratch and any(field.is_required() for field in agent.Scratch.model_fields.values()):
        return "starts with an empty Scratch, so each of its fields needs a default."
    return None


def _option_problem(agent: AgentSettings) -> str | None:
    if agent.sees not in ("conversation", "task"):
        return f'has sees={agent.sees!r}. Use "conversation" or "task".'
    if not (agent.limits is None or isinstance(agent.limits, Limits)):
        return "needs limits = Limits(...)."
    if not isinstance(agent.progress, str | None):
        return "needs text for progress. In a tool, call ctx.progress(text)."
    if not isinstance(agent.retries, int):
        return "needs a whole number for retries."
    return None


def _size_problem(agent: AgentSettings) -> str | None:
    for name in ("context_tokens", "max_result_chars"):
        size = getattr(agent, name)
        if size is None:
            continue
        if type(size) is not int or size < 1:
            return f"needs None, or a whole number above 0, for {name}."
    return None


def _model_problem(agent: AgentSettings) -> str | None:
    summarize = agent.summarize
    if not (isinstance(summarize, bool) or is_a_model(summarize)) or isinstance(summarize, type):
        return "needs True, False or a model for summarize."
    model = agent.model
    if isinstance(model, type):
        return f"has a class for its model. Make one: {model.__name__}(...)"
    if not (model is None or is_a_model(model) or callable(model)):
        return f"has model={model!r}. Give a model, such as OpenAIModel(name)."
    if not (isinstance(agent.instructions, str) or callable(agent.instructions)):
        return "needs text, or a function of ctx, for instructions."
    return None


def _signature_problem(agent: AgentSettings) -> str | None:
    after_delegate = after_delegate_of(agent)
    if after_delegate and not takes(after_delegate, 3):
        return "needs after_delegate to take (ctx, name, result), after self in a method."
    for name, arguments in GUARDRAILS.items():
        guardrail = getattr(agent, name)
        if not is_placeholder(guardrail) and not takes(guardrail, len(arguments)):
            return f"needs {_must_take(name)}"
    return None


def _must_take(guardrail: str) -> str:
    return f"{guardrail} to take ({', '.join(GUARDRAILS[guardrail])}), after self in a method."


def _misnamed_guardrail(agent: AgentSettings) -> str | None:
    """Find a method such as `before_tool_call`, whose author believes that it guards something."""
    owners = (agent, *users_classes(agent))
    names = {name for owner in owners for name in vars(owner) if name.startswith(_WHEN)}
    for name in sorted(names - _HOOKS):
        meant = _guardrail_like(name)
        is_method = isfunction(getattr_static(agent, name))
        if meant and is_method and is_placeholder(getattr(agent, meant)):
            return f"has {name!r}, which nothing calls. The guardrail is named {meant!r}."
    return None


def _guardrail_like(name: str) -> str | None:
    """Return the guardrail of which this name may be a misspelling."""
    from difflib import get_close_matches  # slow to import, and seldom needed

    stem = name.lower().removesuffix("_callback").removesuffix("_call")
    first, _, last = stem.partition("_")
    when = get_close_matches(first, ("before", "after"), n=1, cutoff=0.8)
    what = get_close_matches(last, _GUARDED, n=1, cutoff=0.75)
    meant = f"{when[0]}_{what[0]}" if when and what else None
    return meant if meant in GUARDRAILS else None


def _guards_problem(agent: AgentSettings) -> str | None:
    if not agent.guards:
        return None
    if problem := list_problem("guards", agent.guards):
        return problem
    return next(filter(None, map(_guard_problem, agent.guards)), None)


def _guard_problem(guard: Any) -> str | None:
    """Return why an item of `guards` cannot work, or None if it can."""
    if isinstance(guard, type):
        return f"has the class {guard.__name__} among its guards. Make one: {guard.__name__}(...)"
    if is_agent(guard):
        return f"has the agent {guard.name!r} among its guards. Put its methods in a plain class."
    if isroutine(guard):
        return (
            f"has the function {guard.__name__!r} among its guards. Make it a method of a class, "
            f"named as one of {list(GUARDRAILS)}, and list an instance."
        )
    label = f"the guard {type(guard).__name__}"
    methods = {name: getattr(guard, name, None) for name in GUARDRAILS}
    for name in _other_methods(guard):
        meant = _guardrail_like(name)
        if meant and methods[meant] is None:
            return f"has {label}, whose {name!r} nothing calls. The guardrail is named {meant!r}."
        if name.startswith(_WHEN) and not meant:
            return f"has {label}, whose {name!r} nothing calls. Guards have {list(GUARDRAILS)}."
    if all(method is None for method in methods.values()):
        return f"has {label}, which has no guardrail. Give it one of {list(GUARDRAILS)}."
    for name, method in methods.items():
        if method is not None and not (callable(method) and takes(method, len(GUARDRAILS[name]))):
            return f"has {label}, and needs its {_must_take(name)}"
    return None


def _other_methods(guard: Any) -> list[str]:
    """Return the names of a guard's public functions that are like, but are not, a guardrail's."""
    owners = (guard, *type(guard).__mro__[:-1])
    return [
        name
        for owner in owners
        for name, value in getattr(owner, "__dict__", {}).items()
        if name.lower().startswith(("b", "a")) and name not in GUARDRAILS and isroutine(value)
    ]


def check_names(agent: AgentSettings) -> None:
    """Raise if the agent has a setting under a mistaken name, and not under the right one.

    Call it only on an agent that is fully built: its `__init__` may go on to use such a name.
    """
    for name, meant, kind in _MISTAKEN:
        if isinstance(getattr(agent, name, None), kind) and not getattr(agent, meant):
            raise GraphDefinitionError(
                f"{type(agent).__name__} sets {name!r}, which nothing reads. Name it {meant!r}."
            )


def is_a_model(value: Any) -> TypeGuard[Model]:
    """Return whether `value` is a `Model`. `isinstance` is slow to say so of a protocol."""
    return getattr(value, "complete", None) is not None


def is_model_or_none(value: Any) -> bool:
    """Return whether `value` is a pydantic model class, or None."""
    return value is None or (isinstance(value, type) and issubclass(value, BaseModel))
