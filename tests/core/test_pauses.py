"""Interrupt and resume, at any depth and in another process."""

import asyncio
import operator
import re
from typing import Annotated, TypedDict

import pytest
from graph_kit import THREAD, State, asks, fan, jumps, line, logs

from handoffgraph import (
    START,
    Command,
    GraphDefinitionError,
    IncompatibleThreadError,
    PendingInterruptError,
    Send,
    StateGraph,
    UnknownInterruptError,
    interrupt,
    once,
)
from handoffgraph.core import current_runtime


def noting(ran, name):
    return lambda state: ran.append(name) or {"log": [name]}


def ids(output):
    return {pause.value: pause.id for pause in output["__interrupt__"]}


def deep(saver, nest, ran):
    inner = line(c=noting(ran, "c"), ask=asks("ok"))
    middle = line(b=noting(ran, "b"), inner=nest(inner), d=noting(ran, "d"))
    return line(saver, a=noting(ran, "a"), middle=nest(middle))


def test_a_deep_pause_resumes_and_repeats_nothing(run, saver, nest):
    ran = []
    graph = deep(saver, nest, ran)
    paused = run(graph, {}, THREAD)
    assert re.fullmatch("[0-9a-f]{32}", ids(paused)["ok"])
    assert paused["log"] == ["a"]
    assert graph.get_state(THREAD).next == ("middle",)
    assert run(graph, Command(resume="yes"), THREAD)["log"] == ["a", "b", "c", "ok=yes", "d"]
    assert ran == list("abcd")


def test_a_deep_pause_resumes_after_reopening(run, reopen, nest):
    ran = []
    paused = run(deep(reopen(), nest, ran), {}, THREAD)
    assert [request.id for request in reopen().pending()] == [ids(paused)["ok"]]
    output = run(deep(reopen(), nest, ran), Command(resume="yes"), THREAD)
    assert output["log"] == ["a", "b", "c", "ok=yes", "d"]
    assert ran == list("abcd")
    assert reopen().pending() == []


@pytest.mark.parametrize("answer", [None, False, 0, {}, {"a": 1}, ("a", b"b")])
def test_any_value_is_an_answer(saver, answer):
    graph = line(saver, ask=asks("q"))
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume=answer), THREAD)["log"] == [f"q={answer}"]


def test_one_node_may_ask_twice(saver, nest):
    graph = line(saver, child=nest(line(ask=lambda s: {"log": [interrupt(1), interrupt(2)]})))
    graph.invoke({}, THREAD)
    assert list(ids(graph.invoke(Command(resume="a"), THREAD))) == [2]
    assert graph.invoke(Command(resume="b"), THREAD)["log"] == ["a", "b"]


def test_parallel_pauses_are_answered_by_id(run, saver, nest):
    ran = []
    graph = line(saver, child=nest(fan(a=asks("a"), b=asks("b"), c=noting(ran, "c"))))
    pending = ids(run(graph, {}, THREAD))
    with pytest.raises(UnknownInterruptError, match="2 pauses"):
        run(graph, Command(resume="which?"), THREAD)
    assert ids(run(graph, Command(resume={pending["b"]: 2}), THREAD)) == {"a": pending["a"]}
    with pytest.raises(UnknownInterruptError, match=pending["b"]):
        run(graph, Command(resume={pending["b"]: 3}), THREAD)
    assert run(graph, Command(resume=1), THREAD)["log"] == ["a=1", "b=2", "c"]
    assert ran == ["c"]


def test_a_wrapper_s_calls_each_get_their_own_answer(run, saver):
    child = line(ask=lambda s: {"note": s["note"] + interrupt(s["note"])})
    graph = line(saver, each=lambda s: {"log": [child.invoke({"note": n})["note"] for n in "ab"]})
    run(graph, {}, THREAD)
    run(graph, Command(resume="1"), THREAD)
    assert run(graph, Command(resume="2"), THREAD)["log"] == ["a1", "b2"]


def test_children_gathered_by_a_wrapper_pause_together(run, saver):
    child = line(ask=lambda s: {"note": s["note"] + interrupt(s["note"])})

    async def both(state):
        outputs = await asyncio.gather(*(child.ainvoke({"note": n}) for n in "ab"))
        return {"log": [output["note"] for output in outputs]}

    graph = line(saver, both=both)
    pending = ids(run(graph, {}, THREAD))
    answers = {pending["a"]: "1", pending["b"]: "2"}
    assert run(graph, Command(resume=answers), THREAD)["log"] == ["a1", "b2"]


def test_a_call_with_other_input_never_gets_the_answer(saver):
    child, notes = line(ask=lambda s: {"note": interrupt(s["note"])}), iter(["old", "new", "new"])
    graph = line(saver, child=lambda s: child.invoke({"note": next(notes)}))
    graph.invoke({}, THREAD)
    assert list(ids(graph.invoke(Command(resume="for old"), THREAD))) == ["new"]
    assert graph.invoke(Command(resume="for new"), THREAD)["note"] == "for new"


def test_a_jump_waits_for_a_paused_sibling(reopen, nest):
    def build():
        child = fan(a=jumps("target", log=["jump"]), b=asks("b"))
        builder = StateGraph(State).add_node("child", nest(child), destinations=["target"])
        return builder.add_node("target", logs("target")).add_edge(START, "child").compile(reopen())

    assert build().invoke({}, THREAD)["log"] == []
    assert build().invoke(Command(resume=1), THREAD)["log"] == ["b=1", "jump", "target"]


