"""Many runs that are ready together share their event loop with its other work."""

import asyncio
from collections import Counter
from typing import TypedDict

from handoffgraph import END, START, StateGraph

CROWD = 400


class State(TypedDict):
    n: int


def test_a_crowd_of_runs_is_spread_over_the_loop_s_iterations(saver):
    iteration, begun = 0, Counter()

    async def note(state):
        begun[iteration] += 1
        return {"n": state["n"] + 1}

    builder = StateGraph(State)
    builder.add_node("note", note)
    builder.add_edge(START, "note")
    graph = builder.compile(saver)

    async def main():
        nonlocal iteration
        configs = [{"configurable": {"thread_id": n}} for n in range(CROWD)]
        runs = asyncio.gather(*(graph.ainvoke({"n": n}, configs[n]) for n in range(CROWD)))
        while not runs.done():
            iteration += 1
            await asyncio.sleep(0)
        return runs.result()

    assert asyncio.run(main()) == [{"n": n + 1} for n in range(CROWD)]
    assert max(begun.values()) <= CROWD / 8


def test_a_run_that_is_cancelled_in_the_crowd_frees_its_thread(saver):
    builder = StateGraph(State)
    builder.add_node("add", lambda state: {"n": state["n"] + 1})
    builder.add_edge(START, "add")
    graph = builder.compile(saver)

    def start_all():
        configs = [{"configurable": {"thread_id": n}} for n in range(60)]
        return [asyncio.create_task(graph.ainvoke({"n": 0}, config)) for config in configs]

    async def main():
        cancelled = start_all()
        await asyncio.sleep(0)
        for run in cancelled:
            run.cancel()
        await asyncio.wait(cancelled)
        return await asyncio.gather(*start_all())

    assert asyncio.run(main()) == [{"n": 1}] * 60


def test_runs_that_keep_committing_do_not_keep_new_ones_from_beginning(saver):
    arrived = []

    async def wait_for_all(state):
        if state["n"] >= 0:
            arrived.append(state["n"])
        await asyncio.sleep(0)
        return {"n": -1}

    builder = StateGraph(State)
    builder.add_node("wait", wait_for_all)
    builder.add_edge(START, "wait")
    builder.add_conditional_edges("wait", lambda state: END if len(arrived) == 40 else "wait")
    graph = builder.compile(saver)

    async def main():
        configs = [{"configurable": {"thread_id": n}, "recursion_limit": 10**6} for n in range(40)]
        await asyncio.gather(*(graph.ainvoke({"n": n}, configs[n]) for n in range(40)))

    asyncio.run(main())
    assert sorted(arrived) == list(range(40))
