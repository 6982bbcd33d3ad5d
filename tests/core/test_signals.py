"""`wait_for`, signals and the saver's clock, in graphs."""

import operator
from datetime import UTC, datetime, timedelta
from typing import Annotated, TypedDict

import pytest

from handoffgraph import (
    START,
    Command,
    InMemorySaver,
    InvalidInputError,
    NotAllowedError,
    StateGraph,
    interrupt,
    wait_for,
)
from handoffgraph.testing import Clock

THREAD = {"configurable": {"thread_id": "t"}}
START_STATE = {"got": []}


class State(TypedDict):
    got: Annotated[list, operator.add]


def side_by_side(saver, **nodes):
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(checkpointer=saver)


def parcel(state):
    return {"got": [wait_for("parcel", timedelta(days=7))]}


def test_a_signal_ends_a_wait_in_another_process(fresh, run):
    assert "__interrupt__" in run(side_by_side(fresh(), a=parcel), START_STATE, THREAD)
    [request] = fresh().pending()
    assert (request.kind, request.signal) == ("signal", "parcel")

    assert not side_by_side(fresh(), a=parcel).signal(THREAD, "letter")
    assert side_by_side(fresh(), a=parcel).signal(THREAD, "parcel", {"kg": 2}, actor="depot")
    assert run(side_by_side(fresh(), a=parcel), None, THREAD) == {"got": [{"kg": 2}]}
    assert [e.actor for e in fresh().audit("t") if e.kind == "answer"] == ["depot"]


@pytest.mark.parametrize("role", ["user", "operator", "signal"])
def test_no_answer_ends_a_wait(saver, role):
    graph = side_by_side(saver, a=parcel)
    [wait] = graph.invoke(START_STATE, THREAD)["__interrupt__"]
    for resume in ("It came.", {wait.id: "It came."}):
        with pytest.raises(NotAllowedError, match="signal"):
            graph.invoke(Command(resume=resume, role=role), THREAD)


def test_signals_that_come_first_are_kept_in_order_and_each_is_used_once(fresh, run):
    for value in (1, 0):
        assert not side_by_side(fresh(), a=parcel).signal(THREAD, "parcel", value)
    graph = side_by_side(fresh(), a=parcel)
    assert run(graph, START_STATE, THREAD) == {"got": [1]}
    assert run(graph, START_STATE, THREAD) == {"got": [1, 0]}
    assert "__interrupt__" in run(graph, START_STATE, THREAD)
    fresh().verify("t")


def test_a_kept_signal_outlasts_snapshots(fresh):
    graph = side_by_side(fresh(), a=lambda state: {"got": []})
    graph.signal(THREAD, "parcel", "early", signal_id="hook-1")
    for _ in range(80):
        graph.invoke(START_STATE, THREAD)
    assert any(event.kind == "snapshot" for event in fresh().audit("t"))

    graph = side_by_side(fresh(), a=parcel)
    graph.signal(THREAD, "parcel", "early", signal_id="hook-1")
    assert graph.invoke(START_STATE, THREAD) == {"got": ["early"]}
    assert "__interrupt__" in graph.invoke(START_STATE, THREAD)


def test_one_node_waits_twice_for_one_name(saver):
    graph = side_by_side(saver, a=lambda state: {"got": [wait_for("box"), wait_for("box")]})
    graph.signal(THREAD, "box", "first")
    graph.invoke(START_STATE, THREAD)
    graph.signal(THREAD, "box", "second")
    assert graph.invoke(None, THREAD) == {"got": ["first", "second"]}


def test_a_signal_runs_only_the_node_that_it_is_for(saver):
    runs = []

    def ask(state):
        runs.append("ask")
        return {"got": [interrupt("Which day?")]}

    graph = side_by_side(saver, a=parcel, b=ask)
    graph.invoke(START_STATE, THREAD)
    graph.signal(THREAD, "parcel", "here")
    [question] = graph.invoke(None, THREAD)["__interrupt__"]
    assert (question.value, runs) == ("Which day?", ["ask"])


