"""Replay and fork, from the root and from inside children."""

import asyncio
import operator
from typing import Annotated

import pytest
from graph_kit import THREAD, State, asks, fan, jumps, line, logs

from handoffgraph import (
    START,
    Command,
    InvalidInputError,
    RepeatedEffectError,
    Send,
    StateGraph,
    UnknownInterruptError,
    once,
)


def snapshots(graph, config=THREAD):
    """Every checkpoint of every graph in the thread, oldest first."""
    found = {}
    for state in reversed(list(graph.get_state_history(config))):
        found[state.config["configurable"]["checkpoint_id"]] = state
        for task in state.tasks:
            inner = snapshots(graph, task.state) if task.state else ()
            found |= {each.config["configurable"]["checkpoint_id"]: each for each in inner}
    return list(found.values())


def before(graph, node, index=0):
    return [state.config for state in snapshots(graph) if node in state.next][index]


def finish(run, graph, input, config=THREAD, **options):
    output = run(graph, input, config, **options)
    while pauses := output.get("__interrupt__"):
        output = run(graph, Command(resume={pause.id: "y" for pause in pauses}), THREAD)
    return output


def traced(ran, name):
    return lambda state: ran.append(name) or {"log": [name]}


def charges(ran):
    return lambda state: once("charge", ran.append, "charge")


def sees(state):
    return {"log": [f"saw {len(state['log'])}"], "total": 1}


@pytest.mark.parametrize("answered", [False, True])
def test_a_fork_in_a_child_runs_the_rest_and_asks_again(run, reopen, nest, answered):
    ran = []

    def build():
        child = line(**{name: traced(ran, name) for name in "abc"}, gate=asks("ok"))
        return line(reopen(), first=traced(ran, "first"), child=nest(child))

    [old] = run(build(), {}, THREAD)["__interrupt__"]
    if answered:
        run(build(), Command(resume="old"), THREAD)
    original = snapshots(build())
    ran.clear()
    [new] = run(build(), None, before(build(), "c"))["__interrupt__"]
    assert ran == ["c"]
    assert new.id != old.id
    with pytest.raises(UnknownInterruptError):
        run(build(), Command(resume={old.id: "stale"}), THREAD)
    assert run(build(), Command(resume="new"), THREAD)["log"] == ["first", *"abc", "ok=new"]
    graph = build()
    assert [graph.get_state(state.config) for state in original] == original


@pytest.mark.parametrize("memory", [None, True])
def test_a_replay_from_any_checkpoint_ends_alike(run, saver, nest, memory):
    worker = line(memory, see=sees, gate=asks("ok"), leave=jumps("after", log=["left"]))
    team = StateGraph(State).add_node("worker", nest(worker), destinations=["after"])
    team.add_node("after", sees).add_node("beside", logs("beside"))
    team = team.add_edge(START, "worker").add_edge(START, "beside").compile()
    graph = line(saver, first=sees, team=nest(team), last=sees)
    expected = finish(run, graph, {"log": ["in"]})
    original = snapshots(graph)
    assert len(original) == 14
    for state in original:
        assert finish(run, graph, None, state.config) == expected, state.config
    for state in snapshots(graph)[14::7]:  # and from the forks' own checkpoints
        assert finish(run, graph, None, state.config) == expected, state.config
    assert saver.verify("t")


class Notebook(State, total=False):
    seen: Annotated[list[str], operator.add]


def notebook():
    return line(
        True,
        Notebook,
        take=lambda s: {"seen": [s["note"]]},
        tell=lambda s: {"log": [f"{''.join(s['seen'])}/{len(s['log'])}"]},
    )


def test_a_fork_rewinds_a_child_s_memory(run, reopen):
    def build():
        return line(reopen(), child=notebook())

    ends = []
    for note in "abc":
        run(build(), {"note": note}, THREAD)
        ends.append(build().get_state(THREAD).config)
    assert run(build(), {"note": "x"}, ends[0])["log"] == ["a/0", "ax/1"]
    assert run(build(), {"note": "y"}, THREAD)["log"][-1] == "axy/2"
    assert run(build(), {"note": "d"}, ends[2])["log"][-1] == "abcd/3"


def test_a_replay_inside_a_later_call_of_a_child_with_memory_ends_alike(run, saver):
    graph = line(saver, child=notebook())
    run(graph, {"note": "a"}, THREAD)
    expected = run(graph, {"note": "b"}, THREAD)
    memory = {"configurable": {"thread_id": "t", "checkpoint_ns": "child"}}
    for state in list(graph.get_state_history(memory, limit=4)):
        assert run(graph, None, state.config) == expected
        assert graph.get_state(memory).values["seen"] == ["a", "b"]


def test_a_replay_keeps_what_a_send_inherited(saver):
    builder = StateGraph(State).add_node("child", line(see=sees).as_node(inherit=True))
    builder.add_conditional_edges(START, lambda s: Send("child", {"note": "n"}))
    graph = builder.compile(saver)
    expected = graph.invoke({"log": ["in"]}, THREAD)
    for state in snapshots(graph):
        assert graph.invoke(None, state.config) == expected


def test_a_sibling_that_a_fork_keeps_also_keeps_its_memory(saver):
    builder = StateGraph(State).add_node("a", line(x=logs("x"))).add_node("b", notebook())
    graph = builder.add_edge(START, "a").add_edge(START, "b").compile(saver)
    graph.invoke({"note": "1"}, THREAD | {"max_concurrency": 1})
    assert graph.invoke(None, before(graph, "x"))["log"] == ["x", "1/0"]
    assert graph.invoke({"note": "2"}, THREAD)["log"][-1] == "12/2"


