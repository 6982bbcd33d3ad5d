import asyncio
import random

import pytest
from team_kit import add, desk, results, sent, texts

from handoffgraph import Agent, Approve, Command, Limits, Supervisor, ToolCall, tool
from handoffgraph.testing import FunctionModel, ScriptedModel, call

BOTH = ["ann", "bob"]


def test_delegation_returns_control_and_forges_no_calls(open_chat):
    model = ScriptedModel(
        desk=[call("ask_ann", task="first"), call("ask_bob", task="second"), "All done."],
        ann=[call("add", a=1, b=2), "A"],
        bob="B",
    )
    chat = open_chat(desk(model))
    reply = chat.send("hi")
    assert (reply.text, reply.agent, reply.status) == ("All done.", "desk", "done")
    assert [(m.role, m.text) for m in sent(model, "bob")[0].messages] == [
        ("user", "hi"),
        ("user", "second"),
    ]
    assert results(model.requests[-1]) == ["A", "B"]
    assert texts(chat.history()) == ["hi", "All done."]
    counts = {name: used.model_calls for name, used in reply.usage.by_agent.items()}
    assert (counts, reply.usage.model_calls) == ({"desk": 3, "ann": 2, "bob": 1}, 6)


def test_delegations_to_one_member_run_in_parallel_and_keep_their_answers(open_chat):
    together = asyncio.Barrier(2)

    async def answer(request):
        await asyncio.wait_for(together.wait(), 5)
        return request.task.upper()

    model = ScriptedModel([ToolCall("same", "ask_ann", f'{{"task": "{x}"}}') for x in "xy"], "ok")
    open_chat(desk(model, ann={"model": FunctionModel(answer)})).send("hi")
    assert results(model.requests[-1]) == ["X", "Y"]


def test_a_members_failure_is_a_result_that_names_the_tools_it_ran(open_chat):
    model = ScriptedModel(
        desk=[[call("ask_ann", task="x"), call("ask_bob", task="y")], "Sorry."],
        ann=[call("add", a=1, b=2), RuntimeError("secret")],
        bob="B",
    )
    assert open_chat(desk(model, ann={"forward": True})).send("hi").text == "Sorry."
    assert results(model.requests[-1]) == [
        "ann failed with RuntimeError. These tools had run: add (finished).",
        "B",
    ]


def test_a_forwarded_answer_is_untouched_and_sent_once(open_chat):
    table = "  | a | 1.10 € |\n| b | 20.00 |\n"
    model = ScriptedModel(desk=[call("ask_ann", task="x"), "Welcome."], ann=table)
    chat = open_chat(desk(model, ann={"forward": True}))
    *shown, done = chat.stream("hi")
    assert [(e.type, e.agent, e.text) for e in shown] == [("text", "ann", table)]
    assert (done.text, done.agent, len(model.requests)) == (table, "ann", 2)
    assert chat.send("thanks").agent == "desk"
    assert texts(chat.history()) == ["hi", table, "thanks", "Welcome."]


@pytest.mark.parametrize(
    ("calls", "answer"),
    [([call("add", a=1, b=1)], "A"), ([], RuntimeError())],
    ids=["beside-another-call", "failed"],
)
def test_only_the_answer_to_a_lone_call_is_forwarded(open_chat, calls, answer):
    model = ScriptedModel(desk=[[call("ask_ann", task="x"), *calls], "Mine."], ann=answer)
    assert open_chat(desk(model, ann={"forward": True})).send("hi").text == "Mine."


def test_the_author_of_a_forwarded_answer_does_not_hold_the_conversation(open_chat):
    model = ScriptedModel(call("ask_ann", task="x"), "A")
    reply = open_chat(desk(model, ann={"forward": True})).send("hi")
    assert (reply.agent, reply.path) == ("ann", ("desk",))


@pytest.mark.parametrize("order", [1, -1])
def test_tools_and_delegations_run_before_a_transfer(open_chat, order):
    calls = [call("add", a=3, b=4), call("ask_ann", task="x"), call("transfer_to_bob")][::order]
    model = ScriptedModel(
        desk=[calls, "Back."], ann="A", bob=["Hello.", call("transfer_to_desk", reason="yours")]
    )
    chat = open_chat(desk(model, handoffs=["bob"]), context=(ran := []))
    assert (chat.send("hi").agent, ran) == ("bob", [(3, 4)])
    assert {m.role for m in sent(model, "bob")[0].messages} == {"user"}
    assert chat.send("more").path == ("bob", "desk")
    assert sorted(results(model.requests[-1])) == ["7", "A", "Transferred to bob."]
    assert "yours" in model.requests[-1].messages[-1].text


