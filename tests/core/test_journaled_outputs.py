"""A child's output that comes through `once` or a tool's command doubles nothing."""

import copy
import operator
from typing import Annotated, TypedDict

import pytest
from graph_kit import THREAD, State, line
from pydantic import BaseModel

from handoffgraph import (
    START,
    AIMessage,
    Approve,
    Command,
    InvalidUpdateError,
    MessagesState,
    Overwrite,
    RetryPolicy,
    StateGraph,
    ToolCall,
    ToolNode,
    interrupt,
    once,
    tool,
)


class Private(State, total=False):
    score: int


class Model(BaseModel):
    log: list[str]
    total: int


CHILD = line(
    None,
    Private,
    a=lambda s: {"log": ["a"], "total": 2, "score": 7},
    b=lambda s: {"log": ["b"], "total": 3},
)
GIVEN = {"log": ["i"], "total": 10}

NODES = {
    "whole": (lambda s: once("c", CHILD.invoke, s), "iab", 15),
    "one list": (lambda s: {"log": once("c", lambda: CHILD.invoke(s)["log"])}, "iab", 10),
    "one number": (lambda s: {"total": once("c", lambda: CHILD.invoke(s)["total"])}, "i", 15),
    "picked after": (lambda s: {"total": once("c", CHILD.invoke, s)["total"]}, "i", 15),
    "in a pair": (
        lambda s: once("c", lambda: ("ok", {"out": CHILD.invoke(s)}))[1]["out"],
        "iab",
        15,
    ),
    "added to": (lambda s: {"log": [*once("c", CHILD.invoke, s)["log"], "w"]}, "iabw", 10),
    "chained": (lambda s: CHILD.invoke(once("c", CHILD.invoke, s)), "iabab", 20),
    "nested": (lambda s: once("d", lambda: once("c", CHILD.invoke, s)), "iab", 15),
    "in turn": (lambda s: once("d", CHILD.invoke, once("c", CHILD.invoke, s)), "iabab", 20),
    "passed through": (lambda s: once("c", lambda out: out, CHILD.invoke(s)), "iab", 15),
    "in a command": (lambda s: once("c", lambda: Command(update=CHILD.invoke(s))), "iab", 15),
    "own number": (lambda s: {**once("c", CHILD.invoke, s), "total": 15}, "iab", 25),
    "own result": (lambda s: once("c", lambda: CHILD.invoke(s) and {"total": 15}), "i", 25),
}


@pytest.mark.parametrize(("node", "log", "total"), NODES.values(), ids=NODES)
def test_through_once(maybe_saver, node, log, total):
    output = line(maybe_saver, node=node).invoke(GIVEN, THREAD)
    assert output == {"log": list(log), "total": total}
    assert type(output["total"]) is int


@pytest.mark.parametrize(("node", "log", "total"), NODES.values(), ids=NODES)
def test_through_a_once_that_is_read_back(reopen, node, log, total):
    def graph():
        return line(reopen(), node=lambda s: [node(s), interrupt()][0])

    graph().invoke(GIVEN, THREAD)
    assert graph().invoke(Command(resume=1), THREAD) == {"log": list(log), "total": total}


def test_through_a_once_in_a_retried_node(maybe_saver):
    errors = [ConnectionError()]

    def node(state):
        output = once("c", CHILD.invoke, state)
        if errors:
            raise errors.pop()
        return output

    builder = StateGraph(State).add_node(node, retry_policy=RetryPolicy(initial_interval=0))
    graph = builder.add_edge(START, "node").compile(maybe_saver)
    assert graph.invoke(GIVEN, THREAD) == {"log": list("iab"), "total": 15}


def test_through_a_once_that_returns_a_model(reopen):
    def node(state):
        output = once("c", lambda: Model(**CHILD.invoke(state)))
        interrupt()
        return output

    def graph():
        return (
            StateGraph(State)
            .add_node(node)
            .add_edge(START, "node")
            .compile(reopen(), types=[Model])
        )

    graph().invoke(GIVEN, THREAD)
    assert graph().invoke(Command(resume=1), THREAD) == {"log": list("iab"), "total": 15}


def test_through_a_deep_copy_of_numbers_alone(maybe_saver):
    child = line(add=lambda s: {"total": 1})
    graph = line(maybe_saver, node=lambda s: copy.deepcopy({"total": child.invoke(s)["total"]}))
    assert graph.invoke({"total": 5}, THREAD)["total"] == 6


