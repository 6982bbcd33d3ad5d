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
    "its writes": (lambda s: once("c", lambda: CHILD.invoke(s).writes), "iab", 15),
    "one write": (lambda s: {"total": once("c", lambda: CHILD.invoke(s).writes["total"])}, "i", 15),
    "picked after": (lambda s: {"log": once("c", CHILD.invoke, s).writes["log"]}, "iab", 10),
    "the difference": (lambda s: {"total": once("c", CHILD.invoke, s)["total"] - 10}, "i", 15),
    "in a pair": (
        lambda s: once("c", lambda: ("ok", {"out": CHILD.invoke(s)}))[1]["out"],
        "iab",
        15,
    ),
    "added to": (lambda s: once("c", CHILD.invoke, s) | {"log": ["w"]}, "iabw", 15),
    "added to inside": (lambda s: once("c", lambda: CHILD.invoke(s) | {"log": ["w"]}), "iabw", 15),
    "with its input": (lambda s: [a := CHILD.invoke(s), once("c", CHILD.invoke, a)], "iabab", 20),
    "chained": (lambda s: CHILD.invoke(once("c", CHILD.invoke, s)), "iabab", 20),
    "nested": (lambda s: once("d", lambda: once("c", CHILD.invoke, s)), "iab", 15),
    "in turn": (lambda s: once("d", CHILD.invoke, once("c", CHILD.invoke, s)), "iabab", 20),
    "passed through": (lambda s: once("c", lambda out: out, CHILD.invoke(s)), "iab", 15),
    "in a command": (lambda s: once("c", lambda: Command(update=CHILD.invoke(s))), "iab", 15),
    "own number": (lambda s: once("c", CHILD.invoke, s) | {"total": 15}, "iab", 30),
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


def appended(output):
    output["log"].append("w")
    return output


COPIES = {
    "one list": lambda s: {"log": once("c", lambda: CHILD.invoke(s)["log"])},
    "one number": lambda s: {"total": once("c", lambda: CHILD.invoke(s)["total"])},
    "picked after": lambda s: {"total": once("c", CHILD.invoke, s)["total"]},
    "picked inside": lambda s: {"total": once("c", operator.itemgetter("total"), CHILD.invoke(s))},
    "added to": lambda s: {"log": [*once("c", CHILD.invoke, s)["log"], "w"]},
    "deep copy": lambda s: once("c", lambda: copy.deepcopy(CHILD.invoke(s))),
    "model": lambda s: once("c", lambda: Model(**CHILD.invoke(s))),
    "changed inside": lambda s: once("c", lambda: appended(CHILD.invoke(s))),
    "changed after": lambda s: appended(once("c", CHILD.invoke, s)),
}


@pytest.mark.parametrize("node", COPIES.values(), ids=COPIES)
def test_a_copy_is_refused_also_after_a_restart(reopen, node):
    def graph():
        builder = StateGraph(State).add_node("node", lambda s: [node(s), interrupt()][0])
        return builder.add_edge(START, "node").compile(reopen(), types=[Model])

    with pytest.raises(InvalidUpdateError, match="return out"):
        line(node=node).invoke(GIVEN)
    graph().invoke(GIVEN, THREAD)
    with pytest.raises(InvalidUpdateError, match="return out"):
        graph().invoke(Command(resume=1), THREAD)


def test_a_once_need_not_store_what_its_child_keeps_to_itself(saver):
    class Inner(State, total=False):
        draft: Model

    child = line(None, Inner, a=lambda s: {"draft": Model(log=[], total=1), "note": "done"})
    graph = line(saver, node=lambda s: {"note": once("c", lambda: child.invoke(s)["note"])})
    assert graph.invoke(GIVEN, THREAD)["note"] == "done"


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


def test_a_copy_in_a_tool_s_command_fails_the_run(maybe_saver):
    @tool
    def add_up(ctx):
        return Command(update={"total": CHILD.invoke({"total": ctx.shared.total})["total"]})

    graph = line(maybe_saver, Desk, tools=ToolNode([add_up]))
    with pytest.raises(InvalidUpdateError, match="return out"):
        graph.invoke(GIVEN | calling("add_up"), THREAD)


def test_a_prompt_that_a_tool_gives_its_child_stays_there(maybe_saver):
    child = line(None, MessagesState, reply=lambda s: {"messages": [AIMessage("Fine.")]})

    @tool
    def ask():
        return Command(update=child.invoke({"messages": ["A secret prompt"]}))

    output = line(maybe_saver, Desk, tools=ToolNode([ask])).invoke(calling("ask"), THREAD)
    assert [message.text for message in output["messages"]] == ["", "Done.", "Fine."]


def test_through_a_tool_that_finished_before_a_pause(reopen):
    def graph():
        return line(reopen(), Desk, tools=ToolNode([review, wait]))

    graph().invoke(GIVEN | calling("review", "wait"), THREAD)
    output = graph().invoke(Command(resume=Approve(), role="operator"), THREAD)
    assert (output["log"], output["total"]) == (list("iab"), 15)


def test_through_a_tool_that_hands_off(maybe_saver):
    @tool
    def leave(ctx):
        output = CHILD.invoke({"log": ctx.shared.log, "total": ctx.shared.total})
        return Command(graph=Command.PARENT, goto="end", update=output)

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
