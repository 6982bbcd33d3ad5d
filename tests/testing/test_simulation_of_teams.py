"""`simulate`, `ReplayModel` and `crash_test` on desks with tenants, guards and several agents."""

import pytest
from simulation_kit import obey, pay

from handoffgraph import (
    Agent,
    EndTurn,
    OpenAIModel,
    Redact,
    SqliteSaver,
    Supervisor,
    ToolContext,
    interrupt,
    once,
    tool,
)
from handoffgraph.testing import (
    END_CHAT,
    Faults,
    FunctionModel,
    ReplayModel,
    ScriptedModel,
    call,
    crash_test,
    mock_openai,
    simulate,
)

CARD = "4111 1111 1111 1111"


@tool(enabled=lambda ctx: ctx.metadata["tenant"] == "gold")
def upgrade(ctx: ToolContext, order: str) -> str:
    """Upgrade in two steps."""
    once("hold", ctx.context.append, "hold")
    interrupt("Sure?")
    once("take", ctx.context.append, "take")
    return "Upgraded."


class Clerk(Agent):
    tools = (pay, upgrade)


class Screen:
    def before_turn(self, ctx, message):
        if "poem" in message.text:
            raise EndTurn("We only sell.")


async def lead_or_obey(request):
    last = request.messages[-1]
    if request.agent == "clerk":
        asked = [each for each in request.messages if each.role == "user" and each.origin != "note"]
        is_new = last.role == "user"
        return await obey(type(request)(asked[-1:], request.tools)) if is_new else "Done."
    if last.role == "tool":
        return "Done."
    is_supervisor = request.tools[0].name == "ask_clerk"
    return call("ask_clerk", task=last.text) if is_supervisor else call("transfer_to_clerk")


def supervised(model):
    return Supervisor(name="top", agents=[Clerk], model=model, guards=(Redact("card"), Screen()))


def peers(model):
    return Agent(name="top", handoffs=(Clerk,), model=model, guards=(Redact("card"), Screen()))


async def agreeable(request):
    return "yes" if request.messages[-1].text.endswith("Sure?") else END_CHAT


@pytest.mark.parametrize("team", [supervised, peers])
@pytest.mark.parametrize("faults", [None, Faults(crash=0.15, lost_reply=0.3)])
def test_trials_of_a_team_keep_the_invariants_and_replay(team, faults):
    cases = [
        {"id": tenant, "opening": ["A poem", f"pay {CARD}", "pay 7", "upgrade 1"], "context": []}
        | {"metadata": {"tenant": tenant}, "expect": {"says": "We only sell."}}
        for tenant in ("gold", "plain")
    ]
    report = simulate(
        lambda: team(FunctionModel(lead_or_obey)),
        cases,
        user=FunctionModel(agreeable),
        trials=3 if faults else 1,
        faults=faults,
    )
    report.assert_passed()
    if not faults:
        paid = "7"  # no tool acts on the card's mark
        assert [trial.context for trial in report.trials] == [[paid, "hold", "take"], [paid]]
    for trial in report.trials:
        model = ReplayModel(report.checkpointer, trial.thread_id)
        context = []
        model.replay(team(model), context=context)
        assert context == trial.context


@pytest.mark.parametrize("team", [supervised, peers])
def test_crash_test_gives_a_team_its_tenant(team):
    runs = crash_test(
        lambda: team(FunctionModel(lead_or_obey)),
        "A poem",
        "upgrade 1",
        context=list,
        answer=lambda request: "yes",
        metadata={"tenant": "gold"},
    )
    assert {tuple(run.context) for run in runs} == {(), ("hold",), ("hold", "take")}
    assert {run.replies[0].text for run in runs} == {"We only sell."}


def test_a_reason_keeps_no_card_in_the_store_or_the_report(tmp_path):
    case = {"opening": f"My card is {CARD}", "expect": {"says": CARD}}
    with SqliteSaver(tmp_path / "trials.db") as saver:
        report = simulate(lambda: supervised(ScriptedModel("Hello.")), [case], checkpointer=saver)
    assert report.failures[0].reason == "The customer was not told '[card ending 1111]'."
    assert not any(CARD.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_providers_model_plays_the_customer_at_its_price():
    with mock_openai(ScriptedModel("Hi", END_CHAT)):
        report = simulate(
            lambda: Agent(model=ScriptedModel("Hello.")), ["Greet."], user=OpenAIModel("gpt-4o")
        )
    report.assert_passed()
    assert report.user_usage.cost > 0 == report.usage.cost
