"""Parameters that are plain scalars behave just as they do in a pydantic model."""

import inspect
import json
from typing import Annotated, Optional

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from handoffgraph import Agent, AIMessage, Handoff, Supervisor, Tool, ToolError
from handoffgraph.testing import ScriptedModel

NAMES = ["a", "order_id", "_x", "URL2go", "größe", "title", "default", "properties", "type", "cls"]
VALUES = {
    str: st.sampled_from(["", "x", "1", "true", "[]"]),
    int: st.sampled_from([0, -3, 10**30]),
    float: st.sampled_from([0.0, 2.5]),
    bool: st.booleans(),
}
SENT = st.sampled_from(
    [
        "null",
        "true",
        "0",
        "1",
        "1.0",
        "2.50",
        "1e999",
        "NaN",
        '"1"',
        '"x"',
        '"inf"',
        '""',
        "[]",
        "{}",
    ]
)


@st.composite
def parameters(draw):
    made = []
    for name in draw(st.lists(st.sampled_from(NAMES), unique=True, max_size=3)):
        cls = draw(st.sampled_from(list(VALUES)))
        hint = draw(st.sampled_from([cls, cls, cls | None, Optional[cls]]))  # noqa: UP045
        unusual = st.sampled_from([None, 1, "x"])
        default = draw(st.just(inspect.Parameter.empty) | VALUES[cls] | unusual)
        kind = inspect.Parameter.KEYWORD_ONLY
        made.append(inspect.Parameter(name, kind, default=default, annotation=hint))
    return made


def tool_with(parameters):
    def act(): ...

    act.__signature__ = inspect.Signature(parameters)
    return Tool(act).parameters


def outcome(parameters, text):
    try:
        return repr(parameters.parse(text))
    except ToolError as error:
        return str(error)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(parameters(), st.data())
def test_scalars_are_shown_and_parsed_as_the_fields_of_a_model_are(declared, data):
    plain = tool_with(declared)
    # A note that says nothing is enough to have pydantic make a model.
    noted = [each.replace(annotation=Annotated[each.annotation, "a note"]) for each in declared]
    modelled = tool_with(noted)
    assert plain.schema == modelled.schema
    # Under a field that is named like one of these keywords, pydantic does not sort.
    if not {"properties", "default"} & plain.schema["properties"].keys():
        assert json.dumps(plain.schema) == json.dumps(modelled.schema)

    keys = st.sampled_from([each.name for each in declared] * 4 + ["other"])
    for pairs in data.draw(st.lists(st.lists(st.tuples(keys, SENT), max_size=3), max_size=8)):
        text = "{" + ", ".join(f'"{key}": {value}' for key, value in pairs) + "}"
        for sent in (text, json.dumps(text), text[:-1], f"[{text}]"):
            assert outcome(plain, sent) == outcome(modelled, sent)


@pytest.mark.parametrize("hint", [int, Annotated[int, "a note"]])
def test_a_default_is_filled_in_and_an_unknown_field_is_refused(hint):
    page = inspect.Parameter("page", inspect.Parameter.KEYWORD_ONLY, default=1, annotation=hint)
    parameters = tool_with([page])
    assert parameters.parse("").values == {"page": 1}
    assert "size: Extra inputs are not permitted" in outcome(parameters, '{"size": 2}')


def test_the_default_arguments_of_team_tools_have_the_schemas_of_models():
    class Task(BaseModel):
        task: str = Field(description="The request, with its ids and details.")

    class Transfer(BaseModel):
        reason: str = Field("", description="Why, and what the next agent needs to know.")

    model = ScriptedModel(AIMessage("Hello."))
    members = [Agent(name="clerk"), Agent(name="sales")]
    Supervisor(model=model, agents=members, handoffs=[Handoff("sales")]).chat().send("Hi")
    shown = [json.dumps(spec.parameters) for spec in model.requests[0].tools]
    assert shown == [json.dumps(cls.model_json_schema()) for cls in (Task, Transfer)]
