"""Entry and finish points are edges from START and to END."""

import pytest
from graph_kit import State, logs

from handoffgraph import END, GraphDefinitionError, StateGraph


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
