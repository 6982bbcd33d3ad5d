"""Calls and delegations that touch state run in the reply's order."""

import asyncio
import itertools
import operator
import threading
import time
from typing import Annotated, Final

import pytest
from pydantic import BaseModel
from team_kit import pay, results, sent

from handoffgraph import (
    Agent,
    AIMessage,
    Approve,
    Command,
    EndTurn,
    InvalidInputError,
    InvalidUpdateError,
    Overwrite,
    Supervisor,
    ToolError,
    interrupt,
    tool,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, call


class Bank(Agent):
    class Shared(BaseModel):
        balance: int = 1000

    class Scratch(BaseModel):
        paid: list[int] = []

    @tool(approval=lambda ctx, args: args["cents"] > 500)
    async def pay(self, ctx, cents: int, ask: bool = False):
        ctx.scratch.paid.append(cents)
        balance = ctx.shared.balance
        await asyncio.sleep(0.002)
        if ask:
            interrupt("Sure?")
        return Command(update={"balance": balance - cents})

    @tool
    def look(self, ctx):
        return f"{ctx.shared.balance} {ctx.scratch.paid}"


def test_each_call_sees_the_writes_of_those_before_it_across_a_pause(open_chat):
    calls = [call("pay", cents=1), call("pay", cents=20, ask=True), call("pay", cents=300)]
    model = ScriptedModel([*calls, call("look")], "ok")
    chat = open_chat(Bank(model=model))
    chat.send("Pay")
    chat.resume("Yes")
    assert results(model.requests[-1])[-1] == "679 [1, 20, 300]"


def test_approvals_are_asked_together_and_run_in_order(open_chat):
    model = ScriptedModel([call("pay", cents=600), call("pay", cents=700), call("look")], "ok")
    chat = open_chat(Bank(model=model))
    chat.send("Pay")
    first, second = chat.pending()
    assert chat.resume({second.id: Approve()}, role="operator").status == "paused"
    chat.resume({first.id: Approve()}, role="operator")
    assert results(model.requests[-1])[-1] == "-300 [600, 700]"


def test_a_check_decides_in_its_turn_and_not_before(open_chat):
    @tool(approval=True, check=lambda ctx, args: ctx.shared.balance < 1000)
    def receipt():
        return "Sent."

    model = ScriptedModel([call("pay", cents=600), call("receipt")], "ok")
    chat = open_chat(Bank(model=model, tools=[receipt]))
    chat.send("Pay")
    for _ in range(2):
        chat.resume(Approve(), role="operator")
    assert results(model.requests[-1]) == ["Done.", "Sent."]


def test_no_call_has_its_turn_after_one_has_ended_the_turn():
    @tool
    def stop():
        raise EndTurn("No.")

    model = ScriptedModel([call("stop"), call("pay", cents=1)], call("look"), "ok")
    chat = Bank(model=model, tools=[stop]).chat()
    assert chat.send("Pay").text == "No."
    chat.send("Well?")
    assert results(model.requests[-1])[1:] == ["This was not done: the turn was ended.", "1000 []"]


def test_a_read_only_tool_cannot_change_scratch():
    @tool(read_only=True)
    def peek(ctx):
        ctx.scratch.paid.append(1)

    model = ScriptedModel(call("peek"), call("look"), "ok")
    Bank(model=model, tools=[peek]).chat().send("Look")
    assert results(model.requests[-1]) == ["The call failed with InvalidUpdateError.", "1000 []"]


def test_delegations_that_may_write_take_turns(open_chat):
    def answer(request):
        if request.messages[-1].role == "tool":
            return request.messages[-1].text
        if request.agent == "bank":
            return [call("pay", cents=int(request.task)), call("look")]
        return [call("ask_bank", task=task) for task in ("600", "20", "1")]

    model = FunctionModel(answer)
    chat = open_chat(Supervisor(name="desk", model=model, agents=[Bank]))
    chat.send("Pay")
    chat.resume(Approve(), role="operator")
    assert results(sent(model, "desk")[-1]) == ["400 [600]", "380 [20]", "379 [1]"]


class Required(BaseModel):
    tenant: Final[str]


class Plain:
    tenant: Final[str] = ""


with pytest.warns(DeprecationWarning):

    class Defaulted(BaseModel):
        tenant: Final[str] = ""


@pytest.mark.parametrize("cls", [Required, Plain, Defaulted])
def test_a_final_key_holds_up_no_delegation_and_takes_no_write(cls):
    barrier = asyncio.Barrier(2)

    @tool
    async def meet(ctx):
        await asyncio.wait_for(barrier.wait(), 5)
        return ctx.shared.tenant

    @tool
    def move():
        return Command(update={"tenant": "other"})

    def answer(request):
        if request.messages[-1].role == "tool":
            return request.messages[-1].text
        return call("meet") if request.task else [call("ask_clerk", task=task) for task in "ab"]

    clerk = Agent(name="clerk", Shared=cls, tools=[meet])
    desk = Supervisor(model=FunctionModel(answer), agents=[clerk])
    assert desk.chat(shared={"tenant": "acme"}).send("Go").text == "acme"
    mover = Agent(model=ScriptedModel(call("move")), Shared=cls, tools=[move])
    with pytest.raises(InvalidUpdateError, match="Final"):
        mover.chat(shared={"tenant": "acme"}).send("Go")


def test_first_values_are_compared_with_the_first_and_not_the_latest(saver):
    bank = Bank(model=ScriptedModel(call("pay", cents=1), "ok", "ok"))
    for _ in range(2):
        bank.chat("t", saver, shared={"balance": 50}).send("Pay")
    with pytest.raises(InvalidInputError, match="another value for 'balance'"):
        bank.chat("t", saver, shared={"balance": 49}).send("Pay")


def test_what_a_delegated_member_s_tool_says_is_for_that_member_alone(open_chat):
    @tool
    def note():
        return Command(update={"messages": [AIMessage("PRIVATE")]})

    model = ScriptedModel(call("ask_risk", task="Check."), call("note"), "Fine.", "ok")
    chat = open_chat(
        Supervisor(name="desk", model=model, agents=[Agent(name="risk", tools=[note])])
    )
    chat.send("Hi")
    assert "PRIVATE" in repr(sent(model, "risk")[-1])
    assert "PRIVATE" not in repr((chat.view(), sent(model, "desk")))


def approve_all(chat):
    while requests := chat.pending():
        chat.resume({request.id: Approve() for request in requests}, role="operator")


@pytest.mark.parametrize("together", [False, True])
def test_an_approval_does_not_get_round_a_guardrail_s_limit(open_chat, together):
    class Tally(BaseModel):
        spent: int = 0

    def limit(ctx, name, args):
        if ctx.scratch.spent + args["cents"] > 1000:
            raise ToolError("Over the limit.")
        ctx.scratch.spent += args["cents"]

    calls = [call("pay", cents=900), call("pay", cents=901)]
    model = ScriptedModel(*([calls] if together else calls), "ok")
    agent = Agent(model=model, Scratch=Tally, tools=[pay], before_tool=limit)
    chat = open_chat(agent, context=(paid := []))
    chat.send("Pay")
    approve_all(chat)
    assert paid == [900]


def test_prompts_that_the_calls_before_them_change_are_asked_anew_in_their_turn():
    @tool(approval=True, prompt=lambda ctx, args: f"Pay from {ctx.shared.balance}?")
    def spend(ctx):
        return Command(update={"balance": ctx.shared.balance - 1})

    model = ScriptedModel([*[call("spend")] * 4, call("look")], "ok")
    chat = Bank(model=model, tools=[spend]).chat()
    chat.send("Pay")
    approve_all(chat)
    assert results(model.requests[-1])[-1] == "996 []"


def test_a_call_sees_a_write_that_came_late_while_it_waited_for_approval(saver):
    released = threading.Event()

    @tool(timeout=0.05)
    def wire(ctx):
        released.wait(10)
        return Command(update={"balance": ctx.shared.balance - 100})

    model = ScriptedModel(call("wire"), [call("pay", cents=600), call("look")], "ok")
    chat = Bank(model=model, tools=[wire]).chat("t", saver)
    chat.send("Pay")
    released.set()
    while chat.open_calls():
        time.sleep(0.005)
    approve_all(chat)
    assert results(model.requests[-1])[-1] == "300 [600]"


@pytest.mark.parametrize(("cap", "ran"), [(1000, [1, 900]), (100, [1])])
def test_after_an_approval_a_guardrail_may_refuse_but_not_change_a_call(cap, ran):
    caps, references, paid = [1000], itertools.count(), []

    def guard(ctx, name, args):
        return {"cents": min(args["cents"], caps[0]), "ref": next(references)}

    @tool(approval=True)
    def wire(cents: int, ref: int = -1):
        paid.append(cents)

    model = ScriptedModel([call("wire", cents=1), call("wire", cents=900)], "ok")
    chat = Bank(model=model, tools=[wire], before_tool=guard).chat()
    chat.send("Pay")
    caps[0] = cap
    approve_all(chat)
    assert paid == ran


@pytest.mark.parametrize("closes", [False, True])
def test_a_late_write_keeps_its_place_before_the_call_that_saw_it(saver, closes):
    released, seen = threading.Event(), []

    class Tab:
        owed: Annotated[int, operator.add] = 0

    @tool(timeout=0.05)
    def buy():
        released.wait(10)
        return Command(update={"owed": 500})

    @tool(approval=True)
    def pay_all(ctx):
        seen.append(ctx.shared.owed)
        return Command(update={"owed": Overwrite(0)})

    def instructions(ctx):
        return f"Owed: {ctx.shared.owed}"

    model = ScriptedModel(call("buy"), [call("pay_all"), call("ask")], "ok")
    tools = [buy, pay_all, tool(lambda: interrupt("Receipt?"), name="ask")]
    chat = Agent(model=model, Shared=Tab, tools=tools, instructions=instructions).chat("t", saver)
    chat.send("Buy")
    released.set()
    while chat.open_calls():
        time.sleep(0.005)
    chat.resume(Approve(), role="operator")
    chat.send("No", if_paused="cancel") if closes else chat.resume("Yes")
    assert (seen, model.requests[-1].messages[0].text) == ([500], "Owed: 0")


def test_a_turn_that_ends_between_delegations_keeps_the_answers_so_far():
    def guard(ctx, name, args):
        if args["task"] == "second":
            raise EndTurn("Enough.")

    asks = [call("ask_bank", task=task) for task in ("first", "second")]
    model = ScriptedModel(asks, "Paid.", "ok")
    chat = Supervisor(name="desk", model=model, agents=[Bank], before_tool=guard).chat()
    assert chat.send("Pay").text == "Enough."
    chat.send("Well?")
    assert results(model.requests[-1]) == ["Paid.", "This was not done: the turn was ended."]
