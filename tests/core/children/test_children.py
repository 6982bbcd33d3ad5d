"""A child hands its parent its writes, on a return and on a jump."""

import asyncio
import operator
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from graph_kit import THREAD, State, fan, jumps, line, logs

from handoffgraph import (
    START,
    Command,
    GraphRecursionError,
    InvalidUpdateError,
    MessagesState,
    RetryPolicy,
    StateGraph,
    UndeclaredDestinationError,
)


class Private(State):
    scratch: str


def desk(child, saver=None, target=lambda s: None, destinations=("target",)):
    builder = StateGraph(State).add_node("intake", logs("intake")).add_node("target", target)
    builder.add_node("child", child, destinations=destinations)
    return builder.add_edge(START, "intake").add_edge("intake", "child").compile(saver)


def test_a_return_gives_each_entry_once(run, maybe_saver, nest):
    graph = desk(nest(line(check=logs("check"), decide=logs("decide"))), maybe_saver)
    assert run(graph, {}, THREAD)["log"] == ["intake", "check", "decide"]


def test_a_handoff_gives_each_entry_once(run, maybe_saver, nest):
    child = line(check=logs("check"), decide=jumps("target", log=["decide"]), never=logs("never"))
    output = run(desk(nest(child), maybe_saver, lambda s: {"note": "reached"}), {}, THREAD)
    assert (output["log"], output["note"]) == (["intake", "check", "decide"], "reached")


def test_three_levels_give_each_entry_once_in_every_turn(run, saver, nest):
    middle = line(b=logs("b"), inner=nest(line(c=logs("c"))), d=logs("d"))
    graph = line(saver, a=logs("a"), middle=nest(middle), e=logs("e"))
    assert run(graph, {}, THREAD)["log"] == list("abcde")
    assert run(graph, {}, THREAD)["log"] == list("abcde" * 2)


def test_a_summing_counter_adds_only_what_was_written(run, maybe_saver, nest):
    middle = line(ten=lambda s: {"total": 10}, inner=nest(line(more=lambda s: {"total": 100})))
    graph = line(maybe_saver, one=lambda s: {"total": 1}, middle=nest(middle))
    assert run(graph, {"total": 1000}, THREAD)["total"] == 1111


def test_a_counter_beside_a_wrapper_s_own_write_is_not_doubled(maybe_saver):
    child = line(add=lambda s: {"total": 1})
    graph = line(maybe_saver, child=lambda s: child.invoke(s) | {"note": "done"})
    assert graph.invoke({"total": 1000}, THREAD)["total"] == 1001


def test_a_node_may_return_a_list_of_dicts_or_of_its_own_kind_of_command():
    class Note(Command):
        pass

    graph = line(both=lambda s: [Note(update={"log": ["a"]}), Note(update={"log": ["b"]})])
    assert graph.invoke({})["log"] == ["a", "b"]
    assert line(both=lambda s: [{"total": 1}, {"total": 2}]).invoke({})["total"] == 3


def test_equal_entries_are_all_kept(maybe_saver, nest):
    graph = line(maybe_saver, a=logs("x"), child=nest(line(b=logs("x"), c=logs("x"))))
    assert graph.invoke({"log": ["x"]}, THREAD)["log"] == ["x"] * 4


def test_messages_cross_once(maybe_saver, nest):
    child = line(None, MessagesState, reply=lambda s: {"messages": ("assistant", "hello")})
    output = line(maybe_saver, MessagesState, child=nest(child)).invoke({"messages": "hi"}, THREAD)
    assert [message.content for message in output["messages"]] == ["hi", "hello"]


def test_private_keys_stay_in_the_child(nest):
    child = line(None, Private, a=lambda s: {"scratch": "s"}, b=lambda s: {"note": s["scratch"]})
    assert line(child=nest(child)).invoke({}) == {"log": [], "total": 0, "note": "s"}


def test_parallel_children_that_only_read_a_key_do_not_conflict(run, maybe_saver, nest):
    child = line(read=lambda s: {"log": [s["note"]]})
    graph = fan(maybe_saver, a=nest(child), b=nest(child))
    assert run(graph, {"note": "n", "log": ["in"]}, THREAD)["log"] == ["in", "n", "n"]


def test_a_child_is_one_writer(nest):
    child = line(a=lambda s: {"note": "a"}, b=lambda s: {"note": "b"})
    assert fan(child=nest(child), other=logs("x")).invoke({})["note"] == "b"
    with pytest.raises(InvalidUpdateError, match="both wrote 'note'"):
        fan(one=nest(child), two=nest(child)).invoke({})


