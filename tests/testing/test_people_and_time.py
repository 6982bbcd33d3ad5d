"""`crash_test` and `ReplayModel` on chats with roles, deadlines, signals and staff."""

from datetime import timedelta

import pytest

from handoffgraph import Agent, Approve, InMemorySaver, Staff, ToolContext, tool, wait_for
from handoffgraph.testing import (
    Clock,
    DivergenceError,
    FunctionModel,
    ReplayModel,
    ScriptError,
    call,
    crash_test,
)


@tool(approval=True, approver="finance", approvals=2, expires=timedelta(days=1), idempotent=True)
def refund(ctx: ToolContext, cents: int) -> str:
    """Pay."""
    ctx.context[ctx.idempotency_key] = (cents, len(set(ctx.approvers)))
    return "Paid."


@tool(read_only=True)
def parcel() -> str:
    """Wait for the parcel."""
    return wait_for("parcel", timedelta(days=7)) or "Lost."


class Desk(Agent):
    tools = (refund, parcel)
    handoffs = (Staff("billing", description="People."),)


def obey(request):
    last = request.messages[-1]
    calls = {
        "Return": call("parcel"),
        "Refund": call("refund", cents=900),
        "A person": call("transfer_to_billing"),
    }
    return calls.get(last.text, last.text)


def returning():
    return Desk(model=FunctionModel(obey))


def test_crash_test_finds_two_approvers_and_sends_the_signal():
    def answer(request):
        return "Here." if request.signal else Approve()

    runs = crash_test(returning, "Return", "Refund", context=dict, answer=answer)
    assert len(runs) > 10
    for run in runs:
        assert list(run.context.values()) == [(900, 2)]
        assert run.replies[0].text == "Here."


def test_crash_test_lets_an_unanswered_request_expire():
    for run in crash_test(returning, "Return", "Refund", context=dict, answer=lambda _: None):
        assert run.context == {}
        assert run.replies[0].text == "Lost."
        assert "in time" in run.replies[1].text


def test_crash_test_makes_up_no_signal():
    with pytest.raises(ScriptError, match="signal's value"):
        crash_test(returning, "Return", context=dict)


def record():
    clock = Clock()
    saver = InMemorySaver(clock=clock)
    chat = returning().chat("17", saver, context={})

    chat.signal("parcel", "Early.")
    replies = [chat.send("Return"), chat.send("Return")]
    chat.say("It is on its way.", actor="sam")
    replies += [chat.signal("parcel", "In time."), chat.send("Return")]
    clock.advance(timedelta(days=7))
    replies += [chat.tick(), chat.send("Refund")]
    clock.advance(timedelta(hours=23))
    replies += [chat.resume(Approve(), actor=name, role="finance") for name in ("ann", "bob")]
    replies += [chat.send("Refund"), chat.resume(Approve(), actor="ann", role="finance")]
    clock.advance(timedelta(days=1))
    replies += [chat.resume(), chat.send("A person"), chat.send("Hello?")]
    chat.say("Hello.", actor="sam")
    chat.hand_back(actor="sam", note="Sorted.")
    chat.take_over(actor="sue")
    chat.hand_back(actor="sue")
    replies.append(chat.send("Thanks"))
    return saver, replies


def test_a_replay_repeats_signals_approvers_deadlines_and_staff():
    saver, recorded = record()
    model = ReplayModel(saver, "17")
    paid = {}
    replies = model.replay(Desk(model=model), context=paid)
    model.assert_done()
    assert [(r.status, r.text) for r in replies] == [(r.status, r.text) for r in recorded]
    assert list(paid.values()) == [(900, 2)]


def test_a_replay_notices_that_one_approver_has_become_enough():
    saver, _ = record()
    model = ReplayModel(saver, "17")
    lax = tool(refund.fn, approval=True, approver="finance")
    with pytest.raises(DivergenceError):
        model.replay(Desk(model=model, tools=(lax, parcel)), context={})


def test_a_replay_makes_no_tick_of_a_wait_that_had_no_time():
    @tool(read_only=True, name="parcel")
    def glance() -> str:
        """Look for the parcel."""
        return wait_for("parcel", 0) or "Not yet."

    saver = InMemorySaver()
    Desk(model=FunctionModel(obey), tools=(glance,)).chat("17", saver).send("Return")
    model = ReplayModel(saver, "17")
    assert [each.text for each in model.replay(Desk(model=model, tools=(glance,)))] == ["Not yet."]
