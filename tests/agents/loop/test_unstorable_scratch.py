"""Scratch that cannot be stored fails the agent that holds it, and no more."""

from typing import Any

import pytest
from pydantic import BaseModel
from team_kit import desk, pay, results

from handoffgraph import Agent, ToolContext, UnstorableValueError, tool
from handoffgraph.testing import ScriptedModel, call


class Pad(BaseModel):
    kept: Any = None


@tool
def spoil(ctx: ToolContext) -> str:
    ctx.context.append("spoil")
    ctx.scratch.kept = object()
    return "spoilt"


@pytest.mark.parametrize("remember", [False, True])
@pytest.mark.parametrize("beside", [[], [call("pay", cents=5)]], ids=["alone", "beside a pause"])
def test_a_members_is_its_failure_and_it_can_be_asked_again(open_chat, remember, beside):
    ask = call("ask_ann", task="x")
    model = ScriptedModel(desk=[ask, ask, "Done."], ann=[[call("spoil"), *beside], "A"])
    ann = {"Scratch": Pad, "tools": [spoil, pay], "remember": remember}
    chat = open_chat(desk(model, ann), context=(ran := []))
    assert (chat.send("hi").text, ran, chat.pending()) == ("Done.", ["spoil"], [])
    failed, answered = results(model.requests[-1])
    assert "UnstorableValueError" in failed and "spoil (ran and failed)" in failed
    assert answered == "A"


def test_a_members_is_its_failure_when_no_tool_wrote_it(open_chat):
    def instructions(ctx):
        ctx.scratch.kept = object()
        return "Work."

    model = ScriptedModel(call("ask_ann", task="x"), "A", "Done.")
    chat = open_chat(desk(model, {"Scratch": Pad, "instructions": instructions}))
    assert chat.send("hi").text == "Done."
    assert "ann failed with UnstorableValueError" in results(model.requests[-1])[0]


def test_a_holders_raises_with_its_name_and_the_tool_is_not_repeated(open_chat):
    agent = Agent(name="ann", model=ScriptedModel(call("spoil"), "A"), Scratch=Pad, tools=[spoil])
    chat = open_chat(agent, context=(ran := []))
    with pytest.raises(UnstorableValueError, match=r"'ann'.*ctx\.scratch.*type object"):
        chat.send("hi")
    assert (chat.resume().text, ran) == ("A", ["spoil"])
