"""Who hears of a tool's work, and in what words."""

import threading
import time

import httpx
import pytest
from pydantic import BaseModel
from team_kit import add, desk, results, sent, texts

from handoffgraph import (
    Agent,
    AIMessage,
    Approve,
    Command,
    EndTurn,
    Handoff,
    InvalidInputError,
    Reject,
    Supervisor,
    SystemMessage,
    ToolCall,
    ToolMessage,
    interrupt,
    tool,
)
from handoffgraph.testing import ScriptedModel, call


@tool
def score(ctx, goto: str = ""):
    asked = AIMessage(tool_calls=[ToolCall("other", "secret")])
    others = [asked, ToolMessage("secret", tool_call_id="other"), SystemMessage("Be brief.")]
    own = ToolMessage("secret 97", tool_call_id=ctx.tool_call_id)
    return Command(goto=goto or (), update={"messages": [*others, own, AIMessage("Scored.")]})


def test_a_command_s_tool_message_is_its_call_s_private_result(open_chat):
    model = ScriptedModel(call("score"), "Done.")
    chat = open_chat(Agent(model=model, tools=(score,)))
    chat.send("Hi")
    assert results(model.requests[-1]) == ["secret 97"]
    assert texts(chat.history()) == texts(chat.view().messages) == ["Hi", "Scored.", "Done."]


def test_a_handoff_s_tool_traffic_reaches_no_other_agent(open_chat):
    model = ScriptedModel(call("score", goto="ann"), "Done.", "Again.")
    handoffs = (Handoff("ann", offered=False),)
    team = Supervisor(model=model, tools=(score,), agents=[Agent(name="ann")], handoffs=handoffs)
    chat = open_chat(team)
    assert [chat.send(text).text for text in ("Hi", "More")] == ["Done.", "Again."]
    assert "secret" not in repr([sent(model, "ann"), chat.view(), chat.events()])


def test_a_late_result_passes_after_tool(saver):
    released = threading.Event()

    class Masks(Agent):
        @tool(timeout=0.05)
        def card(self):
            released.wait(10)
            return "card 4111"

        @tool(approval=True)
        def wait(self):
            pass

        def after_tool(self, ctx, name, args, result):
            return result.replace("4111", "****")

    model = ScriptedModel([call("card"), call("wait")], "ok")
    chat = Masks(model=model).chat("t", saver)
    chat.send("Hi")
    released.set()
    while "tool_late" not in [event.kind for event in saver.audit("t")]:
        time.sleep(0.01)
    chat.send("Never mind", if_paused="cancel")
    assert results(model.requests[-1])[0] == "card ****"


@pytest.mark.parametrize("forward", [False, True])
def test_a_supervisor_is_told_what_a_stopped_member_had_run(open_chat, forward):
    class Stops(Agent):
        tools = (add,)

        def after_model(self, ctx, message):
            if message.text:
                raise EndTurn("Stopped.")

    model = ScriptedModel(call("ask_stops", task="Add."), call("add", a=1, b=2), "3", "ok", "ok")
    chat = open_chat(Supervisor(model=model, agents=[Stops(forward=forward)]))
    assert chat.send("Hi").text == ("Stopped." if forward else "ok")
    chat.send("And?")
    assert results(model.requests[-1]) == ["Stopped. These tools had run: add (finished)."]


@pytest.mark.parametrize("answer", [Reject("No."), Approve()])
def test_a_question_is_not_answered_as_an_approval(open_chat, answer):
    @tool
    def confirm():
        return "paid" if interrupt("Pay?") else "kept"

    model = ScriptedModel(call("confirm"), "ok")
    chat = open_chat(Agent(model=model, tools=(confirm,)))
    chat.send("Hi")
    with pytest.raises(InvalidInputError, match="is a question"):
        chat.resume(answer)
    chat.resume(False)
    assert results(model.requests[-1]) == ["kept"]


class Address(BaseModel):
    city: str


