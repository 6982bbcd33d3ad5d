"""`ctx.outputs`: the results that agents have given in a thread."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..core import GraphDefinitionError, Record, TaskRuntime, ThreadReader
from .context import agent_name
from .enclosing_graphs import agent_names


def outputs(runtime: TaskRuntime, agent: Any, within: str | None = "") -> list[Any]:
    """Return the results of the agents of this name that ran `within` those others.

    `within=None` takes those from anywhere. A name that neither the graph nor the thread knows
    is refused.
    """
    name = agent_name(agent)
    records = runtime.thread.recorded("result", name=name, codec=runtime.frame.codec)
    if isinstance(agent, str) and not records:
        _require_known(agent_names(runtime), name)
    return _outputs_of(records, within)


def outputs_in(thread: ThreadReader, agent: Any, known: Iterable[str]) -> list[Any]:
    """Return what `outputs` does, outside any run of a team whose agents are `known`."""
    name = agent_name(agent)
    records = thread.recorded("result", name=name)
    if isinstance(agent, str) and not records:
        _require_known(known, name)
    return _outputs_of(records, "" if name in known else None)


def _outputs_of(records: list[Record], within: str | None) -> list[Any]:
    found = []
    for record in records:
        result = record.content
        is_in_scope = within is None or within == result.get("within", "")
        if is_in_scope and "failed" not in result:
            found.append(result.get("output", result["text"]))
    return found


def _require_known(names: Iterable[str], name: str) -> None:
    known = sorted(names)
    if name not in known:
        error = GraphDefinitionError(
            f"ctx.outputs({name!r}) names no agent that is known here. The agents are {known}. "
            "Correct the name, or give the agent's class or instance."
        )
        error.fatal = True  # a check must not take it for an agent that has found nothing
        raise error
