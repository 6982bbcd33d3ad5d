"""A customer's view keeps each question, answer and ending, in its place and in their words."""

import asyncio
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handoffgraph import (
    Agent,
    Approve,
    EndTurn,
    Handoff,
    InMemorySaver,
    Limits,
    ModelError,
    Reject,
    RunCancelledError,
    SqliteSaver,
    Staff,
    Supervisor,
    interrupt,
    tool,
    wait_for,
)
from handoffgraph.testing import Clock, FunctionModel, ScriptedModel, call


@tool(approval=True, approver="user", prompt="Pay 9?", receipt="Paid.")
def pay(cents: int = 9):
    pass


@tool(approval=True, approver="secret_role", approvals=2, expires=60)
def wire(cents: int = 9):
    pass


@tool(read_only=True)
def ask():
    interrupt("Which card?")


@tool(read_only=True)
def wait():
    wait_for("secret_signal", 60)


@tool
def end():
    interrupt("Sure?")
    raise EndTurn("Bye.")


def move(request):
    last = [message for message in request.messages if message.role != "assistant"][-1]
    if last.role == "user" and last.text in ("pay", "wire", "ask", "wait", "end"):
        return ["One moment.", call(last.text)]
    if last.text == "people":
        return call("transfer_to_secret_desk", reason="secret")
    if last.text == "fail":
        raise ModelError("secret")
    return "Fine."


def desk():
    tools = [pay, wire, ask, wait, end]
    return Agent(model=FunctionModel(move), tools=tools, handoffs=[Staff("secret_desk")])


def screen(chat):
    """Return the texts of a view in the order in which a page draws them, with notes' statuses."""
    view = chat.view()
    assert "secret" not in repr((view, chat.events()))
    lines = []
    for message in (None, *view.messages):
        lines += [message.text] if message else []
        following = [note for note in view.notes if note.after == (message and message.id)]
        lines += [(note.status or note.kind, note.text) for note in following]
    return lines


def statuses(chat):
    return [line[0] for line in screen(chat) if isinstance(line, tuple)]


def test_a_question_and_its_answer_stay(open_chat):
    chat = open_chat(desk())
    chat.send("pay")
    view = chat.view()
    assert (view.status, view.notes, view.pauses[0].mine) == ("paused", (), True)
    chat.resume(Approve(), actor="secret")
    asked = [("question", "Pay 9?"), ("approved", "Confirmed."), ("done", "Paid.")]
    assert screen(chat) == ["pay", "One moment.", *asked, "Fine."]
    view = chat.view()
    times = [view.messages[0].time, *(note.time for note in view.notes), view.messages[-1].time]
    assert (view.status, times) == ("idle", sorted(times))


@pytest.mark.parametrize(
    ("message", "answer", "role", "shown"),
    [
        ("pay", Reject("Too little."), "user", ("rejected", "Too little.")),
        ("pay", Reject(), "user", ("rejected", "Declined.")),
        ("pay", Reject("secret"), "operator", ("rejected", "Declined.")),
        ("wire", Reject("secret"), "secret_role", ("rejected", "Not approved.")),
        ("pay", Approve({"cents": 4}), "operator", ("approved", "Approved, with changes.")),
        ("ask", "Mine", "user", ("answered", "Mine")),
        ("ask", "secret", "operator", ("answered", "Answered.")),
    ],
)
def test_only_a_customers_own_words_are_shown_back(open_chat, message, answer, role, shown):
    chat = open_chat(desk())
    chat.send(message)
    chat.resume(answer, role=role, actor="secret")
    assert screen(chat)[3] == shown
    assert chat.view().notes[1].mine == (shown[1] in ("Too little.", "Mine"))


def test_several_approvers_and_an_edit_are_one_question():
    chat = desk().chat()
    chat.send("wire")
    chat.resume(Approve({"cents": 4}), role="secret_role", actor="secret 1")
    [pause] = chat.view().pauses
    assert (statuses(chat), pause.approver, pause.mine) == ([], "operator", False)
    chat.resume(Approve(), role="secret_role", actor="secret 2")
    assert statuses(chat) == ["question", "approved", "done"]


@pytest.mark.parametrize(("message", "kind"), [("wire", "approval"), ("wait", "wait")])
def test_an_expiry_is_noted_and_told(message, kind):
    clock = Clock()
    chat = desk().chat("t", InMemorySaver(clock=clock))
    chat.send(message)
    view = chat.view()
    [pause] = view.pauses
    assert (pause.kind, pause.expires) == (kind, clock() + timedelta(seconds=60))
    assert statuses(chat) == []
    clock.advance(60)
    chat.tick()
    assert statuses(chat) == ["question", "expired"]
    event = chat.events(after=view.seq)[0]
    assert (event.type, event.id) == ("note", chat.view().notes[1].id)


