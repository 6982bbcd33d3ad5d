"""Effects that lie inside a tool, a guardrail's reach or a graph member do not run twice either."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from team_kit import pay, results

from handoffgraph import (
    START,
    Agent,
    EndTurn,
    GraphDefinitionError,
    MessagesState,
    ModelError,
    RunCancelledError,
    StateGraph,
    Supervisor,
    ToolError,
    ToolNode,
    UnknownOutcomeError,
    interrupt,
    once,
    tool,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, call


@tool
def send(ctx, cents: int):
    ctx.context.append(cents)


def test_a_guardrail_after_a_tool_cannot_make_it_run_again(open_chat):
    model, paid = ScriptedModel(call("send", cents=9), "ok"), []
    agent = Agent(model=model, tools=[send], after_tool=lambda *_: interrupt("Receipt?"))
    assert (open_chat(agent, context=paid).send("Pay").status, paid) == ("done", [9])
    assert results(model.requests[-1])[0].startswith("The tool ran")


def test_a_guardrail_after_a_model_cannot_pause():
    agent = Agent(model=ScriptedModel("Hello."), after_model=lambda *_: interrupt("Sure?"))
    with pytest.raises(GraphDefinitionError, match="cannot pause"):
        agent.chat().send("Hi")


def test_the_model_learns_that_a_tool_ran_before_its_turn_was_ended(open_chat):
    def end(*_):
        raise EndTurn("A colleague will write.")

    model = ScriptedModel(call("send", cents=9), "ok")
    chat = open_chat(Agent(model=model, tools=[send], after_tool=end), context=[])
    chat.send("Pay"), chat.send("Well?")
    assert results(model.requests[-1]) == ["This was done. The turn was ended here."]


@pytest.mark.parametrize("node", ["tool", "once"])
def test_a_supervisor_is_told_what_a_failed_graph_had_run(open_chat, node):
    def down(state):
        raise ConnectionError

    nodes = {"tool": ToolNode([send]), "once": lambda s: once("send", lambda: None)}
    asks = {"role": "assistant", "tool_calls": [{"name": "send", "args": {"cents": 9}}]}
    steps = [("ask", lambda s: {"messages": [asks]}), ("pay", nodes[node]), ("down", down)]
    graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "ask").compile()
    model = ScriptedModel(call("ask_payouts", task="Pay."), "ok")
    member = Agent.from_graph(graph, name="payouts", description="Pays.")
    open_chat(Supervisor(model=model, agents=[member]), context=[]).send("Pay")
    assert results(model.requests[-1])[0].endswith("These tools had run: send (finished).")


def test_a_cancel_lets_a_tool_finish_all_of_its_parts():
    done, entered, cancelled = [], threading.Event(), threading.Event()

    @tool
    def move():
        once("debit", lambda: entered.set() or cancelled.wait(0.3) or done.append("debit"))
        once("credit", done.append, "credit")

    chat = Agent(model=ScriptedModel(call("move")), tools=[move]).chat()
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(chat.send, "Move it")
        assert entered.wait(10)
        chat.cancel()
    assert (type(turn.exception()), done) == (RunCancelledError, ["debit", "credit"])


def test_an_idempotent_tool_that_was_cut_off_after_an_effect_needs_an_operator(open_chat):
    @tool(idempotent=True)
    def refund(ctx):
        once("pay", ctx.context.append, 9)
        raise UnknownOutcomeError

    model, paid = ScriptedModel(call("refund"), call("refund")), []
    chat = open_chat(Agent(model=model, tools=[refund]), context=paid)
    assert (chat.send("Pay").status, paid) == ("paused", [9])
    assert [request.approver for request in chat.pending()] == ["operator"]


@pytest.mark.parametrize(("closed", "approver"), [(True, "operator"), (False, "user")])
def test_a_question_that_was_closed_after_an_effect_is_not_forgotten(open_chat, closed, approver):
    @tool
    def refund(ctx):
        once("pay", ctx.context.append, 9)
        return interrupt("Which card?"), interrupt("Receipt?")

    paid = []
    chat = open_chat(
        Agent(model=ScriptedModel(*[call("refund")] * 2), tools=[refund]), context=paid
    )
    chat.send("Pay")
    chat.send("Hello?", if_paused="cancel") if closed else chat.resume("Visa")
    assert ([request.approver for request in chat.pending()], paid) == ([approver], [9])


def test_a_send_that_fails_on_an_earlier_message_leaves_no_copy_of_its_own(open_chat):
    def model(request):
        last = request.messages[-1]
        return {"Pay": call("pay", cents=9), "Queued": ModelError("down")}.get(last.text, "ok")

    chat = open_chat(Agent(model=FunctionModel(model), tools=[pay]), context=[])
    chat.send("Pay"), chat.send("Queued", if_paused="queue")
    with pytest.raises(ModelError):
        chat.send("Mine", if_paused="cancel")
    chat.send("Mine")
    assert [message.text for message in chat.history()] == ["Pay", "Queued", "Mine", "ok"]


def test_true_is_not_an_amount():
    model, paid = ScriptedModel(call("send", cents=True), "ok"), []
    Agent(model=model, tools=[send]).chat(context=paid).send("Pay")
    assert (paid, "should be a number" in results(model.requests[-1])[0]) == ([], True)


def test_a_refusal_after_a_question_does_not_forget_an_effect(open_chat):
    def only_once(ctx, args):
        if len(checks) == 1:
            checks.append("refused")
            raise ToolError("Not now.")
        checks.append("passed")

    @tool(check=only_once)
    def refund(ctx):
        once("pay", ctx.context.append, 9)
        interrupt("Receipt?")

    checks, paid, model = [], [], ScriptedModel(*[call("refund")] * 2)
    chat = open_chat(Agent(model=model, tools=[refund]), context=paid)
    chat.send("Pay"), chat.resume("Yes")
    assert ([request.approver for request in chat.pending()], paid) == (["operator"], [9])
    assert "Part of it had taken effect" in results(model.requests[-1])[0]


def test_an_idempotent_call_that_timed_out_starts_no_effect_beside_its_repeat():
    paid, repeated, over = [], threading.Event(), threading.Event()
    attempts = iter(["first", "second"])

    @tool(idempotent=True, timeout=0.5)
    def refund():
        if next(attempts) == "second":
            repeated.set()
            over.wait(10)
            return once("pay", paid.append, "second")
        try:
            repeated.wait(10)
            once("pay", paid.append, "first")
        finally:
            over.set()

    Agent(model=ScriptedModel(call("refund"), call("refund"), "ok"), tools=[refund]).chat().send(
        "Pay"
    )
    assert paid == ["second"]
