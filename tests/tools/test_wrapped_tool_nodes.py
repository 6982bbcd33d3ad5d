"""A ToolNode runs wherever a node of the user's own calls it."""

import asyncio
import functools
import gc
import operator
import threading
import time
import weakref
from typing import Annotated

import pytest
from tool_kit import asking

from handoffgraph import (
    START,
    AIMessage,
    Approve,
    Command,
    MessagesState,
    Runtime,
    StateGraph,
    ToolCall,
    ToolNode,
    get_runtime,
    interrupt,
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


THREAD = {"configurable": {"thread_id": "t"}}


def booking():
    """A tool that logs a seat, and the seats that it ran for."""
    ran = []

    @tool
    def book(seat: int) -> Command:
        ran.append(seat)
        return Command(update={"log": [seat]})

    return book, ran


def seats(*numbers):
    calls = [ToolCall(f"call_{n}", "book", f'{{"seat": {n}}}') for n in numbers]
    return {"messages": [AIMessage(tool_calls=calls)]}


def graph_of(node, saver):
    return StateGraph(Logged).add_node("node", node).add_edge(START, "node").compile(saver)


@pytest.mark.parametrize("before", [(1,), (1, 2)])
def test_replies_that_come_in_another_order_after_a_pause_run_and_write_once(run, saver, before):
    book, ran = booking()
    tools = ToolNode([book])
    orders = [before, (2, 1)]

    async def node(state):
        results = await asyncio.gather(*(tools(seats(seat)) for seat in orders.pop(0)))
        interrupt("Go on?")
        return [command for result in results for command in result]

    graph = graph_of(node, saver)
    run(graph, {"messages": []}, THREAD)
    state = run(graph, Command(resume="Yes"), THREAD)
    assert (sorted(state["log"]), sorted(ran)) == ([1, 2], [1, 2])


def test_a_reply_that_a_node_tries_again_runs_once(run, saver):
    book, ran = booking()
    tools = ToolNode([book])

    async def node(state):
        await tools(state)
        return await tools(state)

    assert (run(graph_of(node, saver), seats(1), THREAD)["log"], ran) == ([1], [1])


def test_two_replies_with_the_same_arguments_are_two_calls(run, saver):
    book, ran = booking()
    tools = ToolNode([book])

    async def node(state):
        again = {"messages": [AIMessage(tool_calls=[ToolCall("other", "book", '{"seat": 1}')])]}
        return await tools(state) + await tools(again)

    assert (run(graph_of(node, saver), seats(1), THREAD)["log"], ran) == ([1, 1], [1, 1])


def test_closing_keeps_the_calls_that_a_subclass_ran_one_by_one(run, saver):
    class OneByOne(ToolNode):
        async def __call__(self, state):
            if state["messages"][-1].role == "user":
                return []
            for seat in (1, 2):
                await super().__call__(seats(seat))
            raise RuntimeError("after both")

    graph = graph_of(OneByOne([booking()[0]]), saver)
    with pytest.raises(RuntimeError, match="after both"):
        run(graph, seats(1, 2), THREAD)
    state = run(graph, {"messages": ["Next"]}, THREAD)
    answers = [message.text for message in state["messages"] if message.role == "tool"]
    assert (state["log"], answers) == ([1, 2], ["Done.", "Done."])


def test_a_late_write_is_made_once_by_a_node_with_several_replies(run, saver):
    go = threading.Event()

    @tool(timeout=0.05)
    def slow() -> Command:
        go.wait(10)
        return Command(update={"log": ["late"]})

    tools = ToolNode([slow, booking()[0]])

    async def node(state):
        if state["messages"][-1].role == "user":
            return await tools(seats(1)) + await tools(seats(2))
        return await tools(state)

    graph = graph_of(node, saver)
    run(graph, asking(call("slow")), THREAD)
    go.set()
    deadline = time.monotonic() + 10
    while graph.open_calls(THREAD) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert run(graph, {"messages": ["Go"]}, THREAD)["log"] == ["late", 1, 2]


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
