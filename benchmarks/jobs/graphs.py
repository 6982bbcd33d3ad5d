"""Plain graphs, for handoffgraph and LangGraph."""

import asyncio
from typing import TypedDict

from clock import mean, timed
from script import Script, text

from . import graph_shapes
from .graph_shapes import Count

THREAD = {"configurable": {"thread_id": "0"}}
STEPS_A_RUN = 10
HISTORY = 10


class CountAndRows(TypedDict):
    n: int
    rows: list[dict]


def run(system, shape, sync, count):
    """One of the shapes, with no store."""
    compiled, given, expected = getattr(graph_shapes, shape)(system.api, sync)
    config = {"recursion_limit": 1000}
    steps = graph_shapes.STEPS if shape == "loop" else 1

    async def arun():
        return [await compiled.ainvoke(given, config) for _ in range(count)]

    with asyncio.Runner() as runner, timed(count * steps) as took:
        outputs = (
            [compiled.invoke(given, config) for _ in range(count)] if sync else runner.run(arun())
        )
    assert outputs == [expected] * count, outputs
    return took


def _counter(api, saver):
    """A graph that counts to STEPS_A_RUN. Its nodes are given `rows`, and its output lacks them."""

    def route(state):
        return "add" if state["n"] < STEPS_A_RUN else api.END

    builder = api.StateGraph(CountAndRows, output_schema=Count)
    builder.add_node("add", graph_shapes.add)
    builder.add_edge(api.START, "add")
    builder.add_conditional_edges("add", route, ["add", api.END])
    return builder.compile(checkpointer=saver)


def _count(graph, **given):
    output = graph.invoke({"n": 0, **given}, THREAD)
    assert output == {"n": STEPS_A_RUN}, output


def fill(system, path, steps, rows=0):
    """Makes a thread of `steps` steps, whose state holds `rows` rows."""
    table = [{"id": number, "name": f"row {number}"} for number in range(rows)]
    with system.saver(path) as saver:
        graph = _counter(system.api, saver)
        _count(graph, rows=table)
        for _ in range(1, steps // STEPS_A_RUN):
            _count(graph)
    return {}


def step_beside_rows(system, path, rows, count):
    """A step of `count` runs on that thread, after one run that opens it."""
    with system.saver(path) as saver:
        graph = _counter(system.api, saver)
        _count(graph)
        with timed(count * STEPS_A_RUN) as took:
            for _ in range(count):
                _count(graph)
        assert len(graph.get_state(THREAD).values["rows"]) == rows
    return took


def history(system, path, count):
    """The latest checkpoints of that thread, `count` times. A run before each makes them new."""
    samples = []
    with system.saver(path) as saver:
        graph = _counter(system.api, saver)
        for _ in range(count):
            _count(graph)
            with timed() as took:
                states = graph.get_state_history(THREAD, limit=HISTORY)
                numbers = [state.values["n"] for state in states]
            assert numbers == list(range(STEPS_A_RUN, STEPS_A_RUN - HISTORY, -1)), numbers
            samples.append(took)
    return mean(samples)


def chat_history(system, path, turns, count):
    """The same for a long chat, with a turn before each. It is for handoffgraph alone."""
    script = Script()
    desk = system.standard_team(script, system.Model(script))
    samples = []
    with system.saver(path) as saver:
        graph = desk.compile(saver)
        for earlier in range(turns, turns + count):
            reply = desk.chat("0", saver).send(text("question"))
            script.check([reply.text], earlier)
            with timed() as took:
                states = list(graph.get_state_history(THREAD, limit=HISTORY))
            assert len(states) == HISTORY
            assert states[0].values["messages"][-1].text == reply.text
            samples.append(took)
    return mean(samples)
