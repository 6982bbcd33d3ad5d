"""A plain write that would add again what went through a child is refused. Others stand."""

import copy
import json
import operator
from decimal import Decimal
from typing import Annotated, TypedDict

import pytest
from graph_kit import THREAD, State, fan, line, logs
from pydantic import BaseModel

from handoffgraph import (
    AIMessage,
    Command,
    InvalidUpdateError,
    MessagesState,
    Overwrite,
    RemoveMessage,
    interrupt,
)

CHILD = line(a=lambda s: {"log": ["child"], "total": 5})
QUIET = line(a=lambda s: None)
GIVEN = {"log": ["a", "b"], "total": 100}


class Model(BaseModel):
    log: Annotated[list[str], operator.add]
    total: Annotated[int, operator.add]


def refused(match="return out"):
    return pytest.raises(InvalidUpdateError, match=match)


def keyed(kind, reducer):
    return TypedDict("Keyed", {"key": Annotated[kind, reducer]})


def appended(output):
    output["log"].append("w")
    return output


def incremented(output):
    output["total"] += 1
    return output


COPIES = {
    "dict": dict,
    "unpacked": lambda out: {**out, "note": "done"},
    "after a dict": lambda out: {"note": "done"} | out,
    "copy method": lambda out: out.copy(),
    "shallow copy": copy.copy,
    "deep copy": copy.deepcopy,
    "json": lambda out: json.loads(json.dumps(out)),
    "items": lambda out: {key: value for key, value in out.items() if key != "log"},
    "pairs": lambda out: list(zip(out, out.values(), strict=True)),
    "model": lambda out: Model(**out),
    "validated": Model.model_validate,
    "command": lambda out: Command(update=State(**out)),
    "one list": lambda out: {"log": out["log"]},
    "one number": lambda out: {"total": out.get("total")},
    "popped": lambda out: {"total": out.pop("total")},
    "float": lambda out: {"total": float(out["total"])},
    "plus one": lambda out: {"total": out["total"] + 1},
    "scaled": lambda out: {"total": round(out["total"] * 1.2)},
    "longer": lambda out: {"log": [*out["log"], "w"]},
    "sorted": lambda out: {"log": sorted(out["log"], reverse=True)},
    "filtered": lambda out: {"log": [item for item in out["log"] if item != "a"]},
    "tail": lambda out: {"log": out["log"][-2:]},
    "added to itself": lambda out: out | {"log": out["log"]},
    "appended": appended,
    "incremented": incremented,
}


@pytest.mark.parametrize("child", [CHILD, QUIET], ids=["written", "left alone"])
@pytest.mark.parametrize("finish", COPIES.values(), ids=COPIES)
def test_a_copy_is_refused_with_the_fix(maybe_saver, child, finish):
    for node in (lambda s: finish(child.invoke(s)), child.as_node(dict, lambda s, o: finish(o))):
        thread = {"configurable": {"thread_id": type(node).__name__}}
        with refused():
            line(maybe_saver, node=node).invoke(GIVEN, thread)


@pytest.mark.parametrize("child", [CHILD, QUIET], ids=["written", "left alone"])
@pytest.mark.parametrize("key", GIVEN)
def test_a_stream_s_last_chunk_is_refused(child, key):
    graph = line(node=lambda s: {key: list(child.stream(s, stream_mode="values"))[-1][key]})
    with refused():
        graph.invoke(GIVEN)


def test_a_stream_s_updates_may_be_passed_on():
    graph = line(node=lambda s: [chunk["a"] for chunk in CHILD.stream(s)])
    assert graph.invoke(GIVEN) == {"log": ["a", "b", "child"], "total": 105}


def test_a_copy_with_a_private_key_is_refused_with_the_same_fix():
    class Private(State, total=False):
        score: int

    child = line(None, Private, a=lambda s: {"score": 7})
    with refused("(?s)'score'.*return out"):
        line(node=lambda s: {**child.invoke(s)}).invoke({})


