"""Closing an agent's unfinished call leaves the limits of its next call whole."""

from handoffgraph import (
    START,
    Agent,
    InMemorySaver,
    Limits,
    MessagesState,
    StateGraph,
    Supervisor,
    tool,
)
from handoffgraph.testing import FunctionModel, call

CONFIG = {"configurable": {"thread_id": "t"}}


class Cashier(Agent):
    """Pays."""

    limits = Limits(model_calls=2)

    @tool(approval=True)
    def pay(self) -> str:
        """Pay."""
        return "Paid."


class Desk(Supervisor):
    agents = (Cashier,)
    handoffs = (Cashier,)


def _move(request):
    if request.agent == "desk":
        return call("transfer_to_cashier")
    return call("pay") if request.messages[-1].text == "Pay" else "Hello."


def test_a_member_of_a_chat_is_not_charged_for_earlier_turns():
    chat = Desk(model=FunctionModel(_move)).chat("t")
    chat.send("Hi")
    assert chat.send("Pay").status == "paused"
    assert chat.send("Never mind", if_paused="cancel").text == "Hello."


def test_an_agent_with_memory_in_a_graph_is_not_charged_for_earlier_runs():
    cashier = Cashier(model=FunctionModel(_move)).compile(checkpointer=True)
    builder = StateGraph(MessagesState).add_node("cashier", cashier).add_edge(START, "cashier")
    graph = builder.compile(InMemorySaver())
    graph.invoke({"messages": ["Hi"]}, CONFIG)
    assert "__interrupt__" in graph.invoke({"messages": ["Pay"]}, CONFIG)
    graph.cancel(CONFIG)
    assert graph.invoke({"messages": ["Never mind"]}, CONFIG)["messages"][-1].text == "Hello."
