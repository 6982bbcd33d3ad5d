"""A ToolNode runs wherever a node of the user's own calls it."""

import functools

import pytest
from tool_kit import asking

from handoffgraph import START, MessagesState, Runtime, StateGraph, ToolNode, get_runtime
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
