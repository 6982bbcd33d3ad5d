"""Mocks, proxies, certificates and redirects work as they do in OpenAI's SDK."""

import asyncio
import base64
import gc
import os
import ssl
import subprocess
import sys
import weakref
from contextvars import ContextVar
from dataclasses import replace

import pytest
import trustme
from fake_provider import (
    SILENCE,
    Heard,
    Provider,
    Reply,
    answer,
    ask,
    chunk,
    half_answer,
    sse,
    whole,
)
from openai import AsyncOpenAI

from handoffgraph import (
    Agent,
    HumanMessage,
    ModelConfigError,
    ModelError,
    ModelRequest,
    ModelUnavailableError,
    OpenAIModel,
)

OK = whole("chat", "ok")
HI = ModelRequest([HumanMessage("hi")])


def slowly(reply, **headers):
    return replace(reply, pause=0.02, headers=reply.headers | headers)


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


def test_a_users_route_catches_a_model_that_has_already_connected(request):
    with Provider(OK) as server:
        chat = Agent(model=server.model()).chat()
        assert chat.send("a").text == "ok"
        router = request.getfixturevalue("httpx2_mock")
        router.post(f"{server.url}/chat/completions").respond(text=answer("chat", "mocked").body)
        assert chat.send("b").text == "mocked"
    assert len(server.bodies) == 1


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_a_proxy_is_used_unless_the_host_is_exempt(monkeypatch, variable):
    with Provider(OK) as proxy, Provider(OK) as server:
        monkeypatch.setenv(variable, proxy.url.removesuffix("/v1"))
        ask(server.model(api_key="some-key"))
        assert (proxy.paths, server.paths) == ([f"{server.url}/chat/completions"], [])
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        ask(server.model())
        assert len(proxy.paths) == len(server.paths) == 1
    assert proxy.headers[0].get_all("authorization") == ["Bearer some-key"]