@pytest.mark.parametrize("comes_first", [False, True])
def test_a_wait_is_noted_if_the_customer_had_to_wait(open_chat, comes_first):
    chat = open_chat(desk())
    actions = [lambda: chat.send("wait"), lambda: chat.signal("secret_signal", "secret")]
    for action in reversed(actions) if comes_first else actions:
        action()
    assert statuses(chat) == ([] if comes_first else ["question", "answered"])


def test_each_answer_follows_its_own_question():
    model = ScriptedModel([call("pay"), call("ask"), call("wire")], "Fine.")
    chat = Agent(model=model, tools=[pay, ask, wire]).chat()
    chat.send("All")
    first, second, _ = chat.view().pauses
    chat.resume({second.id: "Mine"})
    chat.resume({first.id: Approve()})
    chat.cancel()
    assert [text for _, text in screen(chat)[1:7]] == [
        *("Which card?", "Mine"),
        *("Pay 9?", "Confirmed.", "Paid."),
        "Waiting for approval.",
    ]


def test_a_cancel_closes_the_question(open_chat):
    chat = open_chat(desk())
    chat.send("pay")
    chat.cancel(actor="secret")
    chat.send("hi")
    assert statuses(chat) == ["question", "closed", "cancelled"]
    assert screen(chat)[-2:] == ["hi", "Fine."]


def test_a_failure_stays_the_ending_of_its_turn(open_chat):
    chat = open_chat(desk())
    with pytest.raises(ModelError):
        chat.send("fail")
    failed = screen(chat)
    assert (chat.view().status, statuses(chat)) == ("unfinished", ["failed"])
    chat.send("hi")
    assert screen(chat) == [*failed, "hi", "Fine."]


class Stalling:
    """A model that streams two words and never ends, unless it has `steps` for later calls."""

    def __init__(self, *steps):
        self.stalled = asyncio.Event()
        self.later = ScriptedModel(*steps)

    async def complete(self, request, listener):
        if self.stalled.is_set():
            return await self.later.complete(request, listener)
        listener.reasoning("secret")
        listener.text("Your refund ")
        self.stalled.set()
        await asyncio.Event().wait()


class Guarded(Agent):
    def after_model(self, ctx, reply):
        return None


@pytest.mark.parametrize("detail", [False, True])
@pytest.mark.parametrize(("agent", "kept"), [(Agent, True), (Guarded, False)])
def test_what_was_streamed_stays_after_a_stop(reopen, agent, kept, detail):
    heard = []

    async def listen():
        with pytest.raises(RunCancelledError):
            async for event in chat.astream("hi", detail=detail):
                heard.append(event)

    async def main():
        listening = asyncio.ensure_future(listen())
        await model.stalled.wait()
        await chat.acancel()
        await listening

    model = Stalling()
    chat = agent(model=model).chat("t", reopen())
    asyncio.run(main())
    chat = agent(model=model).chat("t", reopen())
    assert screen(chat)[1:-1] == [("partial", "Your refund ")] * kept
    assert statuses(chat)[-1] == "cancelled"
    streamed = [event.message_id for event in heard if event.type == "text"]
    assert streamed == [note.id for note in chat.view().notes[:-1]]


def test_what_was_streamed_stays_after_a_stop_in_the_rule_of_a_handoff():
    asked = asyncio.Event()

    async def when(ctx, payload):
        asked.set()
        await asyncio.Event().wait()

    async def listen():
        return [event async for event in chat.astream("hi")]

    async def main():
        listening = asyncio.ensure_future(listen())
        await asked.wait()
        await chat.acancel()
        await asyncio.gather(listening, return_exceptions=True)

    model = ScriptedModel(["One moment.", call("transfer_to_ann")])
    members = [Agent(name="ann", description="Helps.")]
    chat = Supervisor(model=model, agents=members, handoffs=[Handoff("ann", when=when)]).chat()
    asyncio.run(main())
    assert screen(chat)[:2] == ["hi", "One moment."]
    assert statuses(chat) == ["cancelled"]


def test_what_was_streamed_stays_at_a_time_limit():
    chat = Agent(model=Stalling(), limits=Limits(seconds=0.5)).chat()
    streamed = [event for event in chat.stream("hi") if event.type == "text"]
    assert statuses(chat) == ["partial"] * len(streamed) + ["limit"]


