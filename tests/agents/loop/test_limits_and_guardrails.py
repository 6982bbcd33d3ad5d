"""Each limit on the top agent and on a member, and each guardrail."""

import asyncio
import time
from dataclasses import replace

import pytest
from team_kit import desk, results, sent, texts

from handoffgraph import (
    Agent,
    AIMessage,
    Approve,
    EndTurn,
    HumanMessage,
    Limits,
    Supervisor,
    ToolError,
    Usage,
    tool,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, call

ASK, TRANSFER, PAY = call("ask_ann", task="x"), call("transfer_to_ann"), call("pay", cents=5)
ADD = call("add", a=1, b=2)
COUNTED = [("model_calls", 3), ("tool_calls", 2), ("tokens", 30)]


def spender(first):
    """ann pays once and then adds for ever, at ten tokens a call."""

    def answer(request):
        if request.messages[-1].text == "again":
            return "fresh"
        if request.agent == "desk":
            step = "gave up" if results(request) else first
            return (
                AIMessage(step)
                if step == "gave up"
                else AIMessage(tool_calls=(step,), usage=Usage())
            )
        return AIMessage(tool_calls=(ADD if results(request) else PAY,), usage=Usage(10))

    return FunctionModel(answer)


@pytest.mark.parametrize(("field", "value"), COUNTED)
@pytest.mark.parametrize("first", [ASK, TRANSFER])
@pytest.mark.parametrize("on", ["top", "member"])
def test_a_count_goes_on_across_a_pause(open_chat, field, value, first, on):
    model, ran = spender(first), []
    own = {"limits": Limits(**{field: value + (on == "top" and field == "model_calls")})}
    ann, top = (None, own) if on == "top" else (own, {})
    chat = open_chat(desk(model, ann, handoffs=["ann"], delegates=["ann"], **top), context=ran)
    assert chat.send("hi").status == "paused"
    reply = chat.resume(Approve(), role="operator")
    assert (len(sent(model, "ann")), len(ran)) == (3, 2 if field == "tool_calls" else 3)
    if on == "member" and first is ASK:
        assert (reply.text, field in results(model.requests[-1])[0]) == ("gave up", True)
    else:
        assert (reply.status, field in reply.reason) == ("limit", True)
    assert chat.send("again").text == "fresh"


@pytest.mark.parametrize("on", ["top", "team"])
def test_handoffs_are_counted_across_a_pause(open_chat, on):
    model, own = (
        ScriptedModel(
            boss=[call("ask_desk", task="x"), "over"],
            desk=TRANSFER,
            ann=[PAY, call("transfer_to_desk")],
        ),
        {"limits": Limits(handoffs=1)},
    )
    team = desk(None, handoffs=["ann"], **(own if on == "team" else {}))
    boss = Supervisor(name="boss", model=model, agents=[team], **(own if on == "top" else {}))
    chat = open_chat(boss, context=[])
    chat.send("hi")
    reply = chat.resume(Approve(), role="operator")
    assert "handoffs=1" in (reply.reason if on == "top" else results(model.requests[-1])[0])


@pytest.mark.parametrize("on", ["top", "member"])
def test_seconds_cut_a_model_call_off_and_leave_out_paused_time(open_chat, on):
    async def answer(request):
        if request.agent == "desk":
            return results(request)[0] if results(request) else ASK
        return await asyncio.Event().wait() if results(request) else PAY

    own, model = {"limits": Limits(seconds=0.8)}, FunctionModel(answer)
    chat = open_chat(desk(model, **own) if on == "top" else desk(model, own), context=(ran := []))
    assert chat.send("hi").status == "paused"
    time.sleep(0.85)
    reply = chat.resume(Approve(), role="operator")
    assert (ran, "seconds=0.8" in (reply.reason if on == "top" else reply.text)) == ([5], True)


@pytest.mark.parametrize(("on", "most"), [("top", 2), ("member", 4)])
def test_concurrency_bounds_the_calls_that_run_at_once(open_chat, on, most):
    running, seen = [], []

    @tool
    async def work(n: int) -> str:
        running.append(n)
        seen.append(len(running))
        await asyncio.sleep(0.03)
        running.pop()
        return "ok"

    def answer(request):
        calls = [ASK, ASK] if request.agent == "desk" else [call("work", n=n) for n in range(4)]
        return "done" if results(request) else calls

    own, ann = {"limits": Limits(concurrency=2)}, {"tools": [work]}
    model = FunctionModel(answer)
    open_chat(desk(model, ann, **own) if on == "top" else desk(model, ann | own)).send("hi")
    assert (len(seen), 2 <= max(seen) <= most) == (8, True)


def test_a_limit_closes_the_pauses_beside_it(open_chat):
    model = ScriptedModel(desk=[[ASK, call("ask_bob", task="y")], "next"], ann=PAY, bob=[ADD] * 3)
    chat = open_chat(desk(model, limits=Limits(tool_calls=2)), context=(ran := []))
    assert (chat.send("hi").status, chat.pending(), 5 in ran) == ("limit", [], False)
    assert chat.send("more").text == "next"


@pytest.fixture(params=["def", "async def"])
def guard(request):
    """Makes a guardrail that returns `outcome`, raises it, or calls it on the last argument."""

    def make(outcome):
        def plain(ctx, *args):
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome(args[-1]) if callable(outcome) else outcome

        async def awaited(*args):
            return plain(*args)

        return plain if request.param == "def" else awaited

    return make


def test_before_model_changes_one_request_only(open_chat, guard):
    model = ScriptedModel("a", "b")
    hint = guard(lambda request: replace(request, messages=[*request.messages, HumanMessage("!")]))
    chat = open_chat(Agent(model=model, before_model=hint))
    chat.send("1"), chat.send("2")
    assert texts(model.requests[-1].messages) == ["1", "a", "2", "!"]


@pytest.mark.parametrize("name", ["before_model", "after_model", "before_tool", "after_tool"])
@pytest.mark.parametrize("step", [ADD, ASK, [ASK, ASK, TRANSFER]])
def test_any_guardrail_ends_the_turn_and_the_chat_goes_on(reopen, guard, name, step):
    model = ScriptedModel(desk=[step], ann=["SECRET"] * 2)
    team = desk(model, handoffs=["ann"], delegates=["ann"], **{name: guard(EndTurn("No."))})
    assert team.chat("t", reopen()).send("hi").text == "No."
    after = ScriptedModel("ok")
    assert desk(after).chat("t", reopen()).send("more").text == "ok"
    told = repr(after.requests[0].messages)
    assert "SECRET" not in told
    assert name != "after_tool" or "not done" not in results(after.requests[0])[0]


@pytest.mark.parametrize("outcome", ["Clean.", EndTurn("Clean.")])
@pytest.mark.parametrize("who", ["holder", "forwarding member", "its supervisor"])
def test_guarded_text_never_reaches_the_user(open_chat, guard, outcome, who):
    def check(message):
        if message.text and isinstance(outcome, EndTurn):
            raise outcome
        return outcome if message.text else None

    own, model = (
        {"after_model": guard(check)},
        ScriptedModel(TRANSFER if who == "holder" else ASK, "The SECRET."),
    )
    ann, top = ({}, own) if who == "its supervisor" else (own, {})
    team = desk(model, ann | {"forward": True}, handoffs=["ann"], delegates=["ann"], **top)
    chat = open_chat(team)
    events = list(chat.stream("hi"))
    assert [e.text for e in events if e.type in ("text", "done")] == ["Clean.", "Clean."]
    assert "SECRET" not in repr([events, chat.events(), chat.history()])


@pytest.mark.parametrize(
    ("name", "outcome", "runs", "result"),
    [
        ("before_tool", {"a": 5, "b": 5}, [(5, 5)], "10"),
        ("before_tool", ToolError("Not now."), [], "Not now."),
        ("after_tool", "hidden", [(1, 2)], "hidden"),
        ("after_tool", ToolError("Not now."), [(1, 2)], "Not now."),
    ],
)
def test_a_tool_guardrail_changes_or_refuses(open_chat, guard, name, outcome, runs, result):
    model, ran = ScriptedModel(ADD, "ok"), []
    open_chat(desk(model, **{name: guard(outcome)}), context=ran).send("hi")
    assert (ran, result in results(model.requests[-1])[0]) == (runs, True)


def test_before_tool_changes_a_task(open_chat, guard):
    model = ScriptedModel(ASK, "a", "ok")
    open_chat(desk(model, before_tool=guard({"task": "other"}))).send("hi")
    assert model.requests[1].task == "other"


@pytest.mark.parametrize("outcome", ["hidden", ToolError("no"), KeyError("SECRET")])
@pytest.mark.parametrize("cut_off", [False, True])
def test_after_tool_guards_an_answer_even_in_a_closed_turn(open_chat, guard, outcome, cut_off):
    bob = PAY if cut_off else "b"
    model = ScriptedModel(desk=[[ASK, call("ask_bob", task="y")], "ok"], ann="SECRET", bob=bob)
    chat = open_chat(desk(model, after_tool=guard(outcome)))
    reply = chat.send("hi")
    assert (chat.send("more", if_paused="cancel") if cut_off else reply).text == "ok"
    assert "SECRET" not in repr(model.requests[-1].messages)


def test_each_turn_has_its_own_retries(open_chat):
    model = ScriptedModel("", "a", "", "b", "", ADD, "", "c")
    chat = open_chat(desk(model, retries=1))
    assert [chat.send(text).text for text in "123"] == ["a", "b", "c"]


def test_a_members_unusable_answers_become_its_failure(open_chat):
    model = ScriptedModel(ASK, "", " ", "ok")
    assert open_chat(desk(model, {"retries": 1})).send("hi").text == "ok"
    assert "OutputError" in results(model.requests[-1])[0]


@pytest.mark.parametrize("on", ["top", "member"])
def test_seconds_spent_before_a_pause_still_count_after_it(open_chat, on):
    async def answer(request):
        if request.agent == "desk":
            return results(request)[0] if results(request) else ASK
        await asyncio.sleep(1.0 if results(request) else 0.3)
        return "in time" if results(request) else PAY

    own, model = {"limits": Limits(seconds=1.2)}, FunctionModel(answer)
    chat = open_chat(desk(model, **own) if on == "top" else desk(model, own), context=[])
    assert chat.send("hi").status == "paused"
    reply = chat.resume(Approve(), role="operator")
    assert "seconds=1.2" in (reply.reason if on == "top" else reply.text)


def test_a_members_limit_starts_again_with_each_task(open_chat):
    model = ScriptedModel(ASK, "a", ASK, "b", "ok")
    chat = open_chat(desk(model, {"limits": Limits(model_calls=1), "remember": True}))
    assert (chat.send("hi").text, results(model.requests[-1])) == ("ok", ["a", "b"])
