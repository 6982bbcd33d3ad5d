import pytest
from fake_provider import Provider, answer, ask, chunk, failure, half_answer, response, sse
from team_kit import add, desk, results

from handoffgraph import (
    Agent,
    ContentFilterError,
    ContextLengthError,
    FallbackModel,
    ModelConfigError,
    ModelUnavailableError,
    OutputError,
    OutputLengthError,
    RefusalError,
)
from handoffgraph.testing import ScriptedModel, call

OK = answer("chat")
SIGNED = {"google": {"thought_signature": "SIGNATURE"}}


def calling(name="add", arguments='{"a": 1, "b": 2}', before=(), **fields):
    made = {"index": 0, "id": "c", "function": {"name": name, "arguments": arguments}, **fields}
    return sse(*before, chunk(tool_calls=[made]), chunk("tool_calls"))


def replies(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def test_each_agents_opaque_fields_survive_and_go_back_only_to_their_source(open_chat):
    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "SEALED"}
    back = {"type": "function_call", "call_id": "b", "name": "transfer_to_desk", "arguments": "{}"}
    away = calling("transfer_to_bob", "{}", extra_content=SIGNED)
    with (
        Provider(away, OK, away) as google,
        Provider(answer("responses"), response(thought, back), answer("responses")) as other,
    ):
        bob = {"model": other.model(api="responses")}
        chat = open_chat(desk(google.model("gemini-3"), bob=bob, handoffs=["bob"]))
        assert [chat.send(text).agent for text in "abc"] == ["bob", "desk", "bob"]
    assert replies(google.bodies[-1])[0]["tool_calls"][0]["extra_content"] == SIGNED
    assert "SEALED" in repr(other.bodies[-1])
    assert "SEALED" not in repr(google.bodies)
    assert "SIGNATURE" not in repr(other.bodies)


@pytest.mark.parametrize("replay", [True, False])
def test_reasoning_is_replayed_as_the_provider_wants_and_stays_private(open_chat, replay):
    step = calling(before=[chunk(reasoning_content="HMM")])
    with Provider(step, step, OK, OK) as server:
        chat = open_chat(Agent(model=server.model(replay_reasoning=replay), tools=(add,)))
        events = list(chat.stream("hi"))
        chat.send("again")
    sent = [reply.get("reasoning_content") for reply in replies(server.bodies[-1])[:2]]
    assert sent == ["HMM" if replay else None] * 2
    assert "HMM" not in repr(events) + repr(chat.history())


def test_reasoning_details_go_back_as_whole_blocks_in_order():
    text, sealed = (
        {"type": "reasoning.text", "index": 0},
        {"type": "reasoning.encrypted", "data": "D"},
    )
    pieces = [
        text | {"text": "a", "signature": None},
        text | {"text": "b"},
        text | {"signature": "S"},
    ]
    step = calling(before=[chunk(reasoning_details=[piece]) for piece in [*pieces, sealed]])
    with Provider(step, OK) as server:
        Agent(model=server.model(), tools=(add,)).chat().send("hi")
    whole = text | {"text": "ab", "signature": "S"}
    assert replies(server.bodies[1])[0]["reasoning_details"] == [whole, sealed]


def test_a_fallback_gets_no_foreign_fields_and_gemini_gets_a_placeholder(open_chat):
    with (
        Provider(calling(before=[chunk(reasoning_content="HMM")]), failure(503), OK) as first,
        Provider(calling(extra_content=SIGNED)) as google,
    ):
        model = FallbackModel(first.model(max_retries=0), google.model("gemini-3"))
        assert open_chat(Agent(model=model, tools=(add,))).send("hi").text == "ok"
    extra = replies(google.bodies[0])[0]["tool_calls"][0]["extra_content"]
    assert extra == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert "HMM" not in repr(google.bodies)
    assert "HMM" in repr(first.bodies[-1])
    assert "extra_content" not in repr(first.bodies)


def test_a_fallback_resets_the_text_and_the_journal_names_who_answered():
    with Provider(half_answer("chat"), OK) as server:
        model = FallbackModel(server.model("first", max_retries=0), server.model("second"))
        events = list(Agent(model=model).chat().stream("hi", detail=True))
    public = [event.type for event in events if event.type != "detail"]
    assert public == ["text", "text_reset", "text", "done"]
    (made,) = (event for event in events if getattr(event, "kind", None) == "model_call")
    assert "'model': 'second'" in repr(made)


@pytest.mark.parametrize("error", [RefusalError, ContentFilterError, ModelConfigError, KeyError])
def test_refusals_wrong_setups_and_bugs_do_not_fall_over(error):
    with pytest.raises(error):
        ask(FallbackModel(ScriptedModel(error), ScriptedModel("ok")))


@pytest.mark.parametrize(
    ("first", "raised"),
    [(OutputLengthError, ModelUnavailableError), (ContextLengthError, ContextLengthError)],
)
def test_when_all_fail_the_error_is_the_last_or_one_that_trimming_mends(first, raised):
    with pytest.raises(raised):
        ask(FallbackModel(ScriptedModel(first), ScriptedModel(ModelUnavailableError)))


@pytest.mark.parametrize("models", [(), ("name",), (ScriptedModel,)])
def test_a_fallback_takes_only_models(models):
    with pytest.raises(ModelConfigError, match="takes models"):
        FallbackModel(*models)


UNUSABLE = pytest.mark.parametrize(
    ("given", "error"),
    [
        ([sse(chunk(refusal="No."), chunk("stop"))], RefusalError),
        ([sse(chunk(content="HALF"), chunk("content_filter"))], ContentFilterError),
        ([sse(chunk(content="HALF"), chunk("length"))], OutputLengthError),
        ([sse(chunk("stop"))] * 3, OutputError),
        ([failure(400, code="context_length_exceeded")], ContextLengthError),
    ],
)


@UNUSABLE
def test_a_holders_unusable_reply_raises_and_the_chat_goes_on(open_chat, given, error):
    with Provider(*given, OK) as server:
        chat = open_chat(Agent(model=server.model()))
        with pytest.raises(error):
            chat.send("hi")
        assert chat.send("again").text == "ok"
    assert "HALF" not in repr(chat.history()) + repr(server.bodies)


@UNUSABLE
def test_a_members_unusable_reply_is_named_to_its_supervisor(given, error):
    model = ScriptedModel(call("ask_ann", task="x"), "Sorry.")
    with Provider(*given) as server:
        team = desk(model, ann={"model": server.model(), "sees": "task"})
        assert team.chat().send("hi").text == "Sorry."
    (told,) = results(model.requests[1])
    assert f"ann failed with {error.__name__}" in told


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(
    ("sent", "text"),
    [
        ("\n<think>a secret</think>\n\nPaid. <think>", "Paid. <think>"),
        ("<think></think>Paid.", "Paid."),
        (" <thing> is paid", " <thing> is paid"),
        ("<th", "<th"),
    ],
)
def test_a_think_block_is_reasoning_wherever_the_stream_splits_it(size, sent, text):
    pieces = [chunk(content=sent[n : n + size]) for n in range(0, len(sent), size)]
    with Provider(sse(*pieces, chunk("stop"))) as server:
        events = list(Agent(model=server.model()).chat().stream("Hi"))
    assert "".join(event.text for event in events if event.type == "text") == text
    assert events[-1].text == text
