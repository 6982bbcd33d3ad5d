"""`tool_rules(enabled=)` holds in an agent, a `ToolNode` and `create_react_agent`."""

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from tool_node_kit import Script, reply, results

from handoffgraph.langchain import (
    START,
    Agent,
    MessagesState,
    StateGraph,
    ToolNode,
    create_react_agent,
    tool_rules,
)
from handoffgraph.testing import ScriptedModel, call

NO_PAY = "There is no tool 'pay'. The tools are ['look']."


@tool_rules(enabled=lambda ctx: ctx.context["on"])
@tool
def pay():
    """Pay."""
    return "paid"


@tool
def look():
    """Look."""
    return "seen"


MODELS = {
    "bare": lambda script: script,
    "bound": lambda script: script.bind_tools([pay, look]),
    "chain": lambda script: RunnableLambda(list) | script.bind_tools([pay, look]),
    "chosen": lambda script: lambda state, runtime: script.bind_tools([pay, look]),
}


@pytest.mark.parametrize("form", MODELS)
def test_a_react_agent_offers_and_runs_only_what_is_on(run, form):
    script = Script(replies=[reply("pay"), "No.", reply("pay"), "Yes."])
    graph = create_react_agent(MODELS[form](script), [pay, look])
    states = [run(graph, {"messages": "Pay"}, context={"on": on}) for on in (False, True)]
    assert list(map(results, states)) == [[NO_PAY], ["paid"]]
    assert [tools for _, tools in script.requests] == [["look"]] * 2 + [["pay", "look"]] * 2


def test_a_node_binds_what_is_on(run):
    script = Script(replies=[reply("pay")])
    tools = ToolNode([pay, look])

    def ask(state):
        return {"messages": script.bind_tools(tools.enabled_tools(state)).invoke(state["messages"])}

    builder = StateGraph(MessagesState).add_sequence([ask, ("tools", tools)]).add_edge(START, "ask")
    assert results(run(builder.compile(), {"messages": "Pay"}, context={"on": False})) == [NO_PAY]
    assert script.requests[0][1] == ["look"]


def test_an_agent_hides_it():
    model = ScriptedModel(call("pay"), "No.")
    Agent(model=model, tools=(pay, look)).chat(context={"on": False}).send("Pay")
    assert [spec.name for spec in model.requests[0].tools] == ["look"]
    assert model.requests[1].messages[-1].text == NO_PAY
