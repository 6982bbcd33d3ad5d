"""What a wrapper took from the parent's state is not written back with its child's output."""

import copy
import operator
from typing import Annotated

import pytest
from graph_kit import THREAD, asks, line
from pydantic import BaseModel

from handoffgraph import Command, InvalidUpdateError, Overwrite

CHILD = line(a=lambda s: {"log": ["a"], "total": 5})
QUIET = line(a=lambda s: {"total": 5})


@pytest.mark.parametrize(
    ("given", "log"),
    [
        (lambda log: log[-2:], "123a"),
        (lambda log: [*log[-1:], "w"], "123wa"),
        (lambda log: [*log, "w"], "123wa"),
        (lambda log: ["w"], "123wa"),
        (lambda log: ["1"], "1231a"),
    ],
)
def test_only_the_wrapper_s_own_part_of_a_list_is_added(maybe_saver, given, log):
    graph = line(maybe_saver, node=lambda s: CHILD.invoke({"log": given(s["log"])}))
    assert graph.invoke({"log": list("123")}, THREAD)["log"] == list(log)


@pytest.mark.parametrize("how", ["command", "update_state"])
def test_an_edit_during_an_adapter_s_pause_doubles_nothing(reopen, how):
    child = line(a=lambda s: {"log": ["a"], "total": 5}, ask=asks("ok"))

    def graph():
        return line(reopen(), child=child.as_node(dict, lambda state, output: output))

    edit = {"log": ["edit"], "total": 1}
    graph().invoke({"log": ["i"], "total": 100}, THREAD)
    if how == "update_state":
        graph().update_state(THREAD, edit)
    output = graph().invoke(Command(resume=1, update=edit if how == "command" else None), THREAD)
    assert output == {"log": ["i", "edit", "a", "ok=1"], "total": 106}


class Item(BaseModel):
    sku: str
    count: int = 1


class Cart(BaseModel):
    balance: Annotated[float, operator.add] = 100
    items: Annotated[list[Item], operator.add] = []


@pytest.mark.parametrize("item", [{"sku": "a"}, Item(sku="a")])
@pytest.mark.parametrize("shape", [lambda state: state, Cart.model_dump])
def test_a_validated_or_dumped_state_is_still_the_parent_s(maybe_saver, item, shape):
    child = line(None, Cart, fee=lambda s: {"balance": -5.0, "items": [Item(sku="fee")]})
    graph = line(maybe_saver, Cart, node=lambda s: child.invoke(shape(s)))
    assert graph.invoke({"items": [item]}, THREAD) == {
        "balance": 95,
        "items": [item, Item(sku="fee")],
    }


def test_a_list_that_the_child_left_alone_may_be_added_to(maybe_saver):
    graph = line(maybe_saver, node=lambda s: {**(o := QUIET.invoke(s)), "log": [*o["log"], "w"]})
    assert graph.invoke({"log": ["i"], "total": 1}, THREAD) == {"log": ["i", "w"], "total": 6}


def test_a_stream_s_last_chunk_is_the_output(maybe_saver):
    graph = line(maybe_saver, node=lambda s: list(QUIET.stream(s, stream_mode="values"))[-1])
    assert graph.invoke({"log": ["i"], "total": 1}, THREAD) == {"log": ["i"], "total": 6}


@pytest.mark.parametrize("item", ["pass", "p", 1, 1.5])
def test_a_wrapper_s_own_list_may_begin_as_the_parent_s_does(maybe_saver, item):
    own = line(maybe_saver, node=lambda s: {"total": QUIET.invoke(s)["total"], "log": [item, "w"]})
    assert own.invoke({"log": [item]}, THREAD)["log"] == [item, item, "w"]
    longer = line(None, node=lambda s: {"log": [*QUIET.invoke(s)["log"], "w"]})
    log = longer.invoke({"log": [item]})["log"]
    assert (log, type(log[0])) == ([item, "w"], type(item))


@pytest.mark.parametrize("item", ["abc", 1])
def test_a_deep_copy_of_the_child_s_list_may_be_added_to(item):
    graph = line(node=lambda s: {"log": [*copy.deepcopy(QUIET.invoke(s))["log"], "w"]})
    assert graph.invoke({"log": [item]})["log"] == [item, "w"]


@pytest.mark.parametrize(
    "start",
    [
        lambda state: copy.deepcopy(QUIET.invoke(state))["log"],
        lambda state: list(QUIET.stream(state, stream_mode="values"))[-1]["log"],
        lambda state: QUIET.invoke(state) and [{"a": 1}],
    ],
)
def test_items_that_may_be_copies_or_new_are_refused(start):
    with pytest.raises(InvalidUpdateError, match="copies, or new"):
        line(node=lambda s: {"log": [*start(s), "w"]}).invoke({"log": [{"a": 1}]})
    whole = line(node=lambda s: {"log": Overwrite([*start(s), "w"])})
    assert whole.invoke({"log": [{"a": 1}]})["log"] == [{"a": 1}, "w"]


def test_a_model_made_from_the_child_s_output_may_be_added_to():
    child = line(None, Cart, fee=lambda s: {"balance": -5.0})

    def node(state):
        cart = Cart(**child.invoke(state))
        cart.items.append(Item(sku="w"))
        return cart

    output = line(None, Cart, node=node).invoke({"items": [Item(sku="a")]})
    assert output == {"balance": 95, "items": [Item(sku="a"), Item(sku="w")]}


def test_items_that_the_parent_never_had_are_new_either_way():
    graph = line(node=lambda s: QUIET.invoke({"log": [{"a": 1}]}) and {"log": [{"a": 1}, "w"]})
    assert graph.invoke({"log": ["i"]})["log"] == ["i", {"a": 1}, "w"]
