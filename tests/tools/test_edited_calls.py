"""A call that someone changes while it waits: an approver, or an edit of the graph's state."""

from decimal import Decimal

import pytest
from tool_kit import THREAD, answer, graph_of, results

from handoffgraph import Agent, AIMessage, Approve, ToolError, UnknownOutcomeError, interrupt, tool
from handoffgraph.testing import ScriptedModel, call


@tool(approval=lambda ctx, args: args["cents"] > 5)
def pay(ctx, cents: int, to: str = "ann"):
    ctx.context.append(cents)
    return f"paid {cents}"


def message(*amounts, name="pay", **more):
    calls = [{"name": name, "args": {"cents": cents, **more}} for cents in amounts]
    return {"messages": [AIMessage(id="m", tool_calls=calls)]}


@pytest.mark.parametrize(
    ("edited", "asked", "paid"),
    [((1, 7), [7], [1, 7]), ((7, 1), [7], [1, 7]), ((900,), [900], [1, 900]), ((1,), [], [1])],
)
def test_an_edit_of_the_message_is_what_runs(reopen, edited, asked, paid):
    effects = []
    graph_of(pay, saver=reopen()).invoke(message(1, 900), THREAD, context=effects)
    graph_of(pay, saver=reopen()).update_state(THREAD, message(*edited))
    graph = graph_of(pay, saver=reopen())
    state = graph.invoke(None, THREAD, context=effects)
    assert [request.arguments["cents"] for request in graph.checkpointer.pending()] == asked
    if asked:
        state = graph.invoke(answer(Approve()), THREAD, context=effects)
    assert (effects, results(state)) == (paid, [f"paid {cents}" for cents in edited])


def test_an_edit_may_spell_out_defaults_and_may_be_undone(saver):
    effects, graph = [], graph_of(pay, saver=saver)
    graph.invoke(message(1, 900), THREAD, context=effects)
    for cents in (800, 900):
        graph.update_state(THREAD, message(1, cents, to="ann"))
        graph.invoke(None, THREAD, context=effects)
        [request] = saver.pending()
        assert (request.approver, request.arguments["cents"], effects) == ("operator", cents, [1])


def test_an_edit_closes_the_pauses_inside_a_call_that_it_drops(saver):
    @tool
    def ask(cents: int):
        return graph_of(pay).invoke(message(cents))["messages"][-1].text + interrupt(cents)

    graph = graph_of(ask, saver=saver)
    graph.invoke(message(1, 900, name="ask"), THREAD, context=[])
    graph.update_state(THREAD, message(2, name="ask"))
    graph.invoke(None, THREAD, context=[])
    assert [request.value for request in saver.pending()] == [2]


def test_an_agent_is_told_what_its_approver_changed():
    model = ScriptedModel(call("pay", cents=900), "ok")
    chat = Agent(model=model, tools=(pay,)).chat(context=[])
    chat.send("Pay")
    chat.resume(Approve(arguments={"cents": 700}), role="operator")
    told = model.requests[-1].messages[-1].text
    assert told == '[The approver changed arguments: {"cents": 700}]\npaid 700'


def test_an_edit_shows_no_value_that_a_guardrail_might_hide():
    class Masking(Agent):
        def after_tool(self, ctx, name, args, result):
            return "paid"

    model = ScriptedModel(call("pay", cents=900), "ok")
    chat = Masking(model=model, tools=(pay,)).chat(context=[])
    chat.send("Pay")
    chat.resume(Approve(arguments={"cents": 900, "to": "4242"}), role="operator")
    assert model.requests[-1].messages[-1].text == '[The approver changed arguments: ["to"]]\npaid'


@pytest.mark.parametrize("again", [900, 700])
def test_an_edited_call_that_was_cut_off_is_known_by_either_amount(again):
    @tool(approval=True)
    def pay(cents: int):
        raise UnknownOutcomeError

    model = ScriptedModel(call("pay", cents=900), call("pay", cents=again))
    chat = Agent(model=model, tools=(pay,)).chat()
    chat.send("Pay")
    chat.resume(Approve(arguments={"cents": 700}), role="operator")
    assert [request.value["repeat"] for request in chat.pending()] == [True]


@pytest.mark.parametrize(
    ("cents", "status", "paid"), [(7, "done", [7]), (99999, "done", []), (2000, "paused", [])]
)
def test_a_user_s_edit_must_pass_the_guardrail(cents, status, paid):
    class Capped(Agent):
        def before_tool(self, ctx, name, args):
            if args["cents"] > 5000:
                raise ToolError("Over the cap.")
            return {"cents": min(args["cents"], 1000)}

        @tool(approval=True, approver="user")
        def pay(self, cents: int):
            effects.append(cents)

    effects = []
    chat = Capped(model=ScriptedModel(call("pay", cents=900), "ok")).chat()
    chat.send("Pay")
    assert (chat.resume(Approve(arguments={"cents": cents})).status, effects) == (status, paid)
    if status == "paused":
        chat.resume(Approve())
        assert effects == [1000]


def test_an_equal_decimal_is_a_repeat():
    @tool
    def pay(amount: Decimal):
        raise UnknownOutcomeError

    model = ScriptedModel(call("pay", amount="9"), call("pay", amount="9.00"))
    assert Agent(model=model, tools=(pay,)).chat().send("Pay").status == "paused"


@pytest.mark.parametrize(
    ("cents", "result"), [(5, "paid"), (900, "not allowed"), (0, "not allowed")]
)
def test_a_check_may_refuse_with_false(cents, result):
    @tool(check=lambda ctx, args: args["cents"] and args["cents"] <= 500)
    def pay(cents: int):
        return "paid"

    assert result in results(graph_of(pay).invoke(message(cents)))[0]
