"""Where OpenAIModel sends its requests, with which key, and over which connections."""

import asyncio
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from fake_provider import Heard, Provider, answer, ask, failure, half_answer

from handoffgraph import HumanMessage, ModelConfigError, ModelError, ModelRequest, OpenAIModel

HI = ModelRequest([HumanMessage("hi")])


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


def test_a_missing_key_says_what_to_set_at_first_use(httpx2_mock):
    model = OpenAIModel("m")
    with pytest.raises(ModelConfigError, match="Set OPENAI_API_KEY"):
        ask(model)
    assert not httpx2_mock.calls


@pytest.mark.parametrize(("api", "path"), [(None, "responses"), ("chat", "chat/completions")])
def test_openai_gets_responses_by_default_and_stores_nothing(httpx2_mock, monkeypatch, api, path):
    model = OpenAIModel("m", api=api)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-env\n")
    route = httpx2_mock.post(f"https://api.openai.com/v1/{path}").respond(text=answer(api).body)
    assert ask(model).content == "ok"
    assert route.calls.last.request.headers["authorization"] == "Bearer sk-env"
    assert b'"store":false' in route.calls.last.request.content


def test_the_environments_server_gets_the_environments_key(monkeypatch):
    with Provider(answer("chat")) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-env")
        ask(OpenAIModel("m"))
    assert provider.paths == ["/v1/chat/completions"]
    assert provider.headers[0]["authorization"] == "Bearer sk-env"
    assert provider.headers[0]["content-type"] == "application/json"


def test_a_base_url_in_code_gets_nothing_from_the_environment(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: ambient\nauthorization: ambient")
    with Provider(failure(401), answer("chat")) as provider:
        with pytest.raises(ModelConfigError, match="Pass api_key="):
            ask(provider.model())
        ask(provider.model(api_key="given", extra_headers={"X-Team": "desk"}))
    without, given = provider.headers
    assert "ambient" not in f"{without}{given}"
    assert "authorization" not in without
    assert (given["authorization"], given["x-team"]) == ("Bearer given", "desk")


def test_a_query_in_the_base_url_is_sent_and_not_stored():
    with Provider(answer("chat")) as provider:
        reply = ask(OpenAIModel("m", base_url=provider.url + "?token=abc"))
    assert provider.paths == ["/v1/chat/completions?token=abc"]
    assert "abc" not in reply.source


def test_a_given_client_is_used_without_its_own_retries():
    async def run(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="mine") as client:
            model = OpenAIModel("m", client=client, max_retries=0)
            with pytest.raises(ModelError, match="HTTP 500"):
                await model.complete(HI, Heard())
            return await model.complete(HI, Heard())

    with Provider(failure(500), answer("chat")) as provider:
        assert asyncio.run(run(provider.url)).content == "ok"
    assert [headers["authorization"] for headers in provider.headers] == ["Bearer mine"] * 2


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"client": openai.OpenAI(api_key="k")}, "AsyncOpenAI"),
        ({"client": openai.AsyncOpenAI(api_key="k"), "api_key": "k"}, "on the client"),
        ({"api": "completions"}, "'responses' or 'chat'"),
        ({"extra_body": {"stream": False}}, "sets stream itself"),
        ({"stream": "yes"}, "True, False or None"),
        ({"output_mode": "json"}, "'native', 'tool' or 'prompt'"),
        ({"base_url": "http://localhost:port"}, "must be a URL"),
        ({"http_client": object()}, "must be JSON"),
        ({"base_url": "localhost:8080"}, "must be a URL"),
        ({"api_key": "sk-\N{HORIZONTAL ELLIPSIS}"}, "characters that no key has"),
    ],
)
def test_a_wrong_setup_names_its_fix(options, advice, httpx2_mock):
    with pytest.raises(ModelConfigError, match=advice):
        ask(OpenAIModel("m", **options))


def test_one_model_serves_many_loops_and_keeps_none_of_them():
    async def twice(model):
        assert (await model.complete(HI, Heard())).content == "ok"
        assert (await model.complete(HI, Heard())).content == "ok"
        return weakref.ref(asyncio.get_running_loop())

    with Provider(*[answer("chat")] * 8) as provider:
        model = provider.model()
        with ThreadPoolExecutor(2) as pool:
            loops = list(pool.map(lambda _: asyncio.run(twice(model)), range(4)))
        assert all(provider.closed.acquire(timeout=10) for _ in loops)
        assert not provider.closed.acquire(blocking=False), "each loop uses one connection"
    gc.collect()
    assert [loop() for loop in loops] == [None] * 4


def test_cancelling_a_call_closes_its_connection():
    class Cancels(Heard):
        def text(self, text):
            self.task.cancel()

    async def run(provider):
        listener = Cancels()
        listener.task = asyncio.create_task(provider.model().complete(HI, listener))
        with pytest.raises(asyncio.CancelledError):
            await listener.task
        return await asyncio.to_thread(provider.closed.acquire, timeout=10)

    with Provider(half_answer("chat", "hang")) as provider:
        assert asyncio.run(run(provider))
    assert len(provider.bodies) == 1


def test_the_sdk_is_not_imported_until_a_model_is_called():
    program = (
        "import sys, handoffgraph, handoffgraph.testing; handoffgraph.OpenAIModel('m');"
        "print({'openai', 'tenacity', 'respx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