@pytest.mark.parametrize("reduces", [True, False])
@pytest.mark.parametrize(("key", "new"), [("total", 5), ("log", ["child"])])
def test_under_another_key_s_name(key, new, reduces):
    schema = keyed(type(new), operator.add if reduces else None)
    child = line(None, schema, a=lambda s: {"key": new if reduces else s["key"] + new})

    def graph(pick):
        node = child.as_node(lambda s: {"key": s[key]}, lambda s, out: {key: pick(out["key"])})
        return line(node=node)

    with refused("only what the child added to 'key'"):
        graph(lambda whole: whole).invoke(GIVEN)
    only_new = graph(lambda whole: whole - 100 if key == "total" else whole[2:])
    assert only_new.invoke(GIVEN)[key] == graph(Overwrite).invoke(GIVEN)[key] == GIVEN[key] + new


def test_a_child_s_plain_key_meets_the_parent_s_reducer_as_one_value():
    class Plain(TypedDict):
        log: list[str]

    child = line(None, Plain, a=logs("x"), b=lambda s: {"log": [*s["log"], "y"]})
    assert line(node=lambda s: child.invoke(s)).invoke(GIVEN)["log"] == list("abxy")
    longer = line(None, Plain, b=lambda s: {"log": [*s["log"], "y"]})
    with refused("Overwrite"):
        line(node=lambda s: longer.invoke(s)).invoke(GIVEN)


ONES = [1, 500, 1.0, Decimal(1), "x", ("x",), ["x"], [{"a": 1}]]


@pytest.mark.parametrize("one", ONES, ids=repr)
def test_a_node_s_own_write_stands_when_it_equals_a_value_that_it_did_not_read(maybe_saver, one):
    class Sums(keyed(type(one), operator.add)):
        note: str

    child = line(None, Sums, look=lambda s: {"note": "looked"})
    graph = line(maybe_saver, Sums, count=lambda s: {"note": child.invoke(s)["note"], "key": one})
    assert graph.invoke({"key": one}, THREAD) == {"key": one + one, "note": "looked"}
    with refused():
        line(None, Sums, count=lambda s: {**child.invoke(s)}).invoke({"key": one})


