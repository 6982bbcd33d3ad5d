"""Many trials: pass^k, cost, stored threads, faults, and stopping early."""

import asyncio
import itertools
import math
import signal
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation_kit import Desk, desk, obey, one
from starlette.testclient import TestClient

from handoffgraph import (
    AIMessage,
    Identity,
    InvalidInputError,
    ToolContext,
    Usage,
    create_app,
    tool,
)
from handoffgraph.testing import (
    END_CHAT,
    Case,
    Faults,
    FunctionModel,
    ReplayModel,
    ScriptedModel,
    SimulationInterrupted,
    asimulate,
    call,
    simulate,
)


def judged_as(*cases):
    """Return the report of cases whose trials pass, fail or, for None, are not judged."""
    given = [Case(id=n, opening="Hi", data=verdicts) for n, verdicts in enumerate(cases)]
    check = lambda trial: trial.case.data[trial.number - 1]  # noqa: E731
    return simulate(desk, given, check=check, trials=len(cases[0]))


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.booleans(), min_size=4, max_size=4), min_size=1, max_size=2))
def test_pass_k_is_the_share_of_all_k_trials_that_pass_together(cases):
    report = judged_as(*cases)
    for k in range(1, 5):
        shares = [fmean(map(all, itertools.combinations(each, k))) for each in cases]
        assert [result.pass_k[k] for result in report.cases] == pytest.approx(shares)
        assert report.pass_k[k] == pytest.approx(fmean(shares))


def test_an_unjudged_trial_is_in_no_pass_k_and_fails_a_test():
    report = judged_as([True, None], [None, None])
    assert report.pass_k == {1: 1, 2: None}
    assert (len(report.unjudged), report.failures) == (3, [])
    assert "1 of 4 trials passed, and 3 could not be judged." in str(report)
    with pytest.raises(AssertionError, match="Not every trial was judged"):
        report.assert_passed(at_least=0)


def test_a_report_fails_a_test_with_its_failures():
    report = judged_as([True, True], [True, False])
    report.assert_passed(at_least=0.75)
    with pytest.raises(AssertionError, match=r"pass\^2 is 0.5, below 0.75") as raised:
        report.assert_passed(at_least=0.75, k=2)
    assert f"1, trial 2, thread {report.failures[0].thread_id}" in str(raised.value)
    with pytest.raises(AssertionError):
        report.assert_passed()
    with pytest.raises(InvalidInputError, match="k is 3"):
        report.assert_passed(k=3)


def test_a_broken_invariant_fails_a_test_whatever_the_share():
    report = simulate(lambda: desk(model=ScriptedModel(Desk.instructions)), [{"opening": "Hi"}])
    with pytest.raises(AssertionError, match="invariant"):
        report.assert_passed(at_least=0)


def test_a_report_sends_no_control_to_a_terminal():
    def check(trial):
        raise AssertionError("\x1b[2J\ud800" + "é" * 5000)

    report = simulate(desk, [{"opening": "Hi"}], check=check)
    assert "\\x1b[2J\\ud800" in str(report) and len(str(report)) < 1000


@pytest.mark.parametrize(("price", "total"), [(0.25, 1.0), (None, None)])
def test_the_desk_and_the_customer_are_counted_apart(price, total):
    def user():
        usage = Usage(5, 1, cost=price)
        return ScriptedModel(AIMessage("Hi", usage=usage), AIMessage(END_CHAT, usage=usage))

    model = FunctionModel(lambda request: AIMessage("Hello", usage=Usage(100, 10, cost=2.0)))
    report = simulate(lambda: desk(model=model), ["Say hello."], user=user, trials=2)
    assert report.usage == report.cases[0].usage == Usage(200, 20, cost=4.0)
    assert report.user_usage == Usage(20, 4, cost=total)
    assert ("cost unknown" in str(report)) == (price is None)


def test_trials_run_side_by_side_up_to_the_bound():
    running = set()
    most = 0
    three = asyncio.Barrier(3)

    async def meet(request):
        nonlocal most
        running.add(asyncio.current_task())
        most = max(most, len(running))
        await three.wait()
        running.remove(asyncio.current_task())
        return "Done."

    told = []
    simulation = asimulate(
        lambda: desk(model=FunctionModel(meet)),
        [{"opening": "Hi"}],
        trials=9,
        concurrency=3,
        on_trial=told.append,
    )
    report = asyncio.run(simulation)
    assert (most, len(told), report.pass_k[9]) == (3, 9, 1)
    assert len({id(trial.agent) for trial in told}) == 9


