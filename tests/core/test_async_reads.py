"""The async ways to read a graph and its history agree with the sync ones."""

import asyncio

from graph_kit import THREAD, line, logs


def test_aget_graph_opens_children_when_asked():
    graph = line(child=line(inner=logs("inner")))
    closed, opened = (asyncio.run(graph.aget_graph(xray=xray)) for xray in (False, True))
    assert (closed, opened) == (graph.get_graph(), graph.get_graph(xray=True))
    assert "inner" in opened.draw_mermaid() and "inner" not in closed.draw_mermaid()


def test_aget_state_history_is_latest_first_and_takes_each_option(saver):
    graph = line(saver, a=logs("a"), b=logs("b"), c=logs("c"))
    graph.invoke({"log": []}, THREAD)

    def history(**options):
        async def collect():
            return [each async for each in graph.aget_state_history(THREAD, **options)]

        return asyncio.run(collect())

    whole = history()
    assert whole == list(graph.get_state_history(THREAD))
    assert [each.values["log"] for each in whole[:3]] == [["a", "b", "c"], ["a", "b"], ["a"]]
    assert history(before=whole[0].config, limit=2) == whole[1:3]
    assert history(filter={"step": whole[1].metadata["step"]}) == [whole[1]]
