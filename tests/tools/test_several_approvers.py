"""Roles, several approvers for one call, and requests that expire."""

from datetime import timedelta

import pytest
from tool_kit import THREAD, asking, graph_of, results

from handoffgraph import (
    Approve,
    Command,
    GraphDefinitionError,
    InvalidInputError,
    NotAllowedError,
    Reject,
    RequestExpiredError,
    ToolContext,
    UnknownOutcomeError,
    tool,
)
from handoffgraph.testing import Clock, call

DAY = timedelta(days=1)


class Desk:
    """A refund tool, run by a new graph and a new saver each time, as by a new process."""

    def __init__(self, fresh, **options):
        self.clock = Clock()
        self.paid = []
        self.lose_reply = False
        self._fresh = fresh

        @tool(approval=True, **options)
        def refund(ctx: ToolContext, cents: int) -> str:
            """Pay."""
            self.paid.append((cents, ctx.approvers))
            if self.lose_reply:
                raise UnknownOutcomeError("no reply")
            return "Paid."

        self._refund = refund

    def saver(self):
        return self._fresh(clock=self.clock)

    def run(self, given):
        return graph_of(self._refund, saver=self.saver()).invoke(given, THREAD)

    def ask(self, *amounts):
        self.run(asking(*(call("refund", cents=cents) for cents in amounts)))
        return self.pending()

    def answer(self, answer, actor, role="finance"):
        return self.run(Command(resume=answer, actor=actor, role=role))

    def pending(self):
        return self.saver().pending()

    def entries(self):
        return len(self.saver().audit("t"))


@pytest.mark.parametrize("role", ["user", "operator", "Finance", ("operator", "legal")])
def test_only_the_named_role_answers(fresh, role):
    desk = Desk(fresh, approver="finance")
    [request] = desk.ask(900)
    assert not request.allows(role)
    for answer in (Approve(), Reject()):
        with pytest.raises(NotAllowedError, match='"finance"'):
            desk.answer(answer, "olga", role)

    assert results(desk.answer(Approve(), "fay", {"operator", "finance"})) == ["Paid."]
    assert desk.paid == [(900, ("fay",))]


def test_a_role_does_not_confirm_for_the_user(fresh):
    desk = Desk(fresh, approver="user")
    desk.ask(900)
    with pytest.raises(NotAllowedError):
        desk.answer(Approve(), "fay")
    assert results(desk.answer(Approve(), "olga", "operator")) == ["Paid."]


@pytest.mark.parametrize("role", ["", (), None, 7, [7]])
def test_what_is_no_role_is_refused(fresh, role):
    desk = Desk(fresh, approver="finance")
    desk.ask(900)
    with pytest.raises(InvalidInputError, match="role"):
        desk.answer(Approve(), "fay", role)


def test_two_people_answer_one_request(fresh):
    desk = Desk(fresh, approver="finance", approvals=2)
    [request] = desk.ask(900)
    assert (request.approvals, request.approved_by) == (2, ())

    paused = desk.answer({request.id: Approve()}, "ann")
    assert [each.id for each in paused["__interrupt__"]] == [request.id]
    assert [each.approved_by for each in desk.pending()] == [("ann",)]
    assert desk.paid == []

    desk.answer({request.id: Approve()}, "bob")
    assert desk.paid == [(900, ("ann", "bob"))]
    said_yes = [e.actor for e in desk.saver().audit("t") if e.kind in ("approval", "answer")]
    assert said_yes == ["ann", "bob"]


@pytest.mark.parametrize(
    ("answer", "actor"), [(Approve(), "ann"), (Approve({"cents": 900}), "ann"), (Approve(), None)]
)
def test_a_second_yes_needs_a_second_name(fresh, answer, actor):
    desk = Desk(fresh, approver="finance", approvals=2)
    desk.ask(900)
    desk.answer(Approve(), "ann")
    before = desk.entries()
    with pytest.raises(NotAllowedError):
        desk.answer(answer, actor)
    assert desk.entries() == before
    assert desk.paid == []


def test_an_edit_that_changes_nothing_is_no_second_person(fresh):
    desk = Desk(fresh, approver="finance", approvals=2)
    desk.ask(900)
    desk.answer(Approve(), "ann")
    desk.answer(Approve({"cents": "900"}), "ann")
    assert desk.paid == []
    desk.answer(Approve(), "bob")
    assert desk.paid == [(900, ("ann", "bob"))]


def test_an_edit_voids_earlier_yeses_and_keeps_the_deadline(fresh):
    desk = Desk(fresh, approver="finance", approvals=2, expires=DAY)
    [first] = desk.ask(900)
    desk.answer(Approve(), "ann")
    desk.clock.advance(3600)
    desk.answer(Approve({"cents": 700}), "bob")

    [second] = desk.pending()
    assert second.id != first.id
    assert (second.arguments, second.approved_by) == ({"cents": 700}, ("bob",))
    assert second.expires == first.expires
    with pytest.raises(NotAllowedError):
        desk.answer(Approve(), "bob")
    desk.answer(Approve(), "ann")
    assert desk.paid == [(700, ("bob", "ann"))]


