import pytest
from team_kit import desk, results, texts

from handoffgraph import (
    Agent,
    Approve,
    InvalidInputError,
    NotAllowedError,
    PendingInterruptError,
    Reject,
    UnknownInterruptError,
    interrupt,
    tool,
)
from handoffgraph.testing import ScriptedModel, call


def paying(open_chat, first):
    model, paid = ScriptedModel(first, call("pay", cents=5), "Over.", "Over."), []
    chat = open_chat(desk(model, handoffs=["ann"], delegates=["ann"]), context=paid)
    assert chat.send("Refund").status == "paused"
    return chat, model, paid


@pytest.mark.parametrize("first", [call("ask_ann", task="x"), call("transfer_to_ann")])
@pytest.mark.parametrize(
    ("answer", "payments"),
    [(Approve(), [5]), (Approve(arguments={"cents": 3}), [3]), (Reject("too much"), [])],
)
def test_one_answer_resumes_a_members_request(open_chat, first, answer, payments):
    chat, model, paid = paying(open_chat, first)
    (request,) = chat.pending()
    assert (request.agent, request.tool, request.arguments) == ("ann", "pay", {"cents": 5})
    reply = chat.resume({request.id: answer}, actor="ops", role="operator")
    assert (reply.status, paid, chat.pending()) == ("done", payments, [])
    assert ("paid" if payments else "too much") in results(model.requests[2])[0]
    assert reply.usage.model_calls == len(model.requests)
    with pytest.raises(UnknownInterruptError):
        chat.resume({request.id: answer}, role="operator")
    assert (paid, texts(chat.history())) == (payments, ["Refund", "Over."])


def test_wrong_answers_leave_the_request_open(open_chat):
    chat, model, paid = paying(open_chat, call("ask_ann", task="x"))
    (request,) = chat.pending()
    for error, answers, role in [
        (NotAllowedError, {request.id: Approve()}, "user"),
        (NotAllowedError, Approve(), "user"),
        (NotAllowedError, Approve(), "admin"),
        (InvalidInputError, Approve(), ()),
        (InvalidInputError, {request.id: True}, "operator"),
        (InvalidInputError, Approve(arguments={"cents": "lots"}), "operator"),
        (UnknownInterruptError, {"0" * 32: Approve()}, "operator"),
    ]:
        with pytest.raises(error):
            chat.resume(answers, role=role)
    with pytest.raises(PendingInterruptError):
        chat.send("Hello?")
    assert chat.resume().status == "paused"
    assert (chat.pending(), paid, len(model.requests)) == ([request], [], 2)
    assert (chat.resume(Approve(), role="operator").status, paid) == ("done", [5])


def test_parallel_questions_surface_together_and_get_their_own_answers(open_chat):
    @tool
    def ask(question: str) -> str:
        return interrupt(question)

    model = ScriptedModel([call("ask", question=x) for x in "abc"], "Thanks.")
    chat = open_chat(Agent(model=model, tools=[ask]))
    chat.send("hi")
    replies = [chat.resume({r.id: r.value.upper()}) for r in reversed(chat.pending())]
    assert [reply.status for reply in replies] == ["paused", "paused", "done"]
    assert results(model.requests[-1]) == ["A", "B", "C"]


@pytest.mark.parametrize("how", ["resume", "send"])
def test_a_failed_turn_is_continued_or_closed_and_repeats_no_tool(open_chat, how):
    model = ScriptedModel(call("transfer_to_ann"), call("add", a=1, b=2), OSError("down"), "3")
    chat = open_chat(desk(model, handoffs=["ann"]), context=(ran := []))
    with pytest.raises(OSError, match="down"):
        chat.send("hi")
    reply = chat.resume() if how == "resume" else chat.send("again")
    assert (reply.agent, reply.text, ran) == ("ann", "3", [(1, 2)])
    assert results(model.requests[-1]) == ["3"]


@pytest.mark.parametrize("content", ["", " \n", [], None, 17, {"role": "user"}, [17]])
def test_a_bad_message_is_refused_and_not_stored(open_chat, content):
    chat = open_chat(desk(ScriptedModel()))
    with pytest.raises(InvalidInputError):
        chat.send(content)
    assert (chat.history(), chat.pending(), chat.events()) == ([], [], [])


def test_a_new_chat_has_nothing_to_resume(open_chat):
    with pytest.raises(InvalidInputError, match="Send a message"):
        open_chat(desk(ScriptedModel())).resume()


def test_history_has_roles_and_authors_and_is_the_callers_own(open_chat):
    model = ScriptedModel(["One moment.", call("transfer_to_ann")], "Hello.")
    chat = open_chat(desk(model, handoffs=["ann"]))
    chat.send("hi")
    chat.history().clear()
    assert [(m.role, m.name, m.text) for m in chat.history()] == [
        ("user", None, "hi"),
        ("assistant", "desk", "One moment."),
        ("assistant", "ann", "Hello."),
    ]


def test_blank_text_beside_a_call_is_not_conversation(open_chat):
    chat = open_chat(desk(ScriptedModel(["\n\n", call("ask_ann", task="x")], "A", "Done.")))
    chat.send("hi")
    assert texts(chat.history()) == ["hi", "Done."]
    assert [event.text for event in chat.events()] == ["Done.", "Done."]


@pytest.mark.parametrize(("input", "option"), [("hi", "role"), (Approve(), "message_id")])
def test_a_stream_refuses_an_option_that_its_input_does_not_take(open_chat, input, option):
    with pytest.raises(InvalidInputError, match=f"no option '{option}'"):
        open_chat(desk(ScriptedModel())).stream(input, **{option: "user"})


def test_events_refuses_a_position_that_is_no_seq(open_chat):
    chat = open_chat(Agent(model=ScriptedModel("Hello.")))
    chat.send("hi")
    with pytest.raises(InvalidInputError, match="seq"):
        chat.events(after="1")
