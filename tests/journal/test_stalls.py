"""Work that nothing will set going is in the inbox, and work that something will is not."""

from contextlib import suppress
from typing import TypedDict

import pytest
from inbox_kit import HOUR, chat_on, kinds, paused, refund_tool, run_out

import handoffgraph as hg
from handoffgraph.hosting import StoredThread
from handoffgraph.testing import Clock, ScriptedModel, call

CONFIG = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    paid: bool


def waiting(fresh):
    """Return the kinds of the thread's items, once its index is seen to be true."""
    saver = fresh()
    found = [item.kind for item in saver.inbox()]
    assert StoredThread(saver, "t").is_stalled == ("unfinished" in found)
    saver.verify("t")
    return found


def die(saver, monkeypatch):
    def refuse(*_):
        raise hg.StoreError("The process is dead.")

    monkeypatch.setattr(saver.store, "transact", refuse)


def beside_a_question(saver, node):
    builder = hg.StateGraph(State)
    builder.add_node("ask", lambda _: hg.interrupt("Which?") and {}).add_node("work", node)
    return builder.add_edge(hg.START, "ask").add_edge(hg.START, "work").compile(saver)


def test_a_failure_beside_a_question_is_an_item_until_it_is_continued(fresh):
    errors = [RuntimeError("down")]

    def work(_):
        if hg.interrupt("Go?") and errors:
            raise errors.pop()

    graph = beside_a_question(fresh(), work)
    _, go = graph.invoke({}, CONFIG)["__interrupt__"]
    assert waiting(fresh) == []
    with pytest.raises(RuntimeError):
        graph.invoke(hg.Command(resume={go.id: True}), CONFIG)
    assert waiting(fresh) == ["unfinished"]
    graph.invoke(None, CONFIG)
    assert (waiting(fresh), fresh().thread("t").status) == ([], "paused")


def test_a_graphs_crash_beside_a_question_is_an_item(fresh, monkeypatch):
    saver = fresh()
    graph = beside_a_question(saver, lambda _: hg.interrupt("Go?") and die(saver, monkeypatch))
    _, go = graph.invoke({}, CONFIG)["__interrupt__"]
    with pytest.raises(hg.StoreError):
        graph.invoke(hg.Command(resume={go.id: True}), CONFIG)
    monkeypatch.undo()
    run_out(saver)
    assert waiting(fresh) == ["unfinished"]
    graph.cancel(CONFIG)
    assert waiting(fresh) == []


def test_a_signal_that_nothing_has_gone_on_from_is_an_item(fresh):
    graph = beside_a_question(fresh(), lambda _: {"paid": hg.wait_for("bank")})
    graph.invoke({}, CONFIG)
    graph.signal(CONFIG, "bank", True)
    assert waiting(fresh) == ["unfinished"]
    graph.invoke(None, CONFIG)
    assert waiting(fresh) == []


def test_expiries_whose_turn_cannot_go_on_are_one_item(fresh):
    clock = Clock()

    @hg.tool(approval=True, expires=HOUR)
    def ship() -> str:
        """Ship."""
        return "Shipped."

    tools = (ship, refund_tool(approval=True, expires=2 * HOUR))
    model = ScriptedModel([call("ship"), call("refund", order=1)], "Too late.")
    agent = hg.Agent(model=model, tools=tools)
    saver = fresh(clock=clock)
    agent.chat("t", saver, context="shop").send("Do both")
    seen = set()
    for _ in range(2):
        clock.advance(HOUR)
        with pytest.raises(hg.InvalidInputError, match="context"):
            agent.chat("t", saver).tick()
        assert waiting(fresh)[-1:] == ["unfinished"]
        seen |= {item.id for item in saver.inbox(kind="unfinished")}
    assert len(seen) == 1
    assert agent.chat("t", saver, context="shop").resume().text == "Too late."
    assert waiting(fresh) == []


def test_a_breakpoint_is_no_item_even_after_an_edit(fresh):
    builder = hg.StateGraph(State).add_node("work", lambda _: {}).add_edge(hg.START, "work")
    graph = builder.compile(fresh(), interrupt_before=["work"])
    graph.invoke({}, CONFIG)
    assert waiting(fresh) == []
    graph.update_state(CONFIG, {"paid": True})
    assert waiting(fresh) == []


def test_messages_that_a_cancel_leaves_queued_are_an_item(fresh):
    chat = paused(fresh(), "t")
    chat.send("Wrong order", if_paused="queue")
    chat.cancel()
    assert (waiting(fresh), fresh().count(status="failed")) == (["unfinished"], 1)
    before = fresh().inbox()[0].id
    fresh().update_metadata("t", {"shop": 1})
    assert fresh().inbox()[0].id == before
    assert chat.resume().text == "Done."
    assert (waiting(fresh), fresh().thread("t").status) == ([], "idle")


def test_a_crash_at_any_commit_leaves_an_item_for_as_long_as_a_reply_is_owed(fresh):
    for last in range(1, 100):
        name = f"t{last}"
        saver = fresh()
        tools = (refund_tool(approval=True),)
        chat = chat_on(saver, name, call("refund", order=1), "Paid.", "At nine.", tools=tools)
        chat.send("Refund me")
        chat.send("When do you open?", if_paused="queue")
        transact, left = saver.store.transact, iter(range(last))

        def dying(*given, transact=transact, left=left):
            if next(left, None) is None:
                raise hg.StoreError("The process is dead.")
            return transact(*given)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(saver.store, "transact", dying)
            with suppress(hg.StoreError):
                list(chat.stream(hg.Approve(), role="operator"))
        run_out(saver)
        is_answered = chat.history()[-1].text == "At nine."
        assert bool(fresh().inbox(thread_id=name)) != is_answered
        fresh().verify(name)
        if is_answered:
            break
    assert 3 < last < 99


@pytest.mark.parametrize("has_had_a_turn", [False, True])
@pytest.mark.parametrize("then", ["resume", "say", "send", "take_over"])
def test_a_hand_back_without_a_word_is_an_item_until_someone_replies(fresh, has_had_a_turn, then):
    chat = chat_on(fresh(), "t", "Hello.", "At nine.")
    if has_had_a_turn:
        chat.send("Hi")
    chat.take_over(actor="maya")
    chat.send("When do you open?")
    assert chat.hand_back(actor="maya")
    assert waiting(fresh) == ["unfinished"]
    replies = {
        "resume": chat.resume,
        "say": lambda: chat.say("At nine.", actor="maya"),
        "send": lambda: chat.send("Well?"),
        "take_over": lambda: chat.take_over(actor="maya"),
    }
    replies[then]()
    assert waiting(fresh) == (["staff"] if then == "take_over" else [])


@pytest.mark.parametrize(("last_step", "left"), [(call("pay"), []), ("Sorry.", ["open_call"])])
def test_a_call_that_its_turn_may_repeat_is_no_item_until_the_turn_ends(fresh, last_step, left):
    errors = [TimeoutError()]
    meanwhile = []

    @hg.tool(idempotent=True)
    def pay() -> str:
        """Pay."""
        if errors:
            raise errors.pop()
        return "Paid."

    @hg.tool
    def look() -> str:
        """Look at the inbox."""
        meanwhile.append(kinds(saver.inbox()))
        saver.verify("t")
        return "Seen."

    saver = fresh()
    chat = chat_on(saver, "t", call("pay"), call("look"), last_step, "Paid.", tools=(pay, look))
    chat.send("Pay")
    assert (meanwhile, waiting(fresh)) == ([[]], left)
