"""New input on a graph whose ToolNode never answered its calls."""

import pytest
from tool_kit import THREAD, asking, results

from handoffgraph import (
    START,
    HumanMessage,
    MessagesState,
    Overwrite,
    RemoveMessage,
    StateGraph,
    ToolMessage,
    ToolNode,
    interrupt,
    once,
    tool,
    tools_condition,
)
from handoffgraph.testing import call

NOT_RUN = "The turn was interrupted, and this call did not run."


def desk(saver, ran, *calls, **options):
    def look():
        ran.append("look")
        return "Found."

    @tool(approval=True)
    def pay():
        ran.append("pay")

    def hold():
        once("hold", ran.append, "hold")
        interrupt("Sure?")

    def model(state):
        return asking(*map(call, calls)) if state["messages"][-1].text == "Go" else None

    builder = StateGraph(MessagesState).add_node(model).add_node(ToolNode([look, pay, hold]))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    return builder.compile(saver, **options)


def test_each_open_call_is_told_what_became_of_it(run, reopen):
    ran, calls = [], ("look", "pay", "hold", "invented")
    run(desk(reopen(), ran, *calls), {"messages": ["Go"]}, THREAD)
    assert desk(reopen(), ran).cancel(THREAD)
    state = run(desk(reopen(), ran), {"messages": ["Stop"]}, THREAD)
    assert [each.role for each in state["messages"]] == ["user", "assistant", *["tool"] * 4, "user"]
    look, pay, hold, invented = results(state)
    assert (look, pay) == ("Found.", NOT_RUN)
    assert "Part of it had taken effect" in hold
    assert "There is no tool" in invented
    assert sorted(ran) == ["hold", "look"]
    graph = desk(reopen(), ran)
    assert graph.get_state(THREAD).values == state
    assert len(list(graph.get_state_history(THREAD))) == 7
    assert results(run(graph, {"messages": ["Again"]}, THREAD)) == results(state)


def test_calls_behind_a_breakpoint_are_answered_as_not_run(run, saver):
    graph = desk(saver, [], "look", interrupt_before=["tools"])
    run(graph, {"messages": ["Go"]}, THREAD)
    assert results(run(graph, {"messages": ["Stop"]}, THREAD)) == [NOT_RUN]


@pytest.mark.parametrize(
    ("make", "texts"),
    [
        (lambda _: [ToolMessage("No.", tool_call_id="c0"), "Stop"], ["Go", "", "No.", "Stop"]),
        (lambda id: [RemoveMessage(id), "Stop"], ["Go", "Stop"]),
        (lambda id: [HumanMessage("Stop", id=id)], ["Go", "Stop"]),
        (lambda _: Overwrite(["Stop"]), ["Stop"]),
    ],
)
def test_an_input_that_sees_to_the_calls_is_left_alone(run, saver, make, texts):
    graph = desk(saver, [], "pay")
    asked = run(graph, {"messages": ["Go"]}, THREAD)["messages"][-1]
    graph.cancel(THREAD)
    state = run(graph, {"messages": make(asked.id)}, THREAD)
    assert [each.text for each in state["messages"]] == texts
