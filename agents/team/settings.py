"""What a team needs to know of an agent, so that nothing below `Agent` has to import it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeVar

from pydantic import BaseModel

from ..limits import Limits
from ..models import Model

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_base_sizes: dict[type, int] = {}
"""How many attributes each of our base classes was defined with."""

GUARDRAILS = {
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
    """Return the guardrails that the agent overrides, by name."""
    guardrails = {}
    for name in GUARDRAILS:
        method = getattr(agent, name)
        if not is_placeholder(method):
            guardrails[name] = method
    return guardrails


def after_delegate_of(agent: AgentSettings) -> Any:
    """Return a supervisor's `after_delegate`, or None if it has none of its own."""
    method = getattr(agent, "after_delegate", None)
    return None if is_placeholder(method) else method
