"""Turns that pause, fail, crash or are cancelled, and the messages that come after them."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from team_kit import add, desk, pay, results, sent, texts

from handoffgraph import (
    Agent,
    Approve,
    IncompatibleThreadError,
    InvalidInputError,
    PendingInterruptError,
    RunCancelledError,
    Supervisor,
    ToolCall,
    ToolContext,
    tool,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, call

ASK, TRANSFER, PAY = call("ask_ann", task="x"), call("transfer_to_ann"), call("pay", cents=5)
ADD = call("add", a=1, b=2)


class Died(BaseException):
    """Ends a turn with nothing tidied up."""


def opened(open_chat, *steps):
    model, ran = ScriptedModel(*steps), []
    return open_chat(desk(model, handoffs=["ann"], delegates=["ann"]), context=ran), model, ran


def test_a_repeated_message_id_returns_its_own_turns_reply(open_chat):
    chat, model, _ = opened(open_chat, "One.", "Two.")
    first, second = chat.send("a", message_id="1"), chat.send("b", message_id="2")
    assert (chat.send("a", message_id="1"), chat.send("b", message_id="2")) == (first, second)
    assert chat.send("a", message_id="1").usage == first.usage
    assert list(chat.stream("a", message_id="1"))[-1].text == "One."
    with pytest.raises(InvalidInputError, match="another text"):
        chat.send("c", message_id="1")
    assert (texts(chat.history()), len(model.requests)) == (["a", "One.", "b", "Two."], 2)


@pytest.mark.parametrize("if_paused", ["raise", "queue", "cancel"])
def test_a_repeated_message_id_leaves_its_pause_open(open_chat, if_paused):
    chat, _, ran = opened(open_chat, ASK, PAY, "Paid.", "Done.")
    chat.send("a", message_id="1")
    pending = chat.pending()
    assert chat.send("a", message_id="1", if_paused=if_paused).status == "paused"
    assert chat.pending() == pending
    chat.resume(Approve(), role="operator")
    assert (chat.send("a", message_id="1").text, ran) == ("Done.", [5])


@pytest.mark.parametrize("error", [OSError, Died])
@pytest.mark.parametrize("how", ["resume", "repeat"])
def test_a_turn_that_broke_after_an_approval_is_continued(open_chat, error, how):
    chat, model, ran = opened(open_chat, TRANSFER, PAY, error, error, "Done.")
    chat.send("a", message_id="1")
    again = chat.resume if how == "resume" else lambda: chat.send("a", message_id="1")
    for attempt in (lambda: chat.resume(Approve(), role="operator"), again):
        with pytest.raises(error):
            attempt()
    assert (again().text, again().text, ran) == ("Done.", "Done.", [5])
    assert (results(model.requests[-1]), texts(chat.history())) == (["paid"], ["a", "Done."])


@pytest.mark.parametrize("step", [PAY, OSError, Died])
@pytest.mark.parametrize("how", ["cancel", "send"])
def test_the_message_id_of_a_closed_turn_runs_nothing(open_chat, step, how):
    chat, model, ran = opened(open_chat, TRANSFER, step, "Next.")
    with suppress(OSError, Died):
        chat.send("a", message_id="1")
    assert chat.cancel() if how == "cancel" else chat.send("b", if_paused="cancel")
    with pytest.raises(RunCancelledError):
        chat.send("a", message_id="1")
    assert (len(model.requests), ran) == (2 + (how == "send"), [])


def test_a_queued_message_waits_for_the_answer_and_is_taken_once(open_chat):
    chat, model, ran = opened(open_chat, TRANSFER, PAY, "Paid.", "B.", "C.")
    chat.send("a")
    with pytest.raises(PendingInterruptError):
        chat.send("lost")
    for text in "bbc":
        assert chat.send(text, message_id=text, if_paused="queue").status == "paused"
    assert (ran, texts(chat.history())) == ([], ["a"])
    reply = chat.resume(Approve(), role="operator")
    assert texts([*reply.earlier, reply]) == ["Paid.", "B.", "C."]
    assert chat.send("b", message_id="b").text == "B."
    assert texts(chat.history()) == ["a", "Paid.", "b", "B.", "c", "C."]
    model.assert_done()


def test_a_repeated_queued_message_gets_its_own_reply(open_chat):
    chat, _, _ = opened(open_chat, TRANSFER, PAY, OSError, "Paid.", "B.", "C.")
    chat.send("a")
    for text in "bc":
        chat.send(text, message_id=text, if_paused="queue")
    with pytest.raises(OSError, match="scripted"):
        chat.resume(Approve(), role="operator")
    assert [chat.send(text, message_id=text).text for text in "bc"] == ["B.", "C."]


def test_queued_messages_keep_their_place_when_the_pause_is_cancelled(open_chat):
    chat, _, ran = opened(open_chat, TRANSFER, PAY, "B.", "C.")
    chat.send("a")
    chat.send("b", if_paused="queue")
    assert chat.send("c", if_paused="cancel").text == "C."
    assert (texts(chat.history()), ran) == (["a", "b", "B.", "c", "C."], [])


@pytest.mark.parametrize("how", ["cancel", "send"])
@pytest.mark.parametrize(
    ("first", "calls", "told"),
    [
        (TRANSFER, [ADD, PAY], ["3", "did not run"]),
        (TRANSFER, [PAY], ["did not run"]),
        (ASK, [ADD, PAY], ["had run: add (finished)."]),
        (ASK, [PAY], ["No tool had run"]),
    ],
)
def test_closing_a_pause_tells_the_agent_what_ran(open_chat, how, first, calls, told):
    chat, model, ran = opened(open_chat, first, calls, "Next.")
    chat.send("a")
    if how == "cancel":
        assert (chat.cancel(actor="ops"), chat.cancel(), chat.pending()) == (True, False, [])
    assert chat.send("b", if_paused="cancel").text == "Next."
    assert all(part in text for part, text in zip(told, results(model.requests[-1]), strict=True))
    assert (5 in ran, chat.pending()) == (False, [])


def test_after_a_crash_a_supervisor_is_told_what_a_nested_member_ran(open_chat):
    model = ScriptedModel(call("ask_desk", task="x"), ASK, ADD, Died, "Next.")
    chat = open_chat(Supervisor(name="top", model=model, agents=[desk(None)]), context=[])
    with pytest.raises(Died):
        chat.send("a")
    assert chat.send("b").text == "Next."
    assert "had run: add (finished)." in results(model.requests[-1])[0]


@pytest.mark.parametrize("first", [TRANSFER, ASK])
@pytest.mark.parametrize("done", [[], [ADD]])
@pytest.mark.parametrize("blocked", ["safe", "effect", "model"])
def test_cancelling_a_running_turn_keeps_what_finished(run, reopen, first, done, blocked):
    started, ran, saver = threading.Event(), [], reopen()

    async def block():
        while len(done) > sum(entry.kind == "tool_end" for entry in saver.audit("t")):
            await asyncio.sleep(0.005)
        started.set()
        await asyncio.sleep(30 if blocked != "effect" else 0.2)

    @tool(read_only=blocked == "safe")
    async def slow() -> str:
        await block()
        return "slow done"

    async def answer(request):
        if "b" in texts(request.messages):
            return "Next."
        if request.agent == "desk":
            return first
        if blocked != "model":
            return [*done, call("slow")]
        return done if done and not results(request) else await block()

    model = FunctionModel(answer)
    team = desk(model, {"tools": [add, slow]}, handoffs=["ann"], delegates=["ann"])
    chat = team.chat("t", saver, ran)
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(lambda: asyncio.run(chat.asend("a")) if run.is_async else chat.send("a"))
        assert started.wait(10)
        assert asyncio.run(chat.acancel()) if run.is_async else chat.cancel()
        with pytest.raises(RunCancelledError):
            turn.result(10)
    assert team.chat("t", reopen(), ran).send("b").text == "Next."
    told = " ".join(results(model.requests[-1]))
    finished = "3" if first is TRANSFER else "add (finished)"
    assert (finished in told, len(ran)) == (bool(done), len(done))
    assert ("unknown" in told) == (blocked == "safe")
    assert ("slow done" in told or "slow (finished)" in told) == (blocked == "effect")
    saver.verify("t")


@pytest.mark.parametrize("repeat", [[call("wire", cents=5)], [ASK, call("wire", cents=5), "A."]])
def test_a_cut_off_call_needs_an_operator_in_any_later_turn_or_task(open_chat, repeat):
    @tool
    def wire(ctx: ToolContext, cents: int) -> str:
        ctx.context.append((cents, ctx.idempotency_key))
        if len(ctx.context) == 1:
            raise Died
        return "sent"

    other, same = call("wire", cents=6), call("wire", cents=5)
    model = ScriptedModel(call("ask_bob", task="x"), same, other, "B.", *repeat, "C.", same, "D.")
    members = [Agent(name=name, tools=[wire]) for name in ("ann", "bob")]
    team = Supervisor(name="desk", model=model, agents=members, tools=[wire])
    chat = open_chat(team, context=(ran := []))
    with pytest.raises(Died):
        chat.send("a")
    assert chat.send("b").status == "paused"  # other arguments may be a rewording
    assert chat.resume(Approve(), role="operator").text == "B."
    assert "wire (outcome unknown)" in results(sent(model, "desk")[-1])[0]
    assert chat.send("c").status == "paused"
    assert ([request.approver for request in chat.pending()], len(ran)) == (["operator"], 2)
    assert (chat.resume(Approve(), role="operator").text, chat.send("d").text) == ("C.", "D.")
    assert (ran[2], len({key for _, key in ran})) == (ran[0], 3)


def test_keys_differ_across_calls_turns_and_threads_that_reuse_a_providers_id(saver):
    @tool
    def key(ctx: ToolContext, n: int = 0) -> str:
        ctx.context.append(ctx.idempotency_key)
        return "ok"

    same, keys = ToolCall("call_0", "key", "{}"), []
    twin = ToolCall("call_0", "key", '{"n": 1}')
    agent = Agent(model=ScriptedModel(*[[same, twin], same, "Done."] * 4), tools=[key])
    for thread, store in (("a", saver), ("a", saver), ("b", saver), ("a", None)):
        agent.chat(thread, store, keys).send("hi")
    assert len(set(keys)) == 12


def test_a_result_that_comes_after_its_turn_is_journaled_and_changes_no_reply(saver):
    release = threading.Event()

    @tool(timeout=0.01)
    def wire() -> str:
        release.wait(10)
        return "sent late"

    model = ScriptedModel(ASK, call("wire"), "A.", "One.", "Two.")
    chat = desk(model, {"tools": [wire]}).chat("t", saver)
    first = chat.send("a", message_id="1")
    assert "unknown" in results(sent(model, "ann")[-1])[0]
    release.set()
    while not (late := [e for e in saver.audit("t", content=True) if e.kind == "tool_late"]):
        time.sleep(0.005)
    assert [(entry.name, "sent late" in str(entry.content)) for entry in late] == [("wire", True)]
    assert (chat.send("a", message_id="1"), chat.send("b").text) == (first, "Two.")
    saver.verify("t")


def without_ann(model):
    return Supervisor(name="desk", model=model, agents=[Agent(name="bob", tools=[pay])])


@pytest.mark.parametrize("first", [TRANSFER, ASK])
@pytest.mark.parametrize("step", [PAY, Died])
def test_a_turn_whose_agent_is_gone_fails_clearly_and_the_supervisor_goes_on(reopen, first, step):
    model, ran = ScriptedModel(first, ADD, step, "Next."), []
    with suppress(Died):
        desk(model, handoffs=["ann"], delegates=["ann"]).chat("t", reopen(), ran).send("a")
    chat = without_ann(model).chat("t", reopen(), ran)
    pending = chat.pending()
    with pytest.raises(IncompatibleThreadError, match="ann"):
        chat.resume({request.id: Approve() for request in pending}, role="operator")
    assert chat.pending() == pending
    reply = chat.send("b", if_paused="cancel")
    assert (reply.agent, reply.text, ran) == ("desk", "Next.", [(1, 2)])
    if first is ASK:
        assert "had run: add (finished)." in results(model.requests[-1])[0]


def test_a_chat_at_rest_whose_nested_agent_is_gone_falls_back_one_level(reopen):
    model = ScriptedModel(call("transfer_to_desk"), TRANSFER, "Ann.", "Desk.")
    for team, text in ((desk(None, handoffs=["ann"]), "a"), (without_ann(None), "b")):
        top = Supervisor(name="top", model=model, agents=[team], handoffs=["desk"])
        reply = top.chat("t", reopen()).send(text)
    assert (reply.agent, reply.text) == ("desk", "Desk.")
