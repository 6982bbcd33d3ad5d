"""A process that opens a chat from its snapshots reads older entries off its event loop."""

import asyncio
import threading
from functools import partial

import pytest

from handoffgraph import Agent, Approve, Limits, SqliteSaver, Supervisor, tool
from handoffgraph.hosting import ChatHost
from handoffgraph.testing import FunctionModel, call


class Clerk(Agent):
    """Looks orders up."""

    @tool(read_only=True)
    def look(self) -> str:
        """Look."""
        return "Found."


class Cashier(Agent):
    """Pays."""

    @tool(approval=True)
    def pay(self) -> str:
        """Pay."""
        return "Paid."


class Desk(Supervisor):
    agents = (Clerk, Cashier)
    delegates = (Clerk,)
    handoffs = (Cashier,)
    limits = Limits(tool_calls=20, seconds=3600)


def _move(request):
    """The desk asks the clerk, and then hands over to the cashier, who pays if told to."""
    last = request.messages[-1]
    if request.agent == "desk":
        return call("transfer_to_cashier") if last.type == "tool" else call("ask_clerk", task="Go")
    if last.type == "tool" or last.text == "Thanks":
        return "Done."
    return call("look" if request.agent == "clerk" else "pay")


def _approve(chat):
    return chat.aresume(Approve(), role="operator")


def _repeat(chat):
    return chat.asend("Pay", message_id="first")


WHEN_PAUSED = {
    "approve": _approve,
    "repeat": _repeat,
    "resume": lambda chat: chat.aresume(),
    "cancel": lambda chat: chat.acancel(),
    "send": lambda chat: chat.asend("Thanks", if_paused="cancel"),
    "queue": lambda chat: chat.asend("Thanks", if_paused="queue"),
    "history": lambda chat: chat.ahistory(),
    "abandon": lambda chat: ChatHost(chat).abandon(None, OSError()),
    "take_over": lambda chat: chat.atake_over(actor="fay"),
    "say": lambda chat: chat.asay("Hello", actor="fay", message_id="new"),
    "signal": lambda chat: chat.asignal("parcel", signal_id="new"),
    "tick": lambda chat: chat.atick(),
}
WHEN_DONE = {name: action for name, action in WHEN_PAUSED.items() if name != "approve"}


@pytest.fixture
def open_chat(tmp_path, monkeypatch):
    """Opens the chat as a new process would. Snapshots cut each of its turns in many pieces."""
    monkeypatch.setattr("handoffgraph.core.journal.view.STRETCH", 1)
    monkeypatch.setattr("handoffgraph.core.journal.loading.MOST_FOLDED", 0)
    savers = []

    def opened():
        savers.append(SqliteSaver(tmp_path / "chats.sqlite"))
        return Desk(model=FunctionModel(_move)).chat("t", savers[-1], context="bank")

    yield opened
    for saver in savers:
        saver.close()


def _readers(chat, action, monkeypatch):
    """Do the action on an event loop, and return the threads that read the store meanwhile."""
    store = chat.checkpointer.store
    readers = set()

    def watched(read, *args, **options):
        readers.add(threading.current_thread())
        return read(*args, **options)

    for name in ("read", "read_snapshots"):
        monkeypatch.setattr(store, name, partial(watched, getattr(store, name)))
    asyncio.run(action(chat))
    assert readers
    return readers


@pytest.mark.parametrize("action", WHEN_PAUSED)
def test_a_paused_turn_is_read_off_the_loop(open_chat, monkeypatch, action):
    assert open_chat().send("Pay", message_id="first").status == "paused"
    assert threading.current_thread() not in _readers(open_chat(), WHEN_PAUSED[action], monkeypatch)


@pytest.mark.parametrize("later_turns", [0, 2])
@pytest.mark.parametrize("action", WHEN_DONE)
def test_a_finished_turn_is_read_off_the_loop(open_chat, monkeypatch, action, later_turns):
    chat = open_chat()
    chat.send("Pay", message_id="first")
    assert asyncio.run(_approve(chat)).status == "done"
    for _ in range(later_turns):
        chat.send("Thanks")
    assert threading.current_thread() not in _readers(open_chat(), WHEN_DONE[action], monkeypatch)


WITH_STAFF = WHEN_DONE | {
    "hand_back": lambda chat: chat.ahand_back(actor="fay", to="desk"),
    "say_again": lambda chat: chat.asay("Hello", actor="fay", message_id="said"),
}


@pytest.mark.parametrize("is_handed_back", [False, True])
@pytest.mark.parametrize("action", WITH_STAFF)
def test_a_time_with_staff_is_read_off_the_loop(open_chat, monkeypatch, action, is_handed_back):
    chat = open_chat()
    chat.send("Pay", message_id="first")
    chat.take_over(actor="fay")
    chat.say("Hello", actor="fay", message_id="said")
    chat.send("Thanks")
    if is_handed_back and action != "hand_back":
        chat.hand_back(actor="fay", to="desk")
    assert threading.current_thread() not in _readers(open_chat(), WITH_STAFF[action], monkeypatch)


def test_a_cancelled_turn_is_read_off_the_loop_by_the_next(open_chat, monkeypatch):
    chat = open_chat()
    chat.send("Pay")
    assert chat.cancel()
    assert threading.current_thread() not in _readers(open_chat(), WHEN_DONE["send"], monkeypatch)
