"""Settling a call from the command line."""

import pytest

from handoffgraph import Agent, SqliteSaver, tool
from handoffgraph.testing import FunctionModel, call


@tool
def pay(cents: int) -> str:
    raise TimeoutError


agent = Agent(tools=[pay], model=FunctionModel(lambda request: call("pay", cents=9)))


@pytest.mark.parametrize(
    ("flag", "fate"), [("--took-effect", "took effect"), ("--no-effect", "had no effect")]
)
def test_a_settled_call_is_no_longer_said_to_be_in_doubt(cli, flag, fate):
    with SqliteSaver("desk.db") as saver:
        agent.chat("t", saver).send("Pay")
    [item] = cli("inbox", "--kind", "open_call", "--json")["items"]
    assert cli("show", "t", "--json")["open_calls"] == [item["call"]]
    listings = (["inbox"], ["pending"], ["show", "t"])
    for command in listings:
        assert "may have taken effect" in cli(*command)

    settle = ("settle", "t", item["call"]["id"], flag)
    assert f"it {fate}." in cli(*settle, "--actor", "maya", "--note", "Reference 4711.")
    for command in listings:
        out = cli(*command)
        assert f"{fate}, as maya found" in out
        assert "may have" not in out
    assert "as maya found" in cli(*settle, fails=True)
    assert "Reference 4711." in cli("audit", "t", "--content")