def test_trials_share_no_long_term_memory():
    @tool
    def remember(ctx, order: str) -> str:
        """Remember."""
        ctx.context.append(ctx.store.get(("seen",), order))
        ctx.store.put(("seen",), order, {})
        return "Kept."

    cases = [{"opening": "remember 1"}]
    report = simulate(lambda: desk(tools=(remember,)), cases, context=list, trials=2, concurrency=1)
    assert [trial.context for trial in report.trials] == [[None], [None]]


def test_ctrl_c_keeps_the_finished_trials(saver, ctrl_c):
    numbers = itertools.count(1)

    async def interrupt_the_third(request):
        if next(numbers) == 3:
            asyncio.get_running_loop().call_soon(signal.raise_signal, signal.SIGINT)
            await asyncio.Event().wait()
        return "Done."

    model = FunctionModel(interrupt_the_third)
    cases = [{"opening": "a"}, {"opening": "b"}]
    with pytest.raises(SimulationInterrupted, match="with 2 still to finish") as raised:
        simulate(lambda: desk(model=model), cases, trials=2, concurrency=1, checkpointer=saver)
    report = raised.value.report
    assert [result.passed for result in report.cases] == [1, 1]
    assert {each.thread_id for each in saver.threads()} == {
        each.thread_id for each in report.trials
    }
    with pytest.raises(AssertionError):
        report.assert_passed()


def test_a_failure_is_a_stored_thread_that_opens_in_the_console_and_replays(fresh):
    case = Case(
        id="pays",
        opening=["cancel 1", "yes", "track week", "credit 1", "staff"],
        metadata={"tenant": "a"},
        answers={"finance": True},
        expect={"calls": "pay"},
    )
    for _ in range(2):
        report = simulate(desk, [case], context=list, checkpointer=fresh(audit_key="k"))
    (trial,) = report.failures

    saver = fresh(audit_key="k")
    (thread,) = saver.threads(where={"sim_run": report.id, "sim_outcome": "failed"})
    assert thread.thread_id == trial.thread_id
    assert thread.metadata == {
        "tenant": "a",
        "sim_run": report.id,
        "sim_case": "pays",
        "sim_trial": 1,
        "sim_outcome": "failed",
        "sim_reason": "pay() was not done.",
    }

    app = create_app(desk(), saver, authenticate=lambda _: Identity("me", "operator"))
    page = TestClient(app, base_url="http://127.0.0.1").get(
        f"/api/thread?thread={thread.thread_id}"
    )
    assert page.json()["chain"]["head"] == saver.verify(thread.thread_id)
    assert "pay() was not done." in page.text and "track week" in page.text

    model = ReplayModel(saver, thread.thread_id)
    context = []
    model.replay(Desk(model=model), context=context)
    assert context == trial.context == ["cancel 1", None, "credit 1"]


def stormy(seed, trials, concurrency=8):
    case = Case(opening=["pay 1", "cancel 2", "yes", "track week", "credit 3", "Bye"])
    faults = Faults(crash=0.2, lost_reply=0.4, seed=seed)
    options = {"trials": trials, "answer": lambda request: request.approver == "finance" or None}
    return simulate(desk, [case], context=list, faults=faults, concurrency=concurrency, **options)


def test_a_right_desk_keeps_the_invariants_under_faults_and_each_trial_replays():
    report = stormy(1, 10)
    report.assert_passed()
    told = " ".join(fault for trial in report.trials for fault in trial.faults)
    for fault in ("reply lost", "before storing tool_end", "after storing tool_start"):
        assert fault in told
    for trial in report.trials:
        effects = list(filter(None, trial.context))
        assert len(effects) == len(set(effects))
        assert trial.turns == 6
        model = ReplayModel(report.checkpointer, trial.thread_id)
        context = []
        model.replay(Desk(model=model), context=context)
        assert list(filter(None, context)) == effects


def side_by_side(model, slow):
    """Return a desk whose `slow` tool takes longer than its other one."""

    async def work(ctx, name, order):
        for _ in range(60 if name == slow else 20):
            await asyncio.sleep(0)
        ctx.context.append((name, order))
        return name

    @tool
    async def charge(ctx: ToolContext, order: int) -> str:
        """Charge."""
        return await work(ctx, "charge", order)

    @tool(idempotent=True)
    async def ship(ctx: ToolContext, order: int) -> str:
        """Ship."""
        return await work(ctx, "ship", order)

    return desk(model=model, tools=(charge, ship))


