"""From Python 3.14 on, an annotation without quotes may name what only type checkers import.

A graph then behaves as it does with the same annotation in quotes.
"""

import functools
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

import pytest
from pydantic import BaseModel

from handoffgraph import (
    END,
    START,
    Command,
    Contract,
    GraphDefinitionError,
    InMemorySaver,
    StateGraph,
    UndeclaredDestinationError,
)

if TYPE_CHECKING:
    from collections.abc import Sequence
    from decimal import Decimal

    from langchain_core.runnables import RunnableConfig

    from handoffgraph import Runtime

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")

THREAD = {"configurable": {"thread_id": "t"}}


class Count(TypedDict):
    n: int


def graph_of(node, state=Count, saver=None):
    return StateGraph(state).add_node("only", node).add_edge(START, "only").compile(saver)


def test_a_node_is_given_the_parameters_whose_types_only_checkers_import():
    def node(state: Decimal, config: RunnableConfig, runtime: Runtime[int]) -> Sequence[int]:
        return {"n": state["n"] + runtime.context + config["configurable"]["more"]}

    config = {"configurable": {"more": 100}}
    assert graph_of(node).invoke({"n": 1}, config, context=10) == {"n": 111}


def test_a_node_may_be_a_partial_an_object_or_a_decorated_function():
    def add(state: Count, amount: Decimal) -> Sequence[int]:
        return {"n": state["n"] + amount}

    class Adder:
        async def __call__(self, state: Count, runtime: Runtime[None]) -> Sequence[int]:
            return add(state, 2)

    @functools.wraps(add)
    def decorated(state):
        return add(state, 2)

    for node in (functools.partial(add, amount=2), Adder(), decorated):
        assert graph_of(node).invoke({"n": 1}) == {"n": 3}


def test_the_other_annotations_of_a_node_still_give_its_input_and_its_destinations():
    @dataclass
    class Local:
        n: int

    def node(state: Local, config: RunnableConfig) -> Command[Literal["allowed"]]:
        return Command(goto="allowed" if state.n else "other")

    builder = StateGraph(Count).add_node(node).add_edge(START, "node")
    builder.add_node("allowed", lambda state: {"n": 7})
    builder.add_node("other", lambda state: None)
    graph = builder.compile()
    assert graph.invoke({"n": 1}) == {"n": 7}
    with pytest.raises(UndeclaredDestinationError, match="does not declare"):
        graph.invoke({"n": 0})


def test_a_router_keeps_the_choices_that_it_declares():
    def route(state: Decimal, config: RunnableConfig) -> Literal["add", "__end__"]:
        return "add" if state["n"] < 3 else END

    builder = StateGraph(Count).add_node("add", lambda state: {"n": state["n"] + 1})
    builder.add_node("unreached", lambda state: None)
    graph = builder.add_edge(START, "add").add_conditional_edges("add", route).compile()
    assert graph.invoke({"n": 0}) == {"n": 3}
    choices = {edge.target for edge in graph.get_graph().edges if edge.source == "add"}
    assert choices == {"add", END}


def test_a_reducer_is_applied_and_its_parameters_are_still_counted():
    def join(current: Sequence[int], write: Sequence[int]) -> Sequence[int]:
        return [*current, *write]

    def lone(current: Sequence[int]) -> Sequence[int]:
        return current

    class Good(TypedDict):
        items: Annotated[list[int], join]

    class Bad(TypedDict):
        items: Annotated[list[int], lone]

    assert graph_of(lambda state: {"items": [2]}, Good).invoke({"items": [1]}) == {"items": [1, 2]}
    assert Contract(Good, "1.0.0").describe()["items"]["reducer"].startswith("join(current, write)")
    with pytest.raises(GraphDefinitionError, match="must take two arguments"):
        StateGraph(Bad)


def test_a_class_inside_the_state_is_stored_and_read_back():
    @dataclass
    class Order:
        lines: Sequence[int]

    class State(TypedDict):
        order: Order

    graph = graph_of(lambda state: {"order": Order([1])}, State, InMemorySaver())
    graph.invoke({}, THREAD)
    assert graph.get_state(THREAD).values == {"order": Order([1])}


def test_the_methods_of_a_state_class_may_name_what_only_checkers_import():
    @dataclass
    class State:
        n: int

        def doubled(self) -> Decimal:
            return self.n * 2

    assert graph_of(lambda state: {"n": state.doubled()}, State).invoke({"n": 2}) == {"n": 4}


def test_a_key_whose_annotation_cannot_be_read_is_refused_since_it_might_hold_a_reducer():
    class Typed(TypedDict):
        total: Decimal

    @dataclass
    class Data:
        total: Decimal

    class Model(BaseModel):
        total: Decimal

    for state in (Typed, Data, Model):
        with pytest.raises(GraphDefinitionError, match=f"annotations of {state.__name__}.*Decimal"):
            StateGraph(state)
