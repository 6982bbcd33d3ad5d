"""`before_turn` sees each of the user's messages once, before it is stored."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from handoffgraph import (
    START,
    Agent,
    Approve,
    EndTurn,
    GraphDefinitionError,
    HumanMessage,
    Image,
    InMemorySaver,
    InvalidInputError,
    MessagesState,
    ModelError,
    PendingInterruptError,
    RunCancelledError,
    StateGraph,
    Supervisor,
    interrupt,
    tool,
)
from handoffgraph.hosting import ChatHost, ChatInput
from handoffgraph.testing import ReplayModel, ScriptedModel, call, crash_test

WITHHELD = "[This message was withheld.]"


class Screen:
    def __init__(self):
        self.seen = []

    def before_turn(self, ctx, message):
        self.seen.append(message.text)
        if "hunter2" in message.text:
            raise EndTurn("No passwords.")
        if "boom" in message.text:
            raise KeyError("guard")
        return message.text.replace("4111", "[card]")


@tool(approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


def desk(*steps, **options):
    screen = Screen()
    model = ScriptedModel(*steps)
    return Agent(model=model, tools=(pay,), guards=(screen,), **options), screen, model


def texts(messages):
    return [each.text for each in messages]


def stored(chat):
    return repr(chat.checkpointer.audit(chat.thread_id, content=True))


def test_what_it_takes_out_or_refuses_is_in_no_byte_and_no_request(reopen, tmp_path):
    agent, _, model = desk("one", "two")
    for text in ("my hunter2", "card 4111 x", "hunter2!", "bye"):
        chat = agent.chat("t", reopen())
        chat.send(text)

    said = [WITHHELD, "No passwords.", "card [card] x", "one", WITHHELD, "No passwords.", "bye"]
    assert texts(model.requests[-1].messages) == said
    assert texts(chat.history()) == texts(chat.view().messages) == [*said, "two"]
    assert texts(chat.view(limit=3).messages) == ["No passwords.", "bye", "two"]
    data = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"bye" in data
    assert b"hunter2" not in data
    assert b"4111 x" not in data
    chat.checkpointer.verify("t")


def test_a_refusal_is_streamed_stored_and_repeated_as_any_answer(open_chat):
    agent, screen, _ = desk()
    chat = open_chat(agent)
    events = list(chat.stream("hunter2", message_id="m"))
    assert [(each.type, each.text) for each in events] == [
        ("text", "No passwords."),
        ("done", "No passwords."),
    ]
    assert chat.events() == events
    assert chat.send("hunter2", message_id="m").text == chat.resume().text == "No passwords."
    assert screen.seen == ["hunter2"]
    assert chat.view().status == "idle"


def test_it_does_not_run_again_for_a_transfer_a_resume_a_failure_or_a_repeat(open_chat):
    screen = Screen()
    model = ScriptedModel(call("transfer_to_clerk", reason="r"), call("pay"), ModelError, "done")
    clerk = Agent(name="clerk", tools=(pay,))
    chat = open_chat(Supervisor(model=model, agents=(clerk,), handoffs=(clerk,), guards=(screen,)))
    assert chat.send("4111", message_id="m").status == "paused"
    with pytest.raises(ModelError):
        chat.resume(Approve(), role="operator")
    assert chat.send("4111", message_id="m").text == "done"
    assert chat.send("4111", message_id="m").text == "done"
    with pytest.raises(InvalidInputError, match="another text"):
        chat.send("something else", message_id="m")
    assert screen.seen == ["4111"]


@pytest.mark.parametrize("other", ["pay 9 by 4111 now", "pay 1 by 4111 not", ["pay 1 by 4111 now"]])
def test_the_id_of_a_changed_message_is_refused_for_another_of_its_length(open_chat, other):
    chat = open_chat(desk("ok")[0])
    image = Image("https://example.com/a.png")
    for _ in range(2):
        assert chat.send(["pay 1 by 4111 now", image], message_id="m").text == "ok"
    with pytest.raises(InvalidInputError, match="another text"):
        chat.send([other, image] if isinstance(other, str) else other, message_id="m")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_cancel_gives_up_on_a_guard_that_is_stuck(run, reopen, monkeypatch, is_async):
    monkeypatch.setattr("handoffgraph.core.ends.PATIENCE", 0)
    entered, release = threading.Event(), threading.Event()

    def stuck(ctx, message):
        entered.set()
        release.wait(30)

    async def astuck(ctx, message):
        entered.set()
        await asyncio.sleep(0 if release.is_set() else 30)

    agent = Agent(model=ScriptedModel("ok"), before_turn=astuck if is_async else stuck)
    chat = agent.chat("t", reopen())
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(run.stream, chat, "first")
        assert entered.wait(30)
        pool.submit(chat.cancel).result(20)
        release.set()
        with pytest.raises(RunCancelledError, match="before its input was stored"):
            sending.result()
    chat.send("second")
    assert texts(chat.history()) == ["second", "ok"]


def test_it_cannot_pause_even_when_the_chat_is_held_inside_a_graph():
    agent = Agent(model=ScriptedModel(), before_turn=lambda ctx, message: interrupt("Sure?"))
    builder = StateGraph(MessagesState).add_node("node", lambda state: agent.chat().send("hi"))
    graph = builder.add_edge(START, "node").compile(InMemorySaver())
    with pytest.raises(InvalidInputError, match=r"before_turn .* cannot pause"):
        agent.chat().send("hi")
    with pytest.raises(InvalidInputError, match=r"before_turn .* cannot pause"):
        graph.invoke({"messages": []}, {"configurable": {"thread_id": "t"}})


def test_another_error_stores_nothing_and_leaves_a_paused_turn_open(open_chat):
    agent, _, _ = desk(call("pay"))
    chat = open_chat(agent)
    chat.send("pay")
    before = chat.view()
    for if_paused in ("queue", "cancel"):
        with pytest.raises(KeyError, match="guard"):
            chat.send("boom", if_paused=if_paused)
    assert chat.view() == before


def test_a_queued_message_is_screened_when_it_comes_and_not_when_its_turn_does(open_chat):
    agent, screen, model = desk(call("pay"), "paid", "noted")
    chat = open_chat(agent)
    chat.send("pay")
    with pytest.raises(PendingInterruptError):
        chat.send("early")
    assert chat.send("hunter2", if_paused="queue").status == "paused"
    chat.send("4111", if_paused="queue")
    assert texts(chat.view().messages) == ["pay", WITHHELD, "[card]"]

    reply = chat.resume(Approve(), role="operator")
    assert texts([*reply.earlier, reply]) == ["paid", "No passwords.", "noted"]
    assert texts(model.requests[-1].messages[-3:]) == [WITHHELD, "No passwords.", "[card]"]
    assert screen.seen == ["pay", "hunter2", "4111"]


def test_a_refused_message_that_cancels_keeps_what_the_closed_turn_said(open_chat):
    agent, _, _ = desk(["One moment.", call("pay")], "ok")
    chat = open_chat(agent)
    chat.send("pay")
    assert chat.send("hunter2", if_paused="cancel").text == "No passwords."
    said = ["pay", "One moment.", WITHHELD, "No passwords."]
    assert texts(chat.history()) == said
    assert not chat.pending()
    chat.send("hi")
    assert texts(chat.history()) == [*said, "hi", "ok"]


def test_staff_get_only_what_has_passed_and_still_hold_the_chat(open_chat):
    agent, screen, _ = desk("Back.")
    chat = open_chat(agent)
    chat.take_over(actor="ann")
    assert chat.send("4111").status == "staff"
    reply = chat.send("hunter2")
    assert (reply.status, reply.text) == ("staff", "No passwords.")
    chat.hand_back(actor="ann")
    assert chat.resume().text == "Back."
    assert texts(chat.history()) == ["[card]", WITHHELD, "No passwords.", "Back."]
    assert screen.seen == ["4111", "hunter2"]


def test_its_context_has_the_chats_values(open_chat):
    seen = []

    class Desk(Agent):
        class Shared:
            plan: str
            visits: int = 0

        async def before_turn(self, ctx, message):
            ctx.progress("Checking")
            given = (ctx.context, ctx.metadata["tenant"], ctx.shared.plan, ctx.shared.visits)
            seen.append((*given, ctx.agent, ctx.outputs("desk"), ctx.store.get(("a",), "b")))

    agent = Desk(model=ScriptedModel("one", "two"))
    chat = open_chat(agent, context="db", metadata={"tenant": "t"}, shared={"plan": "gold"})
    chat.send("1")
    assert texts(chat.stream("2")) == ["Checking", "two", "two"]
    assert seen == [("db", "t", "gold", 0, "desk", outputs, None) for outputs in ([], ["one"])]


@pytest.mark.parametrize("is_team", [False, True])
@pytest.mark.parametrize("first", ["hunter2", "to staff"])
def test_a_first_message_that_no_agent_gets_still_stores_the_first_values(reopen, first, is_team):
    class Desk(Supervisor if is_team else Agent):
        guards = (Screen(),)
        if is_team:
            agents = (Agent(name="clerk"),)

        class Shared:
            plan: str = "basic"

    model = ScriptedModel("ok")
    chat = Desk(model=model).chat("t", reopen(), shared={"plan": "gold"})
    if first == "to staff":
        chat.take_over(actor="ann")
    chat.send(first)
    if first == "to staff":
        chat.hand_back(actor="ann")
    assert chat.view().status == "idle"

    chat = Desk(model=model).chat("t", reopen())
    assert chat.send("hi").text == "ok"
    assert chat.shared().plan == "gold"
    assert (WITHHELD if first == "hunter2" else first) in texts(model.requests[0].messages)
    replay = ReplayModel(chat.checkpointer, "t")
    assert replay.replay(Desk(model=replay), shared={"plan": "gold"})[-1].text == "ok"


@pytest.mark.parametrize("whole", [False, True])
def test_text_keeps_the_images_and_a_message_replaces_them(whole):
    class Desk(Agent):
        def before_turn(self, ctx, message):
            return HumanMessage("new") if whole else "new"

    image = Image("https://example.com/a.png")
    chat = Desk(model=ScriptedModel("ok")).chat()
    chat.send(["old", image])
    assert chat.history()[0].content == ("new" if whole else ("new", image))


@pytest.mark.parametrize("returned", [False, " "])
def test_a_value_that_is_no_message_is_an_error(returned):
    chat = Agent(model=ScriptedModel(), before_turn=lambda ctx, message: returned).chat()
    with pytest.raises(GraphDefinitionError, match=r"raise EndTurn\(text\)"):
        chat.send("hi")
    assert chat.history() == []


def test_a_message_that_a_host_gives_up_is_not_stored_unscreened():
    chat = desk()[0].chat()
    asyncio.run(ChatHost(chat).abandon(ChatInput.from_message("boom 4111", "m"), KeyError()))
    assert "boom" not in stored(chat)
    assert chat.events()[-1].status == "failed"


def test_no_crash_stores_a_raw_message_or_screens_a_stored_one_again():
    messages = ("card 4111", "hunter2", "bye")
    runs = crash_test(lambda: desk(call("pay"), "one", "two")[0], *messages)
    for run in runs:
        said = ["card [card]", "one", WITHHELD, "No passwords.", "bye", "two"]
        assert texts(run.chat.history()) == said
        assert "card 4111" not in stored(run.chat)
        if run.stored:
            assert run.agent.guards[0].seen == list(messages)


def test_a_replay_gives_changed_and_refused_messages_as_they_were_stored():
    class Prefix:
        def before_turn(self, ctx, message):
            return f"> {message.text}" if "card" in message.text else None

    def make(model):
        return Agent(model=model, tools=(pay,), guards=(Screen(), Prefix()))

    chat = make(ScriptedModel("one", call("pay"), "paid", "two")).chat()
    for text in ("card 4111", "hunter2", "pay", "hunter2", "card"):
        chat.send(text, if_paused="queue")
    chat.resume(Approve(), role="operator")

    model = ReplayModel(chat.checkpointer, chat.thread_id)
    replies = model.replay(make(model))
    assert [text for text in texts(replies) if text] == texts(chat.history()[1::2])
    assert model.requests[0].messages[0].text == "> card [card]"


# In a graph


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_in_a_graph_it_replaces_the_message_before_any_model_sees_it(run, saver):
    screen = Screen()
    model = ScriptedModel(call("transfer_to_clerk", reason="r"), "ok")
    clerk = Agent(name="clerk")
    team = Supervisor(model=model, agents=(clerk,), handoffs=(clerk,), guards=(screen,))
    graph = team.compile(saver and saver())
    state = run(graph, {"messages": ["4111"]}, {"configurable": {"thread_id": "t"}})
    assert texts(state["messages"]) == ["[card]", "ok"]
    assert [request.messages[0].text for request in model.requests] == ["[card]"] * 2
    assert screen.seen == ["4111"]


def test_in_a_graph_a_refused_message_reaches_no_later_request(run):
    agent, screen, model = desk(ModelError, "ok")
    graph = agent.compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    refused = [WITHHELD, "No passwords."]
    assert texts(run(graph, {"messages": ["hunter2"]}, config)["messages"]) == refused
    with pytest.raises(ModelError):
        run(graph, {"messages": ["hi"]}, config)
    run(graph, None, config)
    assert texts(model.requests[-1].messages) == [*refused, "hi"]
    assert screen.seen == ["hunter2", "hi"]


def test_a_tasks_node_leaves_its_graphs_messages_and_still_hides_the_earlier_ones(run):
    class State(MessagesState):
        answer: str

    agent, screen, model = desk("one", "two")
    builder = StateGraph(State).add_node("node", agent.as_node("Reply.", "answer"))
    builder.add_node("say", lambda state: {"messages": [("assistant", state["answer"])]})
    graph = builder.add_edge(START, "node").add_edge("node", "say").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    sent = ["hunter2", "4111", "bye"]
    answers = [run(graph, {"messages": [text]}, config)["answer"] for text in sent]
    assert answers == ["No passwords.", "one", "two"]
    said = [WITHHELD, "No passwords.", "[card]", "one", "bye", "Reply."]
    assert texts(model.requests[-1].messages) == said
    assert screen.seen == sent