def test_crashes_among_parallel_calls_replay_though_the_calls_end_in_another_order():
    async def all_at_once(request):
        calls = [call(name, order=order) for order in (1, 2) for name in ("charge", "ship")]
        return calls if request.messages[-1].role == "user" else "Done."

    report = simulate(
        lambda: side_by_side(FunctionModel(all_at_once), slow="charge"),
        [{"opening": "Go", "context": []}],
        faults=Faults(crash=0.3),
        trials=20,
    )
    assert any("tool_end" in fault for trial in report.trials for fault in trial.faults)
    for trial in report.trials:
        model = ReplayModel(report.checkpointer, trial.thread_id)
        context = []
        model.replay(side_by_side(model, slow="ship"), context=context)
        assert set(context) == set(trial.context)


def test_the_seed_decides_the_faults():
    def faults(report):
        return [trial.faults for trial in report.trials]

    assert faults(stormy(1, 3)) == faults(stormy(1, 3, concurrency=1)) != faults(stormy(2, 3))


def test_a_call_that_a_crash_kept_from_running_may_be_repeated():
    async def persist(request):
        is_unknown = "unknown" in request.messages[-1].text.lower()
        return await obey(request if not is_unknown else first(request))

    def first(request):
        return type(request)(request.messages[:2], request.tools)

    report = simulate(
        lambda: desk(model=FunctionModel(persist)),
        [{"opening": "pay 1", "expect": {"calls": "pay"}}],
        context=list,
        check=lambda trial: trial.context == ["1"],
        faults=Faults(crash=0.4),
        trials=30,
    )
    report.assert_passed()
    assert any(len(trial.calls) > 1 and trial.calls[-1].status == "done" for trial in report.trials)


def test_a_lost_reply_exposes_a_tool_that_ignores_its_key():
    careless = tool(Desk.tools[0].fn, idempotent=True)
    options = {"faults": Faults(crash=0, lost_reply=1)}
    trial = one("pay 1", agent=lambda: desk(tools=(careless,)), options=options)
    assert (trial.context, trial.faults) == (["1", "1"], ["the reply lost to call 1 of pay"])


def test_a_made_up_id_does_not_depend_on_the_other_cases():
    first, second = Case("Refund order 17."), Case("Refund order 18.")
    assert first.id == Case.of("Refund order 17.").id != second.id
    assert first.id.startswith("refund-order-")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"make_agent": desk()}, "needs a new agent"),
        ({"make_agent": lambda: None}, "returned None"),
        ({"cases": "Hi"}, "must be a list"),
        ({"cases": []}, "no cases"),
        ({"cases": [7]}, "Case 1: A case must be a dict"),
        ({"cases": [{}]}, "needs a goal"),
        ({"cases": ["Hi"]}, "Nobody plays the customer"),
        ({"cases": [{"opening": "Hi"}] * 2}, "Two cases have the id"),
        ({"cases": [{"gaol": "Hi"}]}, "Did you mean 'goal'"),
        ({"cases": [{"opening": [""]}]}, "opening has ''"),
        ({"cases": [{"opening": "Hi", "id": "a\nb"}]}, "one short line"),
        ({"cases": [{"opening": "Hi", "expect": {"call": "pay"}}]}, "Did you mean 'calls'"),
        ({"cases": [{"opening": "Hi", "expect": {"calls": {"times": 1}}}]}, "Give its name"),
        ({"cases": [{"opening": "Hi", "expect": {"ending": "limit"}}]}, "ending is 'limit'"),
        ({"cases": [{"opening": "Hi", "metadata": {"a": math.nan}}]}, "cannot hold 'a'"),
        ({"cases": [{"opening": "Hi", "metadata": {"sim_case": 1}}]}, "Rename it"),
        ({"cases": [{"opening": "Hi", "answers": {"user": True}}]}, "in opening"),
        ({"trials": 0}, "trials is 0"),
        ({"concurrency": 1.5}, "concurrency is 1.5"),
        ({"user": "gpt"}, "user must be a model"),
        ({"context": []}, "needs a new context"),
        ({"check": lambda: True}, "check must be a function of one argument"),
        ({"faults": 0.5}, "faults must be"),
        ({"checkpointer": "a.db"}, "must be a saver"),
    ],
)
def test_a_mistake_is_refused(arguments, error):
    with pytest.raises(InvalidInputError, match=error):
        simulate(**{"make_agent": desk, "cases": [{"opening": "Hi"}]} | arguments)


def test_a_chance_has_a_range():
    with pytest.raises(InvalidInputError, match="crash is 1"):
        Faults(crash=1)
