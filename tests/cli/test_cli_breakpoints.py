from typing import TypedDict

from handoffgraph import START, SqliteSaver, StateGraph


class State(TypedDict, total=False):
    paid: bool


def test_a_thread_at_a_breakpoint_is_listed_as_its_filter_has_it(cli):
    builder = StateGraph(State).add_node("work", lambda _: {}).add_edge(START, "work")
    with SqliteSaver("desk.db") as saver:
        graph = builder.compile(saver, interrupt_before=["work"])
        graph.invoke({}, {"configurable": {"thread_id": "resting"}})

    listed = cli("threads")
    assert "unfinished" in listed
    assert "failed" not in listed
    assert "resting" not in cli("threads", "--status", "failed")
