"""Closing a run is a return, wherever its tools ran."""

import operator
from dataclasses import replace
from typing import Annotated

import pytest

from handoffgraph import (
    END,
    START,
    Agent,
    AIMessage,
    Approve,
    Command,
    MessagesState,
    NotAllowedError,
    Send,
    StateGraph,
    ToolMessage,
    ToolNode,
    tool,
    tools_condition,
)
from handoffgraph.testing import FunctionModel, call

THREAD = {"configurable": {"thread_id": "t"}}
NOT_RUN = "The turn was interrupted, and this call did not run."


class Books(MessagesState):
    spent: Annotated[int, operator.add]


class Spending:
    spent: Annotated[int, operator.add] = 0


@tool
def pay():
    return Command(update={"spent": 9})


@tool(approval=True)
def wait():
    pass


def looping(seen, route=tools_condition):
    def model(state):
        seen.append(state["messages"])
        calls = [{"name": name, "id": name} for name in ("pay", "wait")]
        return {
            "messages": [AIMessage("", tool_calls=calls) if len(seen) == 1 else AIMessage("ok")]
        }

    builder = StateGraph(Books).add_node(model).add_node(ToolNode([pay, wait]))
    return builder.add_edge(START, "model").add_conditional_edges("model", route)


def agent(seen):
    def answer(request):
        seen.append(request.messages)
        return [call("pay"), call("wait")] if len(seen) == 1 else "ok"

    return Agent(model=FunctionModel(answer), Shared=Spending, tools=[pay, wait])


def around(child):
    return StateGraph(Books).add_node("child", child).add_edge(START, "child")


def by_send(state):
    return [Send("tools", state)] if state["messages"][-1].tool_calls else END


FORMS = {
    "root": looping,
    "send": lambda seen: looping(seen, by_send),
    "child": lambda seen: around(looping(seen).compile()),
    "grandchild": lambda seen: around(around(looping(seen).compile()).compile()),
    "memory": lambda seen: around(looping(seen).compile(True)),
    "agent with memory": lambda seen: around(agent(seen).compile(True)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_cancel_answers_the_calls_and_keeps_their_writes_once(run, reopen, form):
    builder = form(seen := [])
    run(builder.compile(reopen()), {"messages": ["Pay"], "spent": 100}, THREAD)
    builder.compile(reopen()).cancel(THREAD)
    assert builder.compile(reopen()).get_state(THREAD).values["spent"] == 109
    for text in ("Well?", "Again"):
        assert run(builder.compile(reopen()), {"messages": [text]}, THREAD)["spent"] == 109
    assert [each.text for each in seen[1]] == ["Pay", "", "Done.", NOT_RUN, "Well?"]


def test_an_agent_as_a_node_keeps_its_tool_s_write(run, saver):
    graph = around(agent([]).compile()).compile(saver)
    run(graph, {"messages": ["Pay"]}, THREAD)
    graph.cancel(THREAD)
    assert run(graph, {"messages": ["Well?"]}, THREAD)["spent"] == 9


def test_a_wrapped_child_with_memory_answers_its_calls_when_it_is_next_called(saver):
    child = looping(seen := []).compile(True)
    graph = around(lambda state: child.invoke({"messages": ["Hi"]}) and None).compile(saver)
    graph.invoke({}, THREAD)
    graph.cancel(THREAD)
    graph.invoke({}, THREAD)
    assert [each.role for each in seen[-1]] == ["user", "assistant", "tool", "tool", "user"]


def test_a_fork_from_the_pause_answers_the_calls(saver):
    graph = looping(seen := []).compile(saver)
    graph.invoke({"messages": ["Pay"]}, THREAD)
    paused = graph.get_state(THREAD).config
    graph.invoke(Command(resume=Approve(), role="operator"), THREAD)
    graph.invoke({"messages": ["Stop"]}, paused, repeat_effects=True)
    assert [each.role for each in seen[-1]] == ["user", "assistant", "tool", "tool", "user"]


def test_calls_that_never_reached_their_node_are_answered(saver):
    builder = looping(seen := [], lambda state: "review" if len(seen) == 1 else END)
    builder.add_node("review", lambda state: 1 / 0).add_edge("review", "tools")
    graph = builder.compile(saver)
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"messages": ["Pay"]}, THREAD)
    graph.invoke({"messages": ["Well?"]}, THREAD)
    assert [each.text for each in seen[-1]] == ["Pay", "", NOT_RUN, NOT_RUN, "Well?"]


def test_an_operator_s_approval_takes_an_operator_in_a_graph_too(saver):
    graph = looping([]).compile(saver)
    graph.invoke({"messages": ["Pay"]}, THREAD)
    with pytest.raises(NotAllowedError):
        graph.invoke(Command(resume=Approve(), actor="customer"), THREAD)
    assert len(graph.get_state(THREAD).interrupts) == 1


@pytest.mark.parametrize(("form", "node"), [("root", "tools"), ("child", "child")])
def test_an_edit_that_replaces_a_task_closes_it(saver, form, node):
    graph = FORMS[form]([]).compile(saver)
    graph.invoke({"messages": ["Pay"]}, THREAD)
    graph.update_state(THREAD, {"messages": [ToolMessage("No.", tool_call_id="wait")]}, node)
    state = graph.get_state(THREAD).values
    assert (state["spent"], [each.text for each in state["messages"][2:]]) == (9, ["Done.", "No."])


def test_a_finished_call_s_write_stands_when_an_edit_takes_the_call_out(saver):
    graph = looping([]).compile(saver)
    reply = graph.invoke({"messages": ["Pay"]}, THREAD)["messages"][-1]
    graph.update_state(THREAD, {"messages": [replace(reply, tool_calls=reply.tool_calls[1:])]})
    assert graph.invoke(Command(resume=Approve(), role="operator"), THREAD)["spent"] == 9
