"""No crash, and no race with a turn or a colleague, loses or doubles what staff do."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from team_kit import pay, results, texts

from handoffgraph import (
    Agent,
    Approve,
    InMemorySaver,
    InvalidInputError,
    NotAllowedError,
    RunCancelledError,
    Saver,
    Staff,
    StoreError,
    Supervisor,
    open_saver,
    tool,
)
from handoffgraph.core import MemoryStore, journals_of
from handoffgraph.core.journal.leases import Hold
from handoffgraph.hosting import StoredThread
from handoffgraph.testing import FunctionModel, ScriptedModel, call, crash_test

PATIENCE = 60


@pytest.fixture
def fresh(database):
    """Each call gives another saver on one database, as another process has."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(open_saver(database))


def moves(request):
    """The desk hands over to ann, who pays, and then transfers to staff."""
    last = request.messages[-1]
    if last.text == "Bye":
        return "Goodbye."
    if request.agent == "desk":
        return call("transfer_to_ann")
    return call("transfer_to_billing") if last.role == "tool" else call("pay", cents=5)


def team():
    ann = Agent(name="ann", tools=(pay,), handoffs=(Staff("billing"),))
    return Supervisor(name="desk", model=FunctionModel(moves), agents=(ann,), handoffs=(ann,))


def test_a_transfer_to_staff_survives_a_crash_at_any_commit():
    for run in crash_test(team, "Pay", "Hello?", context=list):
        assert [reply.status for reply in run.replies] == ["staff", "staff"]
        assert len(run.context) <= 1
        assert texts(run.chat.history()) == ["Pay", "Hello?"]
        kinds = [entry.kind for entry in run.chat.checkpointer.audit(run.chat.thread_id)]
        assert kinds.count("staff") == 1


class DyingStore(MemoryStore):
    """Stores so many commits, fails the last of them too, and takes none after it."""

    def __init__(self, commits):
        super().__init__()
        self.commits_left = commits

    def append(self, lease, batch):
        if self.commits_left and batch.entries:
            self.commits_left -= 1
            super().append(lease, batch)
        elif self.commits_left:
            return super().append(lease, batch)
        if not self.commits_left:
            raise StoreError("The process died.")
        return True


def hand_back(chat):
    if chat.staff():
        chat.hand_back(actor="fay", to="desk", note="All is well.")


SCENE = [
    lambda chat: chat.send("Pay", message_id="1"),
    lambda chat: chat.send("STOP", message_id="2", if_paused="queue"),
    lambda chat: chat.say("One moment.", actor="fay", message_id="3"),
    lambda chat: chat.take_over(actor="fay"),
    lambda chat: chat.send("Thanks", message_id="4"),
    lambda chat: chat.say("Not paid.", actor="fay", message_id="5"),
    hand_back,
    lambda chat: chat.send("Bye", message_id="6"),
]


def test_staff_who_try_again_after_a_crash_lose_and_double_nothing():
    for commits in itertools.count():
        store = DyingStore(commits)
        paid = []
        chat = team().chat("thread", Saver(store), paid)
        has_crashed = False
        for step in SCENE:
            try:
                step(chat)
            except StoreError:
                has_crashed = True
                chat = team().chat("thread", Saver(MemoryStore(threads_of=store)), paid)
                step(chat)

        said = ["Pay", "One moment.", "STOP", "Thanks", "Not paid.", "Bye", "Goodbye."]
        assert (texts(chat.history()), paid, chat.staff()) == (said, [], None)
        *_, last_call = (e for e in chat.checkpointer.audit("thread") if e.kind == "model_call")
        request = chat.checkpointer.request("thread", last_call.seq)
        assert request.agent == "desk"
        assert sum("All is well." in text for text in texts(request.messages)) == 1
        chat.checkpointer.verify("thread")
        if not has_crashed:
            assert commits > len(SCENE)
            return


