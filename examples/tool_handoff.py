"""A handoff built by hand: a tool in a child's ToolNode jumps to a node of the parent."""

from handoffgraph import (
    START,
    AIMessage,
    Command,
    MessagesState,
    StateGraph,
    ToolNode,
    tool,
    tools_condition,
)


class Desk(MessagesState):
    order_id: str


@tool
def transfer_to_billing(order_id: str) -> Command:
    """Hand the customer to billing."""
    return Command(graph=Command.PARENT, goto="billing", update={"order_id": order_id})


def model(state: MessagesState):
    """Stands where a call to a model would."""
    order_id = state["messages"][-1].text.split()[-1]
    request = {"name": "transfer_to_billing", "args": {"order_id": order_id}, "id": "call_1"}
    return {"messages": [AIMessage(tool_calls=[request])]}


def billing(state: Desk):
    return {"messages": [AIMessage(f"Billing here, about order {state['order_id']}.")]}


triage = StateGraph(MessagesState).add_node(model).add_node(ToolNode([transfer_to_billing]))
triage.add_edge(START, "model").add_conditional_edges("model", tools_condition)
triage.add_edge("tools", "model")

builder = StateGraph(Desk).add_edge(START, "triage").add_node(billing)
graph = builder.add_node("triage", triage.compile(), destinations=("billing",)).compile()

if __name__ == "__main__":
    # The call and its result cross with the jump, so billing gets a well-paired history.
    for message in graph.invoke({"messages": ["I was charged twice for 17"]})["messages"]:
        print(f"{message.role}: {message.text or message.tool_calls[0].name}")