def test_the_environments_headers_do_not_reach_another_server_through_a_proxy(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: ambient\nauthorization: ambient")
    with Provider(OK) as proxy, Provider() as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        ask(server.model())
    assert "ambient" not in str(proxy.headers[0])
    assert "authorization" not in proxy.headers[0]


def test_the_environments_server_gets_the_environments_headers(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: mine")
    with Provider(OK) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        ask(OpenAIModel("m"))
    [headers] = server.headers
    assert (headers["openai-organization"], headers["x-gateway"]) == ("org", "mine")


def test_only_trusted_certificates_are_accepted(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = Provider(*[slowly(answer("chat"))] * 2)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    model = OpenAIModel("m", server.url.replace("http", "https"), max_retries=0)
    with server:
        with pytest.raises(ModelUnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            ask(model)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        chat = Agent(model=model).chat()
        assert [chat.send(text).text for text in "ab"] == ["ok", "ok"]
    assert len(set(server.ports)) == 1


def test_a_redirect_is_followed_and_the_key_stays_with_its_server():
    with Provider(OK) as other:
        moved = Reply("", 307, {"location": f"{other.url}/chat/completions"})
        with Provider(moved) as server:
            assert ask(server.model(api_key="some-key")).text == "ok"
    assert "authorization" not in other.headers[0]


def test_a_query_is_sent_as_written_and_is_in_no_error():
    with Provider(Reply("", 1)) as server, pytest.raises(ModelUnavailableError) as caught:
        ask(OpenAIModel("m", f"{server.url}?code=SECRET%2F%3D", max_retries=0))
    assert server.paths == ["/v1/chat/completions?code=SECRET%2F%3D"]
    assert "SECRET" not in str(caught.value)


def test_events_are_read_under_a_web_frameworks_default_type():
    with Provider(Reply(answer("chat").body, headers={"content-type": "text/html"})) as server:
        assert ask(server.model()).text == "ok"


def test_a_user_in_the_url_is_sent_as_basic_authentication():
    with Provider(OK) as server:
        ask(OpenAIModel("m", server.url.replace("//", "//ann:p%40ss@")))
    assert server.headers[0]["authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()


def test_a_header_cannot_smuggle_another():
    with Provider(OK) as server, pytest.raises(ModelConfigError, match="extra_headers"):
        ask(server.model(extra_headers={"x-user": "ann\r\nx-admin: yes"}))
    assert not server.headers


def test_a_sync_chat_keeps_its_connection():
    with Provider(slowly(OK), slowly(answer("chat")), OK) as server:
        chat = Agent(model=server.model()).chat()
        for text in "abc":
            chat.send(text)
    assert len(set(server.ports)) == 1


def test_a_connection_that_the_server_closed_while_idle_costs_no_retry():
    with Provider(OK, OK, closes=True) as server:
        chat = Agent(model=server.model(max_retries=0)).chat()
        chat.send("a")
        assert server.closed.acquire(timeout=10)
        chat.send("b")
    assert "model_retry" not in [entry.kind for entry in chat.checkpointer.audit(chat.thread_id)]


def test_a_web_page_is_named_as_one():
    page = Reply("<html>Sign in</html>", headers={"content-type": "text/html"})
    with Provider(page) as server, pytest.raises(ModelError, match=r"web page.*Check base_url"):
        ask(server.model())


def test_a_program_ends_quietly_and_never_loads_the_sdk():
    program = (
        "import sys, handoffgraph as hg;"
        "print(hg.Agent(model=hg.OpenAIModel('m', sys.argv[1])).chat().send('hi').text);"
        "print('openai' in sys.modules)"
    )
    with Provider(OK) as server:
        command = [sys.executable, "-c", program, server.url]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["ok", "False"], "")


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
@pytest.mark.parametrize("make", [answer, whole])
def test_a_large_reply_that_arrives_in_parts_is_whole(make, encoding):
    text = "word " * 1_000_000
    with Provider(slowly(make("chat", text), **{"content-encoding": encoding})) as server:
        assert ask(server.model(max_retries=0)).text == text


def test_a_reply_past_the_limit_is_refused():
    endless = Reply("{" + " " * (129 << 20), headers={"content-encoding": "gzip"}, pause=0.01)
    with Provider(endless) as server, pytest.raises(ModelError, match="longer than 128 MiB"):
        ask(server.model())


@pytest.mark.parametrize("ending", ["whole", "drop", "hang"])
def test_a_reply_that_stops_after_some_parts_is_no_answer(ending):
    with (
        Provider(slowly(half_answer("chat", ending))) as server,
        pytest.raises(ModelUnavailableError),
    ):
        ask(server.model(max_retries=0, timeout=0.3))


def test_the_timeout_is_for_silence_and_not_for_the_whole_reply():
    with Provider(replace(answer("chat"), pause=0.4)) as server:
        assert ask(server.model(max_retries=0, timeout=1.2)).text == "ok"


def test_a_listener_runs_in_its_callers_context_and_its_error_is_its_own():
    caller = ContextVar("caller")

    class Fails(Heard):
        def text(self, text):
            raise OSError(caller.get())

    async def run(model):
        caller.set("first")
        await model.complete(HI, Heard())
        caller.set("second")
        with pytest.raises(OSError, match="second"):
            await model.complete(HI, Fails())
        return await model.complete(HI, Heard())

    with Provider(answer=lambda body: slowly(answer("chat"))) as server:
        assert asyncio.run(run(server.model(max_retries=0))).text == "ok"


def test_calls_that_share_connections_get_their_own_replies_while_others_are_cancelled():
    def echo(body):
        words = [chunk(content=body["messages"][0]["content"])] * 5
        return replace(sse(*words, chunk("stop")), pause=0.002)

    async def talk(model, name):
        for turn in range(12):
            request = ModelRequest([HumanMessage(f"{name}.{turn} ")])
            asking = asyncio.create_task(model.complete(request, Heard()))
            if turn % 3 == 1:
                await asyncio.sleep(0.002 * turn)
                asking.cancel()
            else:
                assert (await asking).text == f"{name}.{turn} " * 5

    async def run(model):
        await asyncio.gather(*(talk(model, name) for name in range(4)))

    with Provider(answer=echo) as server:
        asyncio.run(run(server.model(max_retries=0, timeout=20)))


def test_a_connection_that_was_closed_while_the_loop_was_busy_is_not_used():
    async def ask_twice(server):
        model = server.model(max_retries=0, stream=False)
        await model.complete(HI, Heard())
        assert server.closed.acquire(timeout=10)  # blocks the loop
        return await model.complete(HI, Heard())

    with Provider(OK, OK, closes=True) as server:
        assert asyncio.run(ask_twice(server)).text == "ok"
    assert len(server.bodies) == 2


def test_each_of_several_calls_has_its_own_timeout():
    async def run(server):
        def call(seconds):
            model = server.model(timeout=seconds, max_retries=0, stream=False)
            return asyncio.create_task(model.complete(HI, Heard()))

        patient = call(300)
        for _ in range(2):
            failures = await asyncio.gather(call(0.2), call(0.05), return_exceptions=True)
            assert [type(failure) for failure in failures] == [ModelUnavailableError] * 2
        assert not patient.done()
        patient.cancel()
        with pytest.raises(asyncio.CancelledError):
            await patient

    with Provider(answer=lambda body: SILENCE) as server:
        asyncio.run(run(server))


@pytest.mark.parametrize("pause", [0, 0.002])
def test_answered_requests_do_not_pile_up_in_the_loop(pause):
    class Messages(list):
        """A list that can be referred to weakly."""

    async def count_kept(model):
        asyncio.get_running_loop().call_later(60, int)  # cancelled timers stay behind this one
        asked = []
        for _ in range(20):
            request = ModelRequest(Messages([HumanMessage("hi")]))
            asked.append(weakref.ref(request.messages))
            await model.complete(request, Heard())
        gc.collect()
        return sum(messages() is not None for messages in asked)

    with Provider(answer=lambda body: replace(OK, pause=pause)) as server:
        # The last is in use, and a connection or a pool keeps the context that it began in.
        assert asyncio.run(count_kept(server.model())) <= 5


@pytest.mark.parametrize("pause", [0, 0.01])
@pytest.mark.parametrize("by_sdk", [False, True])
def test_a_stream_left_open_after_its_last_event_is_not_waited_for(pause, by_sdk):
    reply = replace(answer("responses"), ending="hang", pause=pause)
    with Provider(reply) as server:
        model = server.model(api="responses")
        if by_sdk:
            model = OpenAIModel(
                "m", api="responses", client=AsyncOpenAI(base_url=server.url, api_key="k")
            )
        assert asyncio.run(asyncio.wait_for(model.complete(HI, Heard()), 60)).text == "ok"


def test_a_model_follows_the_environment_from_call_to_call(monkeypatch):
    model = OpenAIModel("m")
    with Provider(OK, OK, OK) as first, Provider(OK) as second:
        monkeypatch.setenv("OPENAI_BASE_URL", first.url)
        monkeypatch.setenv("OPENAI_API_KEY", "old")
        monkeypatch.delenv("OPENAI_ORG_ID", raising=False)
        ask(model)
        monkeypatch.setenv("OPENAI_API_KEY", "new")
        ask(model)
        monkeypatch.setenv("OPENAI_ORG_ID", "ours")
        ask(model)
        monkeypatch.setenv("OPENAI_BASE_URL", second.url)
        ask(model)
    sent = [(each["authorization"], each["openai-organization"]) for each in first.headers]
    assert sent == [("Bearer old", None), ("Bearer new", None), ("Bearer new", "ours")]
    assert len(second.headers) == 1


def test_a_thread_that_has_called_a_model_ends_without_a_warning():
    program = (
        "import gc, sys, threading, handoffgraph as hg;"
        "chat = hg.Agent(model=hg.OpenAIModel('m', sys.argv[1])).chat();"
        "thread = threading.Thread(target=lambda: print(chat.send('hi').text));"
        "thread.start(); thread.join(); del chat; gc.collect()"
    )
    with Provider(OK) as server:
        command = [sys.executable, "-c", program, server.url]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["ok"], "")


@pytest.mark.parametrize("closes", [False, True])
def test_a_tls_connection_is_used_again_unless_it_was_closed(monkeypatch, tmp_path, closes):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = Provider(OK, OK, OK, closes=closes)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        model = OpenAIModel("m", server.url.replace("http", "https"), max_retries=0, stream=False)
        chat = Agent(model=model).chat()
        for text in "abc":
            assert chat.send(text).text == "ok"
            if closes:
                assert server.closed.acquire(timeout=10)
    assert len(server.bodies) == 3
    assert (len(set(server.ports)) == 1) is not closes