def test_a_message_that_staff_hand_back_is_answered_once_whatever_crashes():
    scene = [
        lambda chat: chat.take_over(actor="fay"),
        lambda chat: chat.send("Bye", message_id="1"),
        hand_back,
        lambda chat: chat.resume(),
    ]
    for commits in itertools.count():
        store = DyingStore(commits)
        chat = team().chat("thread", Saver(store))
        for step in scene:
            try:
                reply = step(chat)
            except StoreError:
                chat = team().chat("thread", Saver(MemoryStore(threads_of=store)))
                reply = step(chat)
        assert (reply.text, texts(chat.history())) == ("Goodbye.", ["Bye", "Goodbye."])
        if store.commits_left:
            return


def test_a_takeover_waits_for_a_payment_and_starts_no_other(fresh):
    paying = threading.Event()
    may_end = threading.Event()
    paid = []

    @tool
    def transfer_money(cents: int) -> str:
        """Pay."""
        paying.set()
        may_end.wait(PATIENCE)
        paid.append(cents)
        return "paid"

    def reply(request):
        return "It is paid." if request.messages[-1].text == "Well?" else next(payments)

    payments = (call("transfer_money", cents=cents) for cents in itertools.count(1))
    model = FunctionModel(reply)
    agent = Agent(model=model, tools=(transfer_money,))
    chat = agent.chat("thread", fresh())
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(chat.send, "Pay")
        assert paying.wait(PATIENCE)
        takeover = pool.submit(chat.take_over, actor="fay")
        may_end.set()
        takeover.result()
        paid_by_then = list(paid)
        with suppress(RunCancelledError):
            turn.result()

    chat = agent.chat("thread", fresh())
    assert chat.resume().status == "staff"
    assert chat.open_calls() == []
    chat.hand_back(actor="fay")
    chat.send("Well?")
    assert paid == paid_by_then
    assert results(model.requests[-1]).count("paid") == len(paid)


def test_messages_that_race_a_takeover_are_all_kept(saver):
    async def race():
        thinking = asyncio.Event()

        async def think(request):
            thinking.set()
            await asyncio.Event().wait()

        chat = Agent(model=FunctionModel(think)).chat("thread", saver)
        sends = [asyncio.create_task(chat.asend(text)) for text in "abc"]
        await thinking.wait()
        await chat.atake_over(actor="fay")
        await asyncio.gather(*sends, return_exceptions=True)
        return await chat.ahistory()

    assert sorted(texts(asyncio.run(race()))) == ["a", "b", "c"]


def test_an_approval_that_races_a_takeover_pays_before_it_or_never(fresh):
    for number in range(5):
        paid = []
        agent = Agent(model=ScriptedModel(call("pay", cents=5), "Paid."), tools=(pay,))
        mine, theirs = (agent.chat(str(number), fresh(), paid) for _ in range(2))
        mine.send("Pay")
        with ThreadPoolExecutor() as pool:
            pool.submit(theirs.resume, Approve(), role="operator")
            mine.take_over(actor="fay")
            paid_by_then = list(paid)
        assert paid == paid_by_then
        assert mine.resume().status == "staff"


def test_of_staff_who_act_at_once_one_gets_the_chat_and_all_are_heard(fresh):
    names = ["fay", "gus", "hal"]
    agent = Agent(model=ScriptedModel(call("transfer_to_billing")), handoffs=(Staff("billing"),))
    chats = {name: agent.chat("thread", fresh()) for name in names}
    chats["fay"].send("Help")

    def at_once(act, refusal=()):
        def attempt(name):
            with suppress(refusal):
                act(chats[name], name)
                return name

        with ThreadPoolExecutor() as pool:
            return list(filter(None, pool.map(attempt, names)))

    won = at_once(lambda chat, name: chat.take_over(actor=name, exclusive=True), NotAllowedError)
    assert won == [StoredThread(fresh(), "thread").staff().holder]
    at_once(lambda chat, name: chat.say(name, actor=name))
    assert len(at_once(lambda chat, name: chat.hand_back(actor=name), InvalidInputError)) == 1
    assert sorted(texts(chats["fay"].history())) == ["Help", *names]