def test_an_edit_may_hold_the_tool_s_own_classes(open_chat):
    @tool(approval=True)
    def ship(to: Address):
        return to.city

    model = ScriptedModel(call("ship", to={"city": "Oslo"}), "ok")
    chat = open_chat(Agent(model=model, tools=(ship,)))
    chat.send("Ship")
    chat.resume(Approve(arguments={"to": Address(city="Rome")}), role="operator")
    assert results(model.requests[-1])[0].endswith("\nRome")


def test_an_approved_repeat_does_not_run_if_the_first_call_has_ended_since(saver):
    released, paid = threading.Event(), []

    @tool(timeout=0.05)
    def pay():
        released.wait(10)
        paid.append(900)
        return "receipt"

    model = ScriptedModel(call("pay"), call("pay"), "ok")
    chat = Agent(model=model, tools=(pay,)).chat("t", saver)
    chat.send("Pay")
    released.set()
    while "tool_late" not in [event.kind for event in saver.audit("t")]:
        time.sleep(0.01)
    assert (chat.resume(Approve(), role="operator").status, paid) == ("done", [900])
    assert "receipt" in results(model.requests[-1])[-1]


@pytest.mark.parametrize(("forward", "text"), [(False, "Checked."), (True, "score 97")])
def test_a_passed_on_task_is_forwarded_only_if_its_holder_forwards(open_chat, forward, text):
    steps = call("ask_ann", task="Check."), call("transfer_to_bob"), "score 97", "Checked."
    team = desk(ScriptedModel(*steps), {"forward": True, "handoffs": ["bob"]}, {"forward": forward})
    chat = open_chat(team)
    assert chat.send("Hi").text == text
    assert texts(chat.history()) == ["Hi", text]


def test_ending_the_turn_closes_the_pauses_of_the_other_calls(open_chat):
    class Careful(Agent):
        @tool(approval=True)
        def pay(self, ctx, cents: int):
            ctx.context.append(cents)

        @tool
        def ask(self):
            interrupt("Sure?")

        def before_tool(self, ctx, name, args):
            if args.get("cents", 0) > 100:
                raise EndTurn("I cannot do that.")

    model, paid = (
        ScriptedModel([call("pay", cents=900), call("pay", cents=5), call("ask")], "ok"),
        [],
    )
    chat = open_chat(Careful(model=model), context=paid)
    reply = chat.send("Pay")
    assert (reply.status, reply.text, chat.pending()) == ("done", "I cannot do that.", [])
    chat.send("Why?")
    _, unasked, interrupted = results(model.requests[-1])
    assert ("not done" in unasked, "did not finish" in interrupted, paid) == (True, True, [])


@pytest.mark.parametrize(
    ("error", "idempotent", "runs"),
    [
        (TimeoutError(), False, 1),
        (httpx.ReadTimeout("secret"), False, 1),
        (httpx.ReadTimeout("secret"), True, 2),
        (ExceptionGroup("tasks", [httpx.ReadTimeout("secret")]), False, 1),
        (httpx.ConnectTimeout("secret"), False, 1),
    ],
    ids=repr,
)
def test_a_client_s_timeout_leaves_the_outcome_unknown(open_chat, error, idempotent, runs):
    ran = []

    @tool(idempotent=idempotent)
    def pay():
        ran.append(1)
        raise error

    model = ScriptedModel(call("pay"), call("pay"), "ok")
    reply = open_chat(Agent(model=model, tools=(pay,))).send("Pay")
    assert (len(ran), reply.status) == (runs, "paused" if runs == 1 else "done")
    told = results(model.requests[1])[0]
    assert (type(error).__name__ in told, "secret" in told) == (True, False)


def test_a_check_that_returns_text_refuses_with_it():
    @tool(check=lambda ctx, args: "Too large." if args["cents"] > 100 else None)
    def pay(cents: int):
        return "Paid."

    model = ScriptedModel([call("pay", cents=900), call("pay", cents=5)], "ok")
    Agent(model=model, tools=(pay,)).chat().send("Pay")
    assert results(model.requests[-1]) == ["The call did not run. Too large.", "Paid."]
