"""New input on a graph whose ToolNode never answered its calls."""

import pytest
from tool_kit import THREAD, asking, results

from handoffgraph import (
    START,
    Command,
    HumanMessage,
    InvalidUpdateError,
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
NOT_KEPT = "The tool ran, but what it wrote could not be kept."


class Books(MessagesState):
    note: str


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

    def book():
        return Command(update={"note": "booked"})

    def slip():
        return Command(update={"notes": "booked"})

    def leave():
        return Command(goto="model")

    def model(state):
        return asking(*map(call, calls)) if state["messages"][-1].text == "Go" else None

    builder = (
        StateGraph(Books).add_node(model).add_node(ToolNode([look, pay, hold, book, leave, slip]))
    )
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


def cancelled(saver, ran, *calls):
    graph = desk(saver, ran, *calls)
    graph.invoke({"messages": ["Go"]}, THREAD)
    graph.cancel(THREAD)
    return graph


def test_an_edit_after_the_cancel_does_not_bring_the_calls_back(run, saver):
    graph = cancelled(saver, ran := [], "look", "pay")
    for note in "ab":
        graph.update_state(THREAD, {"note": note})
    assert run(graph, None, THREAD)["note"] == "b"
    assert results(run(graph, {"messages": ["Stop"]}, THREAD)) == ["Found.", NOT_RUN]
    assert ran == ["look"]


def test_a_finished_call_s_update_stands_and_its_handoff_does_not(run, saver):
    state = run(cancelled(saver, [], "book", "leave", "pay"), {"messages": ["Stop"]}, THREAD)
    book, leave, _ = results(state)
    assert (state["note"], book, "before its handoff" in leave) == ("booked", "Done.", True)


@pytest.mark.parametrize(
    ("make", "pay"),
    [
        (lambda old: {"messages": [ToolMessage("No.", tool_call_id="c1"), "Stop"]}, "No."),
        (lambda old: {"messages": [RemoveMessage(old[0].id), "Stop"]}, NOT_RUN),
        (lambda old: {"messages": [*old, "Stop"]}, NOT_RUN),
        (lambda old: Command(update={"messages": ["Stop"]}, goto="model"), NOT_RUN),
    ],
)
def test_what_an_input_leaves_open_is_answered(run, saver, make, pay):
    graph = cancelled(saver, [], "look", "pay")
    state = run(graph, make(graph.get_state(THREAD).values["messages"]), THREAD)
    assert [each.text for each in state["messages"][-4:]] == ["", "Found.", pay, "Stop"]


def test_so_it_is_in_a_fork_from_the_cancel(run, saver):
    graph = cancelled(saver, [], "look", "pay")
    cancel = graph.get_state(THREAD).config
    run(graph, {"messages": ["Stop"]}, THREAD)
    state = run(graph, {"messages": ["Wait"]}, cancel)
    assert [each.text for each in state["messages"]] == ["Go", "", "Found.", NOT_RUN, "Wait"]


def test_an_update_that_failed_its_run_does_not_refuse_the_next_input(run, saver):
    graph = desk(saver, [], "slip", "book")
    with pytest.raises(InvalidUpdateError):
        run(graph, {"messages": ["Go"]}, THREAD)
    state = run(graph, {"messages": ["Stop"]}, THREAD)
    assert (results(state), state["note"]) == ([NOT_KEPT, "Done."], "booked")


def test_an_update_stands_though_the_input_answers_every_call(run, saver):
    answers = [ToolMessage("No.", tool_call_id=id) for id in ("c0", "c1")]
    state = run(cancelled(saver, [], "book", "pay"), {"messages": answers}, THREAD)
    assert (results(state), state["note"]) == (["No.", "No."], "booked")


@pytest.mark.parametrize("as_node", [None, "model"])
def test_an_edit_answers_them_before_its_own_messages(run, saver, as_node):
    graph = cancelled(saver, ran := [], "look", "pay")
    graph.update_state(THREAD, {"messages": ["Wait"]}, as_node=as_node)
    texts = [each.text for each in run(graph, None, THREAD)["messages"]]
    assert (texts, ran) == (["Go", "", "Found.", NOT_RUN, "Wait"], ["look"])
