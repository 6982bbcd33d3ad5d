"""What calls cost, and the limit on that."""

import asyncio
import json
import subprocess
import sys

import pytest
from fake_provider import Provider, Reply, ask, blocks, half_answer, sse, text_events

from handoffgraph import (
    Agent,
    AIMessage,
    AnthropicModel,
    FallbackModel,
    InMemorySaver,
    Limits,
    ModelConfigError,
    OpenAIModel,
    Price,
    RunCancelledError,
    Supervisor,
    Usage,
    interrupt,
    tool,
)
from handoffgraph.hosting import thread_usage
from handoffgraph.testing import FunctionModel, ScriptedModel, call, mock_openai

DOLLAR_A_THOUSAND = Price(input=1000, output=1000)


@tool(read_only=True)
def look() -> str:
    """Look."""
    return "seen"


class Desk(Agent):
    tools = [look]


def completion(text="ok", finish="stop", **usage):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    body = {"choices": [choice], "usage": usage or None}
    return Reply(json.dumps(body), headers={"content-type": "application/json"})


def costing(dollars, *calls, text=""):
    return AIMessage(text, tool_calls=calls, usage=Usage(10, 1, cost=dollars))


def test_the_list_prices_a_call_by_its_provider_and_model():
    used = Usage(input_tokens=1_000_000, output_tokens=100_000, cached_tokens=400_000)
    with mock_openai(ScriptedModel(AIMessage("Hi", usage=used))):
        reply = Desk(model=OpenAIModel("gpt-4o")).chat().send("Hi")
    assert reply.usage.cost == pytest.approx(0.6 * 2.5 + 0.4 * 1.25 + 0.1 * 10)


READ_AND_WRITTEN = {
    "input_tokens": 10_000,
    "cache_read_input_tokens": 100_000,
    "cache_creation_input_tokens": 30_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 20_000, "ephemeral_1h_input_tokens": 10_000},
    "output_tokens": 1000,
    "server_tool_use": {"web_search_requests": 2},
}


@pytest.mark.parametrize(("region", "markup"), [("global", 1), (None, 1), ("us", 1.1)])
def test_claude_is_priced_by_its_cache_its_searches_and_its_region(region, markup):
    usage = READ_AND_WRITTEN | {"inference_geo": region}
    with Provider(blocks("ok", usage=usage)) as server:
        reply = ask(server.model("claude-sonnet-4-6", api="messages", price="anthropic"))
    for_tokens = 0.01 * 3 + 0.1 * 0.3 + 0.02 * 3.75 + 0.01 * 6 + 0.001 * 15
    assert reply.usage.cost == pytest.approx(for_tokens * markup + 2 * 0.01)


@pytest.mark.parametrize(("route", "dollars"), [("global", 0.3), ("us", 0.33)])
def test_on_bedrock_the_route_in_the_name_sets_the_price(route, dollars, httpx2_mock):
    name = "claude-sonnet-4-5-20250929"
    httpx2_mock.post().respond(text=blocks("ok", model=name, usage={"input_tokens": 100_000}).body)
    url = "https://bedrock-runtime.us-east-1.amazonaws.com"
    model = AnthropicModel(f"{route}.anthropic.{name}-v1:0", url)
    assert ask(model).usage.cost == pytest.approx(dollars)


def test_audio_has_its_own_price():
    heard = {"audio_tokens": 90_000}
    with Provider(completion(prompt_tokens=100_000, prompt_tokens_details=heard)) as server:
        reply = ask(server.model("gpt-audio", price="openai"))
    assert reply.usage.cost == pytest.approx(0.01 * 2.5 + 0.09 * 32)


def test_a_known_name_on_another_server_has_no_price():
    with Provider(completion(prompt_tokens=10, completion_tokens=2)) as server:
        model = server.model("gpt-4o")
        assert ask(model).usage.cost is None
    assert not model.has_price
    assert not OpenAIModel("gpt-4o", base_url="https://llm.example.com/v1").has_price