def test_new_input_is_refused_until_the_pause_is_closed(saver):
    graph = line(saver, ask=asks("q"))
    first = ids(graph.invoke({}, THREAD))
    head = saver.verify("t")
    with pytest.raises(PendingInterruptError):
        graph.invoke({"log": ["new"]}, THREAD)
    assert saver.verify("t") == head
    assert graph.cancel(THREAD)
    with pytest.raises(UnknownInterruptError):
        graph.invoke(Command(resume=1), THREAD)
    assert ids(graph.invoke({}, THREAD)) != first


def test_a_resume_at_a_removed_node_changes_nothing(reopen, nest):
    line(reopen(), child=nest(line(a=logs("a"), ask=asks("q")))).invoke({}, THREAD)
    head = reopen().verify("t")
    with pytest.raises(IncompatibleThreadError, match="ask"):
        line(reopen(), child=nest(line(a=logs("a")))).invoke(Command(resume=1), THREAD)
    assert reopen().verify("t") == head


def test_once_keeps_code_above_a_pause_from_repeating(run, saver):
    paid = []

    def pay(state):
        receipt = once("pay", lambda: paid.append(1) or "receipt")
        return {"log": [receipt, interrupt()]}

    graph = line(saver, pay=pay)
    run(graph, {}, THREAD)
    assert run(graph, Command(resume="ok"), THREAD)["log"] == ["receipt", "ok"]
    assert paid == [1]


def test_a_failed_run_continues_where_it_failed(run, saver, nest):
    ran, failures = [], [KeyError("boom")]

    def flaky(state):
        if failures:
            raise failures.pop()

    graph = line(saver, child=nest(fan(a=noting(ran, "a"), flaky=flaky)))
    with pytest.raises(KeyError):
        run(graph, {}, THREAD)
    assert run(graph, None, THREAD)["log"] == ran == ["a"]
    assert [event.name for event in saver.audit("t") if event.kind == "failure"] == ["flaky"]


def test_a_pause_waits_for_a_slower_child_of_the_same_wrapper(run, saver):
    ran = []

    async def slow(state):
        await asyncio.sleep(0.02)
        ran.append("slow")

    async def both(state):
        asked, _ = await asyncio.gather(line(ask=asks("q")).ainvoke({}), line(a=slow).ainvoke({}))
        return asked

    graph = line(saver, both=both)
    run(graph, {}, THREAD)
    assert ran == ["slow"]
    assert run(graph, Command(resume=1), THREAD)["log"] == ["q=1"]
    assert ran == ["slow"]


def test_state_keys_may_be_named_like_the_fields_of_a_pause(run, saver):
    class Booking(TypedDict):
        slot: str
        value: list

    async def ask(branch):
        return interrupt(branch.slot)

    async def both(state):
        return {"value": await current_runtime().gather([ask, ask])}

    graph = line(saver, Booking, both=both)
    first, second = run(graph, {"slot": "noon", "value": []}, THREAD)["__interrupt__"]
    assert [request.id for request in saver.pending()] == [first.id, second.id]
    assert run(graph, Command(resume={first.id: 1, second.id: 2}), THREAD)["value"] == [1, 2]


def test_a_child_with_memory_serves_parallel_calls_in_turn(run, reopen):
    class Seen(State):
        seen: Annotated[list, operator.add]

    def ask(state):
        return {"seen": [interrupt()], "total": len(state["seen"]) + 1}

    def build():
        builder = StateGraph(State).add_node("child", line(True, Seen, ask=ask))
        builder.add_conditional_edges(START, lambda s: [Send("child", {})] * 2)
        return builder.compile(reopen())

    assert len(run(build(), {}, THREAD)["__interrupt__"]) == 1
    assert len(run(build(), Command(resume="a"), THREAD)["__interrupt__"]) == 1
    assert run(build(), Command(resume="b"), THREAD)["total"] == 1 + 2


def test_a_breakpoint_in_a_child_continues_with_none(run, saver, nest):
    builder = StateGraph(State).add_sequence([("a", logs("a")), ("b", logs("b"))])
    graph = line(saver, child=nest(builder.add_edge(START, "a").compile(interrupt_before=["b"])))
    assert run(graph, {}, THREAD)["log"] == []
    assert run(graph, None, THREAD)["log"] == ["a", "b"]


def test_gathering_exceptions_does_not_lose_a_pause(run, saver):
    child = line(ask=asks("q"))

    async def tolerant(state):
        [output] = await asyncio.gather(child.ainvoke(state), return_exceptions=True)
        return output

    graph = line(saver, tolerant=tolerant)
    assert list(ids(run(graph, {}, THREAD))) == ["q"]
    assert run(graph, Command(resume=1), THREAD)["log"] == ["q=1"]


def test_a_router_cannot_pause(saver):
    builder = StateGraph(State).add_node("a", logs("a")).add_edge(START, "a")
    graph = builder.add_conditional_edges("a", lambda s: interrupt("where?")).compile(saver)
    with pytest.raises(GraphDefinitionError, match="router after 'a' paused"):
        graph.invoke({}, THREAD)
    assert saver.pending() == []
