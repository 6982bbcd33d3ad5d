"""What a finished tool wrote to a `Shared` key stands, once, whatever becomes of its turn."""

import operator
import threading
import time
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, Field, model_validator
from team_kit import results

from handoffgraph import (
    START,
    Agent,
    Approve,
    Command,
    Handoff,
    InvalidInputError,
    InvalidUpdateError,
    Limits,
    ModelError,
    Overwrite,
    StateGraph,
    Supervisor,
    tool,
)
from handoffgraph.testing import ScriptedModel, call, crash_test


class Ledger(BaseModel):
    spent: Annotated[int, operator.add] = 0
    holder: Annotated[str, Field(max_length=5)] = ""


@tool
def pay(cents: int):
    return Command(update={"spent": cents})


@tool
def write(key: str, value: str, goto: str = ""):
    return Command(update={key: value}, goto=goto or ())


@tool(approval=True)
def wait():
    pass


@tool
def see(ctx):
    return f"{ctx.shared.spent} {ctx.shared.holder}".strip()


class Payer(Agent):
    Shared = Ledger
    tools = (pay, write, wait, see)


class Desk(Supervisor):
    Shared = Ledger
    tools = (see,)


def placed(place, steps, **settings):
    """A team in which `payer` takes these steps, and whoever is in charge next calls `see`."""
    looks = [call("see"), "ok"] * 2
    if place == "alone":
        return Payer(model=ScriptedModel(*steps, *looks), **settings)
    if place == "transferred":
        model = ScriptedModel(call("transfer_to_payer"), *steps, *looks)
        return Desk(model=model, agents=(Payer,), handoffs=("payer",), **settings)
    asks, member = [call("ask_payer", task="Pay.")], Payer
    if place == "nested":
        asks.insert(0, call("ask_team", task="Pay."))
        member = Supervisor(name="team", agents=(Payer,))
    return Desk(model=ScriptedModel(*asks, *steps, *looks), agents=(member,), **settings)


def seen_twice(chat, agent):
    shown = []
    for _ in range(2):
        chat.send("Again", if_paused="cancel")
        shown.append(results(agent.model.requests[-1])[-1])
    return shown


@pytest.mark.parametrize("place", ["alone", "transferred", "delegated", "nested"])
def test_it_outlasts_a_cancelled_pause(open_chat, place):
    agent = placed(place, [call("pay", cents=900), [call("pay", cents=50), call("wait")]])
    chat = open_chat(agent, shared={"spent": 1})
    assert chat.send("Pay").status == "paused"
    assert seen_twice(chat, agent) == ["951", "951"]


@pytest.mark.parametrize("place", ["alone", "transferred"])
def test_it_outlasts_a_failure(open_chat, place):
    agent = placed(place, [call("pay", cents=900), ModelError("down")])
    chat = open_chat(agent)
    with pytest.raises(ModelError):
        chat.send("Pay")
    assert seen_twice(chat, agent) == ["900", "900"]


@pytest.mark.parametrize(
    ("place", "calls"), [("alone", 2), ("transferred", 3), ("delegated", 3), ("nested", 4)]
)
def test_it_counts_once_after_a_limit(open_chat, place, calls):
    agent = placed(place, [call("pay", cents=450)] * 2, limits=Limits(model_calls=calls))
    chat = open_chat(agent)
    assert chat.send("Pay").status == "limit"
    assert seen_twice(chat, agent) == ["900", "900"]


def test_it_counts_once_wherever_a_crash_falls():
    @tool(idempotent=True)
    def pay(cents: int):
        return Command(update={"spent": cents})

    @tool(idempotent=True)
    def report(ctx):
        ctx.context.append(ctx.shared.spent)

    def agent():
        model = ScriptedModel(call("pay", cents=900), call("report"), "ok")
        return Payer(model=model, tools=(pay, report))

    for run in crash_test(agent, "Pay", context=list):
        assert set(run.context) == {900}, run


def test_an_agent_inside_a_tool_writes_to_its_own_graph(open_chat):
    inner = Payer(model=ScriptedModel(call("pay", cents=900), call("wait"))).compile()

    @tool
    def consult():
        inner.invoke({"messages": "Pay"})

    agent = placed("alone", [call("consult")], tools=(consult, see))
    chat = open_chat(agent)
    assert chat.send("Pay").status == "paused"
    assert seen_twice(chat, agent) == ["0", "0"]


def test_a_write_that_failed_its_turn_does_not_block_the_chat(open_chat):
    agent = placed("alone", [[call("write", key="spent", value="lots"), call("pay", cents=5)]])
    chat = open_chat(agent)
    with pytest.raises(TypeError):
        chat.send("Pay")
    assert seen_twice(chat, agent) == ["5", "5"]


