"""A child's input is never a write."""

import operator
from typing import Annotated

import pytest
from graph_kit import THREAD, State, asks, jumps, line
from pydantic import BaseModel

from handoffgraph import START, Command, InvalidUpdateError, StateGraph

CHILD = line(a=lambda s: {"log": ["a"], "total": 5})
JUMPER = line(a=CHILD, leave=jumps("end"))


def parent(node, saver=None):
    builder = StateGraph(State).add_node("node", node, destinations=("end",))
    return builder.add_node("end", lambda s: None).add_edge(START, "node").compile(saver)


@pytest.mark.parametrize("child", [CHILD, JUMPER], ids=["return", "jump"])
@pytest.mark.parametrize(
    "given",
    [
        lambda log: log[-2:],
        lambda log: [*log[-1:], "w"],
        lambda log: [*log, "w"],
        lambda log: log[::2],
        lambda log: ["w"],
        lambda log: ["1"],
    ],
)
def test_only_the_child_s_writes_are_added(maybe_saver, child, given):
    graph = parent(lambda s: child.invoke({"log": given(s["log"]), "note": "task"}), maybe_saver)
    assert graph.invoke({"log": list("123")}, THREAD) == {"log": list("123a"), "total": 5}


@pytest.mark.parametrize("total", [499, 500, 501])
def test_it_does_not_matter_whether_the_input_equals_the_parent_s_value(total):
    graph = line(node=lambda s: CHILD.invoke({"total": 500}))
    assert graph.invoke({"total": total})["total"] == total + 5


def test_a_wrapper_may_write_its_input_itself():
    graph = line(node=lambda s: [task := {"log": ["task"]}, CHILD.invoke(task)])
    assert graph.invoke({"log": ["i"]})["log"] == ["i", "task", "a"]


@pytest.mark.parametrize("second", [CHILD, JUMPER], ids=["return", "jump"])
@pytest.mark.parametrize(
    "copy", [dict, lambda out: {"total": out["total"]}, lambda out: {"log": [*out["log"], "w"]}]
)
def test_writes_that_a_plain_input_would_lose_are_missed(second, copy):
    graph = parent(lambda s: second.invoke(copy(CHILD.invoke(s))))
    with pytest.raises(InvalidUpdateError, match=r"second\.invoke\(out\)"):
        graph.invoke({"log": ["i"], "total": 1})


def test_they_may_be_left_out_on_purpose():
    graph = line(node=lambda s: CHILD.invoke(dict(CHILD.invoke(s))).writes)
    assert graph.invoke({"log": ["i"], "total": 1}) == {"log": ["i", "a"], "total": 6}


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
        "items": [Item(sku="a"), Item(sku="fee")],
    }
