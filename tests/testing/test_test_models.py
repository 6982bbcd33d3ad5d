"""ScriptedModel, FunctionModel and mock_openai, called as an agent calls them."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import openai
import pytest
from pydantic import BaseModel

from handoffgraph import (
    AIMessage,
    HumanMessage,
    Image,
    ModelError,
    ModelListener,
    ModelRequest,
    OpenAIModel,
    OutputSpec,
    RefusalError,
    SystemMessage,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, ScriptError, call, mock_openai, say

HI = HumanMessage("hi")
OPEN = {"type": "object"}


class Verdict(BaseModel):
    eligible: bool


class Heard(ModelListener):
    def __init__(self):
        self.pieces = []

    def text(self, text):
        self.pieces.append(text)


def ask(model, *messages, listener=None, **fields):
    request = ModelRequest(list(messages) or [HI], **fields)
    return asyncio.run(model.complete(request, listener or ModelListener()))


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


@pytest.fixture(params=["direct", "responses", "chat"])
def serve(request):
    """Gives the model to call: the test model itself, or an OpenAIModel that it answers."""
    with ExitStack() as stack:

        def serve(model):
            if request.param == "direct":
                return model
            stack.enter_context(mock_openai(model))
            url = "http://127.0.0.1/any/v1" if request.param == "chat" else None
            return OpenAIModel("m", base_url=url)

        yield serve


def test_text_streams_in_pieces_with_steady_usage(serve):
    heard, text = Heard(), " Your  refund\nis \N{SNOWMAN} paid. "
    model = serve(ScriptedModel(say(text), text))
    first, second = ask(model, listener=heard), ask(model)
    assert "".join(heard.pieces) == first.content == second.content == text
    assert len(heard.pieces) > 3
    assert first.usage == second.usage and 0 < first.usage.input_tokens < first.usage.output_tokens


def test_a_list_is_one_reply_with_several_parts(serve):
    step = ["On it.", call("find", name="Ann", id=7), call("pay"), ToolCall("mine", "pay", '{"a')]
    reply = ask(serve(ScriptedModel(step)))
    assert reply.content == "On it."
    assert reply.tool_calls == (
        ToolCall("call_1", "find", '{"name": "Ann", "id": 7}'),
        ToolCall("call_2", "pay", "{}"),
        ToolCall("mine", "pay", '{"a'),
    )


def test_typed_output_and_chosen_usage(serve):
    model = serve(ScriptedModel(say(Verdict(eligible=True)), AIMessage("x", usage=Usage(9, 2, 4))))
    assert Verdict.model_validate_json(ask(model).content).eligible
    assert ask(model).usage == Usage(9, 2, 4)


def test_the_script_sees_the_whole_request(serve):
    script = ScriptedModel("ok")
    messages = [
        SystemMessage("Be brief."),
        HumanMessage(["Look", Image.from_bytes(b"png", "image/png", "low")]),
        AIMessage("Wait.", tool_calls=[ToolCall("a", "pay"), ToolCall("b", "pay", '{"n": 1}')]),
        ToolMessage("2", tool_call_id="b"),
        ToolMessage("1", tool_call_id="a"),
        AIMessage("Paid."),
        HI,
    ]
    fields = {"tools": (ToolSpec("pay", "Pays.", OPEN),), "output": OutputSpec("verdict", OPEN)}
    ask(serve(script), *messages, agent="desk", task="order 17", **fields)
    assert script.requests == [ModelRequest(messages, agent="desk", task="order 17", **fields)]


def test_each_agent_follows_its_own_script_from_any_thread(serve):
    script = ScriptedModel("shared", desk=["d"], refunds=["r"])
    model = serve(script)
    with ThreadPoolExecutor(3) as pool:
        replies = pool.map(lambda name: ask(model, agent=name), ["refunds", "other", "desk"])
    assert [reply.content for reply in replies] == ["r", "shared", "d"]
    script.assert_done()


@pytest.mark.parametrize("error", [RuntimeError("boom"), RefusalError("boom")])
def test_an_exception_in_a_script_is_raised(serve, error):
    with pytest.raises(type(error), match="boom"):
        ask(serve(ScriptedModel(error)))


def test_an_exhausted_script_fails_at_once_and_again_in_assert_done(serve):
    script = ScriptedModel(desk=[])
    with pytest.raises(ScriptError, match="no step left for 'desk'") as caught:
        ask(serve(script), agent="desk")
    assert caught.value.fatal and isinstance(caught.value, AssertionError)
    assert len(script.requests) == 1
    with pytest.raises(ScriptError, match="no step left"):
        script.assert_done()


def test_unused_steps_and_things_that_are_no_step_fail():
    with pytest.raises(ScriptError, match=r"2 in desk, starting with call\('pay'\)"):
        ScriptedModel(desk=[call("pay"), "Done."]).assert_done()
    with pytest.raises(ScriptError, match="not dict"):
        ScriptedModel({"role": "assistant"})


ASKS = AIMessage(tool_calls=[ToolCall("a", "pay")])
ASKS_TWICE = AIMessage(tool_calls=ASKS.tool_calls * 2)
RESULT = ToolMessage("1", tool_call_id="a")


@pytest.mark.parametrize(
    ("messages", "tools", "fault"),
    [
        ([HI, ASKS], [], "no result"),
        ([HI, ASKS, HI, RESULT], [], "no result before message 2"),
        ([HI, RESULT], [], "no open call"),
        ([HI, ASKS, RESULT, RESULT], [], "no open call"),
        ([HI, ASKS_TWICE, RESULT, RESULT], [], "distinct ids"),
        ([HI], ["pay now"], "does not match"),
        ([HI], ["pay", "pay"], "two tools"),
    ],
)
def test_what_openai_refuses_is_refused(serve, messages, tools, fault):
    specs = tuple(ToolSpec(name, "", OPEN) for name in tools)
    with pytest.raises(ScriptError, match=fault):
        ask(serve(ScriptedModel("ok")), *messages, tools=specs)


def test_a_function_answers_sync_or_async(serve):
    async def echo(request):
        return request.messages[-1].content

    assert ask(serve(FunctionModel(echo))).content == "hi"
    assert ask(serve(FunctionModel(lambda request: say(request.agent))), agent="a").content == "a"


def checks(request):
    assert request.agent == "desk", "wrong agent"


async def checks_later(request):
    checks(request)


@pytest.mark.parametrize("function", [checks, checks_later, lambda _: next(iter([])), lambda _: 1])
def test_a_functions_failure_is_fatal(serve, function):
    with pytest.raises(ScriptError):
        ask(serve(FunctionModel(function)))


def test_functions_that_block_do_not_block_one_another(serve):
    barrier = threading.Barrier(40, timeout=30)
    model = serve(FunctionModel(lambda request: str(barrier.wait())))

    async def run():
        calls = [model.complete(ModelRequest([HI]), ModelListener()) for _ in range(40)]
        return await asyncio.gather(*calls)

    assert {int(reply.content) for reply in asyncio.run(run())} == set(range(40))


def test_a_scripted_status_goes_over_http_and_through_the_retries():
    steps = ModelError("slow down", status=429), "ok", ModelError("bad", status=400)
    with mock_openai(ScriptedModel(*steps)):
        assert ask(OpenAIModel("m")).content == "ok"
        with pytest.raises(ModelError, match="HTTP 400"):
            ask(OpenAIModel("m"))
    assert "OPENAI_API_KEY" not in os.environ


def test_the_sdks_own_stream_readers_accept_the_mock():
    async def run():
        async with openai.AsyncOpenAI() as client:
            request = [{"role": "user", "content": "hi"}]
            async with client.responses.stream(model="m", input=request) as stream:
                response = await stream.get_final_response()
            async with client.chat.completions.stream(model="m", messages=request) as stream:
                return response, (await stream.get_final_completion()).choices[0].message

    with mock_openai(FunctionModel(lambda request: ["On it.", call("pay", n=1)])):
        response, message = asyncio.run(run())
    assert response.output_text == message.content == "On it."
    assert response.output[1].arguments == message.tool_calls[0].function.arguments == '{"n": 1}'


def test_the_mock_leaves_other_traffic_alone():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with mock_openai(ScriptedModel()):
            assert httpx2.get(f"http://127.0.0.1:{server.server_port}/").status_code == 501