def test_an_answer_with_no_id_is_for_the_only_question(saver):
    graph = side_by_side(saver, a=parcel, b=lambda state: {"got": [interrupt("Which day?")]})
    graph.invoke(START_STATE, THREAD)
    graph.invoke(Command(resume="Friday"), THREAD)
    graph.signal(THREAD, "parcel", "here")
    assert graph.invoke(None, THREAD) == {"got": ["here", "Friday"]}


def test_the_timeout_counts_from_the_first_pause(fresh):
    clock = Clock()
    side_by_side(fresh(clock=clock), a=parcel).invoke(START_STATE, THREAD)
    clock.advance(timedelta(days=6))
    assert "__interrupt__" in side_by_side(fresh(clock=clock), a=parcel).invoke(None, THREAD)
    clock.advance(timedelta(days=1))
    assert side_by_side(fresh(clock=clock), a=parcel).invoke(None, THREAD) == {"got": [None]}


def test_a_late_signal_is_kept_for_the_next_wait():
    clock = Clock()
    graph = side_by_side(InMemorySaver(clock=clock), a=parcel)
    graph.invoke(START_STATE, THREAD)
    clock.advance(timedelta(days=7))
    assert not graph.signal(THREAD, "parcel", "late")
    assert graph.invoke(None, THREAD) == {"got": [None]}
    assert graph.invoke(START_STATE, THREAD) == {"got": [None, "late"]}


def test_a_wait_that_is_no_longer_reached_takes_no_signal(saver):
    names = ["old"]
    graph = side_by_side(saver, a=lambda state: {"got": [wait_for(names[-1])]})
    graph.invoke(START_STATE, THREAD)
    names.append("new")
    graph.invoke(None, THREAD)
    assert [request.signal for request in saver.pending()] == ["new"]
    assert not graph.signal(THREAD, "old")


def test_an_erasure_takes_a_signal_and_its_name(saver):
    graph = side_by_side(saver, a=parcel)
    graph.signal(THREAD, "parcel", "for Ann")
    saver.erase("t")
    assert "parcel" not in saver.export("t")
    assert "__interrupt__" in graph.invoke(START_STATE, THREAD)


def test_a_bad_signal_stores_nothing(saver):
    graph = side_by_side(saver, a=parcel)
    graph.signal(THREAD, "letter", signal_id="1")
    before = len(saver.audit("t"))
    with pytest.raises(InvalidInputError, match="None"):
        graph.signal(THREAD, "parcel", None)
    with pytest.raises(InvalidInputError, match="name"):
        graph.signal(THREAD, "")
    with pytest.raises(InvalidInputError, match="another signal"):
        graph.signal(THREAD, "parcel", signal_id="1")
    assert len(saver.audit("t")) == before


@pytest.mark.parametrize("close", ["cancel", "edit", "input"])
def test_a_signal_whose_wait_is_closed_before_it_has_run_is_kept(fresh, close):
    side_by_side(fresh(), a=parcel).invoke(START_STATE, THREAD)
    assert side_by_side(fresh(), a=parcel).signal(THREAD, "parcel", "here")
    graph = side_by_side(fresh(), a=parcel)
    if close == "cancel":
        graph.cancel(THREAD)
    elif close == "edit":
        graph.update_state(THREAD, START_STATE, as_node="a")

    assert graph.invoke(START_STATE, THREAD) == {"got": ["here"]}
    assert "__interrupt__" in graph.invoke(START_STATE, THREAD)
    fresh().verify("t")


def test_a_signal_that_has_ended_one_wait_ends_no_other(fresh):
    graph = side_by_side(fresh(), a=parcel, b=parcel)
    graph.invoke(START_STATE, THREAD)
    for value in ("first", "second"):
        assert side_by_side(fresh(), a=parcel, b=parcel).signal(THREAD, "parcel", value)
    assert sorted(graph.invoke(None, THREAD)["got"]) == ["first", "second"]
    assert len(graph.invoke(START_STATE, THREAD)["__interrupt__"]) == 2