def test_one_no_rejects_whoever_said_yes(fresh):
    desk = Desk(fresh, approver="finance", approvals=3)
    desk.ask(900)
    desk.answer(Approve(), "ann")
    desk.answer(Approve(), "bob")
    [told] = results(desk.answer(Reject("On second thoughts."), "ann"))
    assert "On second thoughts." in told
    assert desk.paid == []


def test_a_repeat_needs_an_operator_and_the_role(fresh):
    desk = Desk(fresh, approver="finance")
    desk.lose_reply = True
    desk.ask(900)
    desk.answer(Approve(), "ann")

    [repeat] = desk.ask(900)
    assert repeat.approver == "operator"
    desk.answer(Approve(), "olga", "operator")
    assert len(desk.paid) == 1
    desk.answer(Approve(), "ann")
    assert len(desk.paid) == 2


@pytest.mark.parametrize(
    ("then", "now"), [("finance", "user"), ("operator", "finance"), ("user", "operator")]
)
def test_a_yes_does_not_count_for_the_role_that_a_deploy_has_named_since(fresh, then, now):
    Desk(fresh, approver=then).ask(900)
    desk = Desk(fresh, approver=now)
    desk.answer(Approve(), "ann", then)
    assert ([request.approver for request in desk.pending()], desk.paid) == ([now], [])


def test_a_deploy_that_needs_more_people_keeps_the_yeses_so_far(fresh):
    Desk(fresh, approver="finance").ask(900)
    desk = Desk(fresh, approver="finance", approvals=2)
    desk.answer(Approve(), "ann")
    assert [request.approved_by for request in desk.pending()] == [("ann",)]
    desk.answer(Approve(), "bob")
    assert desk.paid == [(900, ("ann", "bob"))]


def test_a_reworded_prompt_needs_everyone_again(fresh):
    rate = ["1.10"]
    desk = Desk(fresh, approver="finance", approvals=2, prompt=lambda ctx, args: rate[-1])
    desk.ask(900)
    desk.answer(Approve(), "ann")
    rate.append("1.25")
    desk.answer(Approve(), "bob")
    assert [(each.prompt, each.approved_by) for each in desk.pending()] == [("1.25", ())]
    desk.answer(Approve(), "cy")
    assert desk.paid == []
    desk.answer(Approve(), "bob")
    assert desk.paid == [(900, ("cy", "bob"))]


def test_an_answer_is_in_time_until_the_deadline(fresh):
    desk = Desk(fresh, approver="finance", expires=DAY)
    [request] = desk.ask(900)
    assert request.expires == desk.clock() + DAY
    desk.clock.advance(DAY - timedelta(microseconds=1))
    assert "__interrupt__" in desk.run(None)
    assert results(desk.answer(Approve(), "ann")) == ["Paid."]


def test_a_late_yes_is_refused_before_and_after_the_deadline_fires(fresh):
    desk = Desk(fresh, approver="finance", approvals=2, expires=DAY)
    [request] = desk.ask(900)
    desk.answer(Approve(), "ann")
    desk.clock.advance(DAY)
    before = desk.entries()
    with pytest.raises(RequestExpiredError):
        desk.answer(Approve(), "bob")
    assert desk.entries() == before

    assert results(desk.run(None)) == ["The call was not approved in time, and did not run."]
    with pytest.raises(RequestExpiredError):
        desk.answer({request.id: Approve()}, "bob")
    assert desk.paid == []
    assert [e.kind for e in desk.saver().audit("t")].count("answer") == 1


def test_a_yes_given_in_time_stands_when_its_neighbour_expires(fresh):
    desk = Desk(fresh, approver="finance", expires=60)
    first, _ = desk.ask(100, 200)
    desk.answer({first.id: Approve()}, "ann")
    desk.clock.advance(60)
    paid, expired = results(desk.run(None))
    assert paid == "Paid."
    assert "in time" in expired
    assert desk.paid == [(100, ("ann",))]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"approval": True, "approver": "signal"}, "wait_for"),
        ({"approval": True, "approver": ""}, "Name one role"),
        ({"approval": True, "approver": " finance"}, "Name one role"),
        ({"approval": True, "approver": ["finance", "legal"]}, "Name one role"),
        ({"approval": True, "approvals": 0}, "whole number"),
        ({"approvals": True}, "approval=True"),
        ({"approvals": 2}, "approval=True"),
        ({"approver": "finance"}, "approval=True"),
        ({"expires": DAY}, "approval=True"),
        ({"approval": True, "approver": "user", "approvals": 2}, "one user"),
        ({"approval": True, "expires": timedelta()}, "above zero"),
        ({"approval": True, "expires": float("nan")}, "above zero"),
        ({"approval": True, "expires": timedelta.max}, "100 years"),
        ({"approval": True, "expires": "1d"}, "timedelta"),
    ],
)
def test_options_that_would_not_guard_are_refused(options, advice):
    with pytest.raises(GraphDefinitionError, match=advice):
        tool(name="refund", **options)(lambda cents: "Paid.")
