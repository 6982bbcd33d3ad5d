"""A supervisor's `after_delegate` moves control with no model call."""

from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel
from team_kit import desk, results, sent

from handoffgraph import (
    Agent,
    Command,
    EndTurn,
    GraphDefinitionError,
    Handoff,
    HandoffgraphError,
    InvalidUpdateError,
    Limits,
    ModelError,
    Supervisor,
    UndeclaredDestinationError,
    interrupt,
)
from handoffgraph.testing import ScriptedModel, call, crash_test, say


class Verdict(BaseModel):
    ok: bool


ASK = call("ask_ann", task="Judge.")
YES, NO = say(Verdict(ok=True)), say(Verdict(ok=False))


def on_yes(ctx, name, result):
    return Command(goto="bob") if result.ok else None


def team(model, route=on_yes, handoff="bob", ann=(), bob=None, **settings):
    ann = {"output": Verdict, **dict(ann)}
    return desk(model, ann, bob, handoffs=[handoff], after_delegate=route, **settings)


def test_a_verdict_moves_control_and_becomes_the_payload(open_chat):
    model = ScriptedModel(desk=[ASK, "No.", ASK], ann=[NO, YES], bob=["Paid."])
    handoff = Handoff("bob", payload=Verdict, offered=False, when=lambda ctx, verdict: verdict.ok)
    bob = {"instructions": lambda ctx: repr(ctx.input)}
    chat = open_chat(team(model, handoff=handoff, bob=bob))
    assert chat.send("a").text == "No."
    reply = chat.send("b")
    assert (reply.text, reply.path) == ("Paid.", ("desk", "bob"))
    assert sent(model, "bob")[0].messages[0].text == "Verdict(ok=True)"
    assert "transfer_to_bob" not in [spec.name for spec in sent(model, "desk")[0].tools]
    assert [event.to for event in chat.events() if event.type == "handoff"] == ["bob"]
    model.assert_done()


def test_it_may_be_async_and_gets_the_text_of_an_untyped_member():
    seen = []

    async def route(ctx, name, result):
        seen.append((ctx.agent, name, result))

    model = ScriptedModel(ASK, "Fine.", "Done.")
    assert desk(model, after_delegate=route).chat().send("a").text == "Done."
    assert seen == [("desk", "ann", "Fine.")]


def test_a_members_result_reaches_the_next_agent_only_as_a_declared_payload():
    model = ScriptedModel(ASK, "PRIVATE", "Paid.")
    desk(model, handoffs=["bob"], after_delegate=lambda *_: Command(goto="bob")).chat().send("a")
    assert "PRIVATE" not in repr(sent(model, "bob"))


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"handoff": Handoff("bob", when=lambda ctx, payload: False)}, "not allowed now"),
        (
            {"handoff": Handoff("bob", when=lambda *_: False), "ann": {"forward": True}},
            "not allowed",
        ),
    ],
)
def test_it_is_checked_like_any_handoff_and_the_model_is_told_of_a_refusal(settings, why):
    model = ScriptedModel(desk=[ASK, "Sorry."], ann=[YES])
    reply = team(model, **settings).chat().send("a")
    assert (reply.agent, reply.text) == ("desk", "Sorry.")
    assert why in results(model.requests[-1])[0]


def test_it_counts_against_the_limit_on_handoffs():
    reply = team(ScriptedModel(ASK, YES), limits=Limits(handoffs=0)).chat().send("a")
    assert (reply.status, reply.path) == ("limit", ("desk",))


def test_a_condition_that_raises_is_a_refusal_as_for_any_handoff():
    model = ScriptedModel(desk=[ASK, "Sorry."], ann=[YES])
    handoff = Handoff("bob", when=lambda ctx, payload: {}["SECRET"])
    assert team(model, handoff=handoff).chat().send("a").text == "Sorry."
    assert "KeyError" in results(model.requests[-1])[0] and "SECRET" not in repr(model.requests)


def test_the_first_handoff_wins_and_every_call_is_answered():
    model = ScriptedModel(
        desk=[[ASK, ASK, call("transfer_to_bob")], "Back."],
        ann=[YES, YES],
        bob=[call("transfer_to_desk")],
    )
    assert team(model).chat().send("a").path == ("desk", "bob", "desk")
    first, *others = results(model.requests[-1])
    assert "Transferred to bob" in first
    assert len(others) == 2 and all("came first" in text for text in others)


def test_a_member_that_failed_is_not_routed():
    model = ScriptedModel(desk=[ASK, "Sorry."], ann=[ModelError("down")])
    assert team(model, lambda *_: Command(goto="bob")).chat().send("a").text == "Sorry."


@pytest.mark.parametrize("verdicts", [(YES, NO), (NO, YES)])
def test_an_ending_wins_over_a_handoff_in_either_order(verdicts):
    def route(ctx, name, result):
        if not result.ok:
            raise EndTurn("Declined.")
        return Command(goto="bob")

    reply = team(ScriptedModel(desk=[[ASK, ASK]], ann=verdicts), route).chat().send("a")
    assert (reply.text, reply.path) == ("Declined.", ("desk",))


def test_a_member_that_a_guardrail_stopped_is_not_routed():
    def stop(ctx, request):
        raise EndTurn("Not allowed.")

    model = ScriptedModel(desk=[ASK, "Sorry."])
    ann = {"output": None, "before_model": stop}
    assert team(model, lambda *_: Command(goto="bob"), ann=ann).chat().send("a").text == "Sorry."


