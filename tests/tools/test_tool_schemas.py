"""What a model is told about a tool, and which tools cannot be built."""

from __future__ import annotations

import socket
from functools import partial
from typing import Annotated

import pytest
from pydantic import BaseModel, Field
from tool_kit import asking, graph_of, results

from handoffgraph import GraphDefinitionError, ToolCall, ToolContext, ToolNode, tool
from handoffgraph.testing import call, tool_context


def test_schema_comes_from_signature_and_docstring():
    @tool
    def find(ctx: ToolContext, text: Annotated[str, Field(min_length=1)], n: int = Field(3, le=9)):
        """Find things.

        Args:
            text: What to
                look for.
            n (int): How many.

        Returns:
            n: Something else.
        """

    schema = find.parameters.schema
    assert find.description == "Find things.\n\nReturns:\n    n: Something else."
    assert schema["required"] == ["text"]
    text, n = schema["properties"].values()
    assert (text["description"], text["minLength"]) == ("What to look for.", 1)
    assert (n["description"], n["default"], n["maximum"]) == ("How many.", 3, 9)


@pytest.mark.parametrize("name", ["schema", "model_config", "_x", "json", "fn", "func", "p1"])
def test_any_parameter_name_works(name):
    scope = {}
    exec(f"def echo({name}: int, other: int = 2): return [{name}, other]", scope)
    state = graph_of(scope["echo"]).invoke(asking(call("echo", **{name: 1})))
    assert results(state) == ["[1,2]"]


def test_postponed_annotations_find_local_types():
    class Line(BaseModel):
        cents: int

    @tool(idempotent=True)
    def total(c: ToolContext[Unimported], lines: list[Line]) -> Unimported:  # noqa: F821
        return sum(line.cents for line in lines) * c.context

    state = graph_of(total).invoke(asking(call("total", lines=[{"cents": 2}] * 2)), context=10)
    assert results(state) == ["40"]


def test_what_a_partial_binds_is_hidden_from_the_model():
    def fetch(page: int, key: str):
        """Fetch a page."""
        return key

    made = tool(partial(fetch, key="secret"), name="fetch")
    assert made.description == "Fetch a page."
    assert "secret" not in str(made.parameters.schema)
    calls = asking(call("fetch", page=1), call("fetch", page=1, key="mine"))
    good, bad = results(graph_of(made).invoke(calls))
    assert good == "secret" and "Invalid arguments" in bad


@pytest.mark.parametrize("text", ["{", "[]", "null", "{}", '{"n": "x"}', '{"n": 1, "m": 1}'])
def test_bad_arguments_go_back_with_what_is_valid(text):
    def double(n: int):
        return n * 2

    message = graph_of(double).invoke(asking(ToolCall("", "double", text)))["messages"][-1]
    assert message.status == "error" and "['n']" in message.content


def test_unknown_name_goes_back_with_the_known_ones():
    (text,) = results(graph_of(tool(lambda: 1, name="one")).invoke(asking(call("two"))))
    assert "'two'" in text and "['one']" in text


def test_a_tool_can_be_called_alone_with_a_test_context():
    @tool(approval=True)
    def look(ctx: ToolContext):
        ctx.progress("Looking")
        return ctx.context, ctx.shared.tenant, ctx.outputs("judge")

    said = []
    ctx = tool_context(
        context=1, shared={"tenant": 2}, outputs={"judge": [3]}, progress=said.append
    )
    assert (look(ctx), said) == ((1, 2, [3]), ["Looking"])


def plain(): ...
def starred(*items): ...
def opaque(connection: socket.socket): ...
def method(self): ...
def generator():
    yield


@pytest.mark.parametrize(
    ("tools", "problem"),
    [
        (lambda: [plain, plain], "two tools"),
        (lambda: [tool(plain, name="a b")], "cannot name"),
        (lambda: [starred], "Name each"),
        (lambda: [opaque], "cannot fill"),
        (lambda: [method], "is a method"),
        (lambda: [generator], "generator"),
        (lambda: [tool("name")], "name="),
        (lambda: [tool(plain, timeout=0)], "timeout"),
        (lambda: [tool(plain, approver="user")], "never asks"),
        (lambda: [tool(plain, approval="user")], "approval"),
        (lambda: [tool(plain, check=True)], "check"),
        (lambda: [tool(tool(plain, approval=True), name="other")], "already"),
    ],
)
def test_mistakes_fail_when_built(tools, problem):
    with pytest.raises(GraphDefinitionError, match=problem):
        ToolNode(tools())
