"""A chat's turn goes on by a signal or a deadline, and takes answers from several people."""

import asyncio
import threading
from datetime import timedelta

import pytest
from team_kit import results, texts

from handoffgraph import (
    Agent,
    Approve,
    InvalidInputError,
    ModelError,
    NotAllowedError,
    PendingInterruptError,
    RequestExpiredError,
    interrupt,
    tool,
    wait_for,
)
from handoffgraph.hosting import ChatHost, ChatInput, ForwardingChat
from handoffgraph.testing import Clock, ScriptedModel, call

HOUR = timedelta(hours=1)


@tool(read_only=True)
def parcel() -> str:
    """Wait for the parcel."""
    return f"came: {wait_for('parcel', timeout=HOUR)}"


@tool(approval=True, expires=HOUR)
def pay() -> str:
    """Pay."""
    return "paid"


@tool(approval=True, approver="finance", approvals=2)
def refund() -> str:
    """Refund."""
    return "refunded"


class Scene:
    """One thread, which each `chat()` opens as a new process would."""

    def __init__(self, reopen):
        self.clock = Clock()
        self._reopen = reopen

    def script(self, *steps):
        self.model = ScriptedModel(*steps)

    def chat(self, context=None):
        agent = Agent(model=self.model, tools=(parcel, pay, refund))
        return agent.chat("thread", self._reopen(clock=self.clock), context)

    def deliver(self, chat_input):
        return asyncio.run(ChatHost(self.chat()).deliver(chat_input))

    def told(self):
        return results(self.model.requests[-1])


@pytest.fixture
def scene(reopen):
    return Scene(reopen)


def test_a_signal_continues_its_turn_once(scene):
    scene.script(call("parcel"), "It is here.")
    scene.chat().send("Return it")
    assert scene.chat().signal("other") is None
    with pytest.raises(PendingInterruptError, match="waits for a signal"):
        scene.chat().send("Well?")
    for _ in range(2):
        assert scene.chat().signal("parcel", 17, signal_id="s").text == "It is here."
    assert scene.told() == ["came: 17"]


def test_signals_are_kept_before_any_turn_and_while_staff_hold_the_chat(scene):
    scene.script(call("parcel"), call("parcel"), "Both are here.")
    assert scene.chat().signal("parcel", 1) is None
    scene.chat().take_over(actor="fay")
    assert scene.chat().signal("parcel", 2) is None
    assert scene.chat().tick() is None
    scene.chat().hand_back(actor="fay")
    assert scene.chat().send("Return them").status == "done"
    assert scene.told() == ["came: 1", "came: 2"]


def test_a_late_signal_finds_that_the_wait_has_timed_out(scene):
    scene.script(call("parcel"), "It never came.")
    scene.chat().send("Return it")
    scene.clock.advance(HOUR)
    assert scene.chat().signal("parcel").text == "It never came."
    assert scene.told() == ["came: None"]


def test_a_tick_fires_what_is_due_and_does_nothing_else(scene):
    scene.script(call("pay"), ModelError("Down."), "It expired.")
    assert scene.chat().tick() is None
    scene.chat().send("Pay")
    seq = scene.chat().view().seq
    assert scene.chat().tick() is None
    assert scene.chat().view().seq == seq

    scene.clock.advance(HOUR)
    with pytest.raises(ModelError):
        scene.chat().tick()
    assert scene.chat().tick() is None
    assert scene.chat().resume().text == "It expired."


def test_a_tick_that_is_delivered_again_finishes_the_turn_that_it_woke_and_no_other(scene):
    scene.script(call("pay"), ModelError("Down."), "It expired.", ModelError("Down."))
    scene.chat().send("Pay")
    scene.clock.advance(HOUR)
    tick = ChatInput.for_tick("job")
    with pytest.raises(ModelError):
        scene.deliver(tick)
    assert scene.deliver(tick).text == "It expired."
    with pytest.raises(ModelError):
        scene.chat().send("Again")
    assert scene.deliver(tick).text == "It expired."


@pytest.mark.parametrize("wake", [lambda chat: chat.tick(), lambda chat: chat.signal("parcel")])
def test_a_pause_ends_even_if_its_turn_cannot_go_on(scene, wake):
    scene.script(call("parcel"), "Done.")
    scene.chat(context="shop").send("Return it")
    scene.clock.advance(HOUR)
    with pytest.raises(InvalidInputError, match="context"):
        wake(scene.chat())
    assert scene.chat().pending() == []
    assert scene.chat(context="shop").resume().text == "Done."


def test_a_message_follows_the_turn_whose_time_was_up_and_its_queue(scene):
    scene.script(call("pay"), "It expired.", "Second.", "Third.")
    scene.chat().send("Pay")
    scene.chat().send("Two", if_paused="queue")
    scene.clock.advance(HOUR)
    reply = scene.chat().send("Three")
    assert texts([*reply.earlier, reply]) == ["It expired.", "Second.", "Third."]


def test_a_late_yes_changes_nothing_and_meets_no_later_request(scene):
    scene.script(call("pay"), call("pay"))
    scene.chat().send("Pay")
    (first,) = scene.chat().pending()
    scene.clock.advance(HOUR)
    seq = scene.chat().view().seq
    with pytest.raises(RequestExpiredError):
        scene.chat().resume(Approve(), role="operator")
    assert scene.chat().view().seq == seq

    assert scene.chat().resume().status == "paused"
    with pytest.raises(RequestExpiredError):
        scene.chat().resume({first.id: Approve()}, role="operator")
    assert "paid" not in scene.told()