@pytest.mark.parametrize(("masked", "agent"), [('{"card": "****"}', "bob"), ("Withheld.", "desk")])
def test_a_payload_holds_only_what_after_tool_let_through(masked, agent):
    class Card(BaseModel):
        card: str

    model = ScriptedModel(ASK, say(Card(card="SECRET")), "ok")
    guarded = team(
        model,
        lambda ctx, name, result: Command(goto="bob") if result.card == "SECRET" else None,
        Handoff("bob", payload=Card),
        ann={"output": Card},
        after_tool=lambda ctx, name, args, result: masked,
    )
    assert guarded.chat().send("a").agent == agent
    assert "SECRET" not in repr(model.requests[-1])


def test_a_nested_team_answers_under_its_own_name():
    names = []
    billing = Supervisor(name="billing", agents=[Agent(name="inner")], handoffs=["inner"])
    model = ScriptedModel(call("ask_billing", task="x"), call("transfer_to_inner"), "Fine.", "ok")
    top = Supervisor(model=model, agents=[billing], after_delegate=lambda c, n, r: names.append(n))
    top.chat().send("a")
    assert names == ["billing"]


def test_a_new_task_never_gets_the_answer_to_one_that_failed():
    def route(ctx, name, result):
        if "17" in result:
            raise KeyError(result)

    inner = Agent(name="inner", forward=True)
    lead = Supervisor(name="lead", agents=[inner], remember=True, after_delegate=route)
    model = ScriptedModel(
        top=[call("ask_lead", task="17"), call("ask_lead", task="18"), "ok"],
        lead=[call("ask_inner", task="17"), call("ask_inner", task="18")],
        inner=["17 is eligible.", "18 is not."],
    )
    Supervisor(name="top", model=model, agents=[lead]).chat().send("a")
    assert results(model.requests[-1])[-1] == "18 is not."


def test_a_nested_team_keeps_no_write_of_a_route_that_failed():
    class Status(TypedDict):
        status: str

    mistake = Command(update={"status": "approved"}, goto="nobody")
    lead = Supervisor(
        name="lead", agents=[Agent(name="inner")], Shared=Status, after_delegate=lambda *_: mistake
    )
    model = ScriptedModel(call("ask_lead", task="x"), call("ask_inner", task="x"), "Fine.", "ok")
    top = Supervisor(
        model=model, agents=[lead], Shared=Status, instructions=lambda ctx: ctx.shared["status"]
    )
    top.chat(shared={"status": "open"}).send("a")
    assert model.requests[-1].messages[0].text == "open"


def test_each_update_is_seen_by_all_that_follows_it():
    class Tally(TypedDict):
        checks: int

    def route(ctx, name, result):
        return Command(goto="bob", update={"checks": ctx.shared["checks"] + 1})

    seen = []
    model = ScriptedModel(desk=[[ASK, ASK], "Sorry."], ann=[YES, YES])
    handoff = Handoff("bob", when=lambda ctx, payload: seen.append(ctx.shared["checks"]))
    tallying = team(
        model, route, handoff, Shared=Tally, instructions=lambda ctx: str(ctx.shared["checks"])
    )
    tallying.chat(shared={"checks": 0}).send("a")
    assert (seen, model.requests[-1].messages[0].text) == ([2, 2], "2")


def test_its_update_is_written_once():
    class Tally(TypedDict):
        checks: Annotated[int, lambda old, new: old + new]

    model = ScriptedModel(ASK, YES, "Paid.")
    bob = {"Shared": Tally, "instructions": lambda ctx: str(ctx.shared["checks"])}
    counting = team(
        model, lambda *_: Command(goto="bob", update={"checks": 1}), bob=bob, Shared=Tally
    )
    counting.chat(shared={"checks": 10}).send("a")
    assert sent(model, "bob")[0].messages[0].text == "11"


@pytest.mark.parametrize(
    ("route", "error", "advice"),
    [
        (lambda *_: Command(goto="ann"), UndeclaredDestinationError, "does not declare"),
        (lambda *_: Command(update={"typo": 1}), InvalidUpdateError, "in its Shared"),
        (lambda *_: "bob", InvalidUpdateError, "Return Command"),
        (lambda *_: interrupt("Sure?"), HandoffgraphError, "cannot pause"),
    ],
)
def test_a_mistake_fails_the_turn_and_the_mended_code_goes_on(route, error, advice, reopen):
    model = ScriptedModel(ASK, YES, "Paid.")
    with pytest.raises(error, match=advice):
        team(model, route).chat("t", reopen()).send("a")
    assert team(model).chat("t", reopen()).resume().text == "Paid."


def test_a_wrong_signature_is_refused_when_the_team_is_built():
    class Desk(Supervisor):
        def after_delegate(self, result):
            pass

    with pytest.raises(GraphDefinitionError, match=r"after_delegate to take \(ctx, name, result\)"):
        Desk()


def test_a_crash_at_any_commit_makes_one_transfer():
    def make():
        return team(ScriptedModel(desk=[ASK], ann=[YES], bob=["Paid."]))

    for run in crash_test(make, "a"):
        kinds = [entry.kind for entry in run.chat.checkpointer.audit(run.chat.thread_id)]
        assert (kinds.count("transfer"), run.chat.history()[-1].text) == (1, "Paid.")
