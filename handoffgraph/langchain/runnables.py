"""Graphs that take LangChain's runnables as nodes and routers, and are runnables themselves."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, cast

from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
)
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.runnables.graph import Graph
from typing_extensions import TypeVar

from .. import core
from ..core import START, lacking, merge_configs, plan_of, readable, refuse_langgraph, running_task
from .callbacks import Callbacks, run_graph
from .drawing import draw
from .functions import Invoking, RunnableCallable

S = TypeVar("S", default=Any)


class CompiledStateGraph(core.CompiledGraph, Runnable[Any, Any]):  # type: ignore[misc]
    """A `CompiledGraph` that is also one of LangChain's runnables.

    So it has `astream_events`, `as_tool`, `with_retry` and the rest, and may stand in a chain. Its
    run, and each of its nodes', is a run that the config's `callbacks` see.

    Attributes:
        builder: The `StateGraph` that was compiled.
    """

    builder: StateGraph[Any]

    _instead = {
        name: instead
        for name, instead in core.CompiledGraph._instead.items()
        if name not in ("builder", "nodes")
    }

    @property
    def nodes(self) -> dict[str, RunnableBinding[Any, Any]]:
        """Each node by name, as a runnable with which to test it alone. It runs its `bound`."""
        runnables: dict[str, Runnable[Any, Any]] = {START: RunnablePassthrough()}
        runnables |= {name: _runnable_of(node) for name, node in self._plan.nodes.items()}
        return {name: RunnableBinding(bound=each) for name, each in runnables.items()}

    def stream_events(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raise `UnsupportedError`. Use `astream_events`."""
        raise lacking("stream_events", "Use astream_events, or stream with several modes.")

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, CompiledStateGraph]]:
        """Return what `CompiledGraph.get_subgraphs` does, with each child as a runnable."""
        children = super().get_subgraphs(namespace=namespace, recurse=recurse)
        return ((path, CompiledStateGraph(plan_of(child), None)) for path, child in children)

    def get_graph(  # type: ignore[override]
        self, config: RunnableConfig | None = None, *, xray: bool | int = False
    ) -> Graph:
        """Return the graph's nodes and edges as LangChain's `Graph`, with its ways to draw them.

        Args:
            config: Not used.
            xray: Whether to show the insides of child graphs: True for all of them, or a number
                of levels.
        """
        return draw(self._plan, sys.maxsize if xray is True else xray, _runnable_of)

    async def _run(
        self,
        plan: Any,
        input: Any,
        given: Mapping[str, Any] | None,
        options: Any,
        listener: Any,
        *,
        has_output: bool = True,
    ) -> Any:
        run = super()._run

        async def work(config: Mapping[str, Any]) -> Any:
            is_read = has_output or bool(config["callbacks"])
            return await run(plan, input, config, options, listener, has_output=is_read)

        config = merge_configs(_implicit_config(), self._config(given))
        return await run_graph(plan.name, config, lambda: readable(input), work, readable)


def _runnable_of(node: Any) -> Runnable[Any, Any]:
    """Return what a node of a plan runs."""
    action = node.action
    if not hasattr(action, "fn"):
        return CompiledStateGraph(action.plan, None)
    if isinstance(action.fn, Invoking):
        return action.fn.runnable
    if isinstance(action.fn, Runnable):
        return action.fn
    if action.is_async:
        return RunnableCallable(None, action.fn, name=node.name)
    return RunnableCallable(action.fn, name=node.name)


def _implicit_config() -> Mapping[str, Any]:
    """Return what a graph takes over from the runnable that calls it.

    Inside a task that is only what describes its run. The engine hands a child the rest, and a
    graph with a thread of its own must not get it.
    """
    outer: Mapping[str, Any] = var_child_runnable_config.get() or {}
    if not outer:
        return outer
    metadata = {
        key: value
        for key, value in (outer.get("metadata") or {}).items()
        if not key.startswith("langgraph_") and key not in ("checkpoint_ns", "thread_id")
    }
    config = {"callbacks": outer.get("callbacks"), "tags": outer.get("tags"), "metadata": metadata}
    if running_task() is None:
        config["max_concurrency"] = outer.get("max_concurrency")
        config["configurable"] = {
            key: value
            for key, value in (outer.get("configurable") or {}).items()
            if not key.startswith(("checkpoint_", "__pregel"))  # a LangGraph graph's own
        }
    return merge_configs({}, config)


class StateGraph(core.StateGraph[S]):
    """Builds a graph, as `handoffgraph.StateGraph` does, whose nodes may use LangChain.

    A node, a router or an error handler may be a runnable, a dict of them, or a generator. The
    run's config reaches the models, tools and runnables inside a node without being passed, and the
    tokens of chat models are in `stream_mode="messages"`. `compile` returns a `CompiledStateGraph`,
    which by default is named "LangGraph".
    """

    _observer = Callbacks()
    _compiled = CompiledStateGraph
    _default_name = "LangGraph"

    def _as_function(self, action: Any) -> Any:
        if isinstance(action, dict):
            action = RunnableParallel(action)
        elif inspect.isgeneratorfunction(action) or inspect.isasyncgenfunction(action):
            action = RunnableLambda(action)
        is_ours = isinstance(action, core.CompiledGraph) or hasattr(action, "__native__")
        if is_ours or not isinstance(action, Runnable):
            return action
        if not hasattr(action, "get_state"):  # a whole graph of LangGraph's runs on its own engine
            refuse_langgraph(action, "A node is")
        return Invoking(action)

    def compile(self, *args: Any, **kwargs: Any) -> CompiledStateGraph:
        """Check the graph, and return it in a form that runs.

        Args:
            *args: Those of `handoffgraph.StateGraph.compile`.
            **kwargs: Likewise.
        """
        graph = cast(CompiledStateGraph, super().compile(*args, **kwargs))
        graph.builder = self
        return graph


Pregel = CompiledStateGraph
"""The same as `CompiledStateGraph`, for annotations and `isinstance`."""
