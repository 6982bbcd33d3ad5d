"""People take a chat from the agents, speak in it, and hand it back."""

import pytest
from team_kit import desk, pay, results, sent, texts

from handoffgraph import (
    Agent,
    AIMessage,
    Approve,
    Command,
    Handoff,
    InvalidInputError,
    NotAllowedError,
    Staff,
    Supervisor,
    UnknownInterruptError,
    tool,
)
from handoffgraph.testing import ScriptedModel, call

BILLING = Staff("billing", description="Disputed charges.")
TO_BILLING = call("transfer_to_billing", reason="A disputed charge.")
BACK = "[Not from the user] Staff have handed the conversation back to"


def lone(*steps, **settings):
    model = ScriptedModel(*steps)
    return Agent(name="ann", model=model, **{"handoffs": (BILLING,), **settings}), model


def tool_names(request):
    return [spec.name for spec in request.tools]


def test_a_model_hands_a_customer_to_staff_who_reply_and_hand_back(open_chat):
    agent, model = lone(AIMessage("One moment.", tool_calls=[TO_BILLING]), "Anything else?")
    chat = open_chat(agent)

    reply = chat.send("You charged me twice")
    assert (reply.status, reply.text, reply.agent, reply.path) == ("staff", "", "ann", ("ann",))
    assert "Disputed charges." in model.requests[0].tools[0].description
    first = chat.staff()
    assert (first.desk, first.holder, first.answered) == ("billing", None, False)
    assert first.reason == "A disputed charge."

    assert chat.send("Hello?").status == "staff"
    assert chat.resume().status == "staff"
    chat.say("I have refunded it.", actor="fay")
    hold = chat.staff()
    assert (hold.holder, hold.answered, hold.since) == ("fay", True, first.since)
    chat.send("Thanks")
    assert not chat.staff().answered
    chat.hand_back(actor="fay", note="Refund 9 is paid.")
    assert chat.staff() is None
    assert len(model.requests) == 1

    said = ["You charged me twice", "One moment.", "Hello?", "I have refunded it.", "Thanks"]
    assert texts(chat.history()) == said
    assert chat.send("Bye").text == "Anything else?"
    assert texts(chat.history()) == [*said, "Bye", "Anything else?"]
    *_, result, hello, words, note, thanks, bye = model.requests[-1].messages
    assert result.text == "Transferred to billing."
    assert (hello.origin, thanks.origin, bye.origin) == ("user", "user", "user")
    assert (words.role, words.staff, words.text) == ("assistant", True, "I have refunded it.")
    assert note.origin == "note"
    assert "Refund 9 is paid." in note.text


def test_the_customer_sees_neither_the_note_nor_the_actor(open_chat):
    agent, _ = lone(TO_BILLING, "Hello again.")
    chat = open_chat(agent)
    chat.send("Help")
    chat.take_over(actor="fay")
    chat.say("Done.", actor="fay")
    chat.hand_back(actor="fay", note="Watch this one.")
    before = repr((chat.history(), chat.view(), chat.events()))
    chat.send("Hi")
    after = repr((chat.history(), chat.view(), chat.view(limit=3), chat.events()))
    for secret in ("fay", "Watch this one", "disputed", "billing"):
        assert secret not in before + after


def test_messages_to_staff_and_their_words_are_safe_to_repeat(open_chat):
    agent, model = lone("Hello.")
    chat = open_chat(agent)
    chat.take_over(actor="fay")
    for _ in range(2):
        assert chat.send("Hi", message_id="m1").status == "staff"
        assert chat.say("Yes?", actor="fay", message_id="s1") == "s1"
    assert chat.staff().answered
    with pytest.raises(InvalidInputError, match="another text"):
        chat.say("No.", actor="fay", message_id="s1")
    with pytest.raises(InvalidInputError, match="another text"):
        chat.say("Under the customer's id.", actor="fay", message_id="m1")
    chat.hand_back(actor="fay")
    assert chat.send("Hi", message_id="m1").status == "staff"
    assert not model.requests
    assert [message.id for message in chat.view().messages] == ["m1", "s1"]

    chat.send("Again")
    with pytest.raises(InvalidInputError, match="another text"):
        chat.say("In its place.", actor="fay", message_id=chat.history()[-1].id)
    assert texts(chat.history()) == ["Hi", "Yes?", "Again", "Hello."]


def test_a_takeover_closes_a_paused_turn_and_gives_staff_the_queue(open_chat):
    agent, model = lone(call("pay", cents=5), "Nothing was paid.", tools=(pay,))
    paid = []
    chat = open_chat(agent, context=paid)
    chat.send("Pay", message_id="m1")
    (request,) = chat.pending()
    chat.send("STOP", message_id="m2", if_paused="queue")

    hold = chat.take_over(actor="fay")
    assert (hold.desk, hold.holder, hold.reason) == ("operator", "fay", None)
    assert chat.pending() == []
    assert chat.view().queued == 0
    with pytest.raises(UnknownInterruptError):
        chat.resume({request.id: Approve()}, role="operator")
    assert chat.send("Pay", message_id="m1").status == "staff"
    assert chat.send("STOP", message_id="m2").status == "staff"

    chat.hand_back(actor="fay")
    chat.send("Well?")
    assert paid == []
    assert len(results(model.requests[-1])) == 1
    assert texts(chat.history()) == ["Pay", "STOP", "Well?", "Nothing was paid."]


