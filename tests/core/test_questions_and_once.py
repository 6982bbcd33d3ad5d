"""An answer belongs to its question, and a `once` to its arguments."""

import contextlib
import itertools
from dataclasses import dataclass, field
from typing import TypedDict

import pytest

from handoffgraph import (
    START,
    Approve,
    Command,
    GraphDefinitionError,
    InvalidInputError,
    Reject,
    RepeatedEffectError,
    RetryPolicy,
    StateGraph,
    ToolError,
    UnknownOutcomeError,
    interrupt,
    once,
)

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    out: object


def one(saver, fn, **options):
    builder = StateGraph(State).add_node("n", lambda state: {"out": fn()}, **options)
    return builder.add_edge(START, "n").compile(saver)


def asked(graph):
    return [pause.value for pause in graph.get_state(THREAD).interrupts]


def test_another_question_is_a_new_pause(run, reopen):
    prices = iter([9, 900, 900])

    def graph():
        return one(reopen(), lambda: interrupt(f"Charge {next(prices)}?"))

    run(graph(), {}, THREAD)
    run(graph(), Command(resume="first"), THREAD)
    assert asked(graph()) == ["Charge 900?"]
    assert run(graph(), Command(resume="second"), THREAD) == {"out": "second"}


def test_a_question_that_is_no_longer_asked_is_withdrawn(saver):
    prices = iter([9, 900])
    graph = one(saver, lambda: interrupt(next(prices)))
    graph.invoke({}, THREAD)
    graph.invoke(None, THREAD)
    assert asked(graph) == [900]


def test_a_skipped_question_s_answer_goes_to_no_other(saver):
    names = ["ann", "bob", "bob", "cy"]
    graph = one(saver, lambda: [interrupt(name) for name in names])
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="A"), THREAD)
    names.remove("ann")
    for answer in ("B1", "B2", "C"):
        state = graph.invoke(Command(resume=answer), THREAD)
    assert state == {"out": ["B1", "B2", "C"]}


def test_a_question_that_always_changes_raises_and_a_key_mends_it(saver):
    clock = itertools.count()
    graph = one(saver, lambda: interrupt(next(clock)))
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume=True), THREAD)
    with pytest.raises(GraphDefinitionError, match=r"once\(.*idempotent=True\).*key="):
        graph.invoke(Command(resume=True), THREAD)
    assert asked(graph) == []
    mended = one(saver, lambda: interrupt(next(clock), key="confirm"))
    mended.invoke(None, THREAD)
    assert mended.invoke(Command(resume="yes"), THREAD) == {"out": "yes"}


@pytest.mark.parametrize("decision", [Approve(), Reject("No.")])
def test_a_decision_answers_no_question(saver, decision):
    graph = one(saver, lambda: interrupt("Pay?"))
    graph.invoke({}, THREAD)
    with pytest.raises(InvalidInputError, match="not an approval"):
        graph.invoke(Command(resume=decision), THREAD)
    assert asked(graph) == ["Pay?"]


def flaky(error, calls):
    def pay(cents):
        calls.append(cents)
        if len(calls) == 1:
            raise error
        return "Paid."

    return lambda: once("pay", pay, 9)


@pytest.mark.parametrize("error", [TimeoutError(), KeyError()], ids=repr)
@pytest.mark.parametrize("again", [None, {}], ids=["continued", "new input"])
def test_an_open_once_runs_again_only_when_the_run_says_so(run, saver, error, again):
    graph = one(saver, flaky(error, calls := []))
    with pytest.raises(type(error)):
        run(graph, {}, THREAD)
    with pytest.raises(UnknownOutcomeError, match="repeat_effects=True"):
        run(graph, again, THREAD)
    assert ([each.tool for each in graph.open_calls(THREAD)], calls) == (["pay"], [9])
    assert run(graph, None, THREAD, repeat_effects=True) == {"out": "Paid."}
    assert graph.open_calls(THREAD) == []


