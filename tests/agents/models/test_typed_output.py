"""A typed agent keeps its tools, and its model sees the schema, on any server."""

import json

import httpx
import pytest
from fake_provider import Provider, failure, tool_names, whole, wire_messages
from pydantic import BaseModel, RootModel

from handoffgraph import Agent, OpenAIModel, OutputError, tool

both_apis = pytest.mark.parametrize("api", ["chat", "responses"])


class Verdict(BaseModel):
    refund_cents: int
    currency: str = "USD"


ANSWER = {"refund_cents": 500}
TEXT = json.dumps(ANSWER)
LOOK, FINAL = ("look_up", {}), ("final_answer", ANSWER)


@tool
def look_up() -> str:
    """Finds the order."""
    return "It cost 500 cents."


def format_of(body):
    return body.get("response_format") or body.get("text", {}).get("format")


def run(api, *replies, tools=(look_up,), output=Verdict, name="m", **options):
    with Provider(*replies) as server:
        model = server.model(name, api=api, **options)
        reply = Agent(model=model, tools=tools, output=output).chat().send("Refund me")
    return reply.output, server.bodies


@both_apis
def test_an_unknown_server_gets_a_tool_for_the_answer(api):
    output, bodies = run(api, whole(api, calls=[LOOK]), whole(api, "Here it is.", [FINAL]))
    assert output == Verdict(**ANSWER)
    assert [tool_names(body) for body in bodies] == [["look_up", "final_answer"]] * 2
    assert not any(map(format_of, bodies))
    assert "refund_cents" in json.dumps(bodies[0]["tools"])


@both_apis
def test_openai_gets_its_own_structured_output_beside_tools(api, httpx2_mock):
    route = httpx2_mock.post().mock(httpx.Response(200, text=whole(api, TEXT).body))
    model = OpenAIModel("m", api_key="some-key", api=api, base_url="https://api.openai.com/v1")
    assert Agent(model=model, tools=[look_up], output=Verdict).chat().send("Hi").output
    body = json.loads(route.calls.last.request.content)
    assert (tool_names(body), format_of(body)["type"]) == (["look_up"], "json_schema")


@both_apis
@pytest.mark.parametrize(
    "text",
    [TEXT, f"```json\n{TEXT}\n```", json.dumps(TEXT), json.dumps(ANSWER | {"currency": None})],
)
def test_a_valid_answer_as_text_counts(api, text):
    assert run(api, whole(api, text))[0] == Verdict(**ANSWER)


@both_apis
def test_an_answer_beside_other_calls_is_a_guess_and_is_dropped(api):
    guess = ("final_answer", {"refund_cents": 1})
    output, bodies = run(api, whole(api, calls=[guess, LOOK]), whole(api, calls=[FINAL]))
    assert output == Verdict(**ANSWER)
    assert "refund_cents" not in json.dumps(wire_messages(bodies[1]))


@both_apis
def test_two_answers_that_differ_are_no_answer(api):
    both = whole(api, calls=[FINAL, ("final_answer", {"refund_cents": 1})])
    with pytest.raises(OutputError):
        run(api, both, both, both)


@both_apis
def test_after_prose_the_model_must_call_a_tool_unless_the_server_refuses_that(api):
    refusal = failure(400, "This model does not support this tool_choice")
    output, bodies = run(api, whole(api, "Five dollars."), refusal, whole(api, TEXT))
    assert output == Verdict(**ANSWER)
    assert [body.get("tool_choice") for body in bodies] == [None, "required", None]
    assert tool_names(bodies[1]) == ["look_up", "final_answer"]


def test_a_tool_of_the_same_name_stays_the_agents_own():
    own = tool(lambda: "mine", name="final_answer")
    replies = whole("chat", calls=[("final_answer", {})]), whole("chat", TEXT)
    _, bodies = run("chat", *replies, tools=[own])
    assert bodies[1]["messages"][-1]["content"] == "mine"


@both_apis
@pytest.mark.parametrize(
    ("options", "tools", "offered", "form"),
    [
        ({}, [], [], "json_schema"),
        ({"name": "deepseek-v4-pro"}, [], [], None),
        ({"name": "claude-opus-4-6"}, [], [], None),
        ({"name": "gpt-6.2-sol"}, [look_up], ["look_up", "final_answer"], None),
        ({"output_mode": "native"}, [look_up], ["look_up"], "json_schema"),
        ({"output_mode": "prompt"}, [look_up], ["look_up"], None),
        ({"output_mode": "tool"}, [], ["final_answer"], None),
        ({"output_mode": "tool", "tool_choice": "required"}, [], ["final_answer"], None),
        ({"response_format": None}, [], [], None),
        ({"response_format": {"type": "json_object"}}, [look_up], ["look_up"], "json_object"),
        ({"tool_choice": "required"}, [look_up], ["look_up"], None),
    ],
)
def test_the_form_follows_the_user_and_the_model_and_always_shows_the_schema(
    api, options, tools, offered, form
):
    _, [body] = run(api, whole(api, TEXT), tools=tools, **options)
    assert tool_names(body) == offered
    assert (format_of(body) or {}).get("type") == form
    assert "refund_cents" in json.dumps([wire_messages(body), body.get("tools")])


def test_an_answer_that_is_no_object_is_asked_for_in_words():
    output, [body] = run("chat", whole("chat", "[1, 2]"), output=RootModel[list[int]])
    assert output.root == [1, 2]
    assert tool_names(body) == ["look_up"] and "array" in body["messages"][0]["content"]


def test_a_refused_format_is_not_tried_on_the_next_call():
    refusal = failure(400, "This response_format type is unavailable now")
    with Provider(refusal, *[whole("chat", TEXT)] * 2) as server:
        agent = Agent(model=server.model(max_retries=0), output=Verdict)
        assert [agent.chat().send("Hi").output for _ in "ab"] == [Verdict(**ANSWER)] * 2
    assert [bool(format_of(body)) for body in server.bodies] == [True, False, False]


@both_apis
@pytest.mark.parametrize("forced", ["required", {"type": "function", "name": "look_up"}])
def test_a_forced_tool_choice_holds_for_the_first_call_of_each_task(api, forced):
    def answer(body):
        return whole(api, calls=[LOOK]) if "tool_choice" in body else whole(api, "Done.")

    with Provider(answer=answer) as server:
        chat = Agent(model=server.model(api=api, tool_choice=forced), tools=[look_up]).chat()
        assert [chat.send(text).text for text in "ab"] == ["Done."] * 2
    assert [body.get("tool_choice") for body in server.bodies] == [forced, None] * 2
