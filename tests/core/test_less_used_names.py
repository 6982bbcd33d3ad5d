"""Public names that the other tests have no need of."""

import asyncio

import pytest
from graph_kit import THREAD, State, line, logs

from handoffgraph import END, GraphDefinitionError, Image, InvalidInputError, StateGraph


def two_nodes():
    return StateGraph(State).add_node("a", logs("a")).add_node("b", logs("b"))


@pytest.mark.parametrize(
    ("path_map", "note", "log"),
    [
        (None, "a", ["a"]),
        (["a", "b"], "b", ["b"]),
        ({"left": "a", "right": "b"}, "right", ["b"]),
        ({"left": "a", "right": "b", "neither": END}, "neither", []),
    ],
)
def test_a_conditional_entry_point_routes_the_input(run, path_map, note, log):
    graph = two_nodes().set_conditional_entry_point(lambda state: state["note"], path_map).compile()
    assert run(graph, {"note": note, "log": []})["log"] == log


def test_a_finish_point_is_an_edge_to_the_end():
    def builder():
        return two_nodes().set_entry_point("a").add_edge("a", "b")

    graph = builder().set_finish_point("a").compile()
    assert graph.get_graph() == builder().add_edge("a", END).compile().get_graph()
    assert graph.get_graph() != builder().compile().get_graph()
    with pytest.raises(GraphDefinitionError, match="typo"):
        builder().set_finish_point("typo").compile()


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


@pytest.mark.parametrize(("name", "media_type"), [("a.png", "png"), ("b.JPG", "jpeg")])
def test_an_image_from_a_file_has_its_bytes_and_the_type_of_its_name(tmp_path, name, media_type):
    (file := tmp_path / name).write_bytes(b"\x00\xff\xfe")
    url = f"data:image/{media_type};base64,AP/+"
    assert Image.from_file(file) == Image(url)
    assert Image.from_file(str(file), detail="low") == Image(url, "low")


def test_an_image_needs_a_file_that_is_named_as_one(tmp_path):
    (file := tmp_path / "notes.txt").write_text("Text.")
    with pytest.raises(InvalidInputError, match=r"notes\.txt.*from_bytes"):
        Image.from_file(file)
    with pytest.raises(FileNotFoundError):
        Image.from_file(tmp_path / "missing.png")
