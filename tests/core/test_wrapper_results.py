"""What a wrapper makes of a child's output: no write is doubled or lost, and no effect repeated."""

import asyncio
import copy as copying
import itertools
import operator
from decimal import Decimal
from typing import Annotated, TypedDict

import pytest
from graph_kit import THREAD, State, asks, jumps, line, logs
from pydantic import BaseModel

from handoffgraph import (
    START,
    Command,
    RepeatedEffectError,
    RetryPolicy,
    StateGraph,
    interrupt,
    once,
)


class Numbers(TypedDict, total=False):
    n: Annotated[int, operator.add]
    note: str


@pytest.mark.parametrize("start", [1, 1000])
@pytest.mark.parametrize(
    "copy",
    [
        dict,
        lambda output: {**output, "note": "done"},
        lambda output: output | {"note": "done"},
        lambda output: {"n": 0, **output},
        lambda output: {"n": output["n"]},
        lambda output: {"n": output["n"], "note": output["note"]},
        lambda output: Command(update=Numbers(**output)),
    ],
)
def test_a_copy_of_an_output_with_no_list_in_it_is_not_doubled(maybe_saver, copy, start):
    child = line(None, Numbers, add=lambda s: {"n": 1})
    for node in (lambda s: copy(child.invoke(s)), child.as_node(dict, lambda s, out: copy(out))):
        graph = line(maybe_saver, Numbers, child=node)
        thread = {"configurable": {"thread_id": type(node).__name__}}
        assert graph.invoke({"n": start, "note": "new"}, thread)["n"] == start + 1


@pytest.mark.parametrize("one", [1, 500, 1.0, Decimal(1), "x", ("x",)], ids=repr)
def test_a_wrapper_s_own_write_is_kept_when_it_equals_the_child_s_total(maybe_saver, one):
    class Sums(TypedDict):
        n: Annotated[type(one), operator.add]
        log: Annotated[list, operator.add]

    child = line(None, Sums, look=logs("looked"))
    graph = line(maybe_saver, Sums, count=lambda s: {**child.invoke(s), "n": one})
    assert graph.invoke({"n": one}, THREAD) == {"n": one + one, "log": ["looked"]}


def test_merged_outputs_add_each_child_s_writes_once(maybe_saver):
    child = line(None, Numbers, add=lambda s: {"n": 1})

    def twice(state):
        first = child.invoke(state)
        return {**state, **first, **child.invoke(first)}

    assert line(maybe_saver, Numbers, twice=twice).invoke({"n": 5}, THREAD) == {"n": 7}


def test_a_child_s_number_is_a_plain_one_wherever_the_wrapper_puts_it(saver):
    first, second = line(add=lambda s: {"total": 1}), line(ask=lambda s: {"total": interrupt()})

    def both(state):
        output = first.invoke(state)
        interrupt({output["total"]: [output["total"]]})
        return {**second.invoke(output), "data": {"seen": output["total"]}}

    graph = line(saver, both=both)
    assert graph.invoke({"total": 5}, THREAD)["__interrupt__"][0].value == {6: [6]}
    graph.invoke(Command(resume=True), THREAD)
    output = graph.invoke(Command(resume=10), THREAD)
    assert (output["total"], output["data"]) == (16, {"seen": 6})
    assert type(output["total"]) is type(output["data"]["seen"]) is int


CHILD = line(a=lambda s: {"log": ["a"], "total": 1})


def appended(state):
    output = CHILD.invoke(state)
    output["log"].append("w")
    return output


@pytest.mark.parametrize(
    ("node", "log"),
    [
        (appended, "iaw"),
        (lambda s: {**(out := CHILD.invoke(s)), "log": [*out["log"], "w"]}, "iaw"),
        (lambda s: {**CHILD.invoke(s), "log": ["w"]}, "iw"),
        (lambda s: list(CHILD.stream(s, stream_mode="values"))[-1], "ia"),
        (lambda s: copying.deepcopy(CHILD.invoke(s)), "ia"),
        (lambda s: {key: value for key, value in CHILD.invoke(s).items() if key != "log"}, "i"),
    ],
)
def test_a_list_may_be_copied_or_added_to(maybe_saver, node, log):
    output = line(maybe_saver, node=node).invoke({"log": ["i"], "total": 10}, THREAD)
    assert output == {"log": list(log), "total": 11}


def test_an_output_may_be_put_in_the_state_s_class():
    class Model(BaseModel):
        log: Annotated[list[str], operator.add]
        total: Annotated[int, operator.add]

    graph = line(None, Model, node=lambda s: Model(**CHILD.invoke(s)))
    assert graph.invoke({"log": ["i"], "total": 10}) == {"log": ["i", "a"], "total": 11}


@pytest.mark.parametrize(("written", "total"), [({"n": 1}, 11), ({}, 10)])
def test_a_class_of_numbers_alone_may_take_an_output_with_private_keys(written, total):
    class Model(BaseModel):
        n: Annotated[int, operator.add]

    child = line(None, Numbers, add=lambda s: {"note": "private", **written})
    graph = line(None, Model, node=lambda s: Model(**child.invoke(s)))
    assert graph.invoke({"n": 10}) == {"n": total}


def test_a_wrapper_s_own_list_is_kept_when_it_equals_the_child_s():
    child = line(look=lambda s: None)
    graph = line(node=lambda s: {**child.invoke(s), "log": ["tick"]})
    assert graph.invoke({"log": ["tick"]})["log"] == ["tick", "tick"]


