"""`reply.calls` lists a turn's tool calls, and how each had ended."""

import asyncio
from dataclasses import replace

import pytest

from handoffgraph import (
    START,
    Agent,
    Approve,
    EndTurn,
    Limits,
    MessagesState,
    Reject,
    SqliteSaver,
    StateGraph,
    Supervisor,
    ToolCall,
    ToolContext,
    ToolError,
    ToolNode,
    UnknownOutcomeError,
    interrupt,
    tool,
)
from handoffgraph.testing import ScriptedModel, call, crash_test

ERRORS = {"declined": ToolError("No funds."), "failed": KeyError(), "unknown": TimeoutError()}


@tool
def pay(how: str = "done") -> str:
    """Pay."""
    if how in ERRORS:
        raise ERRORS[how]
    return "paid"


@tool(read_only=True)
def look(order: str) -> dict:
    """Look an order up."""
    return {"order": order}


@tool(approval=True, approver="user", check=lambda ctx, args: args["cents"] < 100)
def refund(cents: int) -> str:
    """Refund."""
    return "refunded"


@tool(check=lambda ctx, args: True)
def notify() -> str:
    """Write to the customer."""
    return "sent"


def desk(*steps, **settings):
    return Agent(model=ScriptedModel(*steps), tools=[pay, look, refund, notify], **settings)


def ends(reply):
    return [(each.tool, each.status) for each in reply.calls]


@pytest.mark.parametrize("how", ["done", *ERRORS])
def test_a_call_that_began_has_one_of_four_ends(how):
    agent = desk(ToolCall("c1", "pay", f'{{"how": "{how}"}}'), "Done.")
    [paid] = agent.chat().send("Pay.").calls
    assert (paid.id, paid.tool, paid.agent, paid.status) == ("c1", "pay", "agent", how)
    assert paid.arguments == {"how": how}
    assert paid.result == agent.model.requests[-1].messages[-1].text


def test_the_status_does_not_come_from_the_results_words():
    @tool
    def echo(text: str) -> str:
        """Say it again."""
        return text

    model = ScriptedModel(call("echo", text="The call failed with KeyError."), "Done.")
    assert ends(Agent(model=model, tools=[echo]).chat().send("Go.")) == [("echo", "done")]


def test_calls_that_never_began_are_refused():
    calls = [call("refund", cents=500), call("wire"), ToolCall("c", "look", "{oh"), call("look")]
    reply = desk(calls, "Sorry.").chat().send("Go.")
    assert ends(reply) == [(name, "refused") for name in ("refund", "wire", "look", "look")]
    assert [each.arguments for each in reply.calls] == [{"cents": 500}, {}, {}, {}]


@pytest.mark.parametrize(("answer", "end"), [(Approve(), "done"), (Reject(), "rejected")])
def test_a_turn_keeps_its_calls_across_a_pause_and_a_restart(tmp_path, answer, end):
    steps = [call("look", order="17"), [call("refund", cents=5), call("notify"), call("pay")]]
    with SqliteSaver(tmp_path / "chats.db") as saver:
        chat = desk(call("pay"), "Paid.", *steps).chat("t", saver)
        chat.send("Pay.")
        paused = chat.send("Refund.", message_id="m")
    with SqliteSaver(tmp_path / "chats.db") as saver:
        chat = desk("Done.", call("pay"), "Paid.").chat("t", saver)
        done = asyncio.run(chat.aresume(answer))
        chat.send("Pay again.")
        again = chat.send("Refund.", message_id="m")
    assert ends(paused) == [
        ("look", "done"),
        ("refund", "waiting"),
        ("notify", "waiting"),
        ("pay", "done"),
    ]
    assert paused.calls[1].result is None
    assert ends(done) == [("look", "done"), ("refund", end), ("notify", "done"), ("pay", "done")]
    assert again.calls == done.calls


def test_a_reply_says_how_things_stood_then():
    @tool
    def confirm() -> str:
        """Ask."""
        return interrupt("Sure?")

    chat = Agent(model=ScriptedModel(call("confirm"), "Done."), tools=[confirm]).chat()
    paused = chat.send("Go.")
    assert ends(chat.resume("yes")) == [("confirm", "done")]
    assert ends(paused) == [("confirm", "waiting")]


def test_members_calls_are_there_and_delegations_and_transfers_are_not():
    clerk = Agent(name="clerk", description="Looks.", tools=[look])
    payer = Agent(name="payer", description="Pays.", tools=[refund])
    model = ScriptedModel(
        supervisor=[
            [call("pay"), call("ask_clerk", task="Look.")],
            call("transfer_to_payer", reason="A refund."),
        ],
        clerk=[call("look", order="17"), "Found."],
        payer=[call("refund", cents=5)],
    )
    team = Supervisor(model=model, agents=[clerk, payer], handoffs=["payer"], tools=[pay])
    assert [(each.agent, each.tool, each.status) for each in team.chat().send("Go.").calls] == [
        ("supervisor", "pay", "done"),
        ("clerk", "look", "done"),
        ("payer", "refund", "waiting"),
    ]


def test_calls_that_a_limit_or_the_end_of_the_turn_stopped_are_refused():
    looks = [call("look", order="1"), call("look", order="2"), "Done."]
    reply = desk(*looks, limits=Limits(tool_calls=1)).chat().send("Go.")
    assert ends(reply) == [("look", "done"), ("look", "refused")]

    def before_tool(ctx, name, args):
        if name == "pay":
            raise EndTurn("No.")

    reply = desk([call("refund", cents=5), call("pay")], before_tool=before_tool).chat().send("Go.")
    assert ends(reply) == [("refund", "refused"), ("pay", "refused")]


def test_the_calls_are_those_that_after_model_left():
    def after_model(ctx, message):
        return replace(message, tool_calls=(ToolCall("c", "refund", '{"cents": 5}'),))

    reply = desk(call("pay"), after_model=after_model).chat().send("Go.")
    assert [(each.tool, each.arguments, each.status) for each in reply.calls] == [
        ("refund", {"cents": 5}, "waiting")
    ]


def test_calls_under_a_tool_node_inside_a_tool_are_there():
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([pay])).add_edge(START, "tools")

    @tool
    def batch(ctx: ToolContext) -> str:
        """Pay through a graph."""
        asking = {"role": "assistant", "tool_calls": [{"id": "1", "name": "pay", "args": {}}]}
        graph.compile().invoke({"messages": [asking]})
        raise UnknownOutcomeError

    reply = Agent(model=ScriptedModel(call("batch"), "Hm."), tools=[batch]).chat().send("Go.")
    assert ends(reply) == [("batch", "unknown"), ("pay", "done")]
    assert reply.calls[1].agent is None


def test_after_a_crash_a_call_is_listed_once():
    runs = crash_test(lambda: desk(call("pay"), "Done."), "Pay.")
    seen = {tuple(ends(run.replies[-1])) for run in runs}
    assert seen == {(("pay", "done"),), (("pay", "unknown"),)}
