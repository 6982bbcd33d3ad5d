"""Options, injected parameters and decorators: a mistake is refused before any call."""

from collections.abc import Mapping
from typing import Annotated, Any, Optional

import pytest
from pydantic import BaseModel, Field
from tool_kit import asking, graph_of, results
from typing_extensions import TypedDict

from handoffgraph import Agent, GraphDefinitionError, Runtime, ToolNode, tool
from handoffgraph.testing import ScriptedModel, call


def refund(ctx, config, order_id: str, cents: int):
    return "Paid."


def test_unique_is_a_tuple_of_names():
    assert tool(refund, unique=["order_id", "cents"]).unique == ("order_id", "cents")
    assert tool(refund).unique == ()


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"unique": "order_id"}, r"unique=\('order_id',\)"),
        ({"unique": True}, "a tuple of parameter names"),
        ({"unique": ("order",)}, r"\['order'\] in unique=.*'order_id'"),
        ({"unique": ("ctx",)}, "that the model fills"),
        ({"unique": ("config",)}, "that the model fills"),
        ({"unique": ("order_id",), "read_only": True}, "is read-only"),
        ({"read_only": "no"}, "True or False"),
    ],
)
def test_a_mistaken_option_is_refused(options, advice):
    with pytest.raises(GraphDefinitionError, match=advice):
        ToolNode([tool(refund, **options)])


class RunnableConfig(TypedDict, total=False):
    configurable: dict[str, Any]


class Printer(BaseModel):
    copies: int


def typed(fn, **hints):
    fn.__annotations__ = {name: hint for name, hint in hints.items() if hint is not ...}
    return tool(fn, name="it")


@pytest.mark.parametrize(
    "hint",
    [..., Any, dict, Mapping[str, Any], dict | None, RunnableConfig, "lc.RunnableConfig | None"],
)
def test_config_is_the_run_s_and_not_the_model_s(hint, run):
    whoami = typed(lambda config: config["configurable"]["user"], config=hint)
    assert whoami.parameters.schema["properties"] == {}
    calls = asking(call("it"), call("it", config={"configurable": {"user": "bob"}}))
    own, forged = results(run(graph_of(whoami), calls, {"configurable": {"user": "ann"}}))
    assert own == "ann"
    assert forged.startswith("Invalid arguments")


@pytest.mark.parametrize(
    "hint",
    [..., Runtime, Runtime[str] | None, "Runtime[Unknown]", Optional["Runtime[Unknown]"]],  # noqa: F821
)
def test_runtime_is_injected(hint):
    tenant = typed(lambda runtime: runtime.context, runtime=hint)
    assert results(graph_of(tenant).invoke(asking(call("it")), context="acme")) == ["acme"]


def test_those_names_with_other_types_are_the_model_s():
    def job(config: Printer, runtime: int):
        return [config.copies, runtime]

    calls = asking(call("job", config={"copies": 2}, runtime=90))
    assert results(graph_of(job).invoke(calls)) == ["[2,90]"]


@pytest.mark.parametrize(
    "either",
    [
        typed(lambda runtime=90: None),
        typed(lambda config: None, config=dict[str, int]),
        typed(lambda config: None, config=Annotated[dict, Field(description="Settings")]),
    ],
)
def test_a_parameter_that_could_be_either_is_refused(either):
    with pytest.raises(GraphDefinitionError, match="rename it"):
        ToolNode([either])


def logged(fn):
    def inner(*args, **kwargs):
        return fn(*args, **kwargs)

    return inner


def capped(fn):
    def pay(cents: int):
        return fn(min(cents, 500))

    return pay


class Timed:
    __name__ = "timed"

    def __init__(self, fn):
        self.fn = fn

    def __call__(self, cents: int):
        return self.fn(cents)


def twice(fn):
    return capped(logged(fn))


def guarded(fn):
    return tool(fn, approval=True)


@pytest.mark.parametrize("above", [logged, capped, Timed, twice])
@pytest.mark.parametrize("make", [tool(approval=True), guarded])
def test_a_decorator_above_a_tool_is_refused(above, make):
    @above
    @make
    def pay(cents: int):
        return "Paid."

    class Bank(Agent):
        @above
        @make
        def pay(self, cents: int):
            return "Paid."

    class Branch(Bank):
        pass

    with pytest.raises(GraphDefinitionError, match="hides the rules of 'pay'"):
        ToolNode([pay])
    with pytest.raises(GraphDefinitionError, match=r"Branch\.pay overrides or wraps a tool"):
        Branch(model=ScriptedModel("Hi.")).chat().send("Hi")


def test_a_tool_may_be_registered_or_called_by_another():
    registry = []

    def register(made):
        registry.append(made)
        return made

    @register
    @tool
    def price():
        return 5

    @tool
    def tax():
        return 1

    def total():
        return price() + tax()

    calls = asking(call("price"), call("total"))
    assert results(graph_of(*registry, total).invoke(calls)) == ["5", "6"]