def test_a_lone_answer_ignores_waits_for_signals(scene):
    scene.script([call("parcel"), call("pay")], "Done.")
    scene.chat().send("Both")
    assert scene.chat().resume(Approve(), role=["finance", "operator"]).status == "paused"
    with pytest.raises(NotAllowedError, match="signal"):
        scene.chat().resume("It came", role="operator")
    assert scene.chat().signal("parcel").text == "Done."


def test_a_yes_that_is_not_the_last_leaves_the_turn_paused(scene):
    scene.script(call("refund"), "Refunded.")
    paused = scene.chat().send("Refund")
    last = list(scene.chat().stream(Approve(), actor="fay", role={"finance"}))[-1]
    assert (last.type, last.status) == ("done", "paused")
    assert last.seq > paused.seq
    with pytest.raises(NotAllowedError):
        scene.chat().resume(Approve(), actor="fay", role="finance")
    assert scene.chat().resume(Approve(), actor="gus", role="finance").text == "Refunded."


def test_an_answer_is_refused_if_the_user_has_written_since_it_was_decided(scene):
    scene.script(call("pay"), "Paid.", "Too late.")
    scene.chat().send("Pay")
    seen = scene.chat().view().seq
    scene.chat().send("STOP", if_paused="queue")
    with pytest.raises(InvalidInputError, match="has written since"):
        scene.chat().resume(Approve(), role="operator", seen=seen)
    reply = scene.chat().resume(Approve(), role="operator", seen=scene.chat().view().seq)
    assert reply.earlier[0].text == "Paid."


def test_signals_and_ticks_are_forwarded_and_streamed(scene):
    scene.script(call("parcel"), "It is here.")
    local = scene.chat()
    kinds = []

    async def forward(chat_input, subscriber):
        kinds.append(chat_input.kind)
        return await ChatHost(local).deliver(chat_input, subscriber)

    chat = ForwardingChat(local, forward)
    chat.send("Return it")
    assert chat.tick() is None
    assert list(chat.stream(ChatInput.for_tick())) == []
    assert list(chat.stream(ChatInput.from_signal("parcel")))[-1].text == "It is here."
    assert kinds == ["message", "tick", "tick", "signal"]


@pytest.mark.parametrize("bad", [{"name": ""}, {"value": None}, {"actor": 7}, {"signal_id": ""}])
def test_a_bad_signal_is_refused_when_it_is_made(bad):
    with pytest.raises(InvalidInputError):
        ChatInput.from_signal(**{"name": "parcel", **bad})


def test_a_signal_outlasts_a_turn_that_is_closed_before_its_tool_has_it(scene):
    scene.script(call("parcel"), call("parcel"), "It is here.")
    scene.chat(context="shop").send("Where is it?")
    with pytest.raises(InvalidInputError, match="context"):
        scene.chat().signal("parcel", "whole", signal_id="hook")

    assert scene.chat(context="shop").send("Any news?").text == "It is here."
    assert scene.told()[-1] == "came: whole"
    assert scene.chat().signal("parcel", "whole", signal_id="hook") is None


def test_the_id_of_a_signal_that_woke_a_turn_is_refused_for_another(scene):
    scene.script(call("parcel"), "It is here.")
    scene.chat().send("Where is it?")
    scene.chat().signal("parcel", signal_id="hook")
    with pytest.raises(InvalidInputError, match="another signal"):
        scene.chat().signal("letter", signal_id="hook")


@pytest.mark.parametrize("ask", [wait_for, interrupt])
@pytest.mark.parametrize("has_signal", [False, True])
def test_a_call_that_has_timed_out_leaves_no_pause_and_takes_no_signal(ask, has_signal):
    has_timed_out = threading.Event()
    has_asked = threading.Event()

    @tool(timeout=0.01, check=lambda ctx, args: None)
    def slow() -> str:
        """Ask too late."""
        assert has_timed_out.wait(60)
        try:
            return str(ask("parcel"))
        finally:
            has_asked.set()

    @tool(check=lambda ctx, args: None)  # with checks, the two take turns
    def after() -> str:
        """Keep the turn open."""
        has_timed_out.set()
        assert has_asked.wait(60)
        return interrupt("Which day?")

    model = ScriptedModel([call("slow"), call("after")])
    chat = Agent(model=model, tools=(slow, after)).chat("t")
    if has_signal:
        chat.signal("parcel")
    chat.send("Go")
    assert [request.value for request in chat.pending()] == ["Which day?"]
    assert "signal_taken" not in [event.kind for event in chat.checkpointer.audit("t")]


@pytest.mark.parametrize(
    "waker", [ChatInput.for_tick("1"), ChatInput.from_signal("parcel", signal_id="1")]
)
def test_an_input_that_is_delivered_again_finishes_the_queue_that_it_let_go(scene, waker):
    scene.script(call("parcel"), "No parcel.", ModelError("Overloaded"), "At nine.")
    scene.chat().send("Where is it?")
    scene.chat().send("When do you open?", if_paused="queue")
    scene.clock.advance(HOUR)
    with pytest.raises(ModelError):
        scene.deliver(waker)
    assert scene.deliver(waker).text == "At nine."
