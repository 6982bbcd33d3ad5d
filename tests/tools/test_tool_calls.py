"""Running calls: results, failures, concurrency, pauses, commands and timeouts."""

import asyncio
import operator
import threading
import time
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field
from tool_kit import THREAD, answer, asking, graph_of, pause, results

from handoffgraph import (
    START,
    AIMessage,
    Command,
    MessagesState,
    StateGraph,
    ToolError,
    UnstorableValueError,
    add_messages,
    interrupt,
    once,
    tool,
)
from handoffgraph.testing import call


def test_functions_and_methods_sync_and_async_run_concurrently(run, saver):
    meeting = threading.Barrier(3, timeout=5)

    class Box:
        @tool
        def first(self):
            meeting.wait()
            return {"a": 1}

        @tool
        async def second(self):
            await asyncio.to_thread(meeting.wait)
            return "b"

    def third():
        meeting.wait()

    graph = graph_of(Box().first, Box().second, third, saver=saver)
    state = run(graph, asking(call("first"), call("second"), call("third")), THREAD)
    assert results(state) == ['{"a":1}', "b", "null"]
    kinds = [event.kind for event in saver.audit("t")]
    assert kinds.count("tool_start") == kinds.count("tool_end") == 3


def test_only_a_tool_errors_text_reaches_the_model(run, saver):
    def fail(polite: bool):
        raise ToolError("No such order.") if polite else PermissionError("hunter2")

    calls = asking(call("fail", polite=True), call("fail", polite=False))
    state = run(graph_of(fail, saver=saver), calls, THREAD)
    assert results(state) == ["No such order.", "The call failed with PermissionError."]
    assert "hunter2" in str([event.content for event in saver.audit("t", content=True)])


@pytest.mark.parametrize("result", [object(), b"\xff"])
def test_a_result_that_cannot_be_shown_is_an_error_and_its_call_stays_open(saver, result):
    graph = graph_of(tool(lambda: result, name="get"), saver=saver)
    answer = graph.invoke(asking(call("get")), THREAD)["messages"][-1]
    assert (answer.status, answer.text.startswith("The tool ran, but")) == ("error", True)
    assert pause(graph.invoke(asking(call("get")), THREAD))["repeat"]


def test_a_write_that_cannot_be_stored_raises_and_its_call_is_not_run_again(saver):
    ran = []

    def get():
        ran.append(1)
        return Command(update={"messages": object()})

    graph = graph_of(get, saver=saver)
    with pytest.raises(UnstorableValueError):
        graph.invoke(asking(call("get")), THREAD)
    assert results(graph.invoke(None, THREAD)) == [
        "The tool ran, but what it wrote could not be kept."
    ]
    assert (ran, [each.end for each in graph.open_calls(THREAD)]) == ([1], ["failed"])


@pytest.mark.parametrize("timeout", [None, 30])
def test_a_pause_repeats_neither_once_nor_siblings_and_keeps_key_and_defaults(run, reopen, timeout):
    effects, attempts = [], []

    @tool(timeout=timeout)
    def ask(ctx, ref: str = Field(default_factory=lambda: uuid4().hex)):
        attempts.append((ctx.idempotency_key, ref))
        once("hold", effects.append, "held")
        try:
            return interrupt("City?")
        except Exception:
            return "swallowed"

    def other():
        effects.append("other")

    state = run(graph_of(ask, other, saver=reopen()), asking(call("ask"), call("other")), THREAD)
    assert pause(state) == "City?"
    state = run(graph_of(ask, other, saver=reopen()), answer("Oslo"), THREAD)
    assert (results(state), sorted(effects)) == (["Oslo", "null"], ["held", "other"])
    assert attempts[0] == attempts[1]


def test_a_pause_inside_a_task_group_resumes(run, saver):
    async def inner():
        return interrupt("City?")

    async def ask():
        async with asyncio.TaskGroup() as group:
            task = group.create_task(inner())
        return task.result()

    graph = graph_of(ask, saver=saver)
    run(graph, asking(call("ask")), THREAD)
    assert results(run(graph, answer("Oslo"), THREAD)) == ["Oslo"]


def test_a_reused_call_id_gets_a_new_key(saver):
    graph = graph_of(tool(lambda ctx: ctx.idempotency_key, name="key"), saver=saver)
    graph.invoke(asking(call("key")), THREAD)
    assert len(set(results(graph.invoke(asking(call("key")), THREAD)))) == 2


class Noted(MessagesState):
    note: str


def test_updates_apply_and_the_first_jump_wins(run, saver):
    def note():
        return Command(update={"note": "kept"})

    def leave(to: str):
        return Command(graph=Command.PARENT, goto=to)

    parent = StateGraph(Noted).add_edge(START, "child")
    parent.add_node("child", graph_of(note, leave, state=Noted), destinations=("a", "b"))
    parent.add_node("a", lambda state: {"note": state["note"] + " by a"})
    parent.add_node("b", lambda state: {"note": "b"})
    calls = asking(call("leave", to="a"), call("leave", to="b"), call("note"))
    state = run(parent.compile(checkpointer=saver), calls, THREAD)
    assert state["note"] == "kept by a"
    assert ["not taken" in text for text in results(state)] == [False, True, False]


