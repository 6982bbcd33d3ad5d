"""A chat survives a crash at each of its commits, and crash_test shows when one does not."""

import asyncio
import json
from collections import Counter

import pytest
from pydantic import BaseModel

from handoffgraph import Agent, Approve, Supervisor, ToolContext, interrupt, tool
from handoffgraph.demo.refund_desk import Desk, Shop
from handoffgraph.testing import ScriptedModel, ScriptError, call, crash_test, say


def kinds(run):
    return Counter(entry.kind for entry in run.chat.checkpointer.audit(run.chat.thread_id))


def last_results(run, agent):
    request = [each for each in run.agent.model.requests if each.agent == agent][-1]
    return [message.text for message in request.messages if message.role == "tool"]


def refund_desk():
    model = ScriptedModel(
        desk=[call("ask_eligibility", task="order 17")],
        eligibility=[call("check_order", order_id="17"), say(Shop().judge("17"))],
        refunds=[call("refund", order_id="17"), "Refunded.", "Welcome."],
    )
    return Desk(model=model)


def test_the_refund_desk_recovers_from_a_crash_at_every_commit():
    runs = crash_test(refund_desk, "Refund order 17", "Thanks", context=Shop)
    assert len(runs) > 20
    for run in runs:
        run.agent.model.assert_done()
        history = [message.text for message in run.chat.history()]
        assert history == ["Refund order 17", "Refunded.", "Thanks", "Welcome."]
        assert [(r.agent, r.text) for r in run.replies] == [("refunds", t) for t in history[1::2]]
        (result,) = last_results(run, "refunds")
        assert "unknown" in result or (result, run.context.refunds) == (
            "Paid $99.00.",
            {"17": 9900},
        )
        counts = kinds(run)
        assert [counts[k] for k in ("message", "delegate", "transfer", "answer")] == [2, 1, 1, 1]


class Worker(Agent):
    class Scratch(BaseModel):
        notes: list[str] = []

    @tool(idempotent=True)
    def note(self, ctx: ToolContext, text: str) -> str:
        ctx.scratch.notes.append(text)
        return "noted"

    @tool
    async def ship(self, ctx: ToolContext, item: str) -> str:
        ctx.context.append(item)
        return f"did {item}"

    @tool(approval=True)
    def pay(self, ctx: ToolContext, item: str) -> str:
        ctx.context.append(item)
        return f"did {item}"

    @tool(idempotent=True)
    def recall(self, ctx: ToolContext) -> list[str]:
        return sorted(ctx.scratch.notes)


def nested_team():
    def work(name):
        effects = [call("ship", item=f"{name} box"), call("pay", item=f"{name} bill")]
        notes = [call("note", text=name), call("note", text="z")]
        return [[*effects, *notes], call("recall"), f"{name} done"]

    model = ScriptedModel(
        top=[[call("ask_team", task="t"), call("ask_cy", task="c")], "All done."],
        team=[[call("ask_ann", task="a"), call("ask_bob", task="b")], "team done"],
        ann=work("ann"),
        bob="bob done",
        cy=work("cy"),
    )
    team = Supervisor(name="team", agents=[Worker(name="ann"), Worker(name="bob")])
    return Supervisor(name="top", model=model, agents=[team, Worker(name="cy")])


def test_a_nested_parallel_team_recovers_from_a_crash_at_every_commit():
    runs = crash_test(nested_team, "Go", context=list)
    assert len(runs) > 30
    for run in runs:
        run.agent.model.assert_done()
        assert [reply.text for reply in run.replies] == ["All done."]
        assert len(run.context) == len(set(run.context))
        assert last_results(run, "top") == ["team done", "cy done"]
        assert last_results(run, "team") == ["ann done", "bob done"]
        for name in ("ann", "cy"):
            *effects, _, _, notes = last_results(run, name)
            assert sorted(json.loads(notes)) == sorted([name, "z"])
            for item, result in zip((f"{name} box", f"{name} bill"), effects, strict=True):
                assert "unknown" in result or (result == f"did {item}" and item in run.context)
        assert (kinds(run)["delegate"], kinds(run)["answer"]) == (4, 2)


@pytest.mark.parametrize("beside", [[], [call("recall")]])
def test_a_call_that_runs_again_changes_scratch_once(beside):
    @tool(idempotent=True)
    async def slow_note(ctx: ToolContext) -> str:
        ctx.scratch.notes.append("x")
        await asyncio.sleep(0.05 if beside else 0)
        return "noted"

    def agent():
        model = ScriptedModel([call("slow_note"), *beside], call("recall"), "Done.")
        return Worker(name="ann", model=model, tools=[slow_note])

    assert {last_results(run, "ann")[-1] for run in crash_test(agent, "Go")} == {'["x"]'}


def charging(*steps, **options):
    @tool(**options)
    def charge(ctx: ToolContext) -> str:
        ctx.context.append(ctx.idempotency_key)
        return "charged"

    return lambda: Agent(model=ScriptedModel(*steps), tools=[charge])


@pytest.mark.parametrize(("idempotent", "most"), [(False, 1), (True, 2)])
def test_a_tool_wrongly_marked_idempotent_is_exposed(idempotent, most):
    agent = charging(call("charge"), "Done.", idempotent=idempotent)
    runs = crash_test(agent, "Charge me", context=list)
    assert max(len(run.context) for run in runs) == most
    assert all(len(set(run.context)) <= 1 for run in runs)


def test_a_tools_question_needs_an_answer_function():
    @tool
    def ask() -> str:
        return interrupt("Which city?")

    def agent():
        return Agent(model=ScriptedModel(call("ask"), "Done."), tools=[ask])

    with pytest.raises(ScriptError, match="answer="):
        crash_test(agent, "hi")
    runs = crash_test(agent, "hi", answer=lambda request: "Oslo")
    assert {run.replies[0].text for run in runs} == {"Done."}


@pytest.mark.parametrize("approved", [False, True])
def test_a_call_cut_off_by_a_crash_repeats_only_with_approval_and_keeps_its_key(approved):
    asked = []

    def answer(request):
        asked.append((request.approver, request.value["repeat"]))
        return Approve()

    agent = charging(call("charge"), "Done.", call("charge"), "Done.")
    options = {"answer": answer} if approved else {}
    runs = crash_test(agent, "Charge me", "Again", context=list, **options)
    unknown = [run for run in runs if "unknown" in last_results(run, "agent")[0]]
    assert sorted(len(run.context) - approved for run in unknown) == [0, 1]
    assert all(len(set(run.context)) <= 1 for run in unknown)
    assert asked == [("operator", True)] * 2 * approved
