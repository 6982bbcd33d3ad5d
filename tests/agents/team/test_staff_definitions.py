"""Desks of staff are checked with their team, drawn with it, and counted among its roles."""

import pytest
from pydantic import BaseModel
from team_kit import add, pay

from handoffgraph import Agent, GraphDefinitionError, Handoff, Staff, Supervisor, tool
from handoffgraph.hosting import holders_of, roles_of
from handoffgraph.testing import ScriptedModel

BILLING = Staff("billing")


class Order(BaseModel):
    id: int


@tool
def transfer_to_billing() -> None:
    """Clash."""


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: Staff("the desk"), "cannot name a desk"),
        (lambda: Staff("user"), "a role that no staff have"),
        (lambda: Staff("billing", description=None), "needs text"),
        (lambda: Agent(handoffs=BILLING), "takes a comma"),
        (lambda: Agent(tools=(BILLING,)), "Staff go in handoffs"),
        (lambda: Supervisor(agents=(BILLING,)), "Staff go in handoffs"),
        (lambda: Agent(handoffs=(BILLING, BILLING)), "two tools"),
        (lambda: Agent(handoffs=(BILLING,), tools=(transfer_to_billing,)), "two tools"),
        (lambda: Supervisor(agents=(Agent(name="billing"),), handoffs=(BILLING,)), "clashes"),
        (lambda: Agent(name="staff_billing", handoffs=(BILLING,)), "clashes"),
        (lambda: Agent(handoffs=(Handoff(BILLING, payload=Order),)), "Leave it out"),
        (lambda: Agent(handoffs=(Handoff(BILLING, sees="task"),)), "Leave it out"),
    ],
)
def test_a_desk_that_cannot_work_is_refused(make, why):
    with pytest.raises(GraphDefinitionError, match=why):
        make()


def edges_to_desks(agent):
    edges = agent.compile().get_graph().edges
    return {(edge.source, edge.target) for edge in edges if "staff" in edge.target}


def test_a_drawing_shows_who_reaches_each_desk():
    model = ScriptedModel()
    ann = Agent(name="ann", model=model, handoffs=(BILLING,))
    team = Supervisor(name="desk", model=model, agents=(ann,), handoffs=(BILLING,))
    assert edges_to_desks(ann) == {("tools", "staff_billing")}
    assert edges_to_desks(team) == {("ann", "staff_billing"), ("desk", "staff_billing")}


def test_staff_can_name_the_agents_that_transfers_reach_and_that_need_no_input():
    ann = Agent(name="ann", handoffs=("bob",))
    members = (ann, Agent(name="bob"), Agent(name="typed", input=Order), Agent(name="checker"))
    team = Supervisor(name="desk", agents=members, handoffs=("ann", "typed"))
    assert holders_of(team) == ["desk", "ann", "bob"]


def test_a_teams_roles_are_its_approvers_and_its_desks():
    @tool(approval=True, approver="finance")
    def refund() -> None:
        """Refund."""

    @tool(approval=True, approver="user")
    def confirm() -> None:
        """Confirm."""

    ann = Agent(name="ann", tools=(add, refund, confirm), handoffs=(BILLING,))
    assert roles_of(Supervisor(agents=(ann,))) == {"finance", "billing"}
    assert roles_of(Agent(tools=(pay,))) == {"operator"}
