"""From Python 3.14 on, an annotation without quotes may name what only type checkers import."""

import functools
import sys
from typing import TYPE_CHECKING, Annotated, Optional

import pytest
from pydantic import BaseModel, Field
from tool_kit import THREAD, answer, asking, graph_of, pause, results

import handoffgraph
from handoffgraph import Agent, Approve, GraphDefinitionError, InMemorySaver, ToolNode, tool
from handoffgraph.testing import ScriptedModel, call

if TYPE_CHECKING:
    from decimal import Decimal
    from sqlite3 import Connection

    from langchain_core.runnables import RunnableConfig

    from handoffgraph import ModelRequest, ToolContext

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")


def test_a_tool_is_given_a_context_whose_type_only_checkers_import():
    @tool
    def plain(order: int, run: ToolContext) -> Decimal:
        return f"{order} {run.tool_call_id}"

    @tool
    def generic(run: handoffgraph.ToolContext[Connection]) -> list[Decimal]:
        return run.tool_call_id

    @tool
    def optional(run: Optional[ToolContext[Connection]] = None):  # noqa: UP045
        return run.tool_call_id

    @tool
    def union(settings: RunnableConfig | None = None):
        return settings["configurable"]["thread_id"]

    graph = graph_of(plain, generic, optional, union)
    calls = asking(call("plain", order=7), call("generic"), call("optional"), call("union"))
    assert results(graph.invoke(calls, THREAD)) == ["7 c0", "c1", "c2", "t"]
    assert list(plain.parameters.schema["properties"]) == ["order"]


def test_the_other_parameters_keep_their_local_types_and_their_descriptions():
    class Item(BaseModel):
        sku: str

    def build():
        @tool(unique=("item",))
        def order(item: Item, count: Annotated[int, Field(gt=0)], ctx: ToolContext):
            """Order an item.

            Args:
                count (int): How many.
            """
            return item.sku * count

        return order

    order = build()
    count = order.parameters.schema["properties"]["count"]
    assert count["exclusiveMinimum"] == 0
    assert count["description"].startswith("How many.")
    calls = asking(call("order", item={"sku": "a"}, count=2))
    assert results(graph_of(order).invoke(calls)) == ["aa"]


def test_a_wrapped_or_partly_bound_function_is_read_too():
    def pay(bank: Connection, cents: int, ctx: ToolContext):
        return f"{bank} {cents}"

    @functools.wraps(pay)
    def logged(*args, **kwargs):
        return pay(*args, **kwargs)

    bound = tool(functools.partial(logged, bank="main"), name="pay")
    assert results(graph_of(bound).invoke(asking(call("pay", cents=5)))) == ["main 5"]


def test_a_parameter_for_the_model_needs_a_type_that_exists():
    @tool
    def pay(amounts: list[Decimal]):
        return "paid"

    with pytest.raises(GraphDefinitionError, match=r"'pay'.*name 'Decimal' is not defined"):
        ToolNode([pay])


def test_a_check_a_rule_and_a_prompt_may_use_such_annotations():
    def check(ctx: ToolContext, args: dict[str, Decimal]) -> bool:
        return args["cents"] > 0

    def prompt(ctx: ToolContext, args: dict[str, Decimal]) -> str:
        return f"Pay {args['cents']}?"

    @tool(check=check, approval=check, prompt=prompt)
    def pay(cents: int):
        return "paid"

    graph = graph_of(pay, saver=InMemorySaver())
    assert pause(graph.invoke(asking(call("pay", cents=5)), THREAD))["prompt"] == "Pay 5?"
    assert results(graph.invoke(answer(Approve()), THREAD)) == ["paid"]


def test_a_check_with_too_few_parameters_is_still_refused():
    def check(ctx: ToolContext):
        return True

    with pytest.raises(GraphDefinitionError, match=r"function of \(ctx, args\)"):
        tool(lambda: "paid", name="pay", check=check)


def test_instructions_guardrails_and_methods_may_use_such_annotations():
    seen = []

    class Desk(Agent):
        def instructions(self, ctx: ToolContext) -> str:
            seen.append("instructions")
            return "Help."

        def before_model(self, ctx: ToolContext, request: ModelRequest) -> None:
            seen.append("before_model")

        @tool
        def look(self, ctx: ToolContext[Connection]) -> Decimal:
            seen.append(ctx.agent)

    reply = Desk(model=ScriptedModel(call("look"), "Done.")).chat().send("Hello")
    assert reply.text == "Done."
    assert set(seen) == {"instructions", "before_model", "desk"}
