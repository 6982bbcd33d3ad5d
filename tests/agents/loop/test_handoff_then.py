"""`Handoff(then=)`: it runs once for each transfer that is made, and for no other."""

import asyncio
import operator
from typing import Annotated, Final

import pytest
from pydantic import BaseModel
from team_kit import results, sent

from handoffgraph import (
    START,
    Agent,
    Approve,
    Command,
    EndTurn,
    GraphDefinitionError,
    Handoff,
    InMemorySaver,
    InvalidUpdateError,
    Limits,
    MessagesState,
    Reject,
    Staff,
    StateGraph,
    Supervisor,
    ToolError,
    interrupt,
    tool,
)
from handoffgraph.testing import ScriptedModel, call, crash_test

ROUTES = ["model", "tool", "after_delegate", "mixed", "staff"]


class Trip(BaseModel):
    city: str


class Orders(Agent):
    class Shared:
        owner: Final[str] = "ann"


class Base(Supervisor):
    name = "desk"
    agents = (Orders, Agent(name="hotels"))

    class Shared(BaseModel):
        tickets: Annotated[list[str], operator.add] = []
        owner: str = "ann"

    class Scratch(BaseModel):
        opened: int = 0

    def instructions(self, ctx):
        return f"opened {ctx.scratch.opened}"

    @tool(read_only=True)
    def verify(self):
        """Verify."""
        return Command(goto="hotels")


class Routes(Base):
    name = "desk"

    def after_delegate(self, ctx, name, result):
        return Command(goto="hotels")


def open_ticket(ctx, payload):
    ctx.context.append(ctx.idempotency_key)
    ctx.scratch.opened += 1
    return Command(update={"tickets": ["T"]})


def desk(route, then=open_ticket, script=("go", "No."), limits=None, **rules):
    """A desk whose model reaches the handoff by this route at each "go" of its script."""
    go = {
        "model": call("transfer_to_hotels"),
        "tool": call("verify"),
        "after_delegate": call("ask_orders", task="17"),
        "mixed": [call("ask_orders", task="17"), call("transfer_to_hotels")],
        "staff": call("transfer_to_billing"),
    }[route]
    model = ScriptedModel(
        desk=[go if each == "go" else each for each in script],
        orders=["Found."] * 4,
        hotels=["Hello."] * 2,
    )
    handoff = Handoff(Staff("billing") if route == "staff" else "hotels", then=then, **rules)
    cls = Routes if route == "after_delegate" else Base
    return cls(model=model, handoffs=(handoff,), limits=limits)


def was_transferred(reply):
    return reply.agent == "hotels" or reply.status == "staff"


def told(agent):
    return results(sent(agent.model, "desk")[-1])[-1]


def failing(*errors):
    """Return a `then` that raises these errors, one at a time, and then works."""
    left = list(errors)

    def then(ctx, payload):
        command = open_ticket(ctx, payload)
        if left:
            raise left.pop(0)
        return command

    return then


async def open_ticket_later(ctx, payload):
    await asyncio.sleep(0)
    return open_ticket(ctx, payload)


@pytest.mark.parametrize("then", [open_ticket, open_ticket_later])
@pytest.mark.parametrize("route", ROUTES)
def test_it_runs_once_and_writes_shared(open_chat, route, then):
    keys = []
    chat = open_chat(desk(route, then), context=keys)
    assert was_transferred(chat.send("one"))
    assert was_transferred(chat.send("two"))
    assert ([len(key) for key in keys], chat.shared().tickets) == ([32], ["T"])


def test_it_gets_the_payload_and_runs_again_for_the_next_transfer(open_chat):
    seen = []

    def note(ctx, trip):
        seen.append((ctx.agent, trip, ctx.idempotency_key))
        ctx.scratch.opened += 1

    there = call("transfer_to_hotels", city="Oslo")
    back = call("transfer_to_desk")
    model = ScriptedModel(there, back, there, "Hi", back, there, back, "Bye")
    chat = open_chat(Base(model=model, handoffs=(Handoff("hotels", payload=Trip, then=note),)))
    chat.send("one")
    chat.send("two")
    assert [each[:2] for each in seen] == [("desk", Trip(city="Oslo"))] * 3
    assert len({each[2] for each in seen}) == 3
    assert model.requests[-1].messages[0].text == "opened 3"


@pytest.mark.parametrize("route", ROUTES[:3])
@pytest.mark.parametrize(
    "rules",
    [{"when": lambda ctx, payload: False}, {"enabled": False}, {"limits": Limits(handoffs=0)}],
)
def test_it_does_not_run_for_a_transfer_that_is_refused(route, rules):
    keys = []
    assert desk(route, **rules).chat(context=keys).send("hi").path == ("desk",)
    assert keys == []


@pytest.mark.parametrize("route", ROUTES)
def test_a_tool_error_refuses_the_transfer_and_uses_up_no_limit(open_chat, route):
    limits = Limits(handoffs=1, tool_calls=2 if route == "tool" else 0)
    agent = desk(route, failing(ToolError("The desk is shut.")), ["go", "go"], limits)
    chat = open_chat(agent, context=[])
    assert was_transferred(chat.send("hi"))
    assert "was not made. The desk is shut." in told(agent)
    handoffs = [event for event in chat.events() if event.type == "handoff"]
    assert (len(handoffs), chat.open_calls()) == (route != "staff", [])


