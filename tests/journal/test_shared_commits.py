"""Threads that share a transaction fare as each would alone."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest

import handoffgraph as hg

pytestmark = pytest.mark.service
NAMES = ["a", "NULL", "{b,c}", '"', "\\", "é"]


class State(TypedDict):
    log: Annotated[list[str], operator.add]


def together(saver, node, value):
    builder = hg.StateGraph(State)
    builder.add_node("node", node)
    builder.add_edge(hg.START, "node")
    graph = builder.compile(saver)

    async def main():
        configs = [{"configurable": {"thread_id": n}, "metadata": {"name": n}} for n in NAMES]
        runs = [graph.ainvoke(value, config) for config in configs]
        return await asyncio.gather(*runs, return_exceptions=True)

    return asyncio.run(main())


def test_each_is_indexed_and_released(postgres):
    async def ask(state):
        return {"log": [hg.interrupt("Go on?")]}

    url = postgres.new_database()
    with hg.PostgresSaver(url) as first, hg.PostgresSaver(url, busy_timeout=0) as second:
        together(first, ask, {"log": []})
        assert len(second.pending()) == len(NAMES)
        assert together(second, ask, hg.Command(resume="yes")) == [{"log": ["yes"]}] * len(NAMES)
        assert not first.pending()
        for name in NAMES:
            assert [thread.thread_id for thread in first.threads({"name": name})] == [name]
            first.verify(name)


def test_only_the_thread_that_was_taken_over_is_fenced(postgres):
    all_begun = asyncio.Barrier(len(NAMES))

    async def lose_one(state):
        await all_begun.wait()
        saver.store.query("UPDATE hg_threads SET owner = 'another' WHERE id = 'a'")
        return {"log": ["done"]}

    with hg.PostgresSaver(postgres.new_database()) as saver:
        lost, *kept = together(saver, lose_one, {"log": []})
        assert isinstance(lost, hg.LeaseLostError)
        assert kept == [{"log": ["done"]}] * len(kept)
        for name in NAMES:
            saver.verify(name)
