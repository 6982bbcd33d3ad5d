"""A one-node graph around some tools, and ways to drive it."""

from handoffgraph import START, AIMessage, Command, MessagesState, StateGraph, ToolNode

THREAD = {"configurable": {"thread_id": "t"}}


def graph_of(*tools, saver=None, state=MessagesState):
    builder = StateGraph(state).add_node("tools", ToolNode(tools))
    return builder.add_edge(START, "tools").compile(checkpointer=saver)


def asking(*calls):
    numbered = [
        {"id": f"c{n}", "name": each.name, "arguments": each.arguments}
        for n, each in enumerate(calls)
    ]
    return {"messages": [AIMessage(tool_calls=numbered)]}


def results(state):
    return [message.content for message in state["messages"] if message.role == "tool"]


def pause(state):
    (only,) = state["__interrupt__"]
    return only.value


def answer(value):
    return Command(resume=value, actor="ann", role="operator")
