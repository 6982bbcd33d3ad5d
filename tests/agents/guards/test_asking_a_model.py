"""`ctx.ask`: a guard's or a tool's own model call is journaled, counted and made once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from handoffgraph import (
    Agent,
    AIMessage,
    Approve,
    EndTurn,
    InMemorySaver,
    InvalidInputError,
    LimitError,
    Limits,
    ModelError,
    OutputError,
    Supervisor,
    ToolContext,
    Usage,
    instrument,
    interrupt,
    tool,
    uninstrument,
)
from handoffgraph.testing import FunctionModel, ReplayModel, ScriptedModel, call, crash_test, say


class Verdict(BaseModel):
    ok: bool
    why: str = ""


YES = say(Verdict(ok=True))


class OnTopic:
    def before_turn(self, ctx, message):
        if not ctx.ask(message.text, instructions="On topic?", output=Verdict).ok:
            raise EndTurn("Off topic.")


class Mask:
    def before_turn(self, ctx, message):
        return message.text.replace("secret", "***")

    def after_tool(self, ctx, name, args, result):
        return result.replace("secret", "***")


class Everywhere:
    async def before_turn(self, ctx, message):
        await ctx.aask("turn")

    def before_model(self, ctx, request):
        ctx.ask(request.messages)

    async def after_model(self, ctx, message):
        await ctx.aask([("user", "reply")])

    def before_tool(self, ctx, name, args):
        ctx.ask("call")

    def after_tool(self, ctx, name, args, result):
        ctx.ask(result)


@tool(read_only=True)
def look(ctx: ToolContext, topic: str) -> str:
    """Look it up."""
    return ctx.ask(f"about {topic}")


@tool(approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


def entries(chat, kind="model_call"):
    events = chat.checkpointer.audit(chat.thread_id, content=True)
    return [each for each in events if each.kind == kind]


def requests(chat):
    return [chat.checkpointer.request(chat.thread_id, each.seq) for each in entries(chat)]


def stored(chat):
    return repr([chat.checkpointer.audit(chat.thread_id, content=True), requests(chat)])


def priced(text):
    return AIMessage(text, usage=Usage(10, 1, cost=0.25))


def test_a_call_from_any_guardrail_or_tool_is_stored_and_counted_but_not_streamed(run, reopen):
    model = ScriptedModel(call("look", topic="x"), "done", ask=[priced("private")] * 8)
    chat = Agent(model=model, tools=(look,), guards=(Everywhere(),)).chat("t", reopen())
    events = run.stream(chat, "hi")
    model.assert_done()
    assert [each.text for each in events] == ["done", "done"]

    chat = Agent(model=model).chat("t", reopen())
    assert requests(chat) == model.requests
    usage = chat.resume().usage
    assert (usage.model_calls, usage.cost) == (10, 2.0)


def test_a_typed_answer_that_does_not_fit_goes_back_to_the_model():
    model = ScriptedModel("Hello.", ask=["yes", "", YES])
    reply = Agent(model=model, guards=(OnTopic(),)).chat().send("hi")
    assert (reply.text, reply.usage.model_calls) == ("Hello.", 4)
    assert "one JSON Verdict" in model.requests[1].messages[-1].text
    assert model.requests[0].output.name == "Verdict"

    chat = Agent(model=ScriptedModel("yes"), guards=(OnTopic(),), retries=0).chat()
    with pytest.raises(OutputError, match="no usable answer in 1 tries"):
        chat.send("hi")


def test_a_refusal_counts_its_call_and_stores_neither_side_of_it():
    chat = Agent(model=ScriptedModel(say(Verdict(ok=False, why="secret"))), guards=(OnTopic(),))
    chat = chat.chat()
    reply = chat.send("a secret")
    assert (reply.text, reply.usage.model_calls) == ("Off topic.", 1)
    assert "secret" not in stored(chat)


def test_a_guard_that_fails_has_its_call_counted_and_the_message_is_not_stored():
    error = ModelError("refused: a secret")
    error.usage = Usage(5, 0, cost=0.5)
    chat = Agent(model=ScriptedModel(error, YES, "Hello."), guards=(OnTopic(),)).chat()
    with pytest.raises(ModelError):
        chat.send("a secret")
    assert [each.content["usage"].cost for each in entries(chat)] == [0.5]
    assert "secret" not in stored(chat)
    assert chat.view().messages == ()
    assert chat.send("hi").usage.model_calls == 2


@pytest.mark.parametrize("mask_is_first", [False, True])
def test_a_call_stores_nothing_that_a_later_guard_takes_out(mask_is_first):
    class Quotes:
        def before_turn(self, ctx, message):
            ctx.ask(message)

        def after_tool(self, ctx, name, args, result):
            ctx.ask(result)

    def fetch() -> str:
        """Fetch."""
        return "the secret"

    def answer(request):
        last = request.messages[-1]
        return last.text if request.purpose or last.role == "tool" else call("fetch")

    guards = (Mask(), Quotes()) if mask_is_first else (Quotes(), Mask())
    chat = Agent(model=FunctionModel(answer), tools=(fetch,), guards=guards).chat()
    assert chat.send("my secret").usage.model_calls == 4
    assert "secret" not in repr([entries(chat), requests(chat)])
    asked = [each.messages[-1].text for each in requests(chat) if each.purpose]
    assert (asked == ["my ***", "the ***"]) is mask_is_first


@pytest.mark.parametrize("limits", [{"model_calls": 2}, {"tokens": 22}, {"cost": 0.5}])
def test_the_calls_of_before_turn_count_towards_the_turns_limits(open_chat, limits):
    asks = AIMessage(tool_calls=(call("pay"),), usage=Usage(10, 1, cost=0.25))
    model = ScriptedModel(asks, "Hello.", ask=[priced(YES.text)] * 2)
    chat = open_chat(Agent(model=model, tools=(pay,), guards=(OnTopic(),), limits=Limits(**limits)))
    chat.send("hi")
    assert chat.resume(Approve(), role="operator").status == "limit"
    assert chat.send("again").text == "Hello."


def test_limits_stop_a_guard_that_asks_for_ever():
    def for_ever(ctx, message):
        while True:
            ctx.ask("more")

    model = FunctionModel(lambda request: "ok")
    agent = Agent(model=model, before_turn=for_ever, limits=Limits(model_calls=3))
    reply = agent.chat().send("hi")
    assert (reply.status, reply.usage.model_calls) == ("limit", 3)
    with pytest.raises(LimitError, match="model_calls=3"):
        agent.compile().invoke({"messages": ["hi"]})
    reply = Agent(model=model, before_model=for_ever).chat().send("hi")
    assert (reply.status, reply.usage.model_calls) == ("limit", 50)


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_message_whose_guards_reach_a_limit_is_withheld_and_has_that_status(reopen, is_queued):
    def each_word(ctx, message):
        for word in message.text.split()[1:]:
            ctx.ask(word)

    def make(model):
        return Agent(model=model, tools=(pay,), before_turn=each_word, limits=Limits(model_calls=2))

    model = ScriptedModel(call("pay"), "paid", "Hello.", ask=["ok"] * 2)
    chat = make(model).chat("t", reopen())
    chat.send("pay")
    if is_queued:
        chat.send("my long long secret", message_id="m", if_paused="queue")
    chat.resume(Approve(), role="operator")
    reply = chat.send("my long long secret", message_id="m")
    assert (reply.status, reply.text, reply.usage.model_calls) == ("limit", "", 2)
    assert "model_calls=2" in reply.reason

    chat = make(model).chat("t", reopen())
    assert chat.send("my long long secret", message_id="m") == chat.resume()
    assert chat.events()[-1].status == chat.view().notes[-1].status == "limit"
    assert chat.send("hi").text == "Hello."
    said = ["pay", "paid", "[This message was withheld.]", "hi", "Hello."]
    assert [each.text for each in chat.history()] == said
    assert "secret" not in stored(chat)
    replay = ReplayModel(chat.checkpointer, "t")
    assert [each.status for each in replay.replay(make(replay))][-2:] == ["limit", "done"]


def test_the_calls_for_a_message_that_failed_cost_a_paused_turn_nothing(reopen):
    model = ScriptedModel(call("pay"), "paid", ask=[YES, "?", "?", "?"])
    limits = Limits(model_calls=3)
    agent = Agent(model=model, tools=(pay,), guards=(OnTopic(),), limits=limits, retries=0)
    chat = agent.chat("t", reopen())
    chat.send("pay")
    for _ in range(3):
        with pytest.raises(OutputError):
            chat.send("well?", if_paused="queue")
    reply = chat.resume(Approve(), role="operator")
    assert (reply.text, reply.usage.model_calls) == ("paid", 3)
    assert len(entries(agent.chat("t", reopen()))) == 6


def test_two_input_checks_make_two_calls_in_a_turn_with_a_transfer_and_a_delegation(run):
    class Check:
        def __init__(self):
            self.model = ScriptedModel("fine")

        def before_turn(self, ctx, message):
            ctx.ask(message.text, model=self.model)

    checks = (Check(), Check())
    model = ScriptedModel(
        call("transfer_to_billing", reason="A bill"), call("ask_clerk", task="Find it."), "7", "$7."
    )
    billing = Supervisor(name="billing", agents=(Agent(name="clerk"),))
    chat = Supervisor(model=model, agents=(billing,), handoffs=(billing,), guards=checks).chat()
    assert run.stream(chat, "My bill?")[-1].text == "$7."
    assert chat.resume().usage.model_calls == len(model.requests) + 2 == 6
    asked = [each for check in checks for each in check.model.requests]
    assert asked == [each for each in requests(chat) if each.purpose == "ask"]
    assert [[m.text for m in each.messages] for each in asked] == [["My bill?"]] * 2


def test_calls_on_a_guards_own_threads_store_nothing_that_is_taken_out():
    class SideBySide:
        def before_turn(self, ctx, message):
            with ThreadPoolExecutor() as pool:
                list(pool.map(ctx.ask, [message.text] * 2))

        def after_tool(self, ctx, name, args, result):
            with ThreadPoolExecutor() as pool:
                pool.submit(ctx.ask, result).result()

    def fetch() -> str:
        """Fetch."""
        return "the secret"

    model = ScriptedModel(call("fetch"), "done", ask=["ok"] * 3)
    chat = Agent(model=model, tools=(fetch,), guards=(SideBySide(), Mask())).chat()
    assert chat.send("my secret").usage.model_calls == 5
    assert "secret" not in repr([entries(chat), requests(chat)])


def test_a_guard_may_chat_with_an_agent_that_asks():
    judge = Agent(
        model=ScriptedModel(call("look", topic="x"), "fine", ask=["found"]), tools=(look,)
    )
    inner = judge.chat()
    agent = Agent(model=ScriptedModel("Hello."), before_turn=lambda ctx, _: inner.send("Ok?").text)
    assert agent.chat().send("hi").text == "Hello."
    assert inner.resume().usage.model_calls == 3


def test_the_call_for_a_queued_message_counts_in_its_own_turn(open_chat):
    model = ScriptedModel(call("pay"), "paid", "noted", ask=[YES, YES])
    chat = open_chat(Agent(model=model, tools=(pay,), guards=(OnTopic(),)))
    chat.send("pay")
    chat.send("more", if_paused="queue")
    reply = chat.resume(Approve(), role="operator")
    assert [each.usage.model_calls for each in (*reply.earlier, reply)] == [3, 2]


def test_a_resume_does_not_ask_again(open_chat):
    class Risk:
        def before_tool(self, ctx, name, args):
            ctx.ask("risky?")

    @tool(approval=True)
    def draft(ctx: ToolContext) -> str:
        """Draft a letter."""
        first, second = ctx.ask("write"), ctx.ask("write")
        return first + second + interrupt("Send it?")

    model = ScriptedModel(call("draft"), "sent", ask=["no", "a", "b"])
    chat = open_chat(Agent(model=model, tools=(draft,), guards=(Risk(),)))
    chat.send("hi")
    chat.resume(Approve(), role="operator")
    assert chat.resume("c", role="operator").usage.model_calls == 5
    assert model.requests[-1].messages[-1].text == "abc"


def test_a_scripted_chat_with_such_calls_survives_every_crash():
    def make():
        model = ScriptedModel(call("look", topic="x"), "done", ask=[YES, "found"])
        return Agent(model=model, tools=(look,), guards=(OnTopic(),))

    for run in crash_test(make, "hi"):
        assert (run.replies[0].text, run.replies[0].usage.model_calls) == ("done", 4)


def test_a_replay_answers_each_call_as_it_was_answered():
    def make(model):
        return Agent(model=model, tools=(look,), guards=(OnTopic(),))

    def answer(request):
        last = request.messages[-1]
        if request.output:
            return say(Verdict(ok=last.text != "poem"))
        if request.purpose or last.role == "tool":
            return last.text.upper()
        return [call("look", topic=topic) for topic in "abcd"]

    chat = make(FunctionModel(answer)).chat()
    replies = [chat.send("hi"), chat.send("poem")]
    model = ReplayModel(chat.checkpointer, chat.thread_id)
    assert model.replay(make(model)) == replies
    assert len(model.requests) == 7


def test_a_replay_passes_over_a_guard_that_failed():
    error = ModelError("refused: a secret")
    error.usage = Usage(5, 0, cost=0.5)
    chat = Agent(model=ScriptedModel(error, YES, "Hello."), guards=(OnTopic(),)).chat()
    with pytest.raises(ModelError):
        chat.send("a secret")
    chat.send("hi")

    replay = ReplayModel(chat.checkpointer, chat.thread_id)
    assert [each.text for each in replay.replay(Agent(model=replay, guards=(OnTopic(),)))] == [
        "Hello."
    ]


def test_asking_about_the_whole_conversation_does_not_store_it_each_time():
    def size_after(turns):
        agent = Agent(model=FunctionModel(lambda request: "ok"), guards=(Everywhere(),))
        chat = agent.chat("t", InMemorySaver())
        for number in range(turns):
            chat.send(f"{number:02} " * 200)
        assert requests(chat) == agent.model.requests
        rows, _ = chat.checkpointer.store.read("t", 0)
        return sum(len(row.content) for row in rows if row.kind == "model_call")

    assert size_after(30) < 2.1 * size_after(15)


@pytest.mark.parametrize(
    ("prompt", "options"),
    [
        ([], {}),
        (7, {}),
        ("x", {"output": dict}),
        ("x", {"model": "gpt"}),
        ("x", {"instructions": 1}),
    ],
)
def test_a_wrong_argument_is_named(prompt, options):
    agent = Agent(model=ScriptedModel(), before_turn=lambda ctx, _: ctx.ask(prompt, **options))
    with pytest.raises(InvalidInputError, match=r"ctx\.ask needs"):
        agent.chat().send("hi")


def test_a_call_has_a_span_without_the_words_that_a_guard_may_take_out():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(provider, content=True)
    try:
        model = ScriptedModel(say(Verdict(ok=True, why="secret")), "Hello.", ModelError("secret?"))
        chat = Agent(model=model, guards=(OnTopic(), Mask())).chat("t")
        chat.send("a secret")
        with pytest.raises(ModelError):
            chat.send("a secret")
    finally:
        uninstrument()
    spans = exporter.get_finished_spans()
    asked, failed = [span for span in spans if span.attributes.get("handoffgraph.purpose") == "ask"]
    assert asked.attributes["gen_ai.usage.input_tokens"] > 0
    assert failed.attributes["error.type"] == "ModelError"
    [parent] = [span for span in spans if span.context == asked.parent]
    assert (parent.name, parent.attributes["gen_ai.conversation.id"]) == ("before_turn agent", "t")
    told = repr([span.to_json() for span in spans])
    assert "a ***" in told
    assert "secret" not in told
