"""A rule counts because it is there, whatever its own truth value."""

import pytest

from handoffgraph import Agent, EndTurn, Handoff, Supervisor, ToolError, tool
from handoffgraph.testing import ScriptedModel, call


class EmptyRules(list):
    """A collection of rules that can be called, and is falsy while it has only its default."""

    def __init__(self, default):
        self.default = default

    def __call__(self, ctx, args):
        if isinstance(self.default, Exception):
            raise self.default
        return self.default


def pay() -> str:
    """Pay."""
    return "Paid."


def test_an_approval_rule_is_asked():
    agent = Agent(model=ScriptedModel(call("pay")), tools=[tool(pay, approval=EmptyRules(True))])
    assert agent.chat().send("Pay.").status == "paused"


def test_a_check_is_asked():
    model = ScriptedModel(call("pay"), "No.")
    checked = tool(pay, check=EmptyRules(ToolError("Over the limit.")))
    Agent(model=model, tools=[checked]).chat().send("Pay.")
    assert model.requests[-1].messages[-1].text == "Over the limit."


def test_a_handoffs_condition_is_asked():
    model = ScriptedModel(call("transfer_to_billing"), "No.")
    handoff = Handoff("billing", when=EmptyRules(False))
    desk = Supervisor(name="desk", model=model, agents=[Agent(name="billing")], handoffs=[handoff])
    assert desk.chat().send("Billing, please.").agent == "desk"


@pytest.mark.parametrize("name", ["before_model", "after_model", "before_tool", "after_tool"])
def test_a_guardrail_is_asked(name):
    class EmptyGuardrails(list):
        def __call__(self, *args):
            raise EndTurn("Stopped.")

    agent = Agent(
        model=ScriptedModel(call("pay"), "Done."), tools=[pay], **{name: EmptyGuardrails()}
    )
    assert agent.chat().send("Pay.").text == "Stopped."