@pytest.mark.parametrize(
    ("name", "price", "dollars"),
    [
        ("m", Price(input=2, output=10), 2 + 1),
        ("m", Price(input=2, output=10, cached=1), 1.5 + 1),
        ("gpt-4o", "openai", 1.25 + 0.625 + 1),
        ("m", "openai:gpt-4o", 1.25 + 0.625 + 1),
    ],
)
def test_a_model_takes_its_price_from_the_user(name, price, dollars):
    usage = {
        "prompt_tokens": 1_000_000,
        "completion_tokens": 100_000,
        "prompt_tokens_details": {"cached_tokens": 500_000},
    }
    with Provider(completion(**usage)) as server:
        assert ask(server.model(name, price=price)).usage.cost == pytest.approx(dollars)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Price(input=-1, output=1),
        lambda: Price(input=float("nan"), output=1),
        lambda: Price(input="2.5", output=1),
        lambda: Price(input=1, output=None),
        lambda: OpenAIModel("m", price=2.5),
        lambda: OpenAIModel("m", price=""),
        lambda: OpenAIModel("m", price="openai"),
        lambda: OpenAIModel("gpt-4o", price="nobody"),
    ],
)
def test_a_wrong_price_is_refused(make):
    with pytest.raises(ModelConfigError, match=r"[Pp]rice"):
        make()


def test_an_attempt_that_failed_is_paid_for():
    cut = completion(finish="length", prompt_tokens=100, completion_tokens=100)
    with Provider(cut, completion(prompt_tokens=100, completion_tokens=10)) as server:
        first = server.model("first", price=DOLLAR_A_THOUSAND)
        second = server.model("second", price=DOLLAR_A_THOUSAND)
        reply = Desk(model=FallbackModel(first, second)).chat().send("Hi")
    assert reply.usage.cost == pytest.approx(0.31)


@pytest.mark.parametrize("pauses", [0, 2])
def test_a_call_that_the_customer_stops_is_paid_for(pauses):
    used = {"input_tokens": 1000}
    opening, *words = text_events("Pa")
    opening["message"]["usage"] = used
    paused = blocks(stop_reason="pause_turn", usage=used)
    with Provider(*[paused] * pauses, sse(opening, *words, ending="hang")) as server:
        chat = Desk(model=server.model(api="messages", price=DOLLAR_A_THOUSAND)).chat()
        events = chat.stream("Hi")
        next(event for event in events if event.type == "text")
        chat.cancel()
        with pytest.raises(RunCancelledError):
            list(events)
    [stopped] = (
        e for e in chat.checkpointer.audit(chat.thread_id, content=True) if e.kind == "model_call"
    )
    assert stopped.content["usage"].cost == 1 + pauses


def test_a_reply_with_no_usage_makes_the_cost_unknown():
    with Provider(completion()) as server:
        reply = Desk(model=server.model(price=DOLLAR_A_THOUSAND)).chat().send("Hi")
    assert reply.usage.cost is None


@pytest.mark.parametrize(("clerk_cost", "total"), [(0.25, 3.25), (None, None)])
def test_a_turns_cost_is_the_sum_of_its_agents_or_is_unknown(open_chat, clerk_cost, total):
    class Clerk(Agent):
        description = "Looks things up."
        model = ScriptedModel(costing(clerk_cost, text="Found."))

    class Boss(Supervisor):
        agents = [Clerk]
        model = ScriptedModel(costing(1, call("ask_clerk", task="Look")), costing(2, text="Done."))

    usage = open_chat(Boss()).send("Hi").usage
    assert usage.cost == total
    assert {name: each.cost for name, each in usage.by_agent.items()} == {
        "boss": 3,
        "clerk": clerk_cost,
    }


def test_no_call_starts_once_the_limit_is_spent(open_chat):
    model = FunctionModel(lambda request: costing(0.4, call("look")))
    chat = open_chat(Desk(model=model, limits=Limits(cost=1)))
    reply = chat.send("Hi")
    assert (reply.status, reply.reason) == ("limit", "The limit of cost=1 was reached.")
    assert reply.usage.model_calls == 3
    assert chat.send("Again").usage.model_calls == 3