def test_staff_come_speak_and_go(open_chat):
    chat = open_chat(desk())
    live = [event for event in chat.stream("people") if event.type in ("note", "done")]
    assert [event.status for event in live] == ["waiting", "staff"]
    actions = [
        lambda: chat.send("Anyone?"),
        lambda: chat.take_over(actor="secret 1"),
        lambda: chat.say("Here.", actor="secret 1"),
        lambda: chat.send("Thanks"),
        lambda: chat.hand_back(actor="secret 1", note="secret"),
    ]
    for action in actions:
        view = chat.view()
        assert view.status == "staff"
        action()
        assert chat.events(after=view.seq)
    handed_back = screen(chat)
    places = [line if isinstance(line, str) else line[0] for line in handed_back]
    assert places == ["people", "waiting", "Anyone?", "joined", "Here.", "Thanks", "left"]
    chat.send("hi")
    assert screen(chat) == [*handed_back, "hi", "Fine."]
    [said] = [message for message in chat.view().messages if message.staff]
    [event] = [event for event in chat.events() if event.type == "text" and event.staff]
    assert (event.message_id, event.text, said.role) == (said.id, "Here.", "assistant")


@pytest.mark.parametrize("message", ["ask", "end"])
def test_staff_words_in_a_paused_turn_keep_their_place(open_chat, message):
    chat = open_chat(desk())
    chat.send(message)
    chat.say("Any will do.", actor="secret")
    chat.resume("Mine")
    for _ in range(2):
        assert screen(chat)[2:5:2] == ["Any will do.", ("answered", "Mine")]
        assert [each.text for each in chat.history()][1:3] == ["One moment.", "Any will do."]
        chat.send("hi")


def test_a_note_follows_imported_messages():
    chat = desk().chat()
    chat.import_history([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}])
    chat.take_over(actor="secret")
    assert screen(chat)[:2] == ["a", "b"]
    assert statuses(chat) == ["joined"]


def test_an_erasure_leaves_no_note(saver):
    chat = desk().chat("t", saver)
    chat.send("pay")
    chat.resume(Approve())
    saver.erase("t")
    assert screen(chat) == []


def act(chat, action):
    pauses = chat.view(limit=1).pauses
    if action == "say":
        chat.say("Here.", actor="secret")
    elif action == "take":
        chat.take_over(actor="secret")
    elif action == "back":
        chat.staff() and chat.hand_back(actor="secret")
    elif action == "cancel":
        chat.cancel()
    elif action == "answer":
        pauses and chat.resume(Approve() if pauses[0].kind == "approval" else "Mine")
    else:
        try:
            chat.send(action, if_paused="cancel")
        except ModelError:
            assert action == "fail"


ACTIONS = [
    "say",
    "take",
    "back",
    "cancel",
    "answer",
    "answer",
    "pay",
    "end",
    "fail",
    "people",
    "hi",
]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(ACTIONS), max_size=12), st.integers(1, 4))
def test_pages_add_up_and_messages_never_move(actions, limit):
    chat = desk().chat()
    whole = chat.view()
    for action in actions:
        act(chat, action)
        earlier, whole = whole, chat.view()
        assert whole.messages[: len(earlier.messages)] == earlier.messages
        assert (whole.messages, whole.notes) == (earlier.messages, earlier.notes) or (
            chat.events(after=earlier.seq)
        )
    page = chat.view(limit=limit)
    messages, notes = page.messages, page.notes
    while page.earlier:
        page = chat.view(limit=limit, before=page.earlier)
        messages = page.messages + messages
        notes = page.notes + notes
    assert (messages, notes) == (whole.messages, whole.notes)
    assert len({note.id for note in notes}) == len(notes)
    assert "secret" not in repr(whole)


def test_a_page_with_notes_reads_only_its_own_stretch(monkeypatch, tmp_path):
    with SqliteSaver(tmp_path / "a.db") as saver:
        chat = desk().chat("t", saver)
        for _ in range(70):
            for action in ("pay", "answer", "ask", "cancel", "take", "say", "hi", "back"):
                act(chat, action)
        whole = chat.view()
        cursors = [None, chat.view(limit=250).earlier, chat.view(limit=450).earlier]
        entries = saver.thread("t").entries

    for before in cursors:
        with SqliteSaver(tmp_path / "a.db") as saver:
            counts = []

            def counting(*arguments, read=saver.store.read, counts=counts):
                found = read(*arguments)
                counts.append(len(found[0]))
                return found

            monkeypatch.setattr(saver.store, "read", counting)
            page = desk().chat("t", saver).view(limit=7, before=before)
            ids = {message.id for message in page.messages}
            assert page.notes == tuple(note for note in whole.notes if note.after in ids)
            assert len(page.notes) == 8
            assert sum(counts) < entries / 3
