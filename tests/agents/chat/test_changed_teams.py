"""A stored chat under a team that a deploy has changed."""

import pytest
from pydantic import BaseModel, create_model
from team_kit import results

from handoffgraph import Agent, Approve, Handoff, NotAllowedError, Supervisor, tool
from handoffgraph.testing import ScriptedModel, call, say


class Claim(BaseModel):
    cents: int


def desk(*steps, **settings):
    return Supervisor(name="desk", model=ScriptedModel(*steps), **settings)


GO, BACK = call("transfer_to_risk", cents=1), call("transfer_to_desk")
CLAIMS = (Handoff("risk", payload=Claim),)


@pytest.mark.parametrize(
    ("member", "handoffs", "steps"),
    [
        ({}, CLAIMS, [GO, "Fine."]),
        ({}, CLAIMS, [GO, BACK, "Fine."]),
        ({"output": Claim}, ("risk",), [GO, say(Claim(cents=1))]),
        ({"output": Claim, "forward": True}, (), [call("ask_risk", task="t"), say(Claim(cents=1))]),
    ],
)
def test_a_member_may_go_with_its_classes(reopen, member, handoffs, steps):
    before = desk(*steps, agents=[Agent(name="risk", **member)], handoffs=handoffs)
    before.chat("t", reopen()).send("Hi")
    chat = desk("Again.", agents=[Agent(name="other")]).chat("t", reopen())
    assert len(chat.history()) == len(chat.view().messages) == 2
    reply = chat.send("Hello?")
    assert (reply.agent, reply.text) == ("desk", "Again.")


@pytest.mark.parametrize(("field", "shown"), [("cents", "Demand(cents=1)"), ("euros", "None")])
def test_a_payload_s_class_may_be_renamed(reopen, field, shown):
    @tool
    def look(ctx):
        return repr(ctx.input)

    members = [Agent(name="risk", tools=[look])]
    desk(GO, "Fine.", agents=members, handoffs=CLAIMS).chat("t", reopen()).send("Hi")
    renamed = Handoff("risk", payload=create_model("Demand", **{field: (int, 0)}))
    after = desk(call("look"), "Seen.", agents=members, handoffs=[renamed])
    after.chat("t", reopen()).send("Look")
    assert results(after.model.requests[-1]) == [shown]


def test_a_hidden_member_stays_hidden_once_it_is_gone(reopen):
    def team(inner, *steps):
        billing = Supervisor(name="billing", agents=[Agent(name=inner)], handoffs=[inner])
        return desk(*steps, agents=[billing], handoffs=["billing"])

    steps = [call("transfer_to_billing"), call("transfer_to_fraud"), "Hello."]
    team("fraud", *steps).chat("t", reopen()).send("Hi")
    chat = team("review").chat("t", reopen())
    assert "Hello." in repr(chat.view())
    assert "fraud" not in repr([chat.view(), chat.events()])


@pytest.mark.parametrize("approvers", [("user", "operator"), ("operator", "user")])
def test_the_stricter_approver_applies(reopen, approvers):
    def chat(approver, *steps):
        pay = tool(approval=True, approver=approver, name="pay")(lambda: "paid")
        return desk(*steps, tools=[pay]).chat("t", reopen())

    chat(approvers[0], call("pay")).send("Pay")
    if approvers[0] == "user":
        assert chat("operator").resume(Approve()).status == "paused"
    with pytest.raises(NotAllowedError):
        chat(approvers[1]).resume(Approve())
    assert chat(approvers[1], "Paid.").resume(Approve(), role="operator").text == "Paid."
