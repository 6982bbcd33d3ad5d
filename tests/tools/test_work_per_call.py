"""What a call costs does not grow with its reply's other calls, nor with its thread's past."""

import gc
import operator
import sys
import threading
import time
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator
from tool_kit import THREAD, answer, asking, graph_of, pause, results

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    Approve,
    Command,
    InMemorySaver,
    MessagesState,
    Reject,
    Send,
    SqliteSaver,
    StateGraph,
    ToolCall,
    interrupt,
    tool,
)
from handoffgraph.testing import ScriptedModel, call


@contextmanager
def counting(folder=""):
    """Yield a list that gets the name of each function of the library that this thread enters."""
    entered = []

    def note(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        if event == "call" and module.startswith(f"handoffgraph.{folder}"):
            entered.append(frame.f_code.co_name)

    before = sys.getprofile()
    gc.disable()  # or the finalizers of other tests' objects would be counted
    sys.setprofile(note)
    try:
        yield entered
    finally:
        sys.setprofile(before)
        gc.enable()


class Till(MessagesState):
    total: Annotated[int, operator.add]


def payer(paid, kind="at once"):
    rules = {} if kind == "at once" else {"check": lambda ctx, args: None}

    @tool(approval=True, approver="user" if kind == "in turn" else "operator", **rules)
    def pay(ctx, cents: int):
        paid.append(cents)
        if kind != "writing":
            return f"Paid {cents}."
        paid[-1] = ctx.shared.total  # which is `cents` if it has seen each earlier write once
        return Command(update={"total": 1})

    return pay


def payments(count):
    return [ToolCall(f"c{n}", "pay", f'{{"cents": {n}}}') for n in range(count)]


def in_chat(pay, count):
    """Return the ids of a chat's requests, and a function that approves one."""

    class Clerk(Agent):
        tools = (pay,)

    class Cashier(Clerk):
        class Shared(TypedDict):
            total: Annotated[int, operator.add]

    model = ScriptedModel(AIMessage(tool_calls=payments(count)), "Done.")
    chat = (Cashier if pay.check else Clerk)(model=model).chat("t")
    chat.send("Pay them all.")
    ids = [request.id for request in chat.pending()]
    return ids, lambda id: chat.resume({id: Approve()}, role="operator")


def in_graph(pay, count):
    graph = graph_of(pay, saver=InMemorySaver(), state=Till)
    ids = [each.id for each in graph.invoke(asking(*payments(count)), THREAD)["__interrupt__"]]
    return ids, lambda id: graph.invoke(answer({id: Approve()}), THREAD)


# A graph returns every pause that still waits, so there only the tools' own work is counted.
@pytest.mark.parametrize(("host", "folder"), [(in_chat, ""), (in_graph, "tools")])
@pytest.mark.parametrize("kind", ["at once", "in turn", "writing"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_answer_does_no_work_for_the_other_calls_of_its_reply(host, folder, kind, order):
    def work_of_one_answer(count):
        paid = []
        ids, approve = host(payer(paid, kind), count)
        ids = ids[::order]
        middle = count // 2
        for id in ids[:middle]:
            approve(id)
        with counting(folder) as entered:
            approve(ids[middle])
        for id in ids[middle + 1 :]:
            approve(id)
        assert paid == list(range(count))[:: order if kind == "at once" else 1]
        return len(entered)

    assert work_of_one_answer(60) < work_of_one_answer(10) + 20


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    order=st.permutations(range(5)),
    rejected=st.sets(st.integers(0, 4)),
    restarts=st.sets(st.integers(0, 4)),
)
def test_calls_take_their_turns_in_whatever_order_they_are_answered(
    tmp_path_factory, order, rejected, restarts
):
    seen = []

    @tool(approval=True, check=lambda ctx, args: None)
    def pay(ctx, cents: int):
        seen.append((cents, ctx.shared.total))
        return Command(update={"total": cents}) if cents % 2 else "Paid."

    path = tmp_path_factory.mktemp("turns") / "threads.db"
    with SqliteSaver(path) as saver, SqliteSaver(path) as other:
        graph = graph_of(pay, saver=saver, state=Till)
        elsewhere = graph_of(pay, saver=other, state=Till)
        state = graph.invoke(asking(*payments(5)), THREAD)
        ids = [each.id for each in state["__interrupt__"]]
        for step, number in enumerate(order):
            decision = Reject() if number in rejected else Approve()
            state = (elsewhere if step in restarts else graph).invoke(
                answer({ids[number]: decision}), THREAD
            )
            left = [ids[n] for n in sorted(order[step + 1 :])]
            assert [each.id for each in state.get("__interrupt__", ())] == left

    ran = [n for n in range(5) if n not in rejected]
    assert seen == [(n, sum(each for each in ran if each % 2 and each < n)) for n in ran]
    assert state["total"] == sum(n for n in ran if n % 2)
    assert len(results(state)) == 5


def test_a_call_sees_an_edit_that_was_made_while_it_waited_for_its_turn(saver):
    seen = []
    graph = graph_of(payer(seen, "writing"), saver=saver, state=Till)
    ids = [each.id for each in graph.invoke(asking(*payments(4)), THREAD)["__interrupt__"]]
    for id in ids[:2]:
        graph.invoke(answer({id: Approve()}), THREAD)

    graph.invoke(
        Command(resume={ids[2]: Approve()}, update={"total": 100}, role="operator"), THREAD
    )
    state = graph.invoke(answer({ids[3]: Approve()}), THREAD)

    assert seen == [0, 1, 102, 103]
    assert state["total"] == 104


def test_an_answer_starts_none_of_the_tasks_that_wait_for_their_own(saver):
    class State(TypedDict):
        got: Annotated[list, operator.add]

    builder = StateGraph(State).add_node("ask", lambda number: {"got": [interrupt(number)]})
    builder.add_conditional_edges(START, lambda _: [Send("ask", n) for n in range(20)], ["ask"])
    graph = builder.compile(checkpointer=saver)
    waiting = graph.invoke({"got": []}, THREAD)["__interrupt__"]

    with counting("core.concurrency.parallel") as entered:
        state = graph.invoke(Command(resume={waiting[7].id: "yes"}), THREAD)

    assert entered == ["together"]  # which makes no asyncio task for one job
    assert state == {"got": ["yes"], "__interrupt__": waiting[:7] + waiting[8:]}


def work_after(turns, take_turn):
    """Return how many of the tools' functions the turn after so many others enters."""
    for number in range(turns):
        take_turn(number)
    with counting("tools") as entered:
        take_turn(turns)
    return len(entered)


def test_a_unique_call_reads_only_the_earlier_calls_with_its_values():
    def work(turns):
        paid = []

        @tool(unique=("cents",))
        def pay(cents: Decimal) -> str:
            paid.append(cents)
            return f"Paid {cents}."

        graph = graph_of(pay, saver=InMemorySaver())
        counted = work_after(turns, lambda n: graph.invoke(asking(call("pay", cents=n)), THREAD))
        again = graph.invoke(asking(call("pay", cents="2.00")), THREAD)
        assert results(again)[-1].endswith("Paid 2.")
        assert paid == list(range(turns + 1))
        return counted

    assert work(40) == work(4)


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        ([1, {"a": 2}], [1.0, {"a": 2}], [1, {"a": 3}]),
        ({"a": 1, "b": [2]}, {"b": [2], "a": 1}, {"a": 1}),
    ],
)
def test_unique_values_may_be_lists_and_dicts(saver, first, same, other):
    paid = []

    @tool(unique=("lines",))
    def pay(lines: list | dict) -> None:
        paid.append(lines)

    graph = graph_of(pay, saver=saver)
    for lines in (first, same, other):
        graph.invoke(asking(call("pay", lines=lines)), THREAD)

    assert paid == [first, other]


