"""A yes counts for what was asked, and only what was offered runs."""

import itertools
from dataclasses import replace

import pytest
from team_kit import pay, results

from handoffgraph import (
    Agent,
    Approve,
    EndTurn,
    GraphDefinitionError,
    Limits,
    Supervisor,
    once,
    tool,
)
from handoffgraph.testing import ScriptedModel, call


@pytest.mark.parametrize("said", [None, 0, ""])
def test_only_false_skips_an_approval(said):
    lax = tool(lambda: "Paid.", name="pay", approval=lambda ctx, args: said)
    assert Agent(model=ScriptedModel(call("pay")), tools=[lax]).chat().send("Go").status == "paused"


def buying(prices, bought):
    @tool(approval=True, approver="user", prompt=lambda ctx, args: f"Charge {next(prices)}?")
    def buy():
        bought.append(1)

    return Agent(model=ScriptedModel(call("buy"), "ok"), tools=[buy])


def test_a_prompt_that_has_changed_is_asked_anew(open_chat):
    chat = open_chat(buying(iter([9, 900, 900]), bought := []))
    chat.send("Buy")
    chat.resume(Approve())
    assert ([request.prompt for request in chat.pending()], bought) == (["Charge 900?"], [])
    assert (chat.resume(Approve()).status, bought) == ("done", [1])


def test_a_prompt_that_always_changes_raises():
    chat = buying(itertools.count(), bought := []).chat()
    chat.send("Buy")
    chat.resume(Approve())
    with pytest.raises(GraphDefinitionError, match="once"):
        chat.resume(Approve())
    assert bought == []


def test_what_a_guardrail_hid_stays_hidden_after_a_pause(open_chat):
    def hide(ctx, request):
        return replace(request, tools=[each for each in request.tools if each.name == "pay"])

    @tool
    def wire(ctx):
        ctx.context.append("wire")

    hidden = [call("wire"), call("transfer_to_ann"), call("ask_bob", task="Go."), call("invented")]
    model = ScriptedModel([call("pay", cents=9), *hidden], "ok")
    members = [Agent(name="ann"), Agent(name="bob")]
    desk = Supervisor(
        name="desk",
        model=model,
        tools=[pay, wire],
        agents=members,
        handoffs=["ann"],
        before_model=hide,
    )
    chat = open_chat(desk, context=(ran := []))
    chat.send("Pay")
    assert (chat.resume(Approve(), role="operator").agent, ran) == ("desk", [9])
    _, *refusals = results(model.requests[-1])
    assert [each.endswith("The tools are ['pay'].") for each in refusals] == [True] * 4


@pytest.mark.parametrize(("name", "known"), [("fraud", True), ("fruad", False)])
def test_outputs_of_a_name_that_no_agent_has_is_refused(name, known):
    guarded = tool(lambda: "Paid.", name="pay", check=lambda ctx, args: not ctx.outputs(name))
    model = ScriptedModel(call("pay"), "ok")
    chat = Supervisor(model=model, tools=[guarded], agents=[Agent(name="fraud")]).chat()
    if known:
        assert chat.send("Pay").status == "done"
    else:
        with pytest.raises(GraphDefinitionError, match=r"'fruad'.*'fraud'"):
            chat.send("Pay")


@pytest.mark.parametrize("closer", ["end", "limit"])
def test_a_request_that_is_closed_in_its_own_turn_is_never_shown(closer):
    @tool
    def stop():
        raise EndTurn("Bye.")

    if closer == "end":
        agent = Agent(model=ScriptedModel([call("pay", cents=9), call("stop")]), tools=[pay, stop])
    else:
        model = ScriptedModel([call("pay", cents=9), call("stop")])
        agent = Agent(model=model, tools=[pay, stop], limits=Limits(tool_calls=0))
    chat = agent.chat(context=[])
    assert [event.type for event in chat.stream("Pay") if event.type == "paused"] == []
    assert ([event for event in chat.events() if event.type == "paused"], chat.pending()) == (
        [],
        [],
    )


def test_a_listener_that_is_past_a_pause_still_hears_of_it():
    @tool
    def work(ctx):
        ctx.progress("Working")

    model = ScriptedModel([call("pay", cents=9), call("work")])
    chat = Agent(model=model, tools=[pay, work]).chat(context=[])
    chat.send("Pay")
    events = chat.events()
    assert [event.type for event in events] == ["progress", "paused", "done"]
    for place, event in enumerate(events[:1] + events[2:]):
        assert chat.events(after=event.seq) == events[1 + 2 * place :]


def test_a_tool_gets_the_once_that_its_approved_prompt_showed(open_chat):
    prices, paid = iter([900, 90_000]), []

    def quote():
        return once("price", next, prices)

    @tool(approval=True, approver="user", prompt=lambda ctx, args: f"Charge {quote()}?")
    def buy():
        paid.append(quote())

    chat = open_chat(Agent(model=ScriptedModel(call("buy"), "ok"), tools=[buy]))
    chat.send("Buy")
    assert (chat.resume(Approve()).status, paid) == ("done", [900])


def test_an_amount_that_the_user_edited_away_is_no_repeat_of_what_ran(open_chat):
    keys = []

    @tool(approval=True, approver="user")
    def buy(ctx, cents: int):
        keys.append(ctx.idempotency_key)
        if len(keys) == 1:
            raise KeyError

    chat = open_chat(Agent(model=ScriptedModel(*[call("buy", cents=900)] * 2, "ok"), tools=[buy]))
    chat.send("Buy")
    chat.resume(Approve({"cents": 9}))
    chat.resume(Approve(), role="operator")
    assert ([request.approver for request in chat.pending()], len(keys)) == (["user"], 1)
    chat.resume(Approve())
    assert (len(set(keys)), [each.id for each in chat.open_calls()]) == (2, keys[:1])


def test_a_rule_and_its_tool_may_each_have_a_once_of_one_name():
    log = []

    @tool(approval=lambda ctx, args: once("audit", log.append, "asked") is None)
    def buy():
        once("audit", log.append, "bought")

    chat = Agent(model=ScriptedModel(call("buy"), "ok"), tools=[buy]).chat()
    chat.send("Buy")
    chat.resume(Approve(), role="operator")
    assert log == ["asked", "bought"]
