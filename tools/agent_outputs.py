"""`ctx.outputs`: the results that agents have given in a thread."""

from __future__ import annotations

from typing import Any

from ..core import GraphDefinitionError, TaskRuntime
from .context import agent_name
from .enclosing_graphs import agent_names


def outputs(runtime: TaskRuntime, agent: Any, within: str | None = "") -> list[Any]:
    """Return the results of the agents of this name that ran `within` those others.

    `within=None` takes those from anywhere. A name that neither the graph nor the thread knows
    is refused.
    """
    name = agent_name(agent)
    records = runtime.thread.recorded("result", name=name, codec=runtime.frame.codec)
    results = [record.content for record in records]
    if isinstance(agent, str) and not results:
        _require_in_graph(runtime, name)
    found = []
    for result in results:
        is_in_scope = within is None or within == result.get("within", "")
        if is_in_scope and "failed" not in result:
            found.append(result.get("output", result["text"]))
    return found


def _require_in_graph(runtime: TaskRuntime, name: str) -> None:
    known = sorted(agent_names(runtime))
    if name not in known:
        error = GraphDefinitionError(
            f"ctx.outputs({name!r}) names no agent that is known here. The agents are {known}. "
            "Correct the name, or give the agent's class or instance."
        )
        error.fatal = True  # a check must not take it for an agent that has found nothing
        raise error
