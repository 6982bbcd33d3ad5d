"""`LangChainModel` over LangChain's real OpenAI and Anthropic integrations, on loopback."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from fake_provider import HANG_UP, Heard, Provider, Reply, ask, chunk, document, failure, sse
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from handoffgraph import (
    Agent,
    Approve,
    ContentFilterError,
    ContextLengthError,
    FallbackModel,
    File,
    HostedTool,
    HumanMessage,
    Image,
    ModelConfigError,
    ModelUnavailableError,
    OutputLengthError,
    Price,
    RefusalError,
    ToolSpec,
    UnsupportedPartError,
    Usage,
    tool,
)
from handoffgraph.langchain import LangChainModel

AT_ONCE = {"retry-after": "0"}
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
PNG = Image.from_bytes(b"png", "image/png")


def gpt(server, profile=None, **options):
    chat_model = ChatOpenAI(
        model="m", base_url=server.url, api_key="sk-secret", max_retries=0, profile=profile
    )
    return LangChainModel(chat_model, **options)


def claude(server, **options):
    url = server.url.removesuffix("/v1")
    chat_model = ChatAnthropic(model="claude-x", base_url=url, api_key="k", max_retries=0)
    return LangChainModel(chat_model, **options)


def completion(text="", calls=(), finish="stop", **said):
    said |= {"role": "assistant", "content": text}
    for name, arguments in calls:
        function = {"name": name, "arguments": json.dumps(arguments)}
        said.setdefault("tool_calls", []).append(
            {"id": "abcdefghi", "type": "function", "function": function}
        )
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    choice = {"index": 0, "message": said, "finish_reason": finish}
    return document({"id": "r", "model": "m", "choices": [choice], "usage": usage})


def claudes_message(*content, stop="end_turn"):
    usage = {"input_tokens": 4, "output_tokens": 5}
    usage |= {"cache_read_input_tokens": 2, "cache_creation_input_tokens": 3}
    about = {"id": "r", "type": "message", "role": "assistant", "model": "claude-x"}
    return about | {"content": content, "stop_reason": stop, "usage": usage}


def claudes_stream():
    """Signed thinking, and a call of `pay`."""
    use = {"type": "tool_use", "id": "toolu_1", "name": "pay", "input": {}}
    blocks = [
        (THINKING | {"thinking": "", "signature": ""}, "thinking", "thinking", "Hm."),
        (None, "signature", "signature", "c2ln"),
        (use, "input_json", "partial_json", '{"cents": 5}'),
    ]
    events = [{"type": "message_start", "message": claudes_message(stop=None)}]
    for start, kind, field, value in blocks:
        place = {"index": int(start is use)}
        if start:
            events.append({"type": "content_block_start", "content_block": start} | place)
        delta = {"type": f"{kind}_delta", field: value}
        events.append({"type": "content_block_delta", "delta": delta} | place)
    ending = {"delta": {"stop_reason": "tool_use"}, "usage": claudes_message()["usage"]}
    events += [{"type": "message_delta"} | ending, {"type": "message_stop"}]
    body = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return Reply(body, headers={"content-type": "text/event-stream"})


@tool(read_only=True)
def price_of(item: str) -> str:
    """Look up a price."""
    return "5"


def test_an_agent_calls_a_tool_and_counts_the_cost():
    with Provider(completion(calls=[("price_of", {"item": "tea"})]), completion("Five.")) as server:
        model = gpt(server, price=Price(input=1, output=2), tool_choice="price_of", temperature=0)
        reply = Agent(model=model, tools=[price_of], instructions="Sell.").chat().send("Tea?")

    first, second = server.bodies
    assert reply.text == "Five."
    assert reply.usage.cost == pytest.approx(2 * 20e-6)
    assert first["tool_choice"]["function"] == {"name": "price_of"}
    assert "tool_choice" not in second
    assert (first["temperature"], first["stream"]) == (0, False)
    assert [each["role"] for each in second["messages"]] == ["system", "user", "assistant", "tool"]


@pytest.mark.parametrize("streamed", [False, True])
def test_signed_thinking_goes_back_after_a_restart(streamed, reopen):
    use = {"type": "tool_use", "id": "toolu_1", "name": "pay", "input": {"cents": 5}}
    call = claudes_stream() if streamed else document(claudes_message(THINKING, use))
    done = document(claudes_message({"type": "text", "text": "Paid."}))

    @tool(approval=True)
    def pay(cents: int) -> str:
        return "ok"

    def open_chat(stream):
        return Agent(model=claude(server, stream=stream), tools=[pay]).chat("t", reopen())

    with Provider(call, done) as server:
        paused = open_chat(streamed).send("Pay.")
        reply = open_chat(False).resume(Approve(), actor="ann", role="operator")

    assert paused.usage.cache_write_tokens == 3
    assert reply.text == "Paid."
    assert server.bodies[1]["messages"][1]["content"] == [THINKING, use]


def test_another_model_is_not_sent_the_thinking():
    thought = document(claudes_message(THINKING, {"type": "text", "text": "Hi."}))
    with Provider(thought, completion("Bye.")) as server:
        first = ask(claude(server, stream=False))
        ask(gpt(server, stream=False), HumanMessage("Hi"), first, HumanMessage("Bye"))

    assert first.usage == Usage(9, 5, cached_tokens=2, cache_write_tokens=3)
    assert server.bodies[1]["messages"][1] == {"role": "assistant", "content": "Hi."}


def test_a_listener_hears_the_text_and_the_reasoning():
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    words = sse(chunk(role="assistant", content="A"), chunk(content="b"), chunk("stop"), usage)
    listener = Heard()
    with Provider(words, claudes_stream()) as server:
        reply = ask(gpt(server), listener=listener)
        ask(claude(server), listener=listener, tools=(ToolSpec("pay", "Pay.", {"type": "object"}),))

    assert listener.events == [("text", "A"), ("text", "b"), ("reasoning", "Hm.")]
    assert (reply.text, reply.usage.total_tokens) == ("Ab", 5)
    assert server.bodies[0]["stream_options"] == {"include_usage": True}


def test_a_chat_streams_under_both_kinds_of_caller(run):
    with Provider(sse(chunk(role="assistant", content="A"), chunk("stop", content="b"))) as server:
        events = run.stream(Agent(model=gpt(server)).chat(), "Hi")

    assert [each.text for each in events if each.type == "text"] == ["A", "b"]


def test_one_model_serves_sync_chats_on_many_threads():
    with Provider(answer=lambda body: completion("ok")) as server, ThreadPoolExecutor(4) as pool:
        agent = Agent(model=gpt(server, max_retries=0))
        replies = list(pool.map(lambda _: agent.chat().send("Hi").text, range(12)))

    assert replies == ["ok"] * 12


def test_arguments_that_a_stream_cut_short_are_not_completed():
    call = {"index": 0, "id": "c", "function": {"name": "pay", "arguments": '{"cents": 1'}}
    with Provider(sse(chunk(role="assistant", tool_calls=[call]), chunk("stop"))) as server:
        assert ask(gpt(server)).tool_calls[0].arguments == '{"cents": 1'


class Quote(BaseModel):
    cents: int


@pytest.mark.parametrize(
    ("tools", "answer"),
    [
        ([price_of], completion(calls=[("final_answer", {"cents": 5})])),
        ([], completion('{"cents": 5}')),
    ],
)
def test_a_typed_answer(tools, answer):
    with Provider(answer) as server:
        reply = Agent(model=gpt(server), tools=tools, output=Quote).chat().send("Tea?")

    assert reply.output == Quote(cents=5)
    assert "cents" in json.dumps(server.bodies[0])


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (failure(401, "Incorrect API key provided: sk-secret"), ModelConfigError),
        (failure(400, "Too long", "context_length_exceeded"), ContextLengthError),
        (failure(503), ModelUnavailableError),
        (HANG_UP, ModelUnavailableError),
        (completion("Half", finish="length"), OutputLengthError),
        (completion(refusal="No."), RefusalError),
    ],
)
def test_failures_become_our_errors(reply, error):
    with Provider(reply) as server, pytest.raises(error) as caught:
        ask(gpt(server, max_retries=0, stream=False))

    assert "sk-secret" not in str(caught.value)
    assert caught.value.__context__ is None


def test_a_stream_that_ends_early_is_no_reply():
    cut = sse(chunk(role="assistant", content="Pay"))
    with Provider(cut) as server, pytest.raises(ModelUnavailableError):
        ask(gpt(server, max_retries=0))


def test_a_failure_is_retried_and_then_left_to_a_fallback():
    busy = failure(529, "Overloaded", headers=AT_ONCE)
    listener = Heard()
    with Provider(busy, busy, completion("ok")) as server:
        model = FallbackModel(claude(server, max_retries=1), gpt(server, stream=False))
        assert ask(model, listener=listener).text == "ok"

    assert listener.events == [("retry", 529), ("retry", 529)]


@pytest.mark.parametrize("part", [PNG, File("https://example.com/terms.pdf")])
def test_a_part_that_cannot_be_sent_is_refused(part):
    with Provider() as server, pytest.raises(UnsupportedPartError):
        ask(gpt(server, profile={"image_inputs": False}), HumanMessage(["See", part]))

    assert server.bodies == []


def test_a_hosted_tool_is_passed_on_where_its_api_is_spoken():
    search = {"type": "web_search_20250305", "name": "web_search"}
    hosted = (HostedTool(search, api="messages"), HostedTool({"type": "x"}, api="responses"))
    with Provider(document(claudes_message({"type": "text", "text": "."}))) as server:
        ask(claude(server, stream=False), hosted_tools=hosted)

    assert server.bodies[0]["tools"] == [search]


def test_a_price_is_known_by_the_server_and_not_by_the_name():
    def model(**options):
        return LangChainModel(ChatOpenAI(model="gpt-4o", api_key="k", **options))

    assert model(base_url="https://api.openai.com/v1").has_price
    assert not model(base_url="http://127.0.0.1:1/v1").has_price


def test_what_cannot_work_is_refused():
    chat_model = ChatOpenAI(model="m", api_key="k")
    with pytest.raises(ModelConfigError, match="has tools bound"):
        LangChainModel(chat_model.bind_tools([Quote]))
    with pytest.raises(ModelConfigError, match="give FallbackModel"):
        LangChainModel(chat_model.with_fallbacks([chat_model]))
    with pytest.raises(ModelConfigError, match="max_retries is a count"):
        LangChainModel(chat_model, max_retries=None)
    agent = Agent(model=LangChainModel(FakeListChatModel(responses=["a"])), tools=[price_of])
    with pytest.raises(ModelConfigError, match="takes no tools"):
        asyncio.run(agent.chat().asend("Hi"))


class Cut(GenericFakeChatModel):
    """Streams its words with no finish reason, under the name of some provider."""

    provider: str

    def _get_ls_params(self, **kwargs):
        return {"ls_provider": self.provider}


@pytest.mark.parametrize("provider", ["google_genai", "groq", "mistral", "ollama"])
def test_other_providers_streams_that_end_early_are_no_replies(provider):
    def model(provider):
        return LangChainModel(Cut(messages=iter(["We will"]), provider=provider), max_retries=0)

    with pytest.raises(ModelUnavailableError):
        ask(model(provider))
    assert ask(model("a user's own")).text == "We will"


def test_a_prompt_that_gemini_blocks_is_no_empty_reply():
    blocked = AIMessage("", response_metadata={"prompt_feedback": {"block_reason": "SAFETY"}})
    with pytest.raises(ContentFilterError):
        ask(LangChainModel(GenericFakeChatModel(messages=iter([blocked])), stream=False))


def test_a_decimal_keeps_its_digits():
    paid = []

    @tool
    def pay(ether: Decimal | None) -> None:
        paid.append(str(ether))

    function = {"name": "pay", "arguments": '{"ether": 1.123456789012345678}'}
    call = chunk("tool_calls", role="assistant", tool_calls=[{"index": 0, "function": function}])
    with Provider(sse(call), sse(chunk("stop", content="Paid."))) as server:
        Agent(model=gpt(server), tools=[pay]).chat().send("Pay.")

    assert paid == ["1.123456789012345678"]


def test_a_sync_callers_stream_passes_on_its_error():
    broken = sse(chunk(role="assistant", content="A"), {"error": {"message": "Overloaded"}})
    with Provider(broken) as server, pytest.raises(ModelUnavailableError, match="Overloaded"):
        Agent(model=gpt(server, stream=True, max_retries=0)).chat().send("Hi")


def test_an_import_from_the_base_package_says_where_the_name_is():
    with pytest.raises(ImportError, match=r"from handoffgraph\.langchain import LangChainModel"):
        from handoffgraph import LangChainModel  # noqa: F401


def test_a_program_may_ask_whether_the_base_package_has_such_a_name():
    import handoffgraph

    assert not hasattr(handoffgraph, "LangChainModel")
    with pytest.raises(AttributeError, match=r"from handoffgraph\.langchain import ToolRuntime"):
        handoffgraph.ToolRuntime  # noqa: B018
