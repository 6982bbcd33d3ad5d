"""Approvals and checks: who may answer, and that what runs is what they saw."""

from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field
from tool_kit import THREAD, answer, asking, graph_of, pause, results

from handoffgraph import Agent, Approve, NotAllowedError, Reject, ToolError, tool
from handoffgraph.testing import ScriptedModel, call, say

Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Line(BaseModel):
    price: Cents
    id: UUID = Field(default_factory=uuid4)


@tool(approval=lambda ctx, args: args["n"] > 5)
def pay(ctx, n: int):
    return f"{n} by {ctx.approved_by}"


@pytest.mark.parametrize(
    ("decision", "result"),
    [
        (Approve(), "9 by ann"),
        (Approve(arguments={"n": "7"}), "7 by ann"),
        (Reject("Too much."), "The call was not approved, and did not run. Too much."),
    ],
)
def test_a_rule_picks_the_calls_that_wait(run, reopen, decision, result):
    state = run(graph_of(pay, saver=reopen()), asking(call("pay", n=1), call("pay", n=9)), THREAD)
    assert pause(state)["arguments"] == {"n": 9}
    state = run(graph_of(pay, saver=reopen()), answer(decision), THREAD)
    assert results(state) == ["1 by None", result]


def test_an_edit_that_is_invalid_is_asked_again(saver):
    unclear = Approve(arguments={"n": "x"})
    graph = graph_of(pay, saver=saver)
    graph.invoke(asking(call("pay", n=9)), THREAD)
    assert pause(graph.invoke(answer(unclear), THREAD))["arguments"] == {"n": 9}
    assert results(graph.invoke(answer(Approve()), THREAD)) == ["9 by ann"]


def test_what_runs_is_what_was_shown(reopen):
    ran = {}

    @tool(approval=True, check=lambda ctx, args: args["tags"].clear())
    def order(
        lines: list[Line],
        tags: set[str],
        stamp: Annotated[str, AfterValidator(lambda text: text + uuid4().hex)],
        note: str = None,  # noqa: RUF013
        ref: UUID = Field(default_factory=uuid4),  # noqa: B008
    ):
        dumped = [line.model_dump(mode="json") for line in lines]
        ran.update(lines=dumped, tags=sorted(tags), stamp=stamp, note=note, ref=str(ref))

    request = asking(call("order", lines=[{"price": 2}], tags=list("fedcba"), stamp="s"))
    shown = pause(graph_of(order, saver=reopen()).invoke(request, THREAD))["arguments"]
    graph_of(order, saver=reopen()).invoke(answer(Approve()), THREAD)
    assert ran == shown and ran["lines"][0]["price"] == 200


def test_a_parameter_added_since_the_approval_stops_the_call(saver):
    graph_of(pay, saver=saver).invoke(asking(call("pay", n=9)), THREAD)
    changed = tool(lambda n, fee=1: "ran", name="pay", approval=True)
    state = graph_of(changed, saver=saver).invoke(answer(Approve()), THREAD)
    assert "did not run" in results(state)[0]


def test_check_runs_before_and_after_the_pause(run, saver):
    def within_balance(ctx, args):
        if args["n"] > ctx.context:
            raise ToolError("Too little.")

    graph = graph_of(tool(pay.fn, approval=True, check=within_balance), saver=saver)
    assert results(run(graph, asking(call("pay", n=9)), THREAD, context=1)) == ["Too little."]
    assert pause(run(graph, asking(call("pay", n=9)), THREAD, context=10))
    assert results(run(graph, answer(Approve()), THREAD, context=1)) == ["Too little."] * 2


@pytest.mark.parametrize("approver", ["user", "operator"])
def test_a_user_answers_only_a_users_request(approver):
    model = ScriptedModel(call("pay", n=9), say("Paid."))
    chat = Agent(model=model, tools=[tool(pay.fn, approval=True, approver=approver)]).chat()
    assert chat.send("Pay").status == "paused"
    answers = {chat.pending()[0].id: Approve()}
    if approver == "operator":
        with pytest.raises(NotAllowedError):
            chat.resume(answers, actor="eve")
    assert chat.resume(answers, actor="ann", role=approver).text == "Paid."
    assert model.requests[-1].messages[-1].content == "9 by ann"


def test_a_guardrails_arguments_are_the_ones_approved_and_run():
    class Shop(Agent):
        def before_tool(self, ctx, name, args):
            return {"line": {"price": 3}}

        @tool(approval=True)
        async def buy(self, line: Line):
            return f"{line.price} {line.id}"

    model = ScriptedModel(call("buy", line={"price": 9}), say("Bought."))
    chat = Shop(model=model).chat()
    chat.send("Buy")
    (request,) = chat.pending()
    chat.resume({request.id: Approve()}, role="operator")
    assert model.requests[-1].messages[-1].content == f"300 {request.arguments['line']['id']}"


def test_editing_one_argument_leaves_the_others_as_shown(saver):
    @tool(approval=True)
    def buy(lines: list[Line], to: str):
        return f"{lines[0].price} {lines[0].id} {to}"

    graph = graph_of(buy, saver=saver)
    request = asking(call("buy", lines=[{"price": 2}], to="a"))
    shown = pause(graph.invoke(request, THREAD))["arguments"]
    state = graph.invoke(answer(Approve(arguments=shown | {"to": "b"})), THREAD)
    assert results(state) == [f"200 {shown['lines'][0]['id']} b"]


def test_a_guardrail_that_changes_one_argument_leaves_the_others():
    class Shop(Agent):
        def before_tool(self, ctx, name, args):
            args["to"] = "b"

        @tool
        def buy(self, price: Cents, to: str):
            return f"{price} {to}"

    model = ScriptedModel(call("buy", price=2, to="a"), say("Bought."))
    Shop(model=model).chat().send("Buy")
    assert model.requests[-1].messages[-1].content == "200 b"


def test_a_pause_is_journaled_under_the_name_of_its_tool(saver):
    graph_of(pay, saver=saver).invoke(asking(call("pay", n=9)), THREAD)
    assert [event.name for event in saver.audit("t") if event.kind == "pause"] == ["pay"]
