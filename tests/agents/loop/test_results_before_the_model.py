"""In a chat, results that the journal already holds need no step before the next model call."""

import pytest
from pydantic import BaseModel
from team_kit import add, results

from handoffgraph import (
    Agent,
    Command,
    InMemorySaver,
    Limits,
    ModelError,
    ToolContext,
    interrupt,
    once,
    tool,
)
from handoffgraph.testing import ScriptedModel, call


def test_a_result_is_in_the_store_before_the_model_is_called():
    saver = InMemorySaver()
    stored = []

    class Looking(Agent):
        tools = (add,)

        def before_model(self, ctx, request):
            stored.extend(event.kind for event in saver.audit("t"))

    Looking(model=ScriptedModel(call("add", a=1, b=2), "3")).chat("t", saver).send("hi")
    assert "tool_end" in stored


@pytest.mark.parametrize("how", ["resume", "send", "cancel"])
def test_a_result_outlasts_a_failure_of_the_next_model_call(open_chat, how):
    model = ScriptedModel(call("add", a=1, b=2), ModelError("Down."), "3")
    added = []
    chat = open_chat(Agent(model=model, tools=[add]), context=added)
    with pytest.raises(ModelError):
        chat.send("hi")
    if how == "cancel":
        chat.cancel()
    reply = chat.resume() if how == "resume" else chat.send("And?")
    assert (reply.text, added) == ("3", [(1, 2)])
    assert results(model.requests[-1]) == ["3"]


def test_a_failure_of_that_model_call_is_the_model_node_s():
    chat = Agent(model=ScriptedModel(call("add", a=1, b=2), ModelError("Down.")), tools=[add]).chat(
        "t"
    )
    with pytest.raises(ModelError):
        chat.send("hi")
    [failure] = [event for event in chat.checkpointer.audit("t") if event.kind == "failure"]
    assert failure.name == "model"


def test_a_pause_before_that_model_call_repeats_neither_the_tool_nor_a_once(open_chat):
    noted = []

    class Careful(Agent):
        tools = (add,)

        def before_model(self, ctx, request):
            if results(request):
                once("note", noted.append, "seen")
                interrupt("Go on?")

    added = []
    chat = open_chat(Careful(model=ScriptedModel(call("add", a=1, b=2), "3")), context=added)
    assert chat.send("hi").status == "paused"
    assert [(each.value, each.tool) for each in chat.pending()] == [("Go on?", None)]
    assert chat.resume("yes").text == "3"
    assert (added, noted) == ([(1, 2)], ["seen"])


def test_a_limit_on_that_model_call_keeps_the_result(open_chat):
    model = ScriptedModel(call("add", a=1, b=2), "3")
    chat = open_chat(Agent(model=model, tools=[add], limits=Limits(model_calls=1)))
    assert chat.send("hi").status == "limit"
    chat.send("And?")
    assert results(model.requests[-1]) == ["3"]


def test_what_a_tool_wrote_is_in_the_state_before_the_model_is_called(open_chat):
    class Counter(Agent):
        class Shared(BaseModel):
            count: int = 0

        def instructions(self, ctx):
            return f"The count is {ctx.shared['count']}."

        @tool
        def bump(self, ctx: ToolContext) -> Command:
            """Count one."""
            return Command(update={"count": ctx.shared["count"] + 1})

    model = ScriptedModel(call("bump"), ModelError("Down."), "One.")
    chat = open_chat(Counter(model=model))
    with pytest.raises(ModelError):
        chat.send("hi")
    chat.resume()
    assert [request.messages[0].text[-2] for request in model.requests] == ["0", "1", "1"]


def test_in_a_graph_each_model_call_is_a_step_of_the_model_node():
    graph = Agent(model=ScriptedModel(call("add", a=1, b=2), "3"), tools=[add]).compile()
    updates = graph.stream({"messages": ["hi"]}, stream_mode="updates")
    assert [node for update in updates for node in update] == ["model", "tools", "model"]