def test_the_first_transfer_wins(open_chat):
    model = ScriptedModel(
        desk=[[call("transfer_to_bob"), call("transfer_to_ann")], "ok"],
        bob=call("transfer_to_desk"),
    )
    assert open_chat(desk(model, handoffs=BOTH)).send("hi").path == ("desk", "bob", "desk")
    taken, refused = results(model.requests[-1])
    assert "bob" in taken and "not taken" in refused


def test_the_agent_in_charge_is_saved_with_the_thread(open_chat):
    model = ScriptedModel(
        desk=call("transfer_to_ann", reason="rental"),
        ann=[call("add", a=1, b=1), "Which city?", "Booked."],
    )
    chat = open_chat(desk(model, handoffs=["ann"]))
    chat.send("A car")
    reply = chat.send("Oslo")
    assert (reply.agent, reply.text, reply.path) == ("ann", "Booked.", ("ann",))
    assert texts(model.requests[-1].messages)[-3:] == ["2", "Which city?", "Oslo"]


def test_a_chat_whose_agent_is_gone_falls_back_to_the_supervisor(reopen):
    model = ScriptedModel(call("transfer_to_ann"), "Ann.", "Desk.")
    desk(model, handoffs=["ann"]).chat("t", reopen()).send("hi")
    smaller = Supervisor(name="desk", model=model, agents=[Agent(name="bob")])
    assert smaller.chat("t", reopen()).send("more").agent == "desk"


def test_a_delegated_member_that_transfers_passes_on_its_task(open_chat):
    model = ScriptedModel(call("ask_ann", task="the job"), call("transfer_to_bob"), "B", "ok", "2")
    chat = open_chat(desk(model, ann={"handoffs": ["bob"]}))
    assert chat.send("hi").path == ("desk",)
    assert "the job" in texts(sent(model, "bob")[0].messages)
    assert results(model.requests[-1]) == ["B"]
    assert chat.send("more").agent == "desk"


def test_a_tool_hands_off_with_a_command(open_chat):
    @tool
    def escalate() -> Command:
        return Command(graph=Command.PARENT, goto="bob")

    model = ScriptedModel(call("transfer_to_ann"), call("escalate"), "Bob here.")
    team = desk(model, ann={"tools": [escalate], "handoffs": ["bob"]}, handoffs=["ann"])
    assert open_chat(team).send("hi").path == ("desk", "ann", "bob")


def test_a_cycle_stops_early_and_the_chat_takes_another_message(open_chat):
    def answer(request):
        if request.messages[-1].text == "stop":
            return "Stopped."
        return call("transfer_to_bob" if request.agent == "ann" else "transfer_to_ann")

    peers = {"ann": {"handoffs": ["bob"]}, "bob": {"handoffs": ["ann"]}}
    chat = open_chat(desk(FunctionModel(answer), handoffs=["ann"], **peers))
    reply = chat.send("hi")
    assert reply.status == "limit" and "ann -> bob -> ann" in reply.reason
    assert reply.path[:4] == ("desk", "ann", "bob", "ann") and len(reply.path) < 12
    assert chat.send("stop").text == "Stopped."


def test_productive_transfers_go_on_until_the_default_of_twelve(open_chat):
    def answer(request):
        other = "ann" if request.agent == "desk" else "desk"
        return [call("add", a=1, b=1), call(f"transfer_to_{other}")]

    reply = open_chat(desk(FunctionModel(answer), handoffs=["ann"])).send("hi")
    assert (reply.status, len(reply.path)) == ("limit", 13)
    assert "handoffs=12" in reply.reason


def test_invented_transfers_stop_at_the_default_of_fifty_calls_a_turn(open_chat):
    model = ScriptedModel(*[call("transfer_to_nobody")] * 50, "Better.")
    chat = open_chat(desk(model))
    reply = chat.send("hi")
    assert (reply.status, len(model.requests)) == ("limit", 50)
    assert "model_calls=50" in reply.reason
    assert chat.send("again").text == "Better."


def test_parallel_members_share_one_budget(open_chat):
    def answer(request):
        if request.agent == "desk":
            return [call("ask_ann", task="x"), call("ask_bob", task="y")]
        return call("add", a=1, b=1)

    model = FunctionModel(answer)
    reply = open_chat(desk(model, limits=Limits(model_calls=5))).send("hi")
    assert (reply.status, len(model.requests), reply.usage.model_calls) == ("limit", 5, 5)