def test_an_erasure_ends_the_hold_and_takes_staffs_words():
    saver = InMemorySaver()
    model = ScriptedModel("Hello.")
    chat = Agent(model=model).chat("thread", saver)
    chat.take_over(actor="fay")
    chat.say("Your address is 1 Main Street.", actor="fay")
    saver.erase("thread", actor="gus")
    assert (chat.staff(), chat.history()) == (None, [])
    assert chat.send("Hi").text == "Hello."
    assert texts(model.requests[0].messages) == ["Hi"]


@pytest.mark.parametrize("message_id", [None, "m1"])
def test_a_cancel_that_names_a_turn_spares_any_other(message_id):
    agent = Agent(model=FunctionModel(lambda _: call("pay", cents=5)), tools=(pay,))
    chat = agent.chat()
    chat.send("First", message_id=message_id)
    chat.send("Second", if_paused="cancel")
    first, second = chat.view().messages
    assert not chat.cancel(turn=first.id)
    assert chat.pending()
    assert chat.cancel(turn=second.id)
    assert not chat.pending()


def test_a_cancel_that_names_a_turn_spares_a_message_that_waits_behind_it(saver):
    async def race():
        thinking = asyncio.Event()

        async def think(request):
            if request.messages[-1].text == "First":
                thinking.set()
                await asyncio.Event().wait()
            await asyncio.sleep(0)
            return "Answered."

        chat = Agent(model=FunctionModel(think)).chat("thread", saver)
        first = asyncio.create_task(chat.asend("First", message_id="m1"))
        second = asyncio.create_task(chat.asend("Second"))
        await thinking.wait()
        assert await chat.acancel(turn="m1")
        with pytest.raises(RunCancelledError):
            await first
        assert (await second).text == "Answered."

    asyncio.run(race())


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_cancel_that_arrives_late_spares_the_turn_that_has_begun(
    fresh, monkeypatch, is_elsewhere
):
    reached = {"First": threading.Event(), "Second": threading.Event()}
    may_answer = {"First": threading.Event(), "Second": threading.Event()}

    def think(request):
        asked = request.messages[-1].text
        reached[asked].set()
        assert may_answer[asked].wait(PATIENCE)
        return f"{asked} is answered."

    agent = Agent(model=FunctionModel(think))
    chat = agent.chat("thread", fresh())
    canceller = agent.chat("thread", fresh()) if is_elsewhere else chat
    leases = journals_of(canceller.checkpointer).leases
    stop_holder = leases.stop_holder
    heard = threading.Event()
    ask_to_stop = Hold.ask_to_stop

    async def late(*args):
        may_answer["First"].set()
        assert reached["Second"].wait(PATIENCE)
        await stop_holder(*args)

    monkeypatch.setattr(leases, "stop_holder", late)
    monkeypatch.setattr(Hold, "ask_to_stop", lambda *args: (ask_to_stop(*args), heard.set()))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(chat.send, "First", message_id="m1")
        assert reached["First"].wait(PATIENCE)
        second = pool.submit(chat.send, "Second")
        was_cancelled = canceller.cancel(turn="m1")
        assert heard.wait(PATIENCE)
        may_answer["Second"].set()
        assert not was_cancelled
        assert texts([first.result(), second.result()]) == [
            "First is answered.",
            "Second is answered.",
        ]


def test_a_cancel_that_names_a_turn_stops_it_in_another_process(fresh):
    thinking = threading.Event()

    async def think(request):
        thinking.set()
        await asyncio.Event().wait()

    agent = Agent(model=FunctionModel(think))
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(agent.chat("thread", fresh()).send, "Hi", message_id="m1")
        assert thinking.wait(PATIENCE)
        chat = agent.chat("thread", fresh())
        assert chat.cancel(turn="m1")
        assert isinstance(turn.exception(), RunCancelledError)
    assert [note.status for note in chat.view().notes] == ["cancelled"]
