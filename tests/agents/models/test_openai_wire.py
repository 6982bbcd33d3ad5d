"""What OpenAIModel sends, and what it makes of the replies."""

import json
from dataclasses import replace
from typing import Any

import pytest
from fake_provider import Heard, Provider, answer, ask, chunk, message, response, sse
from pydantic import BaseModel, create_model

from handoffgraph import (
    AIMessage,
    HumanMessage,
    OutputSpec,
    ToolCall,
    ToolMessage,
    ToolSpec,
)

both_apis = pytest.mark.parametrize("api", ["chat", "responses"])
HI = HumanMessage("hi")


def sent(api, *messages, options=None, **fields):
    with Provider(answer(api)) as provider:
        ask(provider.model(api=api, **options or {}), *messages, **fields)
    return provider.bodies[0]


def answered(reply):
    results = [ToolMessage("done", tool_call_id=call.id) for call in reply.tool_calls]
    return [HI, reply, *(results or [HI])]


def test_a_chat_request_holds_only_what_the_server_needs():
    options = {"temperature": 0, "stream_options": None, "parallel_tool_calls": False}
    body = sent("chat", HumanMessage("hi", id="1", name="ann"), options=options, agent="desk")
    messages = [{"role": "user", "content": "hi"}]
    assert body == {"model": "m", "stream": True, "temperature": 0, "messages": messages}


def test_a_responses_request_takes_chat_settings():
    options = {"max_tokens": 9, "reasoning_effort": "low"}
    assert sent("responses", HumanMessage("hi", id="1", name="ann"), options=options) == {
        "model": "m",
        "stream": True,
        "store": False,
        "max_output_tokens": 9,
        "reasoning": {"effort": "low"},
        "input": [{"role": "user", "content": "hi"}],
    }


@both_apis
def test_a_lone_surrogate_does_not_break_a_request(api):
    body = sent(api, HumanMessage("caf\udce9 \N{SNOWMAN}"))
    assert body.get("input", body.get("messages"))[0]["content"] == "caf? \N{SNOWMAN}"


@both_apis
def test_an_empty_reply_is_an_empty_message(api):
    with Provider(answer(api, "")) as provider:
        reply = ask(provider.model(api=api))
    assert (reply.content, reply.tool_calls) == ("", ())


def test_calls_that_a_provider_would_refuse_are_adapted_in_the_history():
    reply = AIMessage(tool_calls=[ToolCall("x" * 90, "multi.tool use", '{"a": ')])
    _, asked, result = sent("chat", *answered(reply))["messages"]
    (call,) = asked["tool_calls"]
    assert call["id"] == result["tool_call_id"] and len(call["id"]) <= 40
    assert call["function"]["name"] == "multi_tool_use"
    assert json.loads(call["function"]["arguments"]) == {"invalid_json": '{"a": '}


def part(index=None, id=None, name=None, arguments=None, **more):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}, **more}


A, B = '{"n": 1}', '{"n": 2}'
BENT_CALLS = {
    "interleaved": [
        *(part(0, "a", "pay", '{"n"'), part(1, "b", "pay", '{"n"')),
        *(part(0, arguments=": 1}"), part(1, arguments=": 2}")),
    ],
    "no index": [part(None, "a", "pay"), part(arguments=A), part(None, "b", "pay", B)],
    "no id": [part(0, None, "pay", A), part(1, None, "pay", B)],
    "neither": [part(name="pay", arguments=A), part(name="pay", arguments=B)],
    "one index": [part(0, "a", "pay", A), part(0, "b", "pay", B)],
    "one id": [part(0, "a", "pay", A), part(1, "a", "pay", B)],
    "repeated name": [
        part(0, "a", "pay", '{"n":'),
        part(0, "a", "pay", " 1}"),
        part(1, "b", "pay", B),
    ],
    "split name": [part(0, "a", "p"), part(0, None, "ay", A), part(1, "b", "pay", B)],
    "new id on each piece": [part(0, "a", "pay"), part(0, "c", "", A), part(1, "b", "pay", B)],
    "objects": [part(0, "a", "pay", {"n": 1}), part(1, "b", "pay", {"n": 2})],
    "placeholder": [part(0, "a", "pay", "{}"), part(0, arguments=A), part(1, "b", "pay", B)],
    "sent twice": [part(0, "a", "pay", A), part(0, "a", "pay", A), part(1, "b", "pay", B)],
}


@pytest.mark.parametrize("bend", BENT_CALLS)
def test_tool_calls_arrive_however_a_server_bends_them(bend):
    chunks = [chunk(tool_calls=[piece]) for piece in BENT_CALLS[bend]]
    with Provider(sse(*chunks, chunk("stop"))) as provider:
        calls = ask(provider.model()).tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("pay", A), ("pay", B)]
    assert len({call.id for call in calls if call.id}) == 2