def test_a_wrapper_may_chain_children(maybe_saver):
    first, second = line(a=logs("a")), line(b=logs("b"))
    graph = line(maybe_saver, both=lambda s: second.invoke(first.invoke(s)))
    assert graph.invoke({"log": ["in"]}, THREAD)["log"] == ["in", "a", "b"]


def test_a_wrapper_s_own_result_is_all_that_crosses():
    child = line(a=logs("a"), b=logs("b"))
    output = line(count=lambda s: {"total": len(child.invoke(s)["log"])}).invoke({})
    assert output == {"log": [], "total": 2}


def test_a_jump_leaves_exactly_one_level(run, maybe_saver, nest):
    middle = desk(nest(line(leave=jumps("target"))), target=logs("middle target"))
    graph = desk(nest(middle), maybe_saver, logs("root target"))
    assert run(graph, {}, THREAD)["log"] == ["intake", "intake", "middle target"]


def test_a_jump_waits_for_its_step(run, nest):
    child = fan(a=jumps("target", log=["jump"]), b=logs("sibling"))
    assert run(desk(nest(child)), {})["log"] == ["intake", "sibling", "jump"]


def test_a_jump_bubbles_up_an_undeclared_key(maybe_saver, nest):
    graph = desk(
        nest(line(a=jumps("target", code="E7"))), maybe_saver, lambda s: {"note": s["code"]}
    )
    assert graph.invoke({}, THREAD)["note"] == "E7"


@pytest.mark.parametrize("declared", [None, ("intake",)])
def test_a_jump_must_be_declared_on_the_parent_s_node(nest, declared):
    with pytest.raises(UndeclaredDestinationError, match=r"'child' went to 'target'"):
        desk(nest(line(a=jumps("target"))), destinations=declared).invoke({})


def test_an_annotation_declares_destinations():
    def a(state) -> Command[Literal["b"]]:
        return Command(goto="c")

    with pytest.raises(UndeclaredDestinationError, match="does not declare"):
        line(a=a, b=logs("b"), c=logs("c")).invoke({})


def test_differing_jumps_in_one_step_raise():
    child = fan(a=jumps("target"), b=jumps("intake"))
    with pytest.raises(InvalidUpdateError, match="jumped to both"):
        desk(child, destinations=("target", "intake")).invoke({})


def test_the_root_has_no_parent_to_jump_to():
    with pytest.raises(UndeclaredDestinationError, match="no parent"):
        line(a=jumps("a")).invoke({})


def test_a_graph_that_embeds_itself_is_stopped(run, maybe_saver):
    graph = line(maybe_saver, again=lambda s: graph.invoke(s))
    with pytest.raises(GraphRecursionError, match="50 levels"):
        run(graph, {}, THREAD)


def test_a_jump_passes_through_a_task_group(run):
    child = line(check=logs("check"), decide=jumps("target", log=["decide"]))

    async def grouped(state):
        async with asyncio.TaskGroup() as group:
            group.create_task(child.ainvoke(state))

    assert run(desk(grouped), {})["log"] == ["intake", "check", "decide"]


def test_an_adapter_maps_in_and_out(run, maybe_saver):
    node = line(shout=lambda s: {"note": s["note"].upper()}).as_node(
        lambda s: {"note": s["log"][0]}, lambda s, output: {"log": [output["note"]]}
    )
    assert run(desk(node, maybe_saver), {}, THREAD) == {"log": ["intake", "INTAKE"], "total": 0}


def test_a_retried_parent_node_repeats_nothing_that_its_child_finished(run, maybe_saver, nest):
    ran, failures = [], [ConnectionError()]

    def flaky(state):
        if failures:
            raise failures.pop()

    child = line(a=lambda s: ran.append("a") or {"log": ["a"]}, flaky=flaky)
    builder = StateGraph(State).add_edge(START, "child")
    builder.add_node("child", nest(child), retry_policy=RetryPolicy(initial_interval=0))
    assert run(builder.compile(maybe_saver), {}, THREAD)["log"] == ran == ["a"]


def test_parallel_children_that_only_read_a_default_do_not_conflict(maybe_saver, nest):
    @dataclass
    class Defaults:
        log: Annotated[list, operator.add]
        note: str = "default"

    child = nest(line(None, Defaults, read=lambda s: {"log": [s.note]}))
    output = fan(maybe_saver, Defaults, a=child, b=child).invoke({}, THREAD)
    assert output["log"] == ["default", "default"]
