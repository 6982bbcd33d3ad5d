"""The three graphs, written once: `api` is handoffgraph or LangGraph, which share these names.

Each function returns a graph, its input and the output that it must give.
"""

import operator
from typing import Annotated, TypedDict

STEPS, DEPTH, TASKS = 200, 10, 1000


class Count(TypedDict):
    n: int


class Total(TypedDict):
    total: Annotated[int, operator.add]


def add(state):
    return {"n": state["n"] + 1}


async def aadd(state):
    return {"n": state["n"] + 1}


def loop(api, sync):
    def route(state):
        return "add" if state["n"] < STEPS else api.END

    # LangGraph would send a sync router of an async run to a thread.
    async def aroute(state):
        return route(state)

    builder = _only(api, add if sync else aadd)
    builder.add_conditional_edges("add", route if sync else aroute, ["add", api.END])
    return builder.compile(), {"n": 0}, {"n": STEPS}


def nested(api, sync):
    node = add if sync else aadd
    for _ in range(DEPTH + 1):
        node = _only(api, node).compile()
    return node, {"n": 0}, {"n": 1}


def fan_out(api, sync):
    async def spread(state):
        return [api.Send("work", {"n": n}) for n in range(TASKS)]

    async def work(state: Count):
        return {"total": state["n"]}

    builder = api.StateGraph(Total)
    builder.add_node("work", work)
    builder.add_conditional_edges(api.START, spread, ["work"])
    return builder.compile(), {"total": 0}, {"total": sum(range(TASKS))}


def _only(api, node):
    builder = api.StateGraph(Count)
    builder.add_node("add", node)
    builder.add_edge(api.START, "add")
    return builder
