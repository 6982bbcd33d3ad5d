"""A call streams only when someone hears its tokens, and a reply is read as it comes."""

import json
import time

import httpx
import pytest
import respx
from fake_provider import (
    HANG_UP,
    SILENCE,
    Heard,
    Provider,
    Reply,
    answer,
    ask,
    chunk,
    failure,
    sse,
    whole,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from team_kit import desk

from handoffgraph import Agent, ModelError, ModelUnavailableError

both_apis = pytest.mark.parametrize("api", ["chat", "responses"])


def streamed(server):
    return [body["stream"] for body in server.bodies]


@both_apis
@pytest.mark.parametrize(
    ("take_turn", "expected"),
    [
        (lambda chat: chat.send("hi"), [False, False, False]),
        (lambda chat: chat.stream("hi"), [True, False, True]),
        (lambda chat: chat.stream("hi", detail=True), [True, True, True]),
    ],
)
def test_only_the_calls_that_are_heard_stream(api, take_turn, expected, open_chat):
    asking = whole(api, calls=[("ask_ann", {"task": "x"})])
    with Provider(asking, answer(api, "private"), answer(api)) as server:
        chat = open_chat(desk(server.model(api=api)))
        if not hasattr(turn := take_turn(chat), "text"):
            assert [event.text for event in turn if event.type == "text"] == ["ok"]
    assert streamed(server) == expected
    assert ["stream_options" in body for body in server.bodies] == [
        each and api == "chat" for each in expected
    ]


def test_text_that_a_guardrail_must_pass_first_is_not_streamed():
    with Provider(whole("chat", "ok")) as server:
        agent = Agent(model=server.model(), after_model=lambda ctx, message: None)
        assert [event.text for event in agent.chat().stream("hi")] == ["ok", "ok"]
    assert streamed(server) == [False]


@pytest.mark.parametrize("mode", ["messages", "updates", "custom"])
def test_in_a_graph_only_the_messages_mode_hears(mode):
    with Provider(answer("chat")) as server:
        graph = Agent(model=server.model()).compile()
        list(graph.stream({"messages": ["hi"]}, stream_mode=mode))
    assert streamed(server) == [mode == "messages"]


@both_apis
@pytest.mark.parametrize("stream", [True, False])
def test_the_models_setting_forces_it(api, stream):
    with Provider(*[whole(api, "ok")] * 2) as server:
        chat = Agent(model=server.model(api=api, stream=stream)).chat()
        assert chat.send("hi").text == "ok"
        assert [event.text for event in chat.stream("hi")] == ["ok", "ok"]
    assert streamed(server) == [stream] * 2


@both_apis
@pytest.mark.parametrize("first", [SILENCE, HANG_UP, failure(504), failure(524)])
def test_an_unstreamed_call_that_gets_no_reply_is_asked_again_streamed(api, first):
    with Provider(first, answer(api), whole(api, "ok")) as server:
        chat = Agent(model=server.model(api=api, timeout=0.3, max_retries=0)).chat()
        assert [chat.send(text).text for text in "ab"] == ["ok", "ok"]
    assert streamed(server) == [False, True, True]
    assert "model_retry" in [entry.kind for entry in chat.checkpointer.audit(chat.thread_id)]


def test_after_an_hour_it_is_tried_unstreamed_again(monkeypatch):
    with Provider(failure(504), answer("chat"), answer("chat")) as server:
        chat = Agent(model=server.model()).chat()
        chat.send("a")
        clock = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 3601)
        chat.send("b")
    assert streamed(server) == [False, True, False]


def test_a_server_that_refuses_streams_gets_an_ordinary_retry():
    refusal = failure(400, "Your organization must be verified to stream this model.")
    with Provider(HANG_UP, refusal, *[whole("chat", "ok")] * 2) as server:
        chat = Agent(model=server.model()).chat()
        assert [chat.send(text).text for text in "ab"] == ["ok", "ok"]
    assert streamed(server) == [False, True, False, False]


def test_a_choice_is_kept_if_giving_it_up_did_not_help():
    echo = failure(400, "Bad message in {'stream_options': {'include_usage': True}}")
    with Provider(echo, echo, answer("chat")) as server:
        model = server.model()
        with pytest.raises(ModelError):
            ask(model)
        ask(model)
    assert ["stream_options" in body for body in server.bodies] == [True, False, True]


def test_a_model_that_must_not_stream_is_not_asked_streamed():
    with Provider(failure(504)) as server, pytest.raises(ModelUnavailableError):
        Agent(model=server.model(stream=False, max_retries=0)).chat().send("hi")


def test_a_server_that_only_streams_is_remembered():
    refusal = failure(400, "This model only support stream mode, please enable the parameter")
    with Provider(refusal, answer("chat"), answer("chat")) as server:
        chat = Agent(model=server.model()).chat()
        assert [chat.send(text).text for text in "ab"] == ["ok", "ok"]
    assert streamed(server) == [False, True, True]


def test_stream_options_are_given_up_unless_they_are_the_users():
    refusal = failure(422, "Extra inputs are not permitted: stream_options")
    with Provider(refusal, answer("chat"), refusal) as server:
        assert ask(server.model()).text == "ok"
        with pytest.raises(ModelError, match="422"):
            ask(server.model(stream_options={"include_usage": True}))
    assert ["stream_options" in body for body in server.bodies] == [True, False, True]


@both_apis
def test_a_stream_that_has_ended_is_whole_even_if_its_connection_hangs(api):
    reply = answer(api)
    with Provider(Reply(reply.body + "data: [DONE]\n\n", 200, reply.headers, "hang")) as server:
        assert ask(server.model(api=api, timeout=30, max_retries=0)).text == "ok"


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    words=st.lists(st.text(min_size=1).filter(lambda text: "<" not in text), max_size=5),
    size=st.integers(1, 40),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_events_are_read_wherever_the_network_splits_them(words, size, newline):
    events = [*(chunk(content=word) for word in ["a", *words]), chunk("stop")]
    lines = [f": ping\n\nevent: x\ndata:{json.dumps(e, ensure_ascii=False)}\n\n" for e in events]
    body = "".join(lines).replace("\n", newline).encode()

    async def pieces():
        for start in range(0, len(body), size):
            yield body[start : start + size]

    heard = Heard()
    with Provider() as server, respx.mock(using="httpcore2") as router:
        router.post().mock(httpx.Response(200, headers=sse().headers, content=pieces()))
        assert ask(server.model(), listener=heard).text == "a" + "".join(words)
    assert [text for _, text in heard.events] == ["a", *words]
