"""Joins, `defer`, retries, timeouts, schemas, breakpoints and `once`, across restarts."""

import asyncio
import threading
from typing import TypedDict

import pytest
from graph_kit import PATIENCE, THREAD, State, asks, line, logs

from handoffgraph import (
    START,
    AIMessage,
    Command,
    MessagesState,
    NodeTimeoutError,
    RetryPolicy,
    Send,
    StateGraph,
    ToolCall,
    ToolNode,
    UnknownOutcomeError,
    aonce,
    interrupt,
    once,
    tool,
)

AT_ONCE = RetryPolicy(initial_interval=0, max_attempts=3)


def alone(node, saver=None, **options):
    return StateGraph(State).add_node("a", node, **options).add_edge(START, "a").compile(saver)


def uneven(saver, defer):
    """A short branch and a long one that pauses, which meet at "end"."""
    builder = StateGraph(State).add_sequence([("long", logs("long")), ("gate", asks("ok"))])
    builder.add_node("short", logs("short")).add_node("end", logs("end"), defer=defer)
    builder.add_edge(START, "long").add_edge(START, "short")
    for source in ["short", "gate"] if defer else [["short", "gate"]]:
        builder.add_edge(source, "end")
    return builder.compile(saver)


@pytest.mark.parametrize("defer", [False, True], ids=["join", "defer"])
def test_a_waiting_node_outlasts_a_restart_and_a_fork(run, reopen, defer):
    run(uneven(reopen(), defer), {}, THREAD)
    paused = uneven(reopen(), defer).get_state(THREAD).config
    for answer in "ab":
        output = run(uneven(reopen(), defer), Command(resume=answer), THREAD)
        assert output["log"] == ["long", "short", f"ok={answer}", "end"]
        run(uneven(reopen(), defer), None, paused)


def test_a_deferred_node_waits_for_sends(run, maybe_saver):
    builder = StateGraph(State).add_node("end", logs("end"), defer=True).add_edge(START, "end")
    builder.add_node("each", lambda item: {"log": [item]})
    builder.add_conditional_edges(START, lambda s: [Send("each", item) for item in "ab"])
    assert run(builder.compile(maybe_saver), {}, THREAD)["log"] == ["a", "b", "end"]


@pytest.mark.parametrize(("error", "attempts"), [(ConnectionError, 3), (KeyError, 1)])
def test_retries_are_bounded_and_skip_mistakes_in_code(run, error, attempts):
    ran = []

    def fail(state):
        ran.append(1)
        raise error

    with pytest.raises(error):
        run(alone(fail, retry_policy=AT_ONCE), {})
    assert len(ran) == attempts


def test_a_retry_keeps_answers_and_journaled_calls(run, saver):
    ran, failures = [], [ConnectionError()]

    def node(state):
        once("charge", ran.append, "charge")
        answer = interrupt("ok?")
        if failures:
            raise failures.pop()
        return {"log": [answer]}

    graph = alone(node, saver, retry_policy=AT_ONCE)
    run(graph, {}, THREAD)
    assert (run(graph, Command(resume="y"), THREAD)["log"], ran) == (["y"], ["charge"])


def test_a_sync_node_that_timed_out_writes_nothing(run, saver):
    release = threading.Event()
    graph = alone(lambda s: release.wait(PATIENCE) and {"log": ["late"]}, saver, timeout=0.02)
    with pytest.raises(NodeTimeoutError):
        run(graph, {}, THREAD)
    release.set()
    state = graph.get_state(THREAD)
    assert (state.values["log"], state.next) == ([], ("a",))
    assert "NodeTimeoutError" in state.tasks[0].error


def test_a_pause_passes_through_a_timeout(run, saver, nest):
    graph = alone(nest(line(gate=asks("ok"))), saver, timeout=PATIENCE)
    run(graph, {}, THREAD)
    assert run(graph, Command(resume="y"), THREAD)["log"] == ["ok=y"]


class Note(TypedDict):
    note: str