def test_of_two_calls_that_write_one_plain_key_the_later_stands(open_chat):
    agent = placed("alone", [[call("write", key="holder", value=name) for name in "ab"], "ok"])
    chat = open_chat(agent)
    chat.send("Pay")
    assert seen_twice(chat, agent) == ["0 b", "0 b"]


def test_an_overwrite_takes_its_turn_among_other_writes(open_chat):
    @tool
    def reset():
        return Command(update={"spent": Overwrite(0)})

    calls = [call("pay", cents=5), call("reset"), call("pay", cents=2), call("see")]
    agent = placed("alone", [calls, "ok"], tools=(pay, reset, see))
    chat = open_chat(agent)
    chat.send("Pay")
    assert results(agent.model.requests[-1])[-1] == "2"
    assert seen_twice(chat, agent) == ["2", "2"]


def test_a_value_that_the_class_refuses_is_not_kept(open_chat):
    agent = placed("alone", [[call("write", key="holder", value="too long"), call("pay", cents=5)]])
    chat = open_chat(agent)
    with pytest.raises(InvalidUpdateError, match="holder: String should have at most 5"):
        chat.send("Pay")
    assert seen_twice(chat, agent) == ["5", "5"]


def test_a_delegated_member_s_bad_write_is_its_own_failure(open_chat):
    both = [call("write", key="holder", value="too long"), call("pay", cents=5)]
    agent = placed("delegated", [both])
    assert open_chat(agent).send("Pay").status == "done"
    failure, seen = results(agent.model.requests[-1])
    assert (failure.startswith("payer failed with InvalidUpdateError"), seen) == (True, "5")


def test_the_first_handoff_is_taken_and_every_call_s_write_stands(open_chat):
    both = [call("write", key="holder", value=name, goto=name) for name in "ab"]
    model = ScriptedModel(both, call("see"), "ok")
    members = [Payer(name=name) for name in "ab"]
    handoffs = [Handoff(name, offered=False) for name in "ab"]
    desk = Desk(model=model, tools=(write,), agents=members, handoffs=handoffs)
    assert open_chat(desk).send("Go").agent == "a"
    assert results(model.requests[-1]) == ["0 b"]


def test_first_values_must_fit_the_class():
    with pytest.raises(InvalidInputError, match="spent"):
        Payer(model=ScriptedModel()).chat(shared={"spent": "lots"})


def test_a_write_is_not_judged_by_the_defaults_of_keys_that_its_agent_lacks(open_chat):
    class Capped(Ledger):
        cap: int = 100

        @model_validator(mode="after")
        def within(self):
            assert self.spent <= self.cap
            return self

    agent = placed("delegated", [call("pay", cents=500), "Paid."], Shared=Capped)
    open_chat(agent, shared={"cap": 1000}).send("Pay")
    assert results(agent.model.requests[-1]) == ["Paid.", "500"]


def test_a_write_must_fit_the_field_of_an_agent_with_more_keys(open_chat):
    class Capped(Ledger):
        spent: Annotated[int, Field(le=50), operator.add] = 0
        tenant: str = ""

    agent = placed("delegated", [call("pay", cents=90)], Shared=Capped)
    open_chat(agent).send("Pay")
    failure, seen = results(agent.model.requests[-1])
    assert (failure.startswith("payer failed with InvalidUpdateError"), seen) == (True, "0")


@pytest.mark.parametrize("place", ["alone", "delegated"])
@pytest.mark.parametrize("then", ["Paid.", call("wait")], ids=["finished", "cancelled"])
def test_a_child_s_output_in_a_tool_s_command_counts_once(open_chat, place, then):
    class Spending(TypedDict):
        spent: Annotated[int, operator.add]

    fees = StateGraph(Spending).add_sequence([(n, lambda s: {"spent": 5}) for n in "ab"])
    child = fees.add_edge(START, "a").compile()

    @tool
    def charge(ctx):
        return Command(update=child.invoke({"spent": ctx.shared.spent}))

    steps = [call("charge"), then]
    if place == "delegated":
        steps = [call("ask_payer", task="Pay."), *steps, *["Done."] * (then == "Paid.")]
    model, payer = ScriptedModel(*steps, *[call("see"), "ok"] * 2), {"tools": (charge, wait, see)}
    agent = (
        Payer(model=model, **payer)
        if place == "alone"
        else Desk(model=model, agents=(Payer(**payer),))
    )
    chat = open_chat(agent, shared={"spent": 100})
    chat.send("Pay")
    assert seen_twice(chat, agent) == ["110", "110"]


