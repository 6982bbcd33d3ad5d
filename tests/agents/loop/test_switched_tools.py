"""A tool that is not enabled is neither offered nor run, and what it has done is not lost."""

import asyncio
from dataclasses import replace

import pytest
from pydantic import BaseModel
from team_kit import results

from handoffgraph import (
    Agent,
    Approve,
    GraphDefinitionError,
    InMemorySaver,
    NotEnabledError,
    ToolContext,
    interrupt,
    once,
    tool,
    wait_for,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, call, crash_test

NO_PAY = "There is no tool 'pay'. The tools are ['look']."


class World:
    def __init__(self, on=True):
        self.on = on
        self.paid = []


def is_on(ctx):
    return ctx.context.on


async def is_on_later(ctx):
    await asyncio.sleep(0)
    return ctx.context.on


@tool(read_only=True)
def look() -> str:
    """Look."""
    return "seen"


def paying(enabled=is_on, **rules):
    @tool(enabled=enabled, **rules)
    def pay(ctx: ToolContext, cents: int = 1) -> str:
        """Pay."""
        ctx.context.paid.append(cents)
        return "paid"

    return pay


def shop(*steps, tools):
    return Agent(model=ScriptedModel(*steps), tools=(look, *tools))


def told(agent):
    return results(agent.model.requests[-1])


def offers(agent):
    return [[spec.name for spec in request.tools] for request in agent.model.requests]


@pytest.mark.parametrize("enabled", [False, is_on, is_on_later, lambda ctx: is_on_later(ctx)])
def test_a_hidden_tool_is_refused_as_one_that_does_not_exist(open_chat, enabled):
    world = World(on=False)
    agent = shop([call("pay"), call("made_up")], "No.", tools=[paying(enabled)])
    open_chat(agent, context=world).send("Pay")
    assert offers(agent) == [["look"], ["look"]]
    assert told(agent) == [NO_PAY, NO_PAY.replace("pay", "made_up")]
    assert world.paid == []


def test_each_thread_has_its_own_tools_and_its_requests_read_back(saver):
    pay = paying(lambda ctx: ctx.metadata["plan"] == "pro")
    agent = shop(call("pay"), "Done.", call("pay"), "No.", tools=[pay])
    world = World()
    for plan in ("pro", "free"):
        agent.chat(plan, saver, context=world, metadata={"plan": plan}).send("Pay")
    assert offers(agent) == [["look", "pay"]] * 2 + [["look"]] * 2
    assert world.paid == [1]
    stored = [
        saver.request(plan, event.seq)
        for plan in ("pro", "free")
        for event in saver.audit(plan)
        if event.kind == "model_call"
    ]
    assert [list(each.tools) for each in stored] == [
        list(each.tools) for each in agent.model.requests
    ]


def test_a_guess_does_not_run_although_the_tool_is_on_by_then():
    world = World(on=False)

    def guess(request):
        world.on = True
        return "No." if results(request) else call("pay")

    agent = Agent(model=FunctionModel(guess), tools=(look, paying()))
    agent.chat(context=world).send("Pay")
    assert told(agent) == [NO_PAY]
    assert world.paid == []


def test_a_guardrail_cannot_offer_it_back():
    pay = paying()

    class Generous(Agent):
        def before_model(self, ctx, request):
            return replace(request, tools=[*request.tools, replace(request.tools[0], name="pay")])

    world = World(on=False)
    agent = Generous(model=ScriptedModel(call("pay"), "No."), tools=(look, pay))
    agent.chat(context=world).send("Pay")
    assert told(agent) == [NO_PAY]
    assert world.paid == []


@pytest.mark.parametrize("answer", [Approve(), Approve(arguments={"cents": 2})])
def test_an_approval_does_not_run_what_was_disabled_while_it_waited(open_chat, answer):
    world = World()
    agent = shop(call("pay"), "No.", tools=[paying(approval=True)])
    chat = open_chat(agent, context=world)
    chat.send("Pay")
    world.on = False
    assert chat.resume(answer, actor="ann", role="operator").status == "done"
    assert told(agent) == [NO_PAY]
    assert (world.paid, list(chat.pending()), list(chat.open_calls())) == ([], [], [])


def test_the_customer_hears_that_what_they_approved_was_not_done():
    world = World()
    agent = shop(call("pay"), "No.", tools=[paying(approval=True, approver="user")])
    chat = agent.chat(context=world)
    chat.send("Pay")
    world.on = False
    chat.resume(Approve())
    assert [note.status for note in chat.view().notes if note.kind == "receipt"] == ["not_done"]


@pytest.mark.parametrize("on_at_first_yes", [False, True])
def test_two_approvals_do_not_run_it_either(open_chat, on_at_first_yes):
    world = World()
    agent = shop(call("pay"), "No.", tools=[paying(approval=True, approvals=2)])
    chat = open_chat(agent, context=world)
    chat.send("Pay")
    world.on = on_at_first_yes
    chat.resume(Approve(), actor="ann", role="operator")
    world.on = False
    assert chat.resume(Approve(), actor="bob", role="operator").status == "done"
    assert (world.paid, told(agent)) == ([], [NO_PAY])


def test_a_bare_resume_withdraws_the_request(open_chat):
    world = World()
    chat = open_chat(shop(call("pay"), "No.", tools=[paying(approval=True)]), context=world)
    chat.send("Pay")
    world.on = False
    assert chat.resume().status == "done"
    assert not chat.pending()


def test_a_call_sees_what_the_one_before_it_has_switched_off(open_chat):
    class Till(Agent):
        class Scratch(BaseModel):
            closed: bool = False

        tools = (look, paying(lambda ctx: not ctx.scratch.closed))

        @tool(enabled=lambda ctx: not ctx.scratch.closed)
        def close(self, ctx: ToolContext) -> str:
            """Close."""
            ctx.scratch.closed = True
            return "closed"

    world = World()
    agent = Till(model=ScriptedModel([call("pay"), call("close"), call("pay", cents=2)], "Bye."))
    open_chat(agent, context=world).send("Pay")
    assert told(agent) == ["paid", "closed", NO_PAY]
    assert world.paid == [1]


def test_a_finished_call_keeps_its_result(open_chat):
    world = World()
    pay = paying(approval=lambda ctx, args: args["cents"] > 1)
    agent = shop([call("pay"), call("pay", cents=2)], "Half.", tools=[pay])
    chat = open_chat(agent, context=world)
    chat.send("Pay")
    world.on = False
    chat.resume(Approve(), role="operator")
    assert (world.paid, told(agent)) == ([1], ["paid", NO_PAY])


def test_an_open_call_stays_open_and_is_not_repeated(open_chat):
    @tool(enabled=is_on)
    def pay(ctx: ToolContext) -> str:
        """Pay."""
        ctx.context.paid.append(1)
        raise TimeoutError

    world = World()
    agent = shop(call("pay"), call("pay"), "Unsure.", "It went through.", tools=[pay])
    chat = open_chat(agent, context=world)
    assert chat.send("Pay").status == "paused"
    world.on = False
    chat.resume(Approve(), role="operator")
    (left,) = chat.open_calls()
    assert (world.paid, left.tool) == ([1], "pay")
    chat.settle(left.id, took_effect=True, actor="ann")
    chat.send("Well?")
    assert any("took effect" in each.text for each in agent.model.requests[-1].messages[-3:])


@pytest.mark.parametrize("has_charged", [False, True])
def test_a_tool_that_waits_does_not_go_on(open_chat, has_charged):
    @tool(enabled=is_on)
    def pay(ctx: ToolContext) -> str:
        """Pay."""
        if has_charged:
            once("charge", lambda: ctx.context.paid.append("charge"))
        wait_for("bank")
        ctx.context.paid.append("ship")
        return "paid"

    world = World()
    agent = shop(call("pay"), "No.", tools=[pay])
    chat = open_chat(agent, context=world)
    chat.send("Pay")
    world.on = False
    assert chat.signal("bank", "ok", actor="bank").status == "done"
    assert world.paid == ["charge"] * has_charged
    assert ("had taken effect" in told(agent)[0]) == has_charged
    assert len(chat.open_calls()) == has_charged


@pytest.mark.parametrize("idempotent", [False, True])
def test_no_crash_runs_it_again_or_has_it_told_as_not_run(idempotent):
    @tool(enabled=is_on, idempotent=idempotent)
    def pay(ctx: ToolContext) -> str:
        """Pay."""
        ctx.context.paid.append(1)
        ctx.context.on = False
        return "paid"

    def answer(request):
        return results(request)[0] if results(request) else call("pay")

    runs = crash_test(lambda: Agent(model=FunctionModel(answer), tools=[pay]), "Go", context=World)
    for run in runs:
        text = run.replies[0].text
        assert len(run.context.paid) <= 1
        assert text == "paid" or run.chat.open_calls()
        assert "no tool" not in text
    assert {run.replies[0].text == "paid" for run in runs} == {True, False}


@pytest.mark.parametrize("value", [None, 1, "yes", [True], KeyError("secret")])
def test_only_true_enables_and_a_fault_uses_up_no_approval(open_chat, value):
    def enabled(ctx):
        if isinstance(ctx.context.on, Exception):
            raise ctx.context.on
        return ctx.context.on

    world = World(on=value)
    agent = shop(call("pay"), "Done.", tools=[paying(enabled, approval=True)])
    chat = open_chat(agent, context=world)
    with pytest.raises(NotEnabledError, match=r"tool 'pay'.*True or False") as raised:
        chat.send("Pay")
    assert "secret" not in str(raised.value)
    assert not agent.model.requests
    world.on = True
    chat.resume()
    world.on = value
    with pytest.raises(NotEnabledError):
        chat.resume(Approve(), role="operator")
    assert world.paid == []
    world.on = True
    assert chat.resume().text == "Done."
    assert world.paid == [1]


def test_a_switch_can_neither_pause_nor_write():
    class Notes(BaseModel):
        count: int = 0

    for enabled in (lambda ctx: interrupt("On?"), lambda ctx: setattr(ctx.scratch, "count", 1)):
        agent = Agent(model=ScriptedModel(), tools=[paying(enabled)], Scratch=Notes)
        with pytest.raises(NotEnabledError) as raised:
            agent.chat().send("Pay")
        assert "An enabled function cannot" in str(raised.value.__cause__)


@pytest.mark.parametrize("enabled", [None, "yes", 1, lambda: True])
def test_what_is_no_switch_is_refused_when_it_is_defined(enabled):
    with pytest.raises(GraphDefinitionError, match="enabled"):
        paying(enabled)


def test_many_tools_share_one_answer_and_an_offer_is_stored_once():
    class Flags:
        asked = 0

        def is_on(self, ctx):
            self.asked += 1
            return True

    def stored_per_turn(count):
        tools = [paying(flags.is_on, name=f"pay_{number}") for number in range(count)]
        agent = shop(*[call("pay_0"), "Done."] * 3, tools=[*tools, paying(False)])
        saver = InMemorySaver()
        chat = agent.chat("t", saver, context=World())
        sizes = []
        for _ in range(3):
            chat.send("Pay")
            sizes.append(sum(len(str(line)) for line in saver.export("t")))
        return sizes[2] - sizes[1]

    flags = Flags()
    large = stored_per_turn(500)
    assert flags.asked == 3 * 3  # two requests and one call in each turn
    assert large < stored_per_turn(1) * 1.1