def test_a_signal_is_used_up_by_a_node_that_no_longer_needs_to_wait(saver):
    arrived = []
    graph = side_by_side(saver, a=lambda state: {"got": arrived or [wait_for("parcel")]})
    graph.invoke(START_STATE, THREAD)
    arrived.append("here")
    graph.signal(THREAD, "parcel")
    assert graph.invoke(None, THREAD) == {"got": ["here"]}
    arrived.clear()
    assert "__interrupt__" in graph.invoke(START_STATE, THREAD)


@pytest.mark.parametrize("comes_first", [True, False])
def test_a_signal_is_stored_as_taken_before_its_node_acts_on_it(fresh, run, comes_first):
    def act(state):
        wait_for("parcel")
        return {"got": [[event.kind for event in fresh().audit("t")].count("signal_taken")]}

    graph = side_by_side(fresh(), a=act)
    if not comes_first:
        graph.invoke(START_STATE, THREAD)
    graph.signal(THREAD, "parcel")
    assert run(graph, START_STATE if comes_first else None, THREAD) == {"got": [1]}


def test_a_fork_keeps_a_signal_that_no_wait_has_taken(fresh):
    graph = side_by_side(fresh(), a=parcel)
    graph.invoke(START_STATE, THREAD)
    waiting = graph.get_state(THREAD).config
    graph.cancel(THREAD)
    graph.signal(THREAD, "parcel", "here", signal_id="hook-1")
    assert side_by_side(fresh(), a=parcel).invoke(None, waiting) == {"got": ["here"]}

    assert not graph.signal(THREAD, "parcel", "here", signal_id="hook-1")
    assert "__interrupt__" in graph.invoke(START_STATE, THREAD)
    fresh().verify("t")


def test_a_timeout_may_be_the_time_until_a_date():
    clock = Clock()
    date = clock() + timedelta(days=1)
    graph = side_by_side(
        InMemorySaver(clock=clock), a=lambda state: {"got": [wait_for("parcel", date - clock())]}
    )
    graph.invoke(START_STATE, THREAD)
    clock.advance(timedelta(days=2))
    assert graph.invoke(None, THREAD) == {"got": [None]}


@pytest.mark.parametrize("timeout", [0, -1.5, timedelta()])
def test_a_wait_with_no_time_takes_only_what_is_kept(saver, timeout):
    graph = side_by_side(saver, a=lambda state: {"got": [wait_for("parcel", timeout)]})
    graph.signal(THREAD, "parcel", "here")
    graph.invoke(START_STATE, THREAD)
    assert graph.invoke(START_STATE, THREAD) == {"got": ["here", None]}


@pytest.mark.parametrize("timeout", ["7d", True, False, float("inf"), float("nan")])
def test_a_bad_timeout_is_refused(saver, timeout):
    graph = side_by_side(saver, a=lambda state: wait_for("parcel", timeout))
    with pytest.raises(InvalidInputError, match="timeout"):
        graph.invoke(START_STATE, THREAD)


def test_entries_follow_the_clock_and_keep_their_order():
    start = datetime(2030, 1, 1, tzinfo=UTC)
    saver = InMemorySaver(clock=Clock(start))
    side_by_side(saver, a=parcel).invoke(START_STATE, THREAD)
    times = [event.time for event in saver.audit("t")]
    assert times == sorted(set(times))
    assert start <= times[0] < times[-1] < start + timedelta(milliseconds=1)
    assert saver.now() == start


@pytest.mark.parametrize("clock", [datetime.now, lambda: 0.0, datetime.now(UTC)])
def test_a_clock_with_no_time_zone_is_refused(clock):
    with pytest.raises(InvalidInputError, match="time zone"):
        InMemorySaver(clock=clock)