@pytest.mark.parametrize("first", [call("ask_ann", task="x"), call("transfer_to_bob")])
def test_a_test_models_failure_reaches_the_test_from_a_member(open_chat, first):
    with pytest.raises(AssertionError, match="no step left"):
        open_chat(
            desk(ScriptedModel(desk=[first, "Hidden."], ann=[], bob=[]), handoffs=["bob"])
        ).send("hi")


def test_a_test_models_failure_reaches_the_test_from_inside_a_tool(open_chat):
    inner = Agent(name="inner", model=ScriptedModel(), tools=[add]).compile()

    @tool
    def consult() -> str:
        return inner.invoke({"messages": [("user", "hi")]})["messages"][-1].text

    model = ScriptedModel(call("ask_ann", task="x"), call("consult"), "Hidden.", "Hidden.")
    with pytest.raises(AssertionError, match="no step left for 'inner'"):
        open_chat(desk(model, ann={"tools": [consult]})).send("hi")


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_moves_pauses_and_failures_keeps_each_request_valid(open_chat, seed):
    """The test model refuses any request whose calls and results do not pair."""
    arguments = {"add": {"a": 1, "b": 2}, "pay": {"cents": 1}}

    async def answer(request):
        dice = random.Random(f"{seed} {request.agent} {len(request.messages)} {turn}")
        offered = [each.name for each in request.tools]
        made = {c.name for m in request.messages for c in getattr(m, "tool_calls", ())}
        assert made <= {*offered, "transfer_to_desk"}
        if (roll := dice.random()) < 0.45:
            return ZeroDivisionError() if roll < 0.07 else "Answer."
        names = dice.choices(offered, k=dice.randint(1, 3))
        calls = [call(n, **arguments.get(n, {"task": "x"} if "ask" in n else {})) for n in names]
        return ["Wait.", *calls] if roll > 0.8 else calls

    model, dice = FunctionModel(answer), random.Random(seed)
    peers = {
        "ann": {"handoffs": ["bob"], "forward": seed % 2 == 0},
        "bob": {"handoffs": ["ann"], "remember": seed % 3 == 0},
    }
    team = desk(model, handoffs=BOTH, delegates=BOTH, limits=Limits(model_calls=12), **peers)
    chat, approved = open_chat(team, context=(ran := [])), 0
    for turn in range(10):
        try:
            if (pending := chat.pending()) and dice.random() < 0.7:
                approved += 1
                reply = chat.resume({dice.choice(pending).id: Approve()}, role="operator")
            else:
                reply = chat.send(f"Message {turn}", if_paused="cancel")
        except ZeroDivisionError:
            continue
        assert (reply.status == "paused") == bool(chat.pending())
        assert reply.status != "done" or chat.history()[-1].text == reply.text == "Answer."
    assert ran.count(1) <= approved
    model.assert_done()


def test_a_transfer_to_a_missing_agent_is_told_the_names_and_can_be_corrected(open_chat):
    model = ScriptedModel(call("transfer_to_nobody"), call("transfer_to_bob"), "Hello.")
    reply = open_chat(desk(model, handoffs=["ann", "bob"])).send("hi")
    assert (reply.status, reply.agent) == ("done", "bob")
    (told,) = results(model.requests[1])
    assert "transfer_to_ann" in told and "transfer_to_bob" in told


def test_one_script_covers_a_handoff_a_tool_a_pause_and_its_answer(open_chat):
    model = ScriptedModel(
        call("transfer_to_ann"), call("add", a=1, b=2), call("pay", cents=3), "Paid."
    )
    chat = open_chat(desk(model, handoffs=["ann"]), context=(ran := []))
    assert chat.send("hi").status == "paused"
    assert (chat.resume(Approve(), role="operator").text, ran) == ("Paid.", [(1, 2), 3])
    model.assert_done()


@pytest.mark.parametrize("remember", [False, True])
def test_a_task_is_stored_once_and_read_back_whole(reopen, remember):
    task = "Find out what became of the parcel that was sent on the first of May."
    model = ScriptedModel(
        desk=[call("ask_ann", task=task), "Paid."], ann=[call("pay", cents=1), "Paid."]
    )
    team = desk(model, ann={"remember": remember})
    assert team.chat("t", reopen(), []).send("hi").status == "paused"
    saver = reopen()
    team.chat("t", saver, []).resume(Approve(), role="operator")
    request = sent(model, "ann")[-1]
    assert (request.task, request.messages[1].text) == (task, task)
    entries, _ = saver.store.read("t", 0)
    held = b"".join(entry.content for entry in entries if entry.kind != "snapshot")
    assert held.count(task.encode()) == 1