def test_messages_queued_behind_a_turn_that_goes_to_staff_go_there_too(open_chat):
    agent, model = lone(call("pay", cents=5), TO_BILLING, tools=(pay,))
    chat = open_chat(agent, context=[])
    chat.send("Pay")
    chat.send("And this", if_paused="queue")
    reply = chat.resume(Approve(), role="operator")
    assert [each.status for each in (*reply.earlier, reply)] == ["staff", "staff"]
    assert len(model.requests) == 2
    assert texts(chat.history()) == ["Pay", "And this"]


def test_a_takeover_leaves_a_finished_turn_its_reply(open_chat):
    agent, _ = lone("Hello.")
    chat = open_chat(agent)
    chat.send("Hi", message_id="m1")
    chat.take_over(actor="fay")
    assert chat.resume().status == "staff"
    assert chat.send("Hi", message_id="m1").text == "Hello."


def test_staff_can_begin_a_chat(open_chat):
    model = ScriptedModel(ann=["It has shipped."])
    chat = open_chat(desk(model, handoffs=["ann"]))
    chat.take_over(actor="fay", desk=BILLING)
    assert chat.resume().status == "staff"
    chat.say("We wrote about your parcel.", actor="fay")
    with pytest.raises(InvalidInputError, match="has begun"):
        chat.import_history([{"role": "user", "content": "Hi"}])
    chat.hand_back(actor="fay", to="ann")
    assert chat.send("Where is it?").agent == "ann"
    assert texts(chat.history()) == [
        "We wrote about your parcel.",
        "Where is it?",
        "It has shipped.",
    ]


def test_a_stream_of_a_turn_with_staff_ends_with_its_reply(open_chat):
    agent, _ = lone(TO_BILLING)
    chat = open_chat(agent)
    for given in ("Help", "Hello?", None):
        last = list(chat.stream(given))[-1]
        assert (last.type, last.status) == ("done", "staff")
        assert last.seq


def test_one_of_two_staff_is_told_that_the_other_has_the_chat(open_chat):
    agent, _ = lone(TO_BILLING)
    chat = open_chat(agent)
    chat.send("Help")
    chat.take_over(actor="fay", exclusive=True)
    seq = chat.view().seq
    assert chat.take_over(actor="fay", exclusive=True).desk == "billing"
    for act in (chat.take_over, chat.hand_back):
        with pytest.raises(NotAllowedError, match="'fay' holds"):
            act(actor="gus", exclusive=True)
    assert chat.view().seq == seq

    assert chat.take_over(actor="gus", desk="legal").holder == "gus"
    chat.say("A word from me too.", actor="fay")
    assert (chat.staff().holder, chat.staff().desk) == ("gus", "legal")
    chat.hand_back(actor="gus")
    with pytest.raises(InvalidInputError, match="do not hold"):
        chat.hand_back(actor="fay", note="Mine.")


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("take_over", {"actor": ""}),
        ("take_over", {"actor": None}),
        ("take_over", {"actor": "fay", "desk": "user"}),
        ("take_over", {"actor": "fay", "desk": 7}),
        ("say", {"text": " ", "actor": "fay"}),
        ("say", {"text": ["Hi"], "actor": "fay"}),
        ("say", {"text": "Hi", "actor": "fay", "message_id": ""}),
        ("hand_back", {"actor": "fay", "note": None}),
        ("hand_back", {"actor": "fay", "to": 7}),
        ("hand_back", {"actor": "fay", "to": "nobody"}),
        ("hand_back", {"actor": "fay", "to": "bob"}),  # it only gets tasks
    ],
)
def test_bad_input_from_staff_stores_nothing(method, arguments):
    chat = desk(ScriptedModel(), handoffs=["ann"]).chat()
    chat.take_over(actor="gus")
    seq = chat.view().seq
    with pytest.raises(InvalidInputError):
        getattr(chat, method)(**arguments)
    assert chat.view().seq == seq


# Who may transfer


def nested(model, **leaf):
    clerk = Agent(name="clerk", handoffs=(BILLING,), **leaf)
    money = Supervisor(name="money", agents=(clerk,), handoffs=(clerk, BILLING))
    return Supervisor(name="desk", model=model, agents=(money,), handoffs=(money,))


@pytest.mark.parametrize("holder", ["money", "clerk"])
def test_an_agent_of_a_nested_team_transfers_and_gets_the_chat_back(open_chat, holder):
    scripts = {"desk": [call("transfer_to_money")], "money": [call("transfer_to_clerk")]}
    model = ScriptedModel(**{**scripts, holder: [TO_BILLING, "Back."]})
    chat = open_chat(nested(model))
    reply = chat.send("Help")
    assert (reply.status, reply.agent, reply.path[-1]) == ("staff", holder, holder)
    chat.say("Sorted.", actor="fay")
    chat.hand_back(actor="fay")
    assert chat.send("Hi").agent == holder
    assert texts(model.requests[-1].messages[-3:]) == ["Sorted.", f"{BACK} {holder}.", "Hi"]


