"""A customer whom staff left without a reply gets one from the agents, and nobody else does."""

import pytest
from team_kit import desk, pay, texts

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    Approve,
    InvalidInputError,
    MessagesState,
    ModelError,
    Staff,
    StateGraph,
    Supervisor,
)
from handoffgraph.testing import ScriptedModel, call

TO_BILLING = call("transfer_to_billing")


def lone(*steps):
    model = ScriptedModel(*steps)
    return Agent(name="ann", model=model, tools=(pay,), handoffs=(Staff("billing"),)), model


def test_the_agent_answers_a_message_that_staff_did_not(open_chat):
    agent, model = lone(TO_BILLING, "On Friday.", "Goodbye.")
    chat = open_chat(agent)
    chat.send("Help")
    chat.say("Refunded.", actor="fay")
    chat.send("When?", message_id="m")
    assert chat.hand_back(actor="fay", note="Paid.")

    assert [event.text for event in chat.stream() if event.type == "done"] == ["On Friday."]
    *_, words, note, asked = model.requests[-1].messages
    assert (words.staff, note.origin, asked.text) == (True, "note", "When?")
    assert chat.resume().text == chat.send("When?", message_id="m").text == "On Friday."
    chat.send("Bye")
    said = ["Help", "Refunded.", "When?", "On Friday.", "Bye", "Goodbye."]
    assert texts(chat.history()) == texts(chat.view().messages) == said
    assert texts(model.requests[-1].messages).count("When?") == 1
    assert [note.after for note in chat.view().notes if note.status == "left"] == ["m"]


def test_a_turn_that_is_handed_back_can_fail_pause_and_go_to_staff_again(open_chat):
    agent, _ = lone(TO_BILLING, ModelError("Down."), call("pay", cents=5), TO_BILLING, "Paid.")
    paid = []
    chat = open_chat(agent, context=paid)
    chat.send("Pay", message_id="m")
    assert chat.hand_back(actor="fay")
    with pytest.raises(ModelError):
        chat.resume()
    assert chat.resume().status == chat.send("Pay", message_id="m").status == "paused"
    assert chat.resume(Approve(), role="operator").status == "staff"
    assert chat.hand_back(actor="fay")
    assert chat.resume().text == "Paid."
    chat.take_over(actor="fay")
    assert not chat.hand_back(actor="fay")
    assert (chat.resume().text, len(paid)) == ("Paid.", 1)


@pytest.mark.parametrize("first", [TO_BILLING, call("pay", cents=5)])
def test_nothing_runs_where_staff_have_answered_or_stopped_the_turn(open_chat, first):
    agent, model = lone(first)
    chat = open_chat(agent)
    if chat.send("Pay").status == "staff":
        chat.say("Paid.", actor="fay")
    chat.take_over(actor="fay")
    assert not chat.hand_back(actor="fay")
    replies = [chat.resume(), chat.resume()]
    assert [(reply.status, reply.text) for reply in replies] == [("done", "")] * 2
    assert len(model.requests) == 1


def test_the_answer_needs_the_context_that_the_turn_had(saver):
    agent, _ = lone(TO_BILLING, "Hello.")
    agent.chat("t", saver, context=[]).send("Help")
    agent.chat("t", saver).hand_back(actor="fay")
    with pytest.raises(InvalidInputError, match="context"):
        agent.chat("t", saver).resume()
    assert agent.chat("t", saver, context=[]).resume().text == "Hello."


def test_an_agent_that_sees_only_its_task_gets_the_unanswered_message(open_chat):
    model = ScriptedModel("Yes.")
    chat = open_chat(desk(model, {}, {"sees": "task"}, handoffs=["bob"]))
    chat.take_over(actor="fay")
    chat.send("Earlier")
    chat.send("Is it in stock?")
    chat.hand_back(actor="fay", to="bob", note="Look it up.")
    assert chat.resume().agent == "bob"
    sent = texts(model.requests[-1].messages)
    assert "Earlier" not in sent
    assert ("Look it up." in sent[-2], sent[-1]) == (True, "Is it in stock?")


def test_a_graph_is_given_the_customers_words_and_not_the_note():
    graph = StateGraph(MessagesState).add_node("n", lambda state: None).add_edge(START, "n")
    echo = Agent.from_graph(
        graph.compile(),
        name="echo",
        description="Echoes.",
        to_input=lambda task, ctx: {"messages": [AIMessage(task)]},
    )
    model = ScriptedModel(TO_BILLING)
    chat = Supervisor(model=model, agents=[echo], handoffs=[echo, Staff("billing")]).chat()
    chat.send("Help")
    chat.hand_back(actor="fay", to="echo", note="Private.")
    assert chat.resume().text == "Help"
