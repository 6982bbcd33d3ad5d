"""`ctx.metadata` is the thread's, and `chat.shared()` is what `ctx.shared` gives."""

import asyncio
import operator
from decimal import Decimal
from typing import Annotated, Final

import pytest
from pydantic import BaseModel

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    Approve,
    Command,
    InMemorySaver,
    InvalidUpdateError,
    MessagesState,
    SqliteSaver,
    StateGraph,
    Supervisor,
    ToolCall,
    ToolContext,
    ToolNode,
    tool,
)
from handoffgraph.testing import ScriptedModel, call, tool_context


@tool(read_only=True)
def plan(ctx: ToolContext) -> str:
    """Name the tenant's plan."""
    return ctx.metadata["plan"]


def plan_seen(saver, **options):
    model = ScriptedModel(call("plan"), "Done.")
    agent = Agent(model=model, tools=[plan], instructions=lambda ctx: ctx.metadata["plan"])
    agent.chat("t", saver, **options).send("Which plan?")
    messages = model.requests[-1].messages
    return messages[0].text, messages[-1].text


def test_metadata_is_the_threads_across_restarts_and_updates(tmp_path):
    path = tmp_path / "chats.db"
    with SqliteSaver(path) as saver:
        assert plan_seen(saver, metadata={"plan": "free"}) == ("free", "free")
    with SqliteSaver(path) as saver, SqliteSaver(path) as other:
        assert plan_seen(saver) == ("free", "free")
        other.update_metadata("t", {"plan": "gold"}, actor="sales")
        assert plan_seen(saver) == ("gold", "gold")


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_tool_node_has_the_threads_metadata(is_stored):
    builder = StateGraph(MessagesState).add_node("tools", ToolNode([plan]))
    graph = builder.add_edge(START, "tools").compile(InMemorySaver() if is_stored else None)
    config = {"configurable": {"thread_id": "t"}, "metadata": {"plan": "gold"}}
    asking = AIMessage(tool_calls=(ToolCall("1", "plan"),))
    assert graph.invoke({"messages": [asking]}, config)["messages"][-1].text == "gold"


def test_metadata_cannot_be_changed_at_any_depth():
    ctx = tool_context(metadata={"plan": "gold", "flags": {"on": ["refunds"]}})
    assert plan(ctx) == "gold"
    with pytest.raises(InvalidUpdateError, match="update_metadata"):
        ctx.metadata["plan"] = "free"
    with pytest.raises(InvalidUpdateError, match="update_metadata"):
        ctx.metadata["flags"]["on"].append("wires")
    assert tool_context().metadata == {}


class Wallet(Agent):
    """Keeps credit."""

    class Shared(BaseModel):
        customer: Final[str]
        credit: Decimal = Decimal(0)
        log: Annotated[list[str], operator.add] = []

    @tool
    def add(self, ctx: ToolContext, amount: str) -> Command:
        """Add credit."""
        return Command(update={"credit": ctx.shared.credit + Decimal(amount), "log": [amount]})

    @tool(approval=True, approver="user")
    def close(self) -> str:
        """Close the wallet."""
        return "closed"


class Floor(Supervisor):
    """Leads the wallet."""

    agents = (Wallet,)


class Desk(Supervisor):
    agents = (Floor,)

    class Shared:
        language: str = "en"


def test_shared_has_every_members_keys_before_during_and_after_a_turn(tmp_path):
    model = ScriptedModel(
        desk=[call("ask_floor", task="Add."), "Done."],
        floor=[call("ask_wallet", task="Add."), "Done."],
        wallet=[call("add", amount="1.10"), call("close"), call("add", amount="2"), "Done."],
    )
    with SqliteSaver(tmp_path / "chats.db") as saver:
        chat = Desk(model=model).chat("t", saver, shared={"customer": "Ann"})
        assert chat.shared() == {"language": "en", "customer": "Ann", "credit": 0, "log": []}
        assert chat.send("Add credit.").status == "paused"
    with SqliteSaver(tmp_path / "chats.db") as saver:
        chat = Desk(model=model).chat("t", saver)
        assert (chat.shared().credit, chat.shared().log) == (Decimal("1.10"), ["1.10"])
        chat.resume(Approve())
        values = asyncio.run(chat.ashared())
    assert (values.customer, values["credit"], values.log) == ("Ann", Decimal("3.1"), ["1.10", "2"])
    with pytest.raises(InvalidUpdateError):
        values.log.append("3")


def test_shared_leaves_out_a_key_that_has_no_value():
    assert Wallet(model=ScriptedModel()).chat().shared() == {"credit": 0, "log": []}
    assert Agent(model=ScriptedModel()).chat().shared() == {}