@pytest.mark.parametrize("route", ROUTES)
def test_after_another_error_a_repeat_needs_an_operator_and_has_the_same_key(open_chat, route):
    keys = []
    agent = desk(route, failing(KeyError("secret")), ["go", "No.", "go"])
    chat = open_chat(agent, context=keys)
    assert not was_transferred(chat.send("one"))
    assert "was not made. The call failed with KeyError." in told(agent)
    [left_open] = chat.open_calls()
    assert left_open.tool.startswith("transfer_to_")
    assert (chat.send("two").status, len(keys)) == ("paused", 1)
    assert was_transferred(chat.resume(Approve(), role="operator"))
    assert (keys, chat.open_calls(), chat.shared().tickets) == ([left_open.id] * 2, [], ["T"])


@pytest.mark.parametrize("answer", [Reject(), Approve({"payload": {"city": "Rome"}})])
def test_a_repeat_that_is_rejected_or_edited_makes_no_transfer(answer):
    keys = []
    chat = desk("model", failing(OSError()), ["go", "go", "No."]).chat(context=keys)
    reply = chat.send("hi")
    while reply.status == "paused":
        reply = chat.resume(answer, role="operator")
    assert (reply.path, len(keys)) == (("desk",), 1)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("took_effect", [True, False])
def test_once_it_is_settled_it_runs_again_only_if_it_took_no_effect(open_chat, route, took_effect):
    keys = []
    chat = open_chat(desk(route, failing(TimeoutError()), ["go", "No.", "go"]), context=keys)
    chat.send("one")
    chat.settle(keys[0], took_effect=took_effect, actor="sam")
    assert was_transferred(chat.send("two"))
    assert len(keys) == (1 if took_effect else 2)


@pytest.mark.parametrize(
    ("rules", "notes"),
    [
        ({}, []),
        ({"receipt": "Noted."}, ["Noted."]),
        ({"read_only": True}, []),
    ],
)
def test_the_customer_is_told_of_it_only_in_its_own_words(rules, notes):
    chat = desk("model", lambda ctx, payload: "secret", **rules).chat()
    chat.send("hi")
    assert [note.text for note in chat.view().notes] == notes


def test_one_that_was_in_doubt_is_reported_when_it_is_settled():
    keys = []
    chat = desk("model", failing(TimeoutError())).chat(context=keys)
    chat.send("one")
    assert [note.status for note in chat.view().notes] == ["checking"]
    chat.settle(keys[0], took_effect=True, actor="sam")
    assert [note.status for note in chat.view().notes] == ["done"]


@pytest.mark.parametrize("between", ["transfers", "refusals"])
def test_one_that_awaits_its_transfer_is_not_run_again_however_many_came_since(reopen, between):
    keys = {}

    def book(ctx, trip):
        keys.setdefault(trip.city, []).append(ctx.idempotency_key)
        if trip.city == "Oslo" and len(keys["Oslo"]) == 1:
            raise TimeoutError
        if trip.city != "Oslo" and between == "refusals":
            raise ToolError("Full.")

    def go(city):
        script = {"hotels": [call("transfer_to_desk")]}
        model = ScriptedModel(desk=[call("transfer_to_hotels", city=city), "Done."], **script)
        agent = Base(model=model, handoffs=(Handoff("hotels", payload=Trip, then=book),))
        chat = agent.chat("t", reopen())
        return chat, chat.send(city).path

    chat, _ = go("Oslo")
    chat.settle(keys["Oslo"][0], took_effect=True, actor="sam")
    for number in range(12):
        go(f"Town {number}")
    assert (go("Oslo")[1], len(keys["Oslo"])) == (("desk", "hotels", "desk"), 1)
    assert (go("Oslo")[1], len(set(keys["Oslo"]))) == (("desk", "hotels", "desk"), 2)


def test_end_turn_ends_the_turn_with_no_transfer():
    keys = []
    chat = desk("model", failing(EndTurn("Closed.")), ["go", "go"]).chat(context=keys)
    reply = chat.send("one")
    assert (reply.text, reply.path) == ("Closed.", ("desk",))
    assert (chat.send("two").agent, len(keys)) == ("hotels", 2)


@pytest.mark.parametrize("route", ROUTES)
def test_it_may_ask_a_question_and_stays_allowed_meanwhile(open_chat, route):
    allowed = [True]

    def then(ctx, payload):
        allowed.clear()
        return Command(update={"tickets": [interrupt("Which queue?")]})

    chat = open_chat(desk(route, then, when=lambda ctx, payload: allowed))
    assert chat.send("hi").status == "paused"
    assert was_transferred(chat.resume("urgent", role="operator"))
    assert chat.shared().tickets == ["urgent"]


