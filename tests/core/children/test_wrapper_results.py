"""What a wrapper makes of a child's output: no write is doubled or lost, and no effect repeated."""

import asyncio
import itertools
import operator
from typing import Annotated, TypedDict

import pytest
from graph_kit import THREAD, State, asks, jumps, line, logs

from handoffgraph import (
    START,
    Command,
    Output,
    Overwrite,
    RepeatedEffectError,
    RetryPolicy,
    Send,
    StateGraph,
    interrupt,
    once,
)


class Numbers(TypedDict, total=False):
    n: Annotated[int, operator.add]
    note: str


CHILD = line(a=lambda s: {"log": ["a"], "total": 1})
GIVEN = {"log": ["i"], "total": 10}


def test_an_output_shows_the_child_s_state_and_holds_its_writes():
    class Private(State, total=False):
        score: int

    def node(state):
        seen.append(child.invoke(state))

    seen = []
    child = line(None, Private, a=CHILD, b=lambda s: {"log": ["b"], "total": 2, "score": 7})
    line(node=node).invoke(GIVEN | {"note": "n"})
    [output] = seen
    assert isinstance(output, Output)
    assert output == {"log": ["i", "a", "b"], "total": 13, "note": "n", "score": 7}
    assert output.writes == {"log": ["a", "b"], "total": 3}
    assert (output | {"log": ["w"]}).writes == {"log": ["a", "b", "w"], "total": 3}
    output.writes["log"].clear()
    assert output.writes["log"] == ["a", "b"]


def changing(change):
    """A wrapper that applies `change` to the output, and returns that same object."""

    def finish(output):
        change(output)
        return output

    return finish


RESULTS = {
    "itself": (lambda out: out, "ia", 11),
    "its writes": (lambda out: out.writes, "ia", 11),
    "its writes, after a look": (lambda out: dict(out) and out.writes, "ia", 11),
    "one write": (lambda out: {"log": out.writes["log"]}, "ia", 10),
    "what was added": (lambda out: {"log": out["log"][1:], "total": out["total"] - 10}, "ia", 11),
    "added to": (lambda out: out | {"log": ["w"], "total": 2}, "iaw", 13),
    "added to in place": (changing(lambda out: operator.ior(out, {"log": ["w"]})), "iaw", 11),
    "left alone by |": (changing(lambda out: out | {"log": ["w"]}), "ia", 11),
    "in a command": (lambda out: Command(update=out), "ia", 11),
    "in a list": (lambda out: [{"log": ["w"]}, out], "iwa", 11),
    "twice": (lambda out: [out, Command(update=out)], "ia", 11),
    "overwritten": (lambda out: out | {"log": Overwrite(sorted(out["log"]))}, "ai", 11),
    "a key set": (changing(lambda out: operator.setitem(out, "log", ["w"])), "iw", 11),
    "updated": (changing(lambda out: out.update(total=2)), "ia", 12),
    "a default set": (changing(lambda out: out.setdefault("total", 2)), "ia", 11),
    "a key deleted": (changing(lambda out: operator.delitem(out, "log")), "i", 11),
    "a key popped": (changing(lambda out: out.pop("total")), "ia", 10),
    "the last popped": (changing(lambda out: out.popitem()), "ia", 10),
    "cleared": (changing(lambda out: out.clear()), "i", 10),
}


def both_forms(child, finish):
    """A wrapper and an adapter that return `finish(output)`, each with a thread of its own."""
    wrapper = lambda state: finish(child.invoke(state))  # noqa: E731
    adapter = child.as_node(dict, lambda state, output: finish(output))
    yield wrapper, {"configurable": {"thread_id": "wrapper"}}
    yield adapter, {"configurable": {"thread_id": "adapter"}}


@pytest.mark.parametrize(("finish", "log", "total"), RESULTS.values(), ids=RESULTS)
def test_what_an_output_writes(maybe_saver, finish, log, total):
    for node, thread in both_forms(CHILD, finish):
        output = line(maybe_saver, node=node).invoke(GIVEN, thread)
        assert output == {"log": list(log), "total": total}


def test_a_key_that_is_set_on_an_output_is_written(maybe_saver):
    finish = changing(lambda out: operator.setitem(out, "note", "done"))
    for node, thread in both_forms(CHILD, finish):
        output = line(maybe_saver, node=node).invoke(GIVEN, thread)
        assert output == {"log": ["i", "a"], "total": 11, "note": "done"}


def test_an_output_under_a_key_is_a_plain_dict(maybe_saver):
    def node(state):
        output = CHILD.invoke(state)
        return Command(update={"data": {"child": output}}, goto=Send("look", output))

    builder = StateGraph(State).add_node(node).add_edge(START, "node")
    builder.add_node("look", lambda arg: {"note": type(arg).__name__})
    output = builder.compile(maybe_saver).invoke(GIVEN, THREAD)
    assert output == GIVEN | {"note": "dict", "data": {"child": {"log": ["i", "a"], "total": 11}}}
    assert type(output["data"]["child"]) is dict


def test_an_output_may_be_shown_in_a_pause(saver):
    graph = line(saver, node=lambda s: interrupt(CHILD.invoke(s)))
    graph.invoke(GIVEN, THREAD)
    assert graph.get_state(THREAD).interrupts[0].value == {"log": ["i", "a"], "total": 11}


@pytest.mark.parametrize(
    ("combine", "log"),
    [
        (lambda s, first: CHILD.invoke(first), "iaa"),
        (lambda s, first: CHILD.invoke(first | {"log": ["w"]}), "iawa"),
        (lambda s, first: first | CHILD.invoke(s), "iaa"),
        (lambda s, first: first | CHILD.invoke(first), "iaa"),
        (lambda s, first: [CHILD.invoke(first), CHILD.invoke(first)], "iaaa"),
        (lambda s, first: [first, CHILD.invoke({**first})], "iaa"),
        (lambda s, first: line(None, Numbers, n=lambda s: {"n": 1}).invoke(first), "ia"),
    ],
)
def test_each_child_s_writes_arrive_once(maybe_saver, combine, log):
    graph = line(maybe_saver, node=lambda s: combine(s, CHILD.invoke(s)))
    assert graph.invoke(GIVEN, THREAD) == {"log": list(log), "total": 10 + log.count("a")}


def test_each_call_of_a_child_with_memory_adds_its_own_writes(maybe_saver):
    child = line(True, a=logs("a"))
    graph = line(maybe_saver, node=lambda s: [child.invoke({}), child.invoke({})])
    assert graph.invoke(GIVEN, THREAD)["log"] == ["i", "a", "a"]


def test_a_child_s_number_is_a_plain_one_wherever_the_wrapper_puts_it(saver):
    first, second = line(add=lambda s: {"total": 1}), line(ask=lambda s: {"total": interrupt()})

    def both(state):
        output = first.invoke(state)
        interrupt({output["total"]: [output["total"]]})
        return second.invoke(output) | {"data": {"seen": output["total"]}}

    graph = line(saver, both=both)
    assert graph.invoke({"total": 5}, THREAD)["__interrupt__"][0].value == {6: [6]}
    graph.invoke(Command(resume=True), THREAD)
    output = graph.invoke(Command(resume=10), THREAD)
    assert (output["total"], output["data"]) == (16, {"seen": 6})
    assert type(output["total"]) is type(output["data"]["seen"]) is int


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
