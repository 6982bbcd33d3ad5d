"""Failures that users have reported against other agent frameworks."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from team_kit import desk, results, texts

from handoffgraph import (
    END,
    Agent,
    Approve,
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


def test_a_transfer_to_a_missing_agent_is_told_the_names_and_can_be_corrected(open_chat):
    model = ScriptedModel(call("transfer_to_nobody"), call("transfer_to_bob"), "Hello.")
    reply = open_chat(desk(model, handoffs=["ann", "bob"])).send("hi")
    assert (reply.status, reply.agent) == ("done", "bob")
    (told,) = results(model.requests[1])
    assert "transfer_to_ann" in told and "transfer_to_bob" in told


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


def test_one_script_covers_a_handoff_a_tool_a_pause_and_its_answer(open_chat):
    model = ScriptedModel(
        call("transfer_to_ann"), call("add", a=1, b=2), call("pay", cents=3), "Paid."
    )
    chat = open_chat(desk(model, handoffs=["ann"]), context=(ran := []))
    assert chat.send("hi").status == "paused"
    assert (chat.resume(Approve(), role="operator").text, ran) == ("Paid.", [(1, 2), 3])
    model.assert_done()


def test_shared_keys_print_as_their_values():
    class Tenant(Agent):
        class Shared:
            tenant_id: str = "acme"

        def instructions(self, ctx):
            return f"You serve {ctx.shared}."

    model = ScriptedModel("ok")
    Tenant(model=model).chat().send("hi")
    assert model.requests[0].messages[0].text == "You serve {'tenant_id': 'acme'}."