@pytest.mark.parametrize(("chained", "log", "total"), [(True, "iaaj", 12), (False, "ij", 10)])
def test_a_jump_brings_the_writes_of_the_children_before_it(maybe_saver, chained, log, total):
    def node(state):
        output = CHILD.invoke(CHILD.invoke(state))
        line(leave=jumps("end", log=["j"])).invoke(output if chained else state)

    builder = StateGraph(State).add_node(node, destinations=("end",)).add_edge(START, "node")
    graph = builder.add_node("end", lambda s: None).compile(maybe_saver)
    assert graph.invoke({"log": ["i"], "total": 10}, THREAD) == {"log": list(log), "total": total}


def test_a_changed_input_does_not_repeat_an_effect_unasked(reopen):
    paid = []
    child = line(pay=lambda s: once("pay", paid.append, 900), ask=asks("ok"))

    def graph():
        return line(reopen(), node=lambda s: child.invoke(s))

    graph().invoke({}, THREAD)
    with pytest.raises(RepeatedEffectError, match="'pay' would run again"):
        graph().invoke(Command(resume="yes", update={"note": "edited"}), THREAD)
    with pytest.raises(RepeatedEffectError):
        graph().invoke(None, THREAD)
    assert paid == [900]
    assert graph().invoke(None, THREAD, repeat_effects=True)["__interrupt__"]
    assert graph().invoke(Command(resume="yes"), THREAD)["log"] == ["ok=yes"]
    assert paid == [900, 900]


def test_one_child_may_have_its_effect_for_each_of_several_inputs(saver):
    paid = []
    child = line(pay=lambda s: once("pay", paid.append, s["note"]), ask=asks("ok"))
    graph = line(saver, node=lambda s: [child.invoke({"note": name}) for name in "ab"])
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume=1), THREAD)
    assert graph.invoke(Command(resume=2), THREAD)["log"] == ["ok=1", "ok=2"]
    assert paid == ["a", "b"]


def test_a_list_under_a_reducer_that_replaces_is_written_whole():
    class Plans(TypedDict):
        plan: Annotated[list, lambda old, new: new]

    child = line(None, Plans, draft=lambda s: {"plan": [*s["plan"], "b"]})
    graph = line(None, Plans, node=lambda s: {"plan": [*child.invoke(s)["plan"], "w"]})
    assert graph.invoke({"plan": ["a"]}) == {"plan": ["a", "b", "w"]}


def test_a_child_does_not_replace_a_sibling_that_is_slower_to_come_back(saver):
    paid = []
    child = line(ask=asks("ok"), pay=lambda s: once("pay", paid.append, s["note"]))

    async def node(state):
        async def later(name):
            await asyncio.sleep(0.05 if name == "b" else 0)
            await child.ainvoke({"note": name})

        await asyncio.gather(later("a"), later("b"), return_exceptions=True)

    graph = line(saver, node=node)
    a, b = graph.invoke({}, THREAD)["__interrupt__"]
    graph.invoke(Command(resume={b.id: 1}), THREAD)
    graph.invoke(Command(resume={a.id: 1}), THREAD)
    assert paid == ["b", "a"]


def test_a_wrapper_may_skip_a_call_that_has_finished(saver):
    paid = []
    child = line(pay=lambda s: once("pay", paid.append, s["note"]))

    def node(state):
        for name in "ab":
            interrupt(name)
            if name not in paid:
                child.invoke({"note": name})

    graph = line(saver, node=node)
    for given in ({}, Command(resume=1), Command(resume=1)):
        graph.invoke(given, THREAD)
    assert paid == ["a", "b"]


def test_a_retry_with_a_new_input_does_not_repeat_an_effect(saver):
    def down(state):
        raise ConnectionError

    paid, times = [], itertools.count()
    child = line(pay=lambda s: once("pay", paid.append, 900), down=down)
    retry = RetryPolicy(initial_interval=0)
    builder = StateGraph(State).add_edge(START, "node")
    builder.add_node("node", lambda s: child.invoke({"total": next(times)}), retry_policy=retry)
    with pytest.raises(RepeatedEffectError):
        builder.compile(saver).invoke({}, THREAD)
    assert paid == [900]


def test_a_finished_call_with_a_new_input_does_not_repeat_an_effect(saver):
    paid, times = [], itertools.count()
    child = line(pay=lambda s: once("pay", paid.append, 900))
    graph = line(saver, node=lambda s: child.invoke({"total": next(times)}) and interrupt())
    graph.invoke({}, THREAD)
    with pytest.raises(RepeatedEffectError):
        graph.invoke(Command(resume=None), THREAD)
    assert paid == [900]


def test_a_wrapper_may_skip_calls_that_paused_and_have_finished(saver):
    paid = []
    child = line(ask=asks("ok"), pay=lambda s: once("pay", paid.append, s["note"]))
    graph = line(saver, node=lambda s: [child.invoke({"note": n}) for n in "abc" if n not in paid])
    for given in ({}, *[Command(resume=1)] * 3):
        graph.invoke(given, THREAD)
    assert paid == ["a", "b", "c"]


def test_a_list_may_be_added_to_under_a_reducer_of_one_s_own():
    class Logs(TypedDict):
        log: Annotated[list, lambda old, new: old + (new if isinstance(new, list) else [new])]

    child = line(None, Logs, a=lambda s: {"log": "a"})
    graph = line(None, Logs, node=lambda s: {"log": [*child.invoke(s)["log"], "w"]})
    assert graph.invoke({"log": ["i"]}) == {"log": ["i", "a", "w"]}
