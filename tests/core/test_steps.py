"""Reducers, edges, Send and parallel steps."""

import operator
import threading
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from graph_kit import PATIENCE, THREAD, State, fan, line, logs
from pydantic import BaseModel

from handoffgraph import (
    END,
    START,
    AIMessage,
    Command,
    GraphRecursionError,
    InvalidUpdateError,
    MessagesState,
    Overwrite,
    RemoveMessage,
    RetryPolicy,
    Send,
    StateGraph,
    UndeclaredDestinationError,
)


def extend(old, new):
    old.extend(new)
    return old


@dataclass
class AsDataclass:
    log: Annotated[list[str], extend] = field(default_factory=list)


class AsModel(BaseModel):
    log: Annotated[list[str], extend] = []


def test_reducers_combine_and_plain_keys_replace(run, maybe_saver):
    graph = line(
        maybe_saver,
        a=lambda s: {"log": ["a"], "total": 2, "note": "first"},
        b=lambda s: {"log": ["b"], "total": 3, "note": "second"},
    )
    output = run(graph, {"log": ["in"], "total": 1, "extra": 0}, THREAD)
    assert output == {"log": ["in", "a", "b"], "total": 6, "note": "second"}


@pytest.mark.parametrize("schema", [AsDataclass, AsModel])
def test_a_class_state_reaches_nodes_as_an_instance(schema, maybe_saver):
    graph = line(maybe_saver, schema, a=logs("a"), b=lambda s: {"log": [s.log[0] * 2]})
    assert graph.invoke({}, THREAD) == {"log": ["a", "aa"]}


def test_overwrite_goes_past_the_reducer(maybe_saver):
    graph = line(maybe_saver, a=logs("a"), b=lambda s: {"log": Overwrite(["b"])}, c=logs("c"))
    assert graph.invoke({}, THREAD)["log"] == ["b", "c"]


def test_messages_append_replace_and_remove(maybe_saver):
    graph = line(
        maybe_saver,
        MessagesState,
        add=lambda s: {"messages": [AIMessage("draft", id="1"), AIMessage("aside", id="2")]},
        edit=lambda s: {"messages": [AIMessage("final", id="1"), RemoveMessage("2")]},
    )
    output = graph.invoke({"messages": "hi"}, THREAD)
    assert [message.content for message in output["messages"]] == ["hi", "final"]


def test_a_router_loops_until_it_ends(run, maybe_saver):
    builder = StateGraph(State).add_node("add", lambda s: {"total": 1}).add_edge(START, "add")
    builder.add_conditional_edges("add", lambda s: s["total"] < 3, {True: "add", False: END})
    assert run(builder.compile(maybe_saver), {}, THREAD)["total"] == 3


def test_an_endless_loop_meets_the_recursion_limit(run):
    builder = StateGraph(State).add_node("a", logs("a")).add_edge(START, "a").add_edge("a", "a")
    with pytest.raises(GraphRecursionError, match="5 steps"):
        run(builder.compile(), {}, {"recursion_limit": 5})


def test_a_join_waits_for_its_longer_branch(run, maybe_saver):
    builder = StateGraph(State).add_sequence([("a", logs("a")), ("a2", logs("a2"))])
    builder.add_node("b", logs("b")).add_node("join", logs("join"))
    builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a2", "b"], "join")
    assert run(builder.compile(maybe_saver), {}, THREAD)["log"] == ["a", "b", "a2", "join"]


@pytest.mark.parametrize(
    ("goto", "expected"), [("named", ["named"]), (Send("named", {}), ["edge", "named"]), (END, [])]
)
def test_a_named_goto_replaces_the_edges_and_a_send_adds_to_them(goto, expected):
    builder = StateGraph(State).add_node("a", lambda s: Command(goto=goto))
    builder.add_node("edge", logs("edge")).add_node("named", logs("named"))
    assert (
        builder.add_edge(START, "a").add_edge("a", "edge").compile().invoke({})["log"] == expected
    )


