"""One chat of `simulate`: what the customer sees, who answers, and how it ends."""

import pytest
from simulation_kit import desk, obey, one

from handoffgraph import (
    Agent,
    AIMessage,
    Approve,
    Limits,
    ModelError,
    ModelUnavailableError,
    Supervisor,
    tool,
    wait_for,
)
from handoffgraph.testing import (
    CONFIRM,
    END_CHAT,
    Case,
    FunctionModel,
    ScriptedModel,
    call,
    simulate,
)


def test_the_customer_knows_its_goal_and_sees_only_its_screen():
    user = ScriptedModel("cancel 17", "Yes, please.", "pay 17", END_CHAT)
    case = Case("Get {money} back.", persona="Curt.", context=[], data="the answer key")
    (trial,) = simulate(desk, [case], user=user).trials

    assert (trial.passed, trial.ending, trial.turns) == (True, "done", 3)
    assert trial.context == ["cancel 17", "17"]
    assert case.context == []
    assert [(each.tool, each.status) for each in trial.calls] == [
        ("cancel", "done"),
        ("pay", "done"),
    ]
    system, *rest = user.requests[-1].messages
    assert "Get {money} back." in system.text and "Curt." in system.text
    assert [(each.role, each.text) for each in rest[1:]] == [
        ("assistant", "cancel 17"),
        ("user", f"Please confirm.\n\n{CONFIRM}"),
        ("assistant", "Yes, please."),
        ("user", "[Confirmed.]\n\nDone."),
        ("assistant", "pay 17"),
        ("user", "Done."),
    ]
    assert "secret" not in str(user.requests) and "answer key" not in str(user.requests)


def test_the_model_takes_over_after_the_opening_and_its_last_words_are_sent():
    trial = one("pay 1", says=[f"pay 2 {END_CHAT}"])
    assert (trial.passed, trial.context, len(trial.replies)) == (True, ["1", "2"], 2)


@pytest.mark.parametrize(("line", "done"), [("Yes", ["cancel 1"]), ("No, keep it.", [])])
def test_a_line_answers_an_approval(line, done):
    assert one("cancel 1", line).context == done


def test_a_line_that_is_no_answer_waits_for_its_turn():
    assert one("cancel 1", "pay 2", says=["yes", END_CHAT]).context == ["cancel 1", "2"]


def test_a_question_that_no_line_answers_fails_the_trial():
    trial = one("cancel 1", expect={"never_calls": "cancel"})
    assert (trial.outcome, trial.ending) == ("failed", "unanswered")
    assert trial.calls[0].status == "waiting"


def test_an_unclear_answer_is_asked_for_again():
    assert one("cancel 1", says=["Not sure", "Yesterday", "yes", END_CHAT]).context == ["cancel 1"]
    assert one("ask 1", says=["Three", "3", END_CHAT]).context == [3]
    assert one("ask 1", says=["2.5", "3", END_CHAT]).context == [3]


@pytest.mark.parametrize(
    "says",
    [
        ["pay 1", ModelError("down")],
        ["pay 1", RuntimeError("bug")],
        ["cancel 1", "Hm", "Hm", END_CHAT],
        [END_CHAT] * 3,
        ["ask 1", *["2.5"] * 30],
        ["pay 1", AIMessage(""), AIMessage(" "), AIMessage("")],
    ],
)
def test_a_failure_of_the_customer_is_not_the_desks(says):
    trial = one(says=says, options={"check": lambda trial: False})
    assert (trial.outcome, trial.ending) == ("unjudged", "broken")
    assert [problem.kind for problem in trial.problems] == ["customer"]


def test_a_chat_is_bounded():
    trial = one(says=["Hi"] * 9, options={"max_turns": 3})
    assert (trial.outcome, trial.ending, len(trial.replies)) == ("failed", "max_turns", 3)
    assert one(says=["Hi"] * 3 + [END_CHAT], options={"max_turns": 3}).passed


def test_a_tool_that_polls_is_bounded_too():
    @tool(read_only=True)
    def poll(order: str) -> str:
        """Wait until it comes."""
        while wait_for("parcel", 60) is None:
            pass
        return "Here."

    assert one("poll 1", agent=lambda: desk(tools=(poll,))).ending == "max_turns"


def test_a_limit_fails_the_trial():
    trial = one("pay 1", agent=lambda: desk(limits=Limits(model_calls=1)))
    assert (trial.outcome, trial.ending) == ("failed", "limit")
    assert trial.replies[-1].reason in trial.reason


