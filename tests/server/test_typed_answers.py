"""Questions with a `response_schema`, over HTTP and AG-UI."""

import pytest
from pydantic import BaseModel
from server_kit import authenticate, bearer, parsed, run_input
from starlette.testclient import TestClient

from handoffgraph import Agent, create_app, interrupt, tool
from handoffgraph.testing import FunctionModel, call


@tool(read_only=True)
def ask() -> int:
    """Ask for sizes, and add them up."""
    return sum(interrupt("Which sizes?", response_schema=list[int]))


def step(request):
    last = request.messages[-1]
    return f"That makes {last.text}." if last.role == "tool" else call("ask")


fitter = Agent(model=FunctionModel(step), tools=[ask])


def test_a_client_gets_the_schema_and_an_answer_that_does_not_fit_can_be_given_anew():
    app = create_app(fitter, authenticate=authenticate, thread_context=lambda thread: {})
    http = TestClient(app, base_url="http://localhost", headers=bearer("ann"))
    *_, end = parsed(http.post("agent", json=run_input("hi")).text.split("\n"))
    [question] = end["outcome"]["interrupts"]
    assert question["responseSchema"] == {"type": "array", "items": {"type": "integer"}}

    def answer(value, who="ann"):
        body = {"thread": "t", "id": question["id"], "value": value}
        return http.post("api/answer", json=body, headers=bearer(who))

    for who, learns_why in (("ann", False), ("ops", True)):
        refused = answer(["large"], who)
        assert (refused.status_code, refused.json()["code"]) == (400, "unfit")
        assert ("integer" in refused.text) == learns_why
    assert answer([1, 2]).is_success
    assert http.get("api/chat?thread=t").json()["messages"][-1]["text"] == "That makes 3."


class Size(BaseModel):
    cm: int


@pytest.mark.parametrize(
    ("schema", "misfits", "typed", "value"),
    [
        ({"type": "boolean"}, ["maybe", '"no"', "0"], " No ", False),
        ({"type": "integer"}, ["1,200", "1.5", "true"], "1200", 1200),
        (
            {"type": ["number", "null"]},
            ["NaN", "1e999", "$5", "0.12345678901234567891"],
            "12.50",
            12.5,
        ),
        (Size | None, ["5", "[" * 5000], '{"cm": 5}', Size(cm=5)),
        (list[int], ["1, 2"], "[1, 2]", [1, 2]),
        (str | None, [], "[1]", "[1]"),
        (None, [], "no", "no"),
    ],
)
def test_a_typed_answer_gets_the_type_that_its_question_asks_for(schema, misfits, typed, value):
    got = []
    asks = tool(lambda: got.append(interrupt("Well?", response_schema=schema)), name="ask")
    app = create_app(Agent(model=FunctionModel(step), tools=[asks]), authenticate=authenticate)
    with TestClient(app, base_url="http://localhost", headers=bearer("ann")) as http:
        *_, end = parsed(http.post("agent", json=run_input("hi")).text.split("\n"))
        body = {"thread": "t", "id": end["outcome"]["interrupts"][0]["id"]}
        for text in misfits:
            refusal = http.post("api/answer", json=body | {"value": text}).json()
            assert (refusal["code"], refusal["error"][:18]) == ("unfit", "Please answer with")
        assert http.post("api/answer", json=body | {"value": typed}).is_success
        assert http.post("api/answer", json=body | {"value": typed}).json()["repeat"]
        http.post("agent", json=run_input("hi"))  # it waits for the turn
    assert [(type(each), each) for each in got] == [(type(value), value)]


def test_an_answer_in_text_gets_its_type_over_ag_ui_too():
    got = []
    schema = {"type": "boolean"}
    asks = tool(lambda: got.append(interrupt("Pay?", response_schema=schema)), name="ask")
    app = create_app(Agent(model=FunctionModel(step), tools=[asks]), authenticate=authenticate)
    with TestClient(app, base_url="http://localhost", headers=bearer("ann")) as http:

        def last_event(**more):
            *_, end = parsed(http.post("agent", json=run_input("hi") | more).text.split("\n"))
            return end

        def answer(payload):
            entry = {"interruptId": question["id"], "status": "resolved", "payload": payload}
            return last_event(resume=[entry])

        [question] = last_event()["outcome"]["interrupts"]
        refusal = answer("maybe")
        assert (refusal["code"], refusal["message"]) == ("unfit", "Please answer with yes or no.")
        assert [answer("no")["type"] for _ in "12"] == ["RUN_FINISHED"] * 2
    assert got == [False]