class Payment(BaseModel):
    cents: int
    ref: str = Field(default_factory=lambda: uuid4().hex)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_timed_out_call_is_closed_by_its_late_result_which_the_model_hears_first(saver, is_async):
    release, keys = threading.Event(), []

    def pay(ctx, payment: Payment):
        keys.append(ctx.idempotency_key)
        return release.wait(10)

    async def apay(ctx, payment: Payment):
        return await asyncio.to_thread(pay, ctx, payment)

    graph = graph_of(tool(apay if is_async else pay, name="pay", timeout=0.2), saver=saver)
    state = graph.invoke(asking(call("pay", payment={"cents": 1})), THREAD)
    assert "unknown" in results(state)[0]
    release.set()
    for _ in range(500):
        if late := [event for event in saver.audit("t") if event.kind == "tool_late"]:
            break
        time.sleep(0.01)
    assert len(late) == 1
    assert graph.open_calls(THREAD) == []
    told = results(graph.invoke(asking(call("pay", payment={"cents": 2})), THREAD))[1]
    assert (told.startswith("This call did not run"), "took effect" in told) == (True, True)
    assert results(graph.invoke(asking(call("pay", payment={"cents": 2})), THREAD))[2] == "true"
    assert len(keys) == len(set(keys)) == 2


def test_an_idempotent_call_repeats_after_a_timeout_with_its_key(run, saver):
    keys = []

    @tool(idempotent=True, timeout=0.1)
    async def read(ctx):
        keys.append(ctx.idempotency_key)
        await asyncio.sleep(10 if len(keys) == 1 else 0)

    graph = graph_of(read, saver=saver)
    run(graph, asking(call("read")), THREAD)
    first, second = results(run(graph, asking(call("read")), THREAD))
    assert "timed out" in first and second == "null" and keys[0] == keys[1]


def test_cancelling_lets_a_running_effect_finish_and_it_never_runs_again(saver):
    async def main():
        started, release, paid = asyncio.Event(), asyncio.Event(), []

        async def pay():
            started.set()
            await release.wait()
            paid.append(1)
            return "paid"

        graph = graph_of(pay, saver=saver)
        task = asyncio.create_task(graph.ainvoke(asking(call("pay")), THREAD))
        await started.wait()
        task.cancel()
        await asyncio.sleep(0.01)
        release.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (results(await graph.ainvoke(None, THREAD)), paid) == (["paid"], [1])

    asyncio.run(main())


def test_text_that_is_not_valid_unicode_does_not_fail_the_run(saver):
    graph = graph_of(tool(lambda text="": "a\ud800", name="get"), saver=saver)
    calls = asking(call("get"), call("get", text="\ud800"))
    good, bad = results(graph.invoke(calls, THREAD))
    assert good == "a\ud800" and "Invalid arguments" in bad


@pytest.mark.parametrize("reducer", [operator.add, lambda old, new: old + new, add_messages])
def test_a_child_s_messages_pass_through_a_command(run, saver, reducer):
    State = TypedDict("State", {"messages": Annotated[list, reducer]})  # noqa: UP013
    steps = [(name, lambda _, name=name: {"messages": [AIMessage(name)]}) for name in "ab"]
    child = StateGraph(State).add_sequence(steps).add_edge(START, "a").compile()

    def research(ctx):
        return Command(update=child.invoke({"messages": list(ctx.shared.messages)}))

    state = run(graph_of(research, saver=saver, state=State), asking(call("research")), THREAD)
    assert [each.text for each in state["messages"]] == ["", "Done.", "a", "b"]


def test_a_call_that_a_message_holds_twice_runs_once_and_is_answered_twice():
    ran = []
    twice = [{"id": "c", "name": "get"}] * 2
    graph = graph_of(tool(lambda: ran.append(1) or "Got.", name="get"))
    state = graph.invoke({"messages": [{"role": "assistant", "tool_calls": twice}]})
    assert (ran, results(state)) == ([1], ["Got.", "Got."])


def test_a_late_write_is_made_once_by_the_node_s_next_task(saver):
    class Books(MessagesState):
        spent: Annotated[int, operator.add]

    release = threading.Event()

    @tool(timeout=0.05)
    def pay():
        release.wait(10)
        return Command(update={"spent": 9})

    graph = graph_of(pay, tool(lambda: "", name="look"), saver=saver, state=Books)
    graph.invoke(asking(call("pay")), THREAD)
    release.set()
    while graph.open_calls(THREAD):
        time.sleep(0.005)
    assert [graph.invoke(asking(call("look")), THREAD)["spent"] for _ in range(2)] == [9, 9]