def test_a_node_may_add_its_own_entry_to_what_the_child_added_in_every_turn(saver):
    def node(state):
        output = CHILD.invoke(state)
        return {"log": [*output["log"][len(state["log"]) :], "w"], "total": output["total"] // 100}

    graph = line(saver, node=node)
    graph.invoke(GIVEN, THREAD)
    assert graph.invoke({}, THREAD) == {"log": ["a", "b", *["child", "w"] * 2], "total": 102}


def test_a_value_that_holds_nothing_of_the_parent_s_is_written_as_it_stands():
    graph = line(node=lambda s: {**CHILD.invoke({"log": ["task"]})})
    assert graph.invoke(GIVEN) == {"log": ["a", "b", "task", "child"], "total": 105}


@pytest.mark.parametrize(
    ("reducer", "first", "write", "last"),
    [
        (operator.or_, {"i": 0}, {"a": 1}, {"i": 0, "a": 1}),
        (operator.or_, {"i"}, {"a"}, {"i", "a"}),
        (max, 10, 5, 10),
        (lambda old, new: new, ["i"], ["i", "a"], ["i", "a"]),
    ],
)
def test_a_reducer_that_merges_or_replaces_takes_a_copy(reducer, first, write, last):
    schema = keyed(type(first), reducer)
    child = line(None, schema, a=lambda s: {"key": write})
    assert line(None, schema, node=lambda s: {**child.invoke(s)}).invoke({"key": first}) == {
        "key": last
    }


def test_a_copy_that_could_undo_a_sibling_s_write_is_refused():
    schema = keyed(dict, operator.or_)
    child = line(None, schema, a=lambda s: {"key": {"a": 1}})

    def graph(finish):
        return fan(None, schema, a=lambda s: {"key": {"i": 2}}, b=lambda s: finish(child.invoke(s)))

    assert graph(lambda out: out).invoke({"key": {"i": 0}}) == {"key": {"i": 2, "a": 1}}
    with refused():
        graph(dict).invoke({"key": {"i": 0}})


@pytest.mark.parametrize(
    ("reducer", "first", "write"),
    [
        (lambda old, new: old + (new if isinstance(new, list) else [new]), ["i"], "a"),
        (lambda old, new: [*old, new], ["i"], "a"),
        (lambda old, new: {"n": old.get("n", 0) + new["n"]}, {"n": 1}, {"n": 2}),
        (operator.sub, 10, 2),
        (operator.add, ["i"], Overwrite(["a"])),
        (operator.add, ["i"], Overwrite([])),
        (operator.add, 10, Overwrite(0)),
    ],
)
def test_a_copy_is_refused_under_any_reducer_that_would_get_it_wrong(reducer, first, write):
    schema = keyed(type(first), reducer)
    child = line(None, schema, a=lambda s: {"key": write})
    graph = line(None, schema, node=lambda s: {**child.invoke({"key": Overwrite(s["key"])})})
    with refused():
        graph.invoke({"key": Overwrite(first)})


def test_a_copy_that_holds_the_child_s_default_or_memory_is_refused(saver):
    class Funded(BaseModel):
        total: Annotated[int, operator.add] = 1000

    funded = line(None, Funded, spend=lambda s: {"total": -100})
    with refused():
        line(node=lambda s: {**funded.invoke({})}).invoke({})
    remembering = line(True, a=logs("a"))
    graph = line(saver, node=lambda s: {**remembering.invoke({})})
    assert graph.invoke({}, THREAD)["log"] == ["a"]
    with refused():
        graph.invoke({}, THREAD)


def test_a_list_of_messages_may_be_copied_unless_the_child_removed_one():
    def graph(write):
        child = line(None, MessagesState, a=lambda s: {"messages": write(s["messages"])})
        return line(None, MessagesState, node=lambda s: {"messages": child.invoke(s)["messages"]})

    output = graph(lambda messages: [AIMessage("hello")]).invoke({"messages": "hi"})
    assert [message.text for message in output["messages"]] == ["hi", "hello"]
    with refused():
        graph(lambda messages: [RemoveMessage(messages[0].id)]).invoke({"messages": ["a", "b"]})


def test_a_dumped_model_is_still_the_parent_s():
    class Item(BaseModel):
        sku: str
        count: int = 1

    class Cart(BaseModel):
        items: Annotated[list[Item], operator.add] = []

    child = line(None, Cart, a=lambda s: None)
    graph = line(None, Cart, node=lambda s: Cart(**child.invoke(s)).model_dump())
    with refused():
        graph.invoke({"items": [{"sku": "a"}]})


def test_a_copy_of_messages_does_not_undo_a_sibling_s_removal():
    child = line(None, MessagesState, a=lambda s: {"messages": [AIMessage("new")]})
    graph = fan(
        None,
        MessagesState,
        a=lambda s: {"messages": [RemoveMessage("old")]},
        b=lambda s: {**child.invoke(s)},
    )
    with pytest.raises(InvalidUpdateError, match="old message back"):
        graph.invoke({"messages": [AIMessage("secret", id="old")]})


class Plain(TypedDict):
    total: int


FEE = line(None, Plain, a=lambda s: {"total": s["total"] + 30})


def longer(state):
    out = CHILD.invoke(state)
    return out | {"log": [*out["log"], "done"]}


def second_try(state):
    CHILD.invoke(state)
    return {"total": CHILD.invoke(state)["total"]}


@pytest.mark.parametrize(
    ("wrapper", "total"), [(lambda s: FEE.invoke(CHILD.invoke(s)), 0), (longer, 0), (second_try, 5)]
)
def test_a_child_s_writes_count_once_whatever_the_parent_holds(wrapper, total):
    with pytest.raises(InvalidUpdateError, match="looks like a child's whole"):
        line(w=wrapper).invoke({"total": total})


def test_an_output_shows_what_is_added_to_it_as_the_parent_will_have_it():
    seen = []
    gate = line(a=lambda s: seen.append(s["total"]))
    graph = line(w=lambda s: gate.invoke(CHILD.invoke(s) | CHILD.invoke(s) | {"total": 30}))
    assert [graph.invoke({"total": 100})["total"]] == seen == [140]


def test_a_message_added_to_an_output_keeps_its_id_in_the_next_child_across_a_pause(reopen):
    def mask(state):
        return {"messages": [AIMessage(interrupt("Mask?"), id=state["messages"][-1].id)]}

    first, second = line(None, MessagesState, a=lambda s: None), line(None, MessagesState, a=mask)

    def graph():
        added = {"messages": [AIMessage("4242")]}
        return line(reopen(), MessagesState, w=lambda s: second.invoke(first.invoke(s) | added))

    graph().invoke({"messages": ["Hi"]}, THREAD)
    state = graph().invoke(Command(resume="****"), THREAD)
    assert [each.text for each in state["messages"]] == ["Hi", "****"]
