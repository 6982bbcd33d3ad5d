"""ReplayModel finds where today's agents leave a recording."""

import asyncio

import pytest
from refund_desk import choose_model

from handoffgraph import (
    Agent,
    Approve,
    ContextLengthError,
    EndTurn,
    Limits,
    ModelError,
    Supervisor,
    tool,
)
from handoffgraph.demo.refund_desk import Desk, Eligibility, Refunds, Shop
from handoffgraph.testing import (
    DivergenceError,
    FunctionModel,
    ReplayModel,
    ScriptedModel,
    ScriptError,
    call,
)


@pytest.fixture
def model(saver, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    chat = Desk(model=choose_model()).chat("17", saver, Shop())
    chat.send("Refund order 17.")
    chat.send("And 18?", if_paused="queue")
    chat.resume(Approve(), actor="ops", role="operator")
    return ReplayModel(saver, "17")


def divergence(model, agent, shop=None):
    with pytest.raises(DivergenceError) as raised:
        model.replay(agent, context=shop or Shop())
    return raised.value


def test_unchanged_agents_replay_with_approvals_and_queued_messages(model):
    shop = Shop()
    replies = model.replay(Desk(model=model), context=shop)
    assert [reply.status for reply in replies] == ["paused", "paused", "done", "done"]
    assert shop.refunds == {"17": 9900}
    model.assert_done()


def test_another_tool_result(model):
    shop = Shop()
    shop.orders["17"].traffic_gb = 500
    error = divergence(model, Desk(model=model), shop)
    assert (error.agent, error.call) == ("eligibility", 3)
    assert '"eligible":true' in error.expected
    assert '"eligible":false' in error.actual
    assert "another result of check_order" in str(error)


def test_a_different_agent(model):
    error = divergence(model, Desk(model=model, agents=(Refunds,)))
    assert (error.call, error.expected, error.actual) == (2, "eligibility", "desk")


def test_another_task(model):
    class Terse(Desk):
        name = "desk"

        def before_tool(self, ctx, name, args):
            return {"task": "17"}

    error = divergence(model, Terse(model=model))
    assert (error.call, error.expected, error.actual) == (2, "Check order 17.", "17")


def test_fewer_calls(model):
    error = divergence(model, Desk(model=model, limits=Limits(model_calls=3)))
    assert (error.agent, error.call, error.actual["status"]) == ("refunds", 4, "limit")


def test_more_calls_when_an_approval_is_dropped(model):
    class Hasty(Refunds):
        name = "refunds"

        @tool
        def refund(self, order_id: str) -> str:
            return "Paid."

    error = divergence(model, Desk(model=model, agents=(Eligibility, Hasty)))
    assert (error.agent, error.call, error.what) == ("refunds", 5, "more calls than were recorded")


def test_another_reply(saver):
    class Shy(Agent):
        name = "agent"

        def after_model(self, ctx, message):
            raise EndTurn("No comment.")

    Agent(model=ScriptedModel("Hello.")).chat("1", saver).send("Hi")
    model = ReplayModel(saver, "1")
    error = divergence(model, Shy(model=model))
    assert (error.expected["text"], error.actual["text"]) == ("Hello.", "No comment.")


def test_parallel_delegations_are_matched_by_task(saver):
    @tool
    def echo(text: str) -> str:
        return text

    def team(model):
        worker = Agent(name="worker", description="Works.", tools=(echo,))
        return Supervisor(name="boss", agents=(worker,), model=model)

    second_done = asyncio.Event()

    async def respond(request):
        answered = request.messages[-1].role == "tool"
        if request.agent == "boss":
            return "Both." if answered else [call("ask_worker", task=task) for task in "ab"]
        if request.task == "a":  # so the recording has them in the other order
            await second_done.wait()
        elif answered:
            second_done.set()
        return f"Did {request.task}." if answered else call("echo", text=request.task)

    team(FunctionModel(respond)).chat("1", saver).send("Go")
    model = ReplayModel(saver, "1")
    assert model.replay(team(model))[-1].text == "Both."
    assert [m.text for m in model.requests[-1].messages[-2:]] == ["Did a.", "Did b."]


def test_failures_and_cancels_are_replayed(saver):
    script = ScriptedModel(ModelError("down"), "Back.", ModelError("down"), "Again.")
    chat = Agent(model=script).chat("1", saver)
    for then in (chat.resume, lambda: chat.send("Hello?")):
        with pytest.raises(ModelError):
            chat.send("Hi")
        then()
    model = ReplayModel(saver, "1")
    assert [reply.text for reply in model.replay(Agent(model=model))] == ["Back.", "Again."]


def test_an_unknown_thread_is_refused(saver):
    with pytest.raises(ScriptError, match="holds no chat"):
        ReplayModel(saver, "mistyped")


def too_long(request):
    return ContextLengthError("Too long.") if len(request.messages) > 6 else "ok"


def delegating(request):
    asks = request.agent == "desk" and request.messages[-1].role == "user"
    return call("ask_clerk", task="Look.") if asks else "word " * 30


def summarizing_member(model):
    clerk = Agent(name="clerk", remember=True, context_tokens=200, summarize=True)
    return Supervisor(name="desk", model=model, agents=[clerk])


def own_writer(model):
    return Agent(model=model, context_tokens=200, summarize=FunctionModel(lambda r: "Summary."))


@pytest.mark.parametrize(
    ("rule", "build"),
    [
        (too_long, lambda model: Agent(model=model)),
        (delegating, summarizing_member),
        (lambda request: "word " * 30, own_writer),
    ],
)
def test_a_chat_that_was_trimmed_or_summarized_replays(rule, build):
    chat = build(FunctionModel(rule)).chat("t")
    texts = [chat.send(f"Order {n} has not arrived.").text for n in range(10)]
    model = ReplayModel(chat.checkpointer, "t")
    assert [reply.text for reply in model.replay(build(model))] == texts
    model.assert_done()