def test_what_was_spent_before_a_pause_still_counts(open_chat):
    @tool(read_only=True)
    def confirm() -> str:
        """Confirm."""
        return interrupt("Sure?")

    model = ScriptedModel(costing(0.6, call("confirm")), costing(0.6, call("confirm")))
    chat = open_chat(Desk(model=model, tools=[confirm], limits=Limits(cost=1)))
    chat.send("Hi")
    chat.resume("yes")
    assert chat.resume("yes").status == "limit"


def test_a_call_of_unknown_cost_reaches_the_limit():
    model = FunctionModel(lambda request: costing(None, call("look")))
    reply = Desk(model=model, limits=Limits(cost=1)).chat().send("Hi")
    assert reply.status == "limit"
    assert "unknown" in reply.reason
    assert reply.usage.model_calls == 1


@pytest.mark.parametrize("wrap", [lambda model: model, lambda m: FallbackModel(ScriptedModel(), m)])
def test_a_limit_refuses_to_start_over_a_member_with_no_price(wrap):
    class Clerk(Agent):
        description = "Looks things up."
        model = wrap(OpenAIModel("m", base_url="http://127.0.0.1:9/v1"))

    class Boss(Supervisor):
        agents = [Clerk]
        model = ScriptedModel()
        limits = Limits(cost=1)

    saver = InMemorySaver()
    with pytest.raises(ModelConfigError, match=r"'clerk' calls, is not known.*price=Price"):
        Boss().chat("t", checkpointer=saver).send("Hi")
    assert not saver.exists("t")


def test_a_model_that_a_function_picks_is_checked_before_it_is_called():
    with Provider() as server:

        class Picky(Agent):
            limits = Limits(cost=1)

            def model(self, ctx):
                return server.model()

        with pytest.raises(ModelConfigError, match="is not known"):
            Picky().chat().send("Hi")
    assert server.bodies == []


def test_without_the_list_the_cost_is_unknown_and_the_limit_says_what_to_install():
    program = """
import sys
sys.modules["genai_prices"] = None
from handoffgraph import Agent, Limits, OpenAIModel
from handoffgraph.testing import ScriptedModel, mock_openai
class Desk(Agent):
    model = OpenAIModel("gpt-4o")
with mock_openai(ScriptedModel("Hello")):
    print(Desk().chat().send("Hi").usage.cost)
    Desk(limits=Limits(cost=1)).chat().send("Hi")
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout == "None\n"
    assert "handoffgraph[prices]" in ran.stderr


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_cancelled_stream_has_an_unknown_cost(api):
    with Provider(half_answer(api, "hang")) as server:
        chat = Desk(model=server.model(api=api, price=DOLLAR_A_THOUSAND)).chat()
        events = chat.stream("Hi")
        next(event for event in events if event.type == "text")
        chat.cancel()
        with pytest.raises(RunCancelledError):
            list(events)
    assert thread_usage(chat.checkpointer, chat.thread_id).cost is None


def test_a_turn_with_a_limit_on_cost_goes_on_after_a_shutdown_has_cut_its_call_off():
    async def shut_down_and_go_on(chat):
        sending = asyncio.create_task(chat.asend("Hi"))
        while not server.bodies:
            await asyncio.sleep(0.005)
        sending.cancel()
        await asyncio.wait([sending])
        return await chat.aresume()

    whole = completion(prompt_tokens=1, completion_tokens=1)
    with Provider(half_answer("chat", "hang"), whole) as server:
        desk = Desk(model=server.model(price=DOLLAR_A_THOUSAND), limits=Limits(cost=1))
        reply = asyncio.run(shut_down_and_go_on(desk.chat()))
    assert (reply.status, reply.text, reply.usage.cost) == ("done", "ok", None)
