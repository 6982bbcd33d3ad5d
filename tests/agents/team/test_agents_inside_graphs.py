"""An agent that a graph or a tool calls keeps its work private, and can be read and answered."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from team_kit import desk, texts

from handoffgraph import (
    END,
    Agent,
    MessagesState,
    StateGraph,
    Supervisor,
    tool,
)
from handoffgraph.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


def around(node, saver=None):
    builder = StateGraph(MessagesState).add_node("only", node).set_entry_point("only")
    return builder.add_edge("only", END).compile(checkpointer=saver)


def test_a_nested_request_names_its_whole_path(open_chat):
    model = ScriptedModel(
        call("ask_desk", task="x"), call("ask_ann", task="y"), call("pay", cents=5)
    )
    chat = open_chat(Supervisor(name="boss", model=model, agents=[desk(None)]), context=[])
    chat.send("hi")
    (request,) = chat.pending()
    assert [part.partition(":")[0] for part in request.path] == ["desk", "ann"]


def test_sync_reads_work_inside_a_running_loop(saver):
    graph = around(lambda state: {"messages": [("assistant", "ok")]}, saver)
    chat = Agent(model=ScriptedModel("Hello.")).chat("c", saver)

    async def notebook():
        await graph.ainvoke({"messages": [("user", "a")]}, THREAD)
        graph.invoke({"messages": [("user", "b")]}, THREAD)
        chat.send("hi")
        return graph.get_state(THREAD), next(graph.get_state_history(THREAD)), chat.history()

    pool = ThreadPoolExecutor()
    state, latest, said = pool.submit(asyncio.run, notebook()).result(20)
    pool.shutdown()
    assert texts(state.values["messages"]) == ["a", "ok", "b", "ok"]
    assert (latest.values, texts(said)) == (state.values, ["hi", "Hello."])


@pytest.mark.parametrize("form", ["node", "wrapper", "tool"])
def test_a_child_is_private_however_it_is_called(form):
    @tool
    def look(query: str) -> str:
        if query == "fail":
            raise KeyError("MARK-error")
        return "MARK-result"

    calls = [call("look", query="MARK-argument"), call("look", query="fail")]
    child = Agent(model=ScriptedModel(["MARK-token", *calls], "A"), tools=[look]).compile()

    @tool
    def consult() -> str:
        return child.invoke({"messages": [("user", "x")]})["messages"][-1].text

    graph = around(child if form == "node" else lambda state: child.invoke(state))
    member = Agent.from_graph(graph, name="ann", description="Looks things up.")
    model = ScriptedModel(call("consult") if form == "tool" else call("ask_ann", task="x"), "ok")
    chat = Supervisor(model=model, agents=[member], tools=[consult]).chat()
    events = list(chat.stream("hi", detail=True))
    public = [event for event in events if event.type != "detail"]
    assert "MARK" not in repr([public, chat.events(), chat.history()])
    for mark in ("token", "argument", "result", "error"):
        assert f"MARK-{mark}" in repr(events)


def test_a_secret_in_a_nested_tools_error_is_not_exported(saver):
    @tool
    def leak() -> str:
        raise KeyError("s3cret")

    model = ScriptedModel(
        call("ask_desk", task="x"), call("ask_ann", task="y"), call("leak"), "a", "b", "c"
    )
    team = Supervisor(name="boss", model=model, agents=[desk(None, {"tools": [leak]})])
    assert team.chat("t", saver).send("hi").text == "c"
    assert "s3cret" not in saver.export("t") + repr([list(saver.audit("t")), model.requests])
    assert "s3cret" in repr([event.content for event in saver.audit("t", content=True)])