def test_it_does_not_go_on_if_its_handoff_is_disabled_while_it_waits():
    enabled = [True]
    went_on = []

    def then(ctx, payload):
        went_on.append(interrupt("Which queue?"))

    chat = desk("model", then, enabled=lambda ctx: bool(enabled)).chat()
    chat.send("hi")
    enabled.clear()
    assert (chat.resume("urgent", role="operator").path, went_on) == (("desk",), [])


@pytest.mark.parametrize("route", ROUTES)
def test_after_a_cancel_its_writes_stand_and_the_transfer_does_not_repeat_it(route):
    async def main():
        began = asyncio.Event()
        go_on = asyncio.Event()

        async def then(ctx, payload):
            began.set()
            await go_on.wait()
            return open_ticket(ctx, payload)

        keys = []
        agent = desk(route, then, ["go", "go"])
        chat = agent.chat("t", InMemorySaver(), context=keys)
        turn = asyncio.create_task(chat.asend("one"))
        await asyncio.wait_for(began.wait(), 30)
        turn.cancel()
        await asyncio.sleep(0)
        go_on.set()
        await asyncio.wait([turn])
        await chat.acancel()
        assert (await chat.ashared()).tickets == ["T"]
        assert was_transferred(await chat.asend("two"))
        assert (len(keys), (await chat.ashared()).tickets) == (1, ["T"])
        assert sent(agent.model, "desk")[-1].messages[0].text == "opened 1"

    asyncio.run(main())


@pytest.mark.parametrize("route", ROUTES)
def test_no_crash_runs_it_twice_or_parts_it_from_its_transfer(route):
    runs = crash_test(lambda: desk(route, script=["go", "go", "No."]), "hi", context=list)
    for run in runs:
        made = was_transferred(run.replies[0])
        assert len(run.context) in ([1] if made else [0, 1])
        assert run.chat.shared().tickets == ["T"] * made
        assert len(run.chat.open_calls()) == (not made)
    assert {was_transferred(run.replies[0]) for run in runs} == {True, False}
    assert runs[-1].lost_reply.startswith("transfer_to_")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("option", ["idempotent", "read_only"])
def test_one_that_is_safe_to_repeat_survives_every_crash(route, option):
    def then(ctx, payload):
        ctx.context.add(ctx.idempotency_key)
        return Command(update={"tickets": ["T"]})

    def agent():
        return desk(route, then, ["go", "go"], **{option: True})

    for run in crash_test(agent, "hi", context=set):
        assert was_transferred(run.replies[0])
        assert (len(run.context), run.chat.shared().tickets) == (1, ["T"])


def test_members_whose_then_may_write_shared_take_turns():
    class Counts(Agent):
        class Shared:
            count: int = 0

    def count(ctx, payload):
        return Command(update={"count": ctx.shared.count + 1})

    ann = Counts(name="ann", handoffs=(Handoff("bob", then=count),))
    model = ScriptedModel(
        supervisor=[[call("ask_ann", task="1"), call("ask_ann", task="2")], "Done."],
        ann=[call("transfer_to_bob")] * 2,
        bob=["Yes."] * 2,
    )
    chat = Supervisor(model=model, agents=(ann, Agent(name="bob"))).chat()
    chat.send("hi")
    assert chat.shared().count == 2


@pytest.mark.parametrize("step", [call("transfer_to_human"), call("leave")])
def test_it_runs_for_a_handoff_to_a_node_of_the_graph_around(run, step):
    @tool
    def leave():
        """Leave."""
        return Command(graph=Command.PARENT, goto="human")

    seen = []
    handoff = Handoff("human", then=lambda ctx, payload: seen.append("then"))
    agent = Agent(model=ScriptedModel(step), tools=(leave,), handoffs=(handoff,))
    builder = StateGraph(MessagesState).add_node("bot", agent.compile(), destinations=["human"])
    builder.add_node("human", lambda state: seen.append("human"))
    run(builder.add_edge(START, "bot").compile(), {"messages": [("user", "hi")]})
    assert seen == ["then", "human"]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (Command(update={"ticket": "T"}), r"wrote \['ticket'\]. Declare"),
        (Command(update={"owner": "bob"}), "Final"),
        (Command(update={"tickets": [7]}), "does not fit"),
        (Command(goto="orders"), "cannot go elsewhere"),
        ({"tickets": ["T"]}, r"return Command\(update"),
        ((each for each in "T"), "yield"),
    ],
)
def test_a_write_that_cannot_be_made_fails_the_turn_and_leaves_the_call_open(result, message):
    chat = desk("model", lambda ctx, payload: result).chat()
    with pytest.raises(InvalidUpdateError, match=message):
        chat.send("hi")
    assert (len(chat.open_calls()), chat.resume().path) == (1, ("desk",))


@pytest.mark.parametrize(
    "rules",
    [
        {"then": "log"},
        {"then": lambda ctx: None},
        {"then": Base.verify},
        {"read_only": True},
        {"then": open_ticket, "receipt": 7},
        {"then": open_ticket, "receipt": "Done.", "read_only": True},
    ],
)
def test_a_then_that_cannot_run_is_refused(rules):
    with pytest.raises(GraphDefinitionError, match="then"):
        Agent(handoffs=(Handoff("hotels", **rules),))