def test_staff_hand_back_to_any_agent_that_can_hold_the_chat(open_chat):
    model = ScriptedModel(
        desk=["Desk."],
        money=["Money.", "Money again."],
        clerk=["Clerk.", "Clerk again.", call("transfer_to_money"), "Clerk at last."],
    )
    chat = open_chat(nested(model))

    def hand_to(name):
        chat.take_over(actor="fay")
        chat.hand_back(actor="fay", to=name, note=f"For {name}.")

    hand_to("clerk")
    assert [chat.send("Hi").text for _ in range(4)] == [
        "Clerk.",
        "Clerk again.",
        "Money.",
        "Money again.",
    ]
    hand_to("desk")
    assert chat.send("Hi").text == "Desk."
    assert sum("For clerk." in text for text in texts(model.requests[-1].messages)) == 1
    hand_to("clerk")
    assert chat.send("Hi").text == "Clerk at last."


def test_an_agent_that_sees_only_its_task_gets_the_note_and_nothing_before(open_chat):
    model = ScriptedModel(desk=["Hello."], ann=["Done."])
    chat = open_chat(desk(model, handoffs=[Handoff("ann", sees="task")]))
    chat.send("My secret")
    chat.take_over(actor="fay")
    chat.say("Another secret", actor="fay")
    chat.hand_back(actor="fay", to="ann", note="Order 17.")
    chat.send("Go")
    seen = " ".join(texts(model.requests[-1].messages))
    assert "Order 17." in seen
    assert "secret" not in seen


@tool
def escalate() -> Command:
    """Get a person."""
    return Command(goto="billing")


def test_a_delegated_member_cannot_give_away_the_conversation(open_chat):
    model = ScriptedModel(
        desk=[call("ask_ann", task="Look."), call("transfer_to_ann")],
        ann=[TO_BILLING, call("escalate"), "A person is needed.", TO_BILLING],
    )
    ann = {"handoffs": (BILLING,), "tools": (escalate,)}
    chat = open_chat(desk(model, ann=ann, handoffs=["ann"], delegates=["ann"]))
    assert chat.send("Help").path == ("desk", "ann")

    asked, _, refused, holding = sent(model, "ann")
    assert "transfer_to_billing" not in tool_names(asked)
    assert "There is no tool" in results(refused)[0]
    assert "not talking to the user" in results(refused)[1]
    assert "transfer_to_billing" in tool_names(holding)
    assert chat.staff().desk == "billing"


def test_a_task_that_is_passed_on_is_not_offered_staff_either():
    model = ScriptedModel(
        desk=[call("ask_money", task="Look."), "Fine."],
        money=[call("transfer_to_clerk")],
        clerk=["Seen."],
    )
    team = nested(model)
    team.delegates = ("money",)
    team.chat().send("Help")
    assert "transfer_to_billing" not in tool_names(sent(model, "clerk")[0])


def test_code_transfers_where_the_model_is_offered_nothing(open_chat):
    hidden = Handoff(BILLING, offered=False)
    agent, model = lone(TO_BILLING, call("escalate"), handoffs=(hidden,), tools=(escalate,))
    chat = open_chat(agent)
    assert chat.send("Help").status == "staff"
    assert tool_names(model.requests[0]) == ["escalate"]
    assert "There is no tool" in results(model.requests[1])[0]


def test_a_verdict_sends_the_chat_to_staff_with_no_model_call(open_chat):
    model = ScriptedModel(desk=[call("ask_ann", task="Fraud?")], ann=["Yes."])
    to_billing = lambda ctx, name, result: Command(goto="billing")  # noqa: E731
    chat = open_chat(desk(model, handoffs=[BILLING], after_delegate=to_billing))
    assert chat.send("Refund").status == "staff"
    assert len(model.requests) == 2


def test_a_condition_or_a_guardrail_bars_the_transfer():
    closed = Handoff(BILLING, when=lambda ctx, payload: False)
    agent, model = lone(TO_BILLING, "We are closed.", handoffs=(closed,))
    assert agent.chat().send("Help").text == "We are closed."
    assert "not allowed now" in results(model.requests[1])[0]

    def hide(ctx, request):
        return type(request)(request.messages, (), agent=request.agent)

    agent, _ = lone(TO_BILLING, "I cannot.", before_model=hide)
    chat = agent.chat()
    assert chat.send("Help").text == "I cannot."
    assert chat.staff() is None


def test_outside_a_chat_there_are_no_staff_to_transfer_to():
    agent, model = lone(call("escalate"), "A person is needed.", tools=(escalate,))
    output = agent.compile().invoke({"messages": ["Help"]})
    assert output["messages"][-1].text == "A person is needed."
    assert tool_names(model.requests[0]) == ["escalate"]