class Desk(MessagesState, State):
    pass


def calling(*names):
    calls = [ToolCall(str(n), name) for n, name in enumerate(names)]
    return {"messages": [AIMessage(tool_calls=calls)]}


@tool
def review(ctx):
    return Command(update=CHILD.invoke({"log": ctx.shared.log, "total": ctx.shared.total}))


@tool(approval=True)
def wait():
    pass


@pytest.mark.parametrize(("calls", "log", "total"), [(1, "iab", 15), (2, "iabab", 20)])
def test_through_a_tool(maybe_saver, calls, log, total):
    graph = line(maybe_saver, Desk, tools=ToolNode([review]))
    output = graph.invoke(GIVEN | calling(*["review"] * calls), THREAD)
    assert (output["log"], output["total"]) == (list(log), total)


def test_through_a_tool_that_finished_before_a_pause(reopen):
    def graph():
        return line(reopen(), Desk, tools=ToolNode([review, wait]))

    graph().invoke(GIVEN | calling("review", "wait"), THREAD)
    output = graph().invoke(Command(resume=Approve()), THREAD)
    assert (output["log"], output["total"]) == (list("iab"), 15)


def test_through_a_tool_that_hands_off(maybe_saver):
    @tool
    def leave(ctx):
        output = CHILD.invoke({"log": ctx.shared.log, "total": ctx.shared.total})
        update = {key: output[key] for key in GIVEN}
        return Command(graph=Command.PARENT, goto="end", update=update)

    builder = StateGraph(Desk).add_edge(START, "agent").add_node("end", lambda s: None)
    builder.add_node("agent", line(None, Desk, tools=ToolNode([leave])), destinations=("end",))
    output = builder.compile(maybe_saver).invoke(GIVEN | calling("leave"), THREAD)
    assert (output["log"], output["total"]) == (list("iab"), 15)


@pytest.mark.parametrize(
    ("reducer", "first", "writes", "last"),
    [
        (operator.or_, {"i": 0}, [{"a": 1}, {"b": 2}], {"i": 0, "a": 1, "b": 2}),
        (lambda old, new: [*old, new], ["i"], ["a", "b"], ["i", "a", "b"]),
        (operator.sub, 10, [2, 3], 5),
        (operator.add, ["i"], [Overwrite(["a"]), ["b"]], ["a", "b"]),
    ],
)
def test_through_a_tool_under_any_reducer(maybe_saver, reducer, first, writes, last):
    class Kept(TypedDict):
        kept: Annotated[type(first), reducer]

    class Parent(MessagesState, Kept):
        pass

    child = line(None, Kept, a=lambda s: {"kept": writes[0]}, b=lambda s: {"kept": writes[1]})

    @tool
    def keep(ctx):
        return Command(update=child.invoke({"kept": Overwrite(ctx.shared.kept)}))

    graph = line(maybe_saver, Parent, tools=ToolNode([keep]))
    assert graph.invoke({"kept": Overwrite(first)} | calling("keep"), THREAD)["kept"] == last


def test_through_parallel_tools_under_a_reducer_whose_writes_do_not_add_up(maybe_saver):
    class Left(TypedDict):
        left: Annotated[int, operator.sub]

    class Parent(MessagesState, Left):
        pass

    child = line(None, Left, a=lambda s: {"left": 10}, b=lambda s: {"left": 20})

    @tool
    def debit(ctx):
        return Command(update=child.invoke({"left": Overwrite(ctx.shared.left)}))

    graph = line(maybe_saver, Parent, tools=ToolNode([debit]))
    assert graph.invoke({"left": Overwrite(100)} | calling("debit", "debit"), THREAD)["left"] == 40


def test_a_tool_may_return_a_list_of_one_command_and_no_more(saver):
    @tool
    def one():
        return [Command(update={"total": 1})]

    @tool
    def two():
        return [Command(update={"total": 1})] * 2

    graph = line(saver, Desk, tools=ToolNode([one, two]))
    assert graph.invoke(calling("one"), THREAD)["total"] == 1
    with pytest.raises(InvalidUpdateError, match="Return one Command"):
        graph.invoke(calling("two"), THREAD)