def test_sends_apply_in_order_though_they_finish_in_reverse(run, maybe_saver):
    done = [threading.Event() for _ in range(5)]
    done[4].set()

    def work(n):
        assert done[n + 1].wait(PATIENCE)
        done[n].set()
        return {"log": [str(n)]}

    builder = StateGraph(State).add_node(work).add_node("after", logs("after"))
    builder.add_conditional_edges(START, lambda s: [Send("work", n) for n in range(4)])
    graph = builder.add_edge("work", "after").compile(maybe_saver)
    assert run(graph, {}, THREAD)["log"] == ["0", "1", "2", "3", "after"]


def test_parallel_nodes_apply_by_name(run):
    assert run(fan(c=logs("c"), a=logs("a"), b=logs("b")), {})["log"] == ["a", "b", "c"]


@pytest.mark.parametrize("write", [{"note": "x"}, {"log": Overwrite([])}])
def test_two_writers_that_cannot_be_combined_raise(run, write):
    with pytest.raises(InvalidUpdateError, match="'a' and 'b' both wrote"):
        run(fan(a=lambda s: write, b=lambda s: {"note": "y", "log": ["b"]}), {})


def test_a_run_that_two_writers_stopped_goes_on_once_their_key_has_a_reducer(run, saver):
    def graph(total):
        builder = StateGraph(TypedDict("Sum", {"total": total}))
        for name in "ab":
            builder.add_node(name, lambda state: {"total": next(numbers)}).add_edge(START, name)
        return builder.compile(saver)

    numbers = iter([1, 2])
    for input in ({}, None):
        with pytest.raises(InvalidUpdateError, match="give it a reducer and resume"):
            run(graph(int), input, THREAD)
    assert run(graph(Annotated[int, operator.add]), None, THREAD) == {"total": 3}


@pytest.mark.parametrize(
    ("returned", "error", "text"),
    [
        ({"lgo": []}, InvalidUpdateError, "'a' wrote the key 'lgo'"),
        ("text", InvalidUpdateError, "'a' gave a str"),
        (Command(goto="nowhere"), UndeclaredDestinationError, "'nowhere'"),
        (Send("nowhere", {}), UndeclaredDestinationError, "'nowhere'"),
    ],
)
def test_a_bad_result_names_the_mistake(returned, error, text):
    with pytest.raises(error, match=text):
        line(a=lambda s: returned).invoke({})


def test_a_retry_writes_once(run, maybe_saver):
    failures = [ConnectionError(), ConnectionError()]

    def flaky(state):
        if failures:
            raise failures.pop()
        return {"log": ["ok"]}

    builder = StateGraph(State).add_node(flaky, retry_policy=RetryPolicy(initial_interval=0))
    assert run(builder.add_edge(START, "flaky").compile(maybe_saver), {}, THREAD)["log"] == ["ok"]


def test_input_and_output_schemas_filter_keys():
    class Note(TypedDict):
        note: str

    builder = StateGraph(State, input_schema=Note, output_schema=Note)
    builder.add_node("a", lambda s: {"note": f"{s['note']}{s['total']}", "log": ["a"]})
    graph = builder.add_edge(START, "a").compile()
    assert graph.invoke({"note": "n", "total": 9}) == {"note": "n0"}


@pytest.mark.parametrize("pick", ["typo", None, {"a": 1}])
def test_a_router_s_bad_pick_lists_the_choices(pick):
    builder = StateGraph(State).add_node("a", logs("a"))
    with pytest.raises(UndeclaredDestinationError, match=r"not one of \['a'\]"):
        builder.add_conditional_edges(START, lambda s: pick, ["a"]).compile().invoke({})


def test_a_config_s_parts_may_be_none(nest):
    child = line(a=lambda s, config: {"note": config["metadata"]["langgraph_node"]})
    config = {"configurable": None, "metadata": None}
    assert line(child=nest(child)).invoke({}, config)["note"] == "a"