def test_of_two_members_writes_that_add_up_past_a_bound_the_second_is_refused(open_chat):
    class Capped(Ledger):
        spent: Annotated[int, Field(le=100), operator.add] = 0

    members = [Payer(name=name, Shared=Capped) for name in "ab"]
    script = {name: [call("pay", cents=60), "Paid."] for name in "ab"}
    asks = [call(f"ask_{name}", task="Pay.") for name in "ab"]
    model = ScriptedModel(desk=[asks, call("see"), "ok"], **script)
    assert open_chat(Desk(model=model, agents=members, Shared=Capped)).send("Pay").status == "done"
    first, second, seen = results(model.requests[-1])
    assert (first, second.startswith("b failed with InvalidUpdate"), seen) == ("Paid.", True, "60")


class Slow:
    """A payment whose first call passes its timeout, and ends when it is told to."""

    def __init__(self, **options):
        self.released = threading.Event()
        waits = iter([10])

        @tool(timeout=0.05, **options)
        def slow():
            self.released.wait(next(waits, 0))
            return Command(update={"spent": 900, "holder": "late"})

        self.tools = (slow, write, see, wait)

    def finish(self, chat):
        self.released.set()
        while not any(
            event.kind == "tool_late" for event in chat.checkpointer.audit(chat.thread_id)
        ):
            time.sleep(0.01)


def test_a_late_result_s_write_counts_once(saver):
    payment = Slow()
    agent = placed("alone", [call("slow"), "Unknown."], tools=payment.tools)
    chat = agent.chat(checkpointer=saver)
    chat.send("Pay")
    payment.finish(chat)
    assert seen_twice(chat, agent) == ["900 late", "900 late"]


def test_a_late_write_does_not_replace_a_newer_value(saver):
    payment = Slow()
    steps = [call("slow"), call("wait"), call("write", key="holder", value="new"), "ok"]
    agent = placed("alone", steps, tools=payment.tools)
    chat = agent.chat(checkpointer=saver)
    chat.send("Pay")
    payment.finish(chat)
    chat.resume(Approve(), role="operator")
    assert seen_twice(chat, agent) == ["900 new", "900 new"]


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_repeat_s_write_stands_in_for_the_late_one(saver, idempotent):
    payment = Slow(idempotent=idempotent)
    agent = placed("alone", [call("slow"), call("slow"), "ok"], tools=payment.tools)
    chat = agent.chat(checkpointer=saver)
    chat.send("Pay")
    while chat.pending():
        chat.resume(Approve(), role="operator")
    payment.finish(chat)
    assert seen_twice(chat, agent) == ["900 late", "900 late"]


class Allowance(Ledger):
    spent: Annotated[int, operator.add] = 1000


class PlainAllowance:
    spent: Annotated[int, operator.add] = 1000
    holder: str = ""


@pytest.mark.parametrize("cls", [Allowance, PlainAllowance])
@pytest.mark.parametrize("place", ["alone", "transferred", "delegated"])
@pytest.mark.parametrize(("first", "total"), [({}, "1005"), ({"spent": 0}, "5")])
def test_a_key_with_a_reducer_starts_from_its_default(open_chat, cls, place, first, total):
    steps = [call("pay", cents=5), "Paid.", *["Done."] * (place == "delegated")]
    agent = placed(place, steps, Shared=cls)
    chat = open_chat(agent, shared=first)
    chat.send("Pay")
    assert seen_twice(chat, agent) == [total, total]


def test_a_crash_test_takes_the_first_values():
    def agent():
        model = ScriptedModel(call("report"), "ok")
        return Payer(
            model=model,
            tools=(
                tool(
                    lambda ctx: ctx.context.append(ctx.shared.spent), name="report", idempotent=True
                ),
            ),
        )

    assert {
        n for run in crash_test(agent, "Go", context=list, shared={"spent": 7}) for n in run.context
    } == {7}


def test_a_copy_of_a_child_s_total_is_refused_after_another_call_s_write():
    class Spending(TypedDict):
        spent: Annotated[int, operator.add]

    child = (
        StateGraph(Spending).add_node("a", lambda s: {"spent": 5}).add_edge(START, "a").compile()
    )

    @tool
    def charge(ctx):
        return Command(update={"spent": child.invoke({"spent": ctx.shared.spent})["spent"]})

    agent = placed("alone", [[call("pay", cents=500), call("charge")]], tools=(pay, charge))
    with pytest.raises(InvalidUpdateError, match="a child's whole"):
        agent.chat().send("Pay")


def test_an_update_that_is_given_as_pairs_is_checked_like_any_other():
    pairs = tool(lambda: Command(update=[("holder", "too long")]), name="pairs")
    with pytest.raises(InvalidUpdateError, match="at most 5"):
        placed("alone", [call("pairs")], tools=(pairs,)).chat().send("Go")


def test_shared_keys_print_as_their_values():
    class Tenant(Agent):
        class Shared:
            tenant_id: str = "acme"

        def instructions(self, ctx):
            return f"You serve {ctx.shared}."

    model = ScriptedModel("ok")
    Tenant(model=model).chat().send("hi")
    assert model.requests[0].messages[0].text == "You serve {'tenant_id': 'acme'}."
