"""A chat survives a crash at each of its commits, and crash_test shows when one does not."""

import asyncio
import json
from collections import Counter

import pytest
from pydantic import BaseModel

from handoffgraph import Agent, Approve, Reject, Supervisor, ToolContext, ToolError, interrupt, tool
from handoffgraph.demo.refund_desk import Desk, Shop
from handoffgraph.testing import FunctionModel, ScriptedModel, ScriptError, call, crash_test, say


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

    @tool(read_only=True)
    def recall(self, ctx: ToolContext) -> list[str]:
        return sorted(ctx.scratch.notes)


def nested_team():
    def work(name):
        effects = [call("ship", item=f"{name} box"), call("pay", item=f"{name} bill")]
        # With equal arguments, one member's note could pass for a repeat of the other's.
        notes = [call("note", text=name), call("note", text=f"{name} again")]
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
    def answer(request):
        """One member's note waits for an operator while the other's has lost its reply."""
        is_second_effect = request.value["repeat"] and request.tool != "note"
        return Reject("Its outcome is unknown.") if is_second_effect else Approve()

    runs = crash_test(nested_team, "Go", context=list, answer=answer)
    assert len(runs) > 30
    for run in runs:
        run.agent.model.assert_done()
        assert [reply.text for reply in run.replies] == ["All done."]
        assert len(run.context) == len(set(run.context))
        assert last_results(run, "top") == ["team done", "cy done"]
        assert last_results(run, "team") == ["ann done", "bob done"]
        for name in ("ann", "cy"):
            shipped, paid, *_, notes = last_results(run, name)
            assert sorted(json.loads(notes)) == [name, f"{name} again"]
            for item, result in zip((f"{name} box", f"{name} bill"), (shipped, paid), strict=True):
                assert "unknown" in result or (result == f"did {item}" and item in run.context)
        assert kinds(run)["delegate"] == 4
        if not run.lost_reply and not run.chat.open_calls():  # an open call holds up its tool
            assert kinds(run)["answer"] == 2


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
    assert [run.lost_reply for run in unknown] == [None, None, "charge"]
    assert [len(run.context) - approved for run in unknown] == [0, 1, 1]
    assert all(len(set(run.context)) <= 1 for run in unknown)
    assert asked == [("operator", True)] * 3 * approved


def lost_replies(runs):
    return [run for run in runs if run.lost_reply]


def test_each_call_that_is_not_read_only_loses_its_reply_in_one_run():
    @tool(read_only=True)
    def look_up() -> str:
        return "found"

    @tool
    def decline() -> str:
        raise ToolError("No.")

    def agent():
        steps = [call("look_up"), call("decline"), call("ship", item="a"), call("pay", item="b")]
        model = ScriptedModel(*steps, call("ship", item="c"), "Done.")
        return Worker(name="ann", model=model, tools=[look_up, decline])

    runs = crash_test(agent, "Go", context=list)
    assert all(bool(run.commit) != bool(run.lost_reply) for run in runs)
    assert [run.lost_reply for run in lost_replies(runs)] == ["ship", "pay", "ship"]
    for run, item in zip(lost_replies(runs), "abc", strict=True):
        run.agent.model.assert_done()
        [still_open] = run.chat.open_calls()
        assert (still_open.arguments, still_open.end) == ({"item": item}, "unknown")
        assert run.context == ["a", "b", "c"]


def test_parallel_calls_of_one_tool_each_lose_their_reply():
    @tool
    def ship(item: str) -> str:
        return "shipped"

    def agent():
        model = ScriptedModel([call("ship", item=item) for item in "abc"], "Done.")
        return Agent(model=model, tools=[ship])

    runs = lost_replies(crash_test(agent, "Go"))
    assert sorted(run.chat.open_calls()[0].arguments["item"] for run in runs) == ["a", "b", "c"]


def charge_now(ctx: ToolContext) -> str:
    ctx.context.append(ctx.idempotency_key)
    return "charged"


async def charge_async(ctx: ToolContext) -> str:
    await asyncio.sleep(0)
    return charge_now(ctx)


def charge_later(ctx: ToolContext):
    return charge_async(ctx)


@pytest.mark.parametrize("function", [charge_now, charge_async, charge_later])
@pytest.mark.parametrize("timeout", [None, 30])
def test_a_script_asks_again_for_an_idempotent_call_whose_reply_was_lost(function, timeout):
    charge = tool(function, name="charge", idempotent=True, timeout=timeout)

    def agent():
        return Agent(model=ScriptedModel(call("charge"), "Done."), tools=[charge])

    [run] = lost_replies(crash_test(agent, "Charge me", context=list))
    run.agent.model.assert_done()
    first, second = run.context
    assert first == second
    assert last_results(run, "agent")[-1] == "charged"
    assert run.chat.open_calls() == []


def insistent(second_try):
    """An agent whose model makes another call if its first one fails."""

    def step(request):
        results = [message for message in request.messages if message.role == "tool"]
        if not results:
            return call("ship", item="box")
        return second_try if [each.status for each in results] == ["error"] else "Done."

    return lambda: Worker(name="ann", model=FunctionModel(step))


@pytest.mark.parametrize(
    ("second_try", "effects"),
    [
        (call("ship", item="box"), ["box"]),
        (call("ship", item="the box"), ["box"]),
        (call("pay", item="box"), ["box", "box"]),
    ],
    ids=["the same", "reworded", "another tool"],
)
def test_only_a_fallback_to_another_tool_gets_past_a_lost_reply(second_try, effects):
    [run] = lost_replies(crash_test(insistent(second_try), "Go", context=list))
    assert run.context == effects


def test_an_answer_function_that_approves_repeats_is_exposed():
    agent = insistent(call("ship", item="box"))
    [run] = lost_replies(crash_test(agent, "Go", context=list, answer=lambda request: Approve()))
    assert run.context == ["box", "box"]


@pytest.mark.parametrize(("name", "asks"), [("ship", set()), ("pay", {False})])
def test_a_call_that_the_script_makes_anyway_is_not_taken_for_a_repeat(name, asks):
    repeats = set()

    def answer(request):
        repeats.add(request.value["repeat"])
        return Approve()

    def agent():
        model = ScriptedModel(call(name, item="a"), call(name, item="b"), "Done.")
        return Worker(name="ann", model=model)

    runs = crash_test(agent, "Go", context=list, answer=answer)
    assert [run.context for run in lost_replies(runs)] == [["a", "b"], ["a", "b"]]
    assert repeats == asks


def test_a_failure_says_whose_reply_was_lost():
    def step(request):
        assert "LostReplyError" not in request.messages[-1].text
        return "Done." if request.messages[-1].role == "tool" else call("ship", item="box")

    with pytest.raises(ScriptError) as failure:
        crash_test(lambda: Worker(name="ann", model=FunctionModel(step)), "Go", context=list)
    assert "With the reply lost to call 1 of ship." in failure.value.__notes__
