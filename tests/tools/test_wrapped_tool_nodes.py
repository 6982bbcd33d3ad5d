"""A ToolNode runs wherever a node of the user's own calls it."""

import functools
import gc
import operator
import weakref
from typing import Annotated

import pytest
from tool_kit import asking

from handoffgraph import (
    START,
    Approve,
    Command,
    MessagesState,
    Runtime,
    StateGraph,
    ToolNode,
    get_runtime,
    tool,
)
from handoffgraph.testing import call


def price(sku: str) -> int:
    """Look up a price."""
    return len(sku)


TOOLS = ToolNode([price])


async def passing_its_runtime(state, runtime):
    assert type(runtime) is Runtime
    assert runtime is get_runtime()
    return await TOOLS(state, runtime)


async def passing_none(state):
    return await TOOLS(state)


class Subclass(ToolNode):
    async def __call__(self, state, runtime):
        assert type(runtime) is Runtime
        return await super().__call__(state, runtime)


@pytest.mark.parametrize(
    "node",
    [
        passing_its_runtime,
        passing_none,
        functools.partial(TOOLS),
        TOOLS.__call__,
        Subclass([price]),
    ],
)
def test_a_wrapped_tool_node_answers_its_calls(run, node):
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    assert run(graph, asking(call("price", sku="kettle")))["messages"][-1].text == "6"


class Logged(MessagesState):
    log: Annotated[list, operator.add]


@pytest.mark.parametrize("approval", [False, True])
def test_a_node_that_calls_a_tool_node_twice_makes_each_write_once(run, saver, approval):
    ran = []

    @tool(approval=approval)
    def book(seat: int) -> Command:
        ran.append(seat)
        return Command(update={"log": [seat]})

    tools = ToolNode([book])

    async def twice(state):
        first = await tools(asking(call("book", seat=1)))
        return first + await tools(asking(call("book", seat=2)))

    graph = StateGraph(Logged).add_node(twice).add_edge(START, "twice").compile(saver)
    thread = {"configurable": {"thread_id": "t"}}
    state = run(graph, {"messages": []}, thread)
    for _ in range(2 if approval else 0):
        state = run(graph, Command(resume=Approve(), role="operator"), thread)
    assert (state["log"], ran) == ([1, 2], [1, 2])


def test_a_runtime_is_freed_without_the_collector():
    runtimes = []

    def node(state, runtime):
        runtimes.append(weakref.ref(runtime))

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    gc.disable()
    try:
        graph.invoke({"messages": []})
        assert runtimes[0]() is None
    finally:
        gc.enable()