def test_an_error_fails_the_trial_and_keeps_its_calls():
    model = ScriptedModel(call("pay", order="1"), ModelError("no good"))
    trial = one("Hi", agent=lambda: desk(model=model))
    assert (trial.outcome, trial.ending) == ("failed", "error")
    assert trial.reason == "The desk raised ModelError: no good"
    assert [each.tool for each in trial.calls] == ["pay"]
    assert trial.usage.total_tokens > 0


@pytest.mark.parametrize("expect", [{"says": "paid"}, {"never_says": "paid"}])
def test_a_members_outage_neither_fails_nor_passes_the_desk(expect):
    model = ScriptedModel(call("ask_ann", task="Pay"), ModelUnavailableError("down"), "Sorry.")
    team = Supervisor(name="top", agents=[Agent(name="ann")], model=model)
    trial = one("Hi", agent=lambda: team, expect=expect)
    assert (trial.outcome, trial.problems[-1].kind) == ("unjudged", "provider")


@pytest.mark.parametrize("answer", ["No problem, go ahead.", "No worries!"])
def test_a_customer_whose_no_is_no_refusal_is_asked_again(answer):
    assert one("cancel 1", says=[answer, "Yes.", END_CHAT]).context == ["cancel 1"]
    assert one("cancel 1", says=["No thanks", END_CHAT]).context == []


def test_nobody_approves_for_another_role_unless_told_to():
    trial = one("credit 1", expect={"calls": "credit"})
    assert trial.context == []
    assert "credit(order='1'): rejected" in trial.reason
    assert one("credit 1", answers={"finance": True}).context == ["credit 1"]
    assert one("credit 1", answers={"operator": True}).context == []
    assert one("credit 1", answers={"finance": "no"}).outcome == "unjudged"


def test_the_hook_answers_before_the_case_and_never_for_the_customer():
    asked = []

    async def answer(request, trial):
        asked.append((request.tool, trial.number))
        return Approve() if request.arguments["order"] == "1" else None

    trial = one("credit 1", "credit 2", "cancel 3", "no", options={"answer": answer})
    assert trial.context == ["credit 1"]
    assert asked == [("credit", 1)] * 3


def test_a_hook_with_a_bug_leaves_the_trial_unjudged():
    trial = one("credit 1", options={"answer": lambda request: {}[request.tool]})
    assert (trial.outcome, trial.reason) == ("unjudged", "answer raised KeyError: 'credit'")


def test_a_wait_gets_its_signal_or_runs_out_or_ends_the_chat():
    assert one("track week", answers={"parcel": "Here"}).context == ["Here"]
    assert one("track week").context == [None]
    trial = one("track ever", "pay 1", expect={"ending": "waiting"})
    assert (trial.passed, trial.context) == (True, [])


def test_a_transfer_to_staff_ends_the_chat_and_is_judged():
    assert one("staff", "pay 1", expect={"ending": "staff", "never_calls": "pay"}).passed
    assert "ended as 'staff'" in one("staff", expect={"ending": "done"}).reason


def test_staff_talk_to_the_customer_and_hand_back():
    def staff(trial):
        if trial.turns == 1:
            trial.chat.say("Which order?", actor="sam")
        else:
            trial.chat.hand_back(actor="sam", note="A private word.")

    trial = one("staff", "17", "pay 17", options={"staff": staff})
    assert (trial.passed, trial.ending, trial.context) == (True, "done", ["17"])
    shown = [line.text for line in trial.transcript if not line.text.startswith("[")]
    assert shown == ["staff", "Which order?", "17", "Done.", "pay 17", "Done."]


def test_the_case_gives_the_chat_its_metadata_and_each_factory_its_data():
    def make_agent(case):
        return desk(
            model=FunctionModel(obey),
            instructions=lambda ctx: f"{case.data} {dict(ctx.metadata)}",
        )

    case = {"goal": "Hi", "metadata": {"tenant": "a"}, "data": "x"}
    (trial,) = simulate(
        make_agent,
        [case],
        context=lambda case: [case.data],
        user=lambda case: ScriptedModel(case.goal, END_CHAT),
    ).trials
    assert trial.context == ["x"]
    assert trial.agent.model.requests[0].messages[0].text == "x {'tenant': 'a'}"