SIGNATURE = {"google": {"thought_signature": "signed"}}
THINKS = sse(
    chunk(reasoning_content="let me "),
    chunk(reasoning_content="think"),
    chunk("tool_calls", tool_calls=[part(0, "a", "pay", A, extra_content=SIGNATURE)]),
)


def test_chat_reasoning_and_signatures_go_back_only_to_their_source():
    heard = Heard()
    with Provider(THINKS, *[answer("chat")] * 3) as provider:
        reply = ask(provider.model(), listener=heard)
        for model in provider.model(), provider.model(replay_reasoning=False), provider.model("b"):
            ask(model, *answered(reply))
    assert heard.events == [("reasoning", "let me "), ("reasoning", "think")]
    assert reply.content == ""
    same, no_replay, other = (body["messages"][1] for body in provider.bodies[1:])
    assert same["reasoning_content"] == "let me think"
    assert same["tool_calls"][0]["extra_content"] == SIGNATURE
    assert no_replay == {key: same[key] for key in ("role", "content", "tool_calls")}
    assert "think" not in str(other) and "signed" not in str(other)


REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
ITEMS = [
    REASONING,
    message("Looking.", id="msg_1", phase="commentary", status="completed"),
    message("Found.", id="msg_2", phase="final_answer", status="completed"),
    {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "pay", "arguments": A},
]


def replayed(*items, edit=lambda reply: reply, to="m", **fields):
    with Provider(response(*items), answer("responses")) as provider:
        reply = ask(provider.model(api="responses"), **fields)
        ask(provider.model(to, api="responses"), *answered(edit(reply)))
    return reply, [item for item in provider.bodies[1]["input"] if item.get("role") != "user"]


def test_reasoning_items_and_phases_go_back_as_they_came():
    heard = Heard()
    reply, items = replayed(*ITEMS, listener=heard)
    assert items == [*ITEMS, {"type": "function_call_output", "call_id": "a", "output": "done"}]
    assert reply.content == "".join(text for _, text in heard.events) == "Looking.\n\nFound."


def test_another_model_gets_no_reasoning_phase_or_item_id():
    _, items = replayed(*ITEMS, to="other")
    assert [item["type"] for item in items] == ["message", "function_call", "function_call_output"]
    assert not any("id" in item or "phase" in item for item in items)


def test_an_edited_reply_goes_back_as_edited():
    _, items = replayed(*ITEMS, edit=lambda reply: replace(reply, content="[cut]", tool_calls=()))
    assert [(item["content"], item["phase"]) for item in items] == [("[cut]", "final_answer")]


def test_reasoning_that_the_api_would_refuse_is_not_sent_back():
    assert replayed(REASONING)[1] == []
    _, items = replayed({**REASONING, "encrypted_content": None}, *ITEMS[1:])
    assert len(items) == 4 and not any("id" in item for item in items)


def test_commentary_stays_out_of_a_typed_answer():
    reply, items = replayed(*ITEMS[:3], output=OutputSpec("verdict", {"type": "object"}))
    assert reply.content == "Found."
    assert items == ITEMS[:3]


class Line(BaseModel):
    cents: int


class Tree(BaseModel):
    children: list["Tree"]


def schema_of(kind, default=...):
    return create_model("Args", value=(kind, default)).model_json_schema()


@both_apis
@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (schema_of(str | None), True),
        (schema_of(list[Line]), True),
        (Tree.model_json_schema(), True),
        ({"type": "object", "properties": {}}, True),
        (schema_of(int, 3), False),
        (schema_of(dict[str, int]), False),
        (schema_of(Any), False),
        (schema_of(set[int]), False),
        (schema_of(tuple[int, str]), False),
        (schema_of(bytes), False),
    ],
)
def test_a_schema_is_strict_only_where_it_qualifies(api, schema, strict):
    before = json.dumps(schema)
    asked = {"tools": (ToolSpec("t", "", schema),), "output": OutputSpec("Page[int]", schema)}
    body = sent(api, options={"output_mode": "native"}, **asked)
    tool = body["tools"][0].get("function", body["tools"][0])
    output = body["response_format"]["json_schema"] if api == "chat" else body["text"]["format"]
    assert tool.get("strict", False) is output["strict"] is strict
    assert (output["name"], output["schema"]) == ("Page_int_", tool["parameters"])
    assert json.dumps(schema) == before
    if strict:
        objects = [tool["parameters"], *tool["parameters"].get("$defs", {}).values()]
        assert all(each["additionalProperties"] is False for each in objects)
    else:
        assert tool["parameters"] == schema


def test_strict_schemas_can_be_turned_off():
    body = sent("chat", tools=(ToolSpec("t", "", schema_of(int)),), options={"strict": False})
    assert "strict" not in body["tools"][0]["function"]
