"""Small graphs for the tests of core."""

import operator
from typing import Annotated, TypedDict

from handoffgraph import START, Command, StateGraph, interrupt

THREAD = {"configurable": {"thread_id": "t"}}
PATIENCE = 10
"""Seconds after which a wait on another thread counts as a hang."""


class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    total: Annotated[int, operator.add]
    note: str
    data: dict


def logs(entry):
    return lambda state: {"log": [entry]}


def asks(question):
    return lambda state: {"log": [f"{question}={interrupt(question)}"]}


def jumps(goto, **update):
    return lambda state: Command(graph=Command.PARENT, goto=goto, update=update)


def line(saver=None, schema=State, /, **nodes):
    """The nodes, one after another."""
    builder = StateGraph(schema).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes))).compile(saver)


def fan(saver=None, schema=State, /, **nodes):
    """The nodes, all in one step."""
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(saver)


def wrapper(child):
    return lambda state: child.invoke(state)


def async_wrapper(child):
    async def call(state):
        return await child.ainvoke(state)

    return call


FORMS = {"shared": lambda child: child, "wrapper": wrapper, "async_wrapper": async_wrapper}
