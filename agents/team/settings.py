"""What a team needs to know of an agent, so that nothing below `Agent` has to import it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeVar

from pydantic import BaseModel

from ...core import GraphDefinitionError
from ..limits import Limits
from ..models import Model
from .guards import Chain

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_base_sizes: dict[type, int] = {}
"""How many attributes each of our base classes was defined with."""

GUARDRAILS = {
    "before_turn": ("ctx", "message"),
    "before_model": ("ctx", "request"),
    "after_model": ("ctx", "message"),
    "before_tool": ("ctx", "name", "args"),
    "after_tool": ("ctx", "name", "args", "result"),
}
"""Each guardrail's name, and the arguments that it is called with."""


class AgentSettings(Protocol):
    """The settings that members, checks and the loop read. `Agent` documents each of them."""

    name: str
    description: str
    instructions: str | Callable[..., Any]
    model: Model | Callable[..., Any] | None
    enabled: bool | Callable[..., Any]
    guards: Sequence[Any]
    progress: str | None
    input: type[BaseModel] | None
    output: type[BaseModel] | None
    forward: bool
    sees: Literal["conversation", "task"]
    remember: bool
    limits: Limits | None
    retries: int
    max_result_chars: int | None
    context_tokens: int | None
    summarize: bool | Model
    Scratch: Any
    Shared: Any


def is_agent(value: Any) -> bool:
    """Return whether `value` is an `Agent`, as a class or as an instance."""
    return hasattr(value, "from_graph")


def is_graph_agent(agent: object) -> bool:
    """Return whether `Agent.from_graph` made this agent, which then calls no model of its own."""
    return hasattr(agent, "_runs_graph")


def base_class(cls: C) -> C:
    """Mark a class of ours that agents extend. It has no tool, and no misnamed guardrail."""
    _base_sizes[cls] = len(vars(cls))
    return cls


def users_classes(agent: object) -> list[type]:
    """Return the agent's classes, the most basic first, less ours unless one has been added to."""
    classes = reversed(type(agent).__mro__[:-1])  # the last is `object`
    return [cls for cls in classes if len(vars(cls)) != _base_sizes.get(cls)]


def placeholder(method: F) -> F:
    """Mark a method as one that does nothing until a subclass overrides it.

    The loop skips such a method. That matters beyond speed: a reply is not streamed to the user
    if the agent has an `after_model`.
    """
    vars(method)["is_placeholder"] = True
    return method


def is_placeholder(method: Any) -> bool:
    """Return whether `method` is one of the base classes' own, which do nothing."""
    return bool(getattr(method, "is_placeholder", False))


def guardrails_of(agent: AgentSettings, guards: Sequence[Any]) -> dict[str, Any]:
    """Return a function for each guardrail that the agent or one of its guards has, by name.

    The guards run in their order, each of them once, and the agent's own method runs last.
    """
    distinct = {id(guard): guard for guard in guards}.values() if guards else ()
    for guard in distinct:
        if problem := _escape_problem(agent, guard):
            raise GraphDefinitionError(f"Agent {agent.name!r} {problem}")
    guardrails: dict[str, Any] = {}
    for name in GUARDRAILS:
        methods = []
        for guard in distinct:
            if (method := getattr(guard, name, None)) is not None:
                methods.append(method)
        own = getattr(agent, name)
        if not is_placeholder(own):
            methods.append(own)
        if not methods:
            continue
        stands_alone = len(methods) == 1 and name != "before_turn"
        guardrails[name] = methods[0] if stands_alone else Chain(name, methods)
    return guardrails


def _escape_problem(agent: AgentSettings, guard: Any) -> str | None:
    """Find a guard of tools over a hand-built graph, which makes its calls out of its sight."""
    if not is_graph_agent(agent) or getattr(agent, "unguarded_tools", False):
        return None
    for name in ("before_tool", "after_tool"):
        if getattr(guard, name, None) is not None:
            return (
                f"is a graph, so the {name} of the guard {type(guard).__name__} cannot see the "
                "calls inside it. Make it an Agent with those tools, or accept that with "
                "Agent.from_graph(..., unguarded_tools=True)."
            )
    return None


def after_delegate_of(agent: AgentSettings) -> Any:
    """Return a supervisor's `after_delegate`, or None if it has none of its own."""
    method = getattr(agent, "after_delegate", None)
    return None if is_placeholder(method) else method
