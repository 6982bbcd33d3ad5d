"""What an agent says beside a tool call is conversation, however its turn ends."""

import pytest
from team_kit import add, desk, pay, sent, texts

from handoffgraph import Agent, Approve, Limits, ModelError, Supervisor, interrupt, tool
from handoffgraph.testing import ScriptedModel, call

PAY, ADD = call("pay", cents=5), call("add", a=1, b=2)


def test_they_are_in_the_history_while_paused_and_once_after(open_chat):
    model = ScriptedModel(["Adding.", ADD], ["Paying.", PAY], "Done.")
    chat = open_chat(Agent(name="ann", model=model, tools=[add, pay]), context=[])
    chat.send("hi")
    paused = chat.history()
    assert texts(paused) == texts(chat.view().messages) == ["hi", "Adding.", "Paying."]
    chat.resume(Approve(), role="operator")
    assert chat.history()[:3] == paused and texts(chat.history()[3:]) == ["Done."]


@pytest.mark.parametrize("ending", ["cancel", "replaced", "failure", "limit"])
def test_they_outlast_a_closed_turn_and_every_agent_sees_them_once(open_chat, ending):
    script = {"failure": [["Wait.", ADD], ModelError("down")], "limit": [["Wait.", ADD]]}
    model = ScriptedModel(
        desk=[["To Ann.", call("transfer_to_ann")], "Desk."],
        ann=[*script.get(ending, [["Wait.", PAY]]), call("transfer_to_desk")],
    )
    limits = Limits(model_calls=2 if ending == "limit" else 9)
    chat = open_chat(desk(model, handoffs=["ann"], limits=limits), context=[])
    if ending == "failure":
        with pytest.raises(ModelError):
            chat.send("a")
    else:
        chat.send("a")
    if ending == "cancel":
        chat.cancel()
    assert texts(chat.history()) == ["a", "To Ann.", "Wait."]
    chat.send("b", if_paused="cancel")
    assert texts(chat.history()) == ["a", "To Ann.", "Wait.", "b", "Desk."]
    assert [m.name for m in chat.history()] == [None, "desk", "ann", None, "desk"]
    for agent in ("ann", "desk"):
        seen = texts(sent(model, agent)[-1].messages)
        assert [text for text in seen if text in ("a", "Wait.", "b")] == ["a", "Wait.", "b"]


def test_they_outlast_two_closed_turns_in_a_nested_team(open_chat):
    model = ScriptedModel(
        call("transfer_to_desk"), call("transfer_to_ann"), ["One.", PAY], ["Two.", PAY], "Done."
    )
    team = Supervisor(name="boss", model=model, agents=[desk(None, handoffs=["ann"])])
    team.handoffs = ["desk"]
    chat = open_chat(team, context=[])
    for text in "abc":
        chat.send(text, if_paused="cancel")
    assert texts(chat.history()) == ["a", "One.", "b", "Two.", "c", "Done."]
    seen = texts(model.requests[-1].messages)
    assert (model.requests[-1].agent, seen.count("One."), seen.count("Two.")) == ("ann", 1, 1)


def test_those_of_a_delegated_member_or_an_agent_in_a_tool_stay_out(open_chat):
    @tool
    def ask() -> str:
        return interrupt("Sure?")

    inner = Agent(model=ScriptedModel(["MARK", call("ask")]), tools=[ask]).compile()

    @tool
    def consult() -> str:
        return inner.invoke({"messages": [("user", "hi")]})["messages"][-1].text

    model = ScriptedModel(call("ask_ann", task="x"), ["MARK", call("consult")], "Done.")
    chat = open_chat(desk(model, ann={"tools": [consult]}))
    assert (chat.send("a").status, texts(chat.history())) == ("paused", ["a"])
    chat.send("b", if_paused="cancel")
    assert texts(chat.history()) == ["a", "b", "Done."]
