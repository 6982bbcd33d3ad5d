"""After a closed turn, an agent still has its calls, and the text beside them once."""

import pytest

from handoffgraph import Agent, ModelError, tool
from handoffgraph.testing import ScriptedModel, call


@tool
def pay() -> str:
    return "Paid."


def test_an_agent_that_spoke_beside_a_call_still_knows_that_it_ran():
    model = ScriptedModel(["One moment.", call("pay")], ModelError("down"), "It is paid.")
    chat = Agent(model=model, tools=(pay,)).chat()
    with pytest.raises(ModelError):
        chat.send("Pay.")
    chat.send("Well?")
    assert [m.text for m in model.requests[-1].messages] == [
        "Pay.",
        "One moment.",
        "Paid.",
        "Well?",
    ]
