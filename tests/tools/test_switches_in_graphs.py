"""A `ToolNode` runs only what is enabled, and tells the node before it what to offer."""

from tool_kit import THREAD, answer, asking, graph_of, results

from handoffgraph import START, Approve, MessagesState, StateGraph, ToolContext, ToolNode, tool
from handoffgraph.testing import call


@tool(enabled=lambda ctx: ctx.context["on"], approval=True)
def pay(ctx: ToolContext) -> str:
    """Pay."""
    ctx.context["paid"] = True
    return "paid"


@tool(read_only=True, enabled=lambda ctx: len(ctx.shared.messages) > 0)
def look() -> str:
    """Look."""
    return "seen"


def test_a_call_that_was_disabled_while_its_approval_waited(run, saver):
    graph = graph_of(pay, look, saver=saver)
    run(graph, asking(call("pay"), call("look")), THREAD, context={"on": True})
    context = {"on": False}
    state = run(graph, answer(Approve()), THREAD, context=context)
    assert results(state) == ["There is no tool 'pay'. The tools are ['look'].", "seen"]
    assert "paid" not in context


def test_a_node_can_ask_what_to_offer(run):
    node = ToolNode([pay, look])
    offered = []

    def ask(state):
        offered.append(node.enabled_tools(state))

    async def ask_async(state):
        offered.append(await node.aenabled_tools(state))

    builder = StateGraph(MessagesState).add_sequence([ask, ask_async]).add_edge(START, "ask")
    for on in (True, False):
        run(builder.compile(), {"messages": "Hi"}, context={"on": on})
    assert offered == [[pay, look], [pay, look], [look], [look]]