def test_earlier_calls_are_compared_as_the_tool_of_today_reads_them(saver):
    paid = []

    def desk(order_type):
        def pay(order: order_type) -> None:
            paid.append(order)

        return graph_of(tool(pay, unique=("order",)), saver=saver)

    before = desk(str)
    before.invoke(asking(call("pay", order="ORD-1")), THREAD)
    before.invoke(asking(call("pay", order="ORD-2")), THREAD)
    after = desk(Annotated[str, AfterValidator(lambda order: order.removeprefix("ORD-"))])
    after.invoke(asking(call("pay", order="1")), THREAD)

    assert paid == ["ORD-1", "ORD-2"]


def test_a_unique_call_that_a_fork_has_left_behind_does_not_count(saver):
    paid = []

    @tool(unique=("cents",))
    def pay(cents: int) -> None:
        paid.append(cents)

    graph = graph_of(pay, saver=saver)
    graph.invoke(asking(call("pay", cents=1)), THREAD)
    after_first = graph.get_state(THREAD).config
    graph.invoke(asking(call("pay", cents=2)), THREAD)
    graph.invoke(asking(call("pay", cents=2)), after_first, repeat_effects=True)
    graph.invoke(asking(call("pay", cents=1), call("pay", cents=2)), THREAD)

    assert paid == [1, 2, 2]


def test_a_request_shows_the_last_calls_of_its_tool_and_reads_no_others():
    def work(turns):
        graph = graph_of(payer([]), saver=InMemorySaver())
        for cents in range(turns):
            graph.invoke(asking(call("pay", cents=cents)), THREAD)
            graph.invoke(answer(Approve()), THREAD)
        with counting("core.journal.records") as entered:
            request = pause(graph.invoke(asking(call("pay", cents=turns)), THREAD))
        shown = [each["arguments"]["cents"] for each in request["earlier"]]
        assert shown == list(range(turns - 10, turns))
        return len(entered)

    assert work(60) < work(15) * 1.5


def test_late_writes_that_have_been_made_are_not_looked_at_again():
    def work(timeouts):
        results_may_come = threading.Semaphore(0)

        @tool(timeout=0.001)
        def pay():
            results_may_come.acquire(timeout=30)
            return Command(update={"total": 1})

        look = tool(lambda: "", name="look", read_only=True)
        saver = InMemorySaver()
        graph = graph_of(pay, look, saver=saver, state=Till)
        for _ in range(timeouts):
            graph.invoke(asking(call("pay")), THREAD)
            results_may_come.release()
            while graph.open_calls(THREAD):
                time.sleep(0.002)
            graph.invoke(asking(call("pay")), THREAD)  # only told of the late result
        counted = work_after(1, lambda _: graph.invoke(asking(call("look")), THREAD))
        assert graph.get_state(THREAD).values["total"] == timeouts
        return counted

    assert work(5) == work(1)