@pytest.mark.parametrize(("error", "runs"), [(TimeoutError(), 1), (ToolError("Busy."), 2)])
def test_a_retry_policy_repeats_only_a_once_that_was_declined(saver, error, runs):
    policy = RetryPolicy(initial_interval=0, retry_on=Exception)
    graph = one(saver, flaky(error, calls := []), retry_policy=policy)
    try:
        graph.invoke({}, THREAD)
    except UnknownOutcomeError:
        assert runs == 1
    assert len(calls) == runs


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_settled_once_runs_again_only_if_it_had_no_effect(saver, took_effect):
    graph = one(saver, flaky(TimeoutError(), calls := []))
    with pytest.raises(TimeoutError):
        graph.invoke({}, THREAD)
    graph.settle(THREAD, graph.open_calls(THREAD)[0].id, took_effect=took_effect)
    if took_effect:
        with pytest.raises(UnknownOutcomeError, match="result is lost"):
            graph.invoke(None, THREAD)
    else:
        graph.invoke(None, THREAD)
    assert len(calls) == 2 - took_effect


def test_a_once_with_other_arguments_raises_and_stores_none_of_them(saver):
    payees = iter(["SECRET ann", "SECRET bob"])
    graph = one(saver, lambda: (once("pay", len, {"to": [next(payees)]}), interrupt("More?")))
    graph.invoke({}, THREAD)
    with pytest.raises(RepeatedEffectError, match="other arguments"):
        graph.invoke(Command(resume=True), THREAD)
    assert "SECRET" not in repr(saver.audit("t", content=True))


def test_a_client_and_a_ledger_are_not_compared(saver):
    @dataclass
    class Ledger:
        lines: list = field(default_factory=list)

    def book(client, ledger, cents):
        ledger.lines.append(cents)

    def node():
        for cents in (1, 2):
            once("book", book, object(), ledger, cents=cents)
        return interrupt("More?")

    ledger, graph = Ledger(), one(saver, node)
    graph.invoke({}, THREAD)
    assert (graph.invoke(Command(resume="no"), THREAD), ledger.lines) == ({"out": "no"}, [1, 2])


def test_a_node_s_own_retry_loop_does_not_repeat_an_open_once(saver):
    pay = flaky(TimeoutError(), calls := [])

    def node():
        try:
            return pay()
        except TimeoutError:
            return pay()

    with pytest.raises(UnknownOutcomeError):
        one(saver, node).invoke({}, THREAD)
    assert calls == [9]


@pytest.mark.parametrize(("error", "runs"), [(TimeoutError, 1), (KeyError, 2)])
def test_new_input_with_other_arguments_is_barred_only_by_an_unknown_once(saver, error, runs):
    calls = []

    def pay(number):
        calls.append(number)
        raise error

    graph = one(saver, lambda: once("pay", pay, len(calls)))
    for _ in range(2):
        with pytest.raises((error, UnknownOutcomeError)):
            graph.invoke({}, THREAD)
    assert len(calls) == runs


def test_a_declined_once_stays_declined_after_its_node_has_paid_another_way(reopen):
    class CardRefused(ToolError):
        pass

    charged, refusals = [], [CardRefused("No funds.")]

    def charge(card):
        if refusals:
            raise refusals.pop()
        charged.append(card)

    def node():
        try:
            once("visa", charge, "visa")
        except CardRefused as error:
            once("amex", charge, "amex")
            return str(error), interrupt("Receipt?")

    one(reopen(), node).invoke({}, THREAD)
    state = one(reopen(), node).invoke(Command(resume="no"), THREAD)
    assert (state, charged) == ({"out": ("No funds.", "no")}, ["amex"])


def test_a_retry_loop_does_not_go_past_a_once_that_was_settled_as_done(saver):
    pay = flaky(TimeoutError(), calls := [])

    def node():
        with contextlib.suppress(Exception):
            return pay()
        return pay()

    graph = one(saver, node)
    with pytest.raises(UnknownOutcomeError):
        graph.invoke({}, THREAD)
    graph.settle(THREAD, graph.open_calls(THREAD)[0].id, took_effect=True)
    with pytest.raises(UnknownOutcomeError, match="result is lost"):
        graph.invoke(None, THREAD)
    assert calls == [9]


@pytest.mark.parametrize("repeat", [False, True])
def test_an_edit_that_leads_to_a_finished_node_again_does_not_repeat_its_effect(saver, repeat):
    paid = []
    builder = StateGraph(State).add_node("plan", lambda s: None).add_edge(START, "plan")
    builder.add_node("pay", lambda s: once("pay", paid.append, 9)).add_edge("plan", "pay")
    builder.add_node("ask", lambda s: interrupt("Sure?") and None).add_edge("plan", "ask")
    graph = builder.compile(saver)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"out": 1}, as_node="plan", repeat_effects=repeat)
    graph.invoke(Command(resume=True), THREAD)
    assert paid == [9] * (1 + repeat)