def test_an_edit_in_a_finished_child_forks_the_tree(run, saver, nest):
    child = line(a=logs("a"), b=lambda s: {"log": [s["note"]]})
    graph = line(saver, team=nest(line(child=nest(child))), last=logs("last"))
    run(graph, {"note": "old"}, THREAD)
    edited = graph.update_state(before(graph, "b"), {"note": "new"})
    output = run(graph, None, edited)
    assert (output["log"], output["note"]) == (["a", "new", "last"], "new")


def test_a_fork_in_a_wrapper_s_second_call_keeps_what_came_before(run, saver):
    ran = []
    first, second = line(a=traced(ran, "a")), line(b=traced(ran, "b"), c=traced(ran, "c"))

    def wrap(state):
        once("charge", ran.append, "charge")
        return second.invoke(first.invoke(state))

    graph = line(saver, wrap=wrap)
    expected = run(graph, {}, THREAD)
    for _ in range(2):
        assert run(graph, None, before(graph, "c", -1)) == expected
    assert ran == ["charge", "a", "b", "c", "c", "c"]


def test_a_fork_repeats_an_effect_only_when_told_to(run, saver, nest):
    ran = []
    graph = line(saver, child=nest(line(pay=charges(ran), after=logs("after"))))
    run(graph, {}, THREAD)
    history = snapshots(graph)
    for node in ("child", "pay"):
        with pytest.raises(RepeatedEffectError, match=r"'charge'.*repeat_effects=True"):
            run(graph, None, before(graph, node))
        with pytest.raises(RepeatedEffectError):
            graph.update_state(before(graph, node), {"note": "x"})
    assert snapshots(graph) == history
    run(graph, None, before(graph, "after"))
    assert ran == ["charge"]
    run(graph, None, before(graph, "pay"), repeat_effects=True)
    assert ran == ["charge", "charge"]


def test_an_idempotent_call_needs_no_leave(saver):
    ran = []
    graph = line(saver, a=lambda s: once("put", ran.append, "put", idempotent=True))
    graph.invoke({}, THREAD)
    graph.invoke(None, before(graph, "a"))
    assert ran == ["put", "put"]


@pytest.mark.parametrize("beside", [False, True])
def test_a_fork_of_a_fork_still_guards_an_effect(saver, beside):
    ran = []
    child = line(**({} if beside else {"pay": charges(ran)}), after=logs("after"))
    graph = fan(saver, child=child, other=charges(ran) if beside else logs("other"))
    graph.invoke({}, THREAD)
    graph.invoke(None, before(graph, "after"))
    [forked] = graph.get_state_history(THREAD, filter={"source": "fork"})
    with pytest.raises(RepeatedEffectError):
        graph.invoke(None, forked.config)
    assert ran == ["charge"]


def test_a_fork_at_an_edit_guards_the_effect_of_a_paused_task(saver):
    graph = line(saver, child=line(pay=charges(ran := []), gate=asks("ok")))
    graph.invoke({}, THREAD)
    edited = graph.update_state(THREAD, {"note": "x"})
    graph.invoke(Command(resume="y"), THREAD)
    with pytest.raises(RepeatedEffectError):
        graph.invoke(None, edited)
    assert ran == ["charge"]


def test_a_fork_guards_the_effect_of_a_paused_call_beside_it(saver):
    paying = line(pay=charges(ran := []), gate=asks("ok"))
    other = line(a=logs("a"), b=logs("b"))

    async def wrap(state):
        await asyncio.gather(paying.ainvoke({}), return_exceptions=True)
        await other.ainvoke({})

    graph = line(saver, wrap=wrap)
    graph.invoke({}, THREAD)
    task = graph.get_state(THREAD).tasks[0]
    second = {"configurable": {"thread_id": "t", "checkpoint_ns": f"wrap:{task.id}|1"}}
    [state] = [state for state in graph.get_state_history(second) if state.next == ("b",)]
    with pytest.raises(RepeatedEffectError):
        graph.invoke(None, state.config)
    assert ran == ["charge"]


def test_a_bad_fork_changes_nothing(saver):
    graph = line(saver, child=line(a=logs("a"), gate=asks("ok")))
    finish(lambda graph, *args: graph.invoke(*args), graph, {})
    history = snapshots(graph)
    with pytest.raises(InvalidInputError, match="no checkpoint"):
        graph.invoke(None, {"configurable": {"thread_id": "t", "checkpoint_id": "nope"}})
    with pytest.raises(InvalidInputError, match="root checkpoint"):
        graph.invoke({"note": "x"}, before(graph, "a"))
    with pytest.raises(UnknownInterruptError, match="Fork it"):
        graph.invoke(Command(resume="y"), before(graph, "gate"))
    assert snapshots(graph) == history


def test_a_fork_in_a_child_keeps_an_earlier_edit_of_its_parent(saver):
    graph = line(saver, child=line(gate=asks("ok"), last=logs("last")))
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"note": "edited"})
    expected = graph.invoke(Command(resume="y"), THREAD)
    assert graph.invoke(None, before(graph, "last")) == expected
    assert expected["note"] == "edited"


def test_a_fork_of_a_fork_rewinds_the_memory_of_the_call_that_it_repeats(saver):
    graph = line(saver, child=notebook())
    expected = graph.invoke({"note": "a"}, THREAD)
    graph.invoke(None, before(graph, "tell"))
    [forked] = graph.get_state_history(THREAD, filter={"source": "fork"})
    assert graph.invoke(None, forked.config) == expected
