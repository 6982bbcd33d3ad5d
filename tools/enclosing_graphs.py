"""The agents and tools of the graphs in which a call runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..core import TaskRuntime
from .definition import Tool


def agent_names(runtime: TaskRuntime) -> set[str]:
    """Return the names of the agents in those graphs."""
    return {plan.tags["agent"] for plan in _plans(runtime) if "agent" in plan.tags}


def has_tool(runtime: TaskRuntime, agent: str | None, tool: Tool) -> bool:
    """Whether that agent is known to have this very function. None stands for a `ToolNode`."""
    theirs = [tools[tool.name] for tools in _tools_of(runtime, agent) if tool.name in tools]
    return bool(theirs) and all(each.fn == tool.fn for each in theirs)


def _tools_of(runtime: TaskRuntime, agent: str | None) -> Iterator[dict[str, Tool]]:
    """Yield the tools of each agent with this name or, for None, those of each `ToolNode`."""
    for plan in _plans(runtime):
        if agent is None:
            yield from _tools_of_nodes(plan)
        elif plan.tags.get("agent") == agent:
            yield plan.tags.get("tools", {})


def _tools_of_nodes(plan: Any) -> Iterator[dict[str, Tool]]:
    for node in plan.nodes.values():
        fn = getattr(node.action, "fn", None)
        if getattr(fn, "__close__", None):  # a ToolNode has one, and a user's function has not
            yield getattr(fn, "tools", {})


def _plans(runtime: TaskRuntime) -> list[Any]:
    """Return the plans of the graphs that a task runs in, and of all the graphs inside those."""
    plans = [call.plan for call in runtime.graph_calls]
    for plan in plans:  # which grows as children are found
        for node in plan.nodes:
            plans += [child for child in plan.children(node) if child not in plans]
    return plans