class Data(TypedDict):
    data: dict


def test_a_child_s_schemas_narrow_what_crosses(run, maybe_saver, nest):
    builder = StateGraph(State, input_schema=Note, output_schema=Data)
    builder.add_node("a", lambda s: {"data": dict(s), "note": "hidden", "log": ["hidden"]})
    graph = line(maybe_saver, child=nest(builder.add_edge(START, "a").compile()))
    output = run(graph, {"note": "n", "log": ["in"]}, THREAD)
    seen = {"log": [], "total": 0, "note": "n"}
    assert output == {"log": ["in"], "total": 0, "note": "n", "data": seen}


@pytest.mark.parametrize("option", ["interrupt_before", "interrupt_after"])
def test_a_breakpoint_allows_an_edit_and_outlasts_a_restart(run, reopen, option):
    def build():
        nodes = [("a", logs("a")), ("b", lambda s: {"log": [s["note"]]})]
        builder = StateGraph(State).add_sequence(nodes).add_edge(START, "a")
        return builder.compile(reopen(), **{option: ["b" if "before" in option else "a"]})

    assert run(build(), {"note": "old"}, THREAD)["log"] == ["a"]
    assert build().get_state(THREAD).next == ("b",)
    build().update_state(THREAD, {"note": "new"})
    assert run(build(), None, THREAD)["log"] == ["a", "new"]


def test_aonce_gives_each_call_its_own_result_after_a_restart(run, reopen, nest):
    ran = []

    async def charge(amount):
        ran.append(amount)
        return f"paid {amount}"

    async def node(state):
        receipts = await asyncio.gather(*(aonce("charge", charge, n) for n in (1, 2)))
        return {"log": [*receipts, interrupt("ok?")]}

    run(line(reopen(), child=nest(line(pay=node))), {}, THREAD)
    output = run(line(reopen(), child=nest(line(pay=node))), Command(resume="y"), THREAD)
    assert (output["log"], sorted(ran)) == (["paid 1", "paid 2", "y"], [1, 2])


def test_once_never_gives_a_call_the_result_of_another_name(saver):
    names = ["a", "b"]
    graph = line(saver, a=lambda s: {"log": [*(once(n, n.upper) for n in names), interrupt()]})
    graph.invoke({}, THREAD)
    names.reverse()
    assert graph.invoke(Command(resume="y"), THREAD)["log"] == ["B", "A", "y"]


class Crash(BaseException):
    """Leaves a call with no recorded end, as the death of a process does."""


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_call_that_was_cut_off_repeats_only_if_idempotent(reopen, idempotent):
    ran = []

    def charge():
        ran.append("charge")
        if len(ran) == 1:
            raise Crash

    def build():
        return line(reopen(), pay=lambda s: once("charge", charge, idempotent=idempotent))

    with pytest.raises(Crash):
        build().invoke({}, THREAD)
    if idempotent:
        build().invoke(None, THREAD)
    else:
        with pytest.raises(UnknownOutcomeError, match="idempotent=True"):
            build().invoke(None, THREAD)
    assert len(ran) == 1 + idempotent


def test_a_child_under_a_tool_is_read_paused_and_finished(run, reopen):
    child = line(check=logs("check"), gate=asks("ok"))

    @tool
    def delegate() -> str:
        """Hand the work to the child."""
        return child.invoke({})["log"][-1]

    def build():
        return line(reopen(), MessagesState, tools=ToolNode([delegate]))

    call = AIMessage("", tool_calls=[ToolCall(id="1", name="delegate")])
    run(build(), {"messages": [call]}, THREAD)
    paused = build().get_state(THREAD, subgraphs=True).tasks[0].state
    assert (paused.next, paused.values["log"]) == (("gate",), ["check"])
    assert run(build(), Command(resume="y"), THREAD)["messages"][-1].content == "ok=y"
    [config] = [t.state for s in build().get_state_history(THREAD) for t in s.tasks if t.state]
    assert build().get_state(config).values["log"] == ["check", "ok=y"]
