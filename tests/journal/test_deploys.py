"""A thread outlives the code that wrote it."""

import dataclasses
import operator
from collections import namedtuple
from typing import Annotated, Any, TypedDict

import pytest
from pydantic import ConfigDict, Field, create_model, model_validator

from handoffgraph import START, Command, IncompatibleThreadError, StateGraph, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


def graph(saver, schema, node="gate"):
    builder = StateGraph(schema).add_node(node, lambda state: interrupt("ok?") and None)
    return builder.add_edge(START, node).compile(saver)


def holding(cls):
    return TypedDict("State", {"order": cls})


def order(**fields):
    return create_model("Order", **fields)


OLD = order(total=int)
renames = model_validator(mode="before")(lambda data: {"sum": data.get("total", data.get("sum"))})
ACCEPTED = {
    "alias": (order(sum=(int, Field(validation_alias="total"))), {"sum": 5}),
    "validator": (order(sum=int, __validators__={"renames": renames}), {"sum": 5}),
    "ignored": (order(sum=(int, 0), __config__=ConfigDict(extra="ignore")), {"sum": 0}),
    "added": (order(total=int, note=(str, "")), {"total": 5, "note": ""}),
    "moved": (order(total=int, __module__="elsewhere"), {"total": 5}),
}


@pytest.mark.parametrize(("new", "fields"), ACCEPTED.values(), ids=ACCEPTED)
def test_a_class_that_takes_the_stored_fields_resumes(reopen, new, fields):
    graph(reopen(), holding(OLD)).invoke({"order": OLD(total=5)}, THREAD)
    warm = graph(reopen(), holding(new)).invoke(Command(resume=True), THREAD)["order"]
    cold = graph(reopen(), holding(new)).get_state(THREAD).values["order"]
    assert type(warm) is type(cold) is new
    assert dict(warm) == dict(cold) == fields


OPEN = order(__config__=ConfigDict(extra="allow"))
REFUSED = {
    "removed": (OLD, order()),
    "renamed": (OLD, order(sum=(int, 0))),
    "extras no longer allowed": (OPEN, order()),
    "dataclass": tuple(dataclasses.make_dataclass("Order", [f]) for f in ("total", "sum")),
    "named tuple": (namedtuple("Order", "total"), namedtuple("Order", "sum")),
}


@pytest.mark.parametrize(("old", "new"), REFUSED.values(), ids=REFUSED)
def test_a_lost_field_is_named_and_nothing_changes(reopen, old, new):
    saver = reopen()
    graph(saver, holding(old)).invoke({"order": old(total=5)}, THREAD)
    head = saver.verify("t")
    with pytest.raises(IncompatibleThreadError, match="total"):
        graph(saver, holding(new)).invoke(Command(resume=True), THREAD)
    assert saver.verify("t") == head
    assert graph(saver, holding(old)).invoke(Command(resume=True), THREAD)["order"].total == 5


def test_a_dataclass_keeps_a_field_that_its_constructor_does_not_take(reopen):
    def version(*more):
        late = ("total", int, dataclasses.field(init=False, default=0))
        return dataclasses.make_dataclass("Order", [late, *more])

    value = version()()
    value.total = 5
    graph(reopen(), holding(type(value))).invoke({"order": value}, THREAD)
    app = graph(reopen(), holding(version(("note", str, ""))))
    assert app.get_state(THREAD).values["order"].total == 5


def test_the_state_class_follows_the_same_rules(reopen):
    graph(reopen(), OLD).invoke({"total": 5}, THREAD)
    with pytest.raises(IncompatibleThreadError, match="total"):
        graph(reopen(), order(sum=(int, 0))).invoke(Command(resume=True), THREAD)
    assert graph(reopen(), ACCEPTED["alias"][0]).invoke(Command(resume=True), THREAD) == {"sum": 5}


def test_a_changed_reducer_does_not_rewrite_history(reopen):
    app = graph(reopen(), holding(Annotated[int, operator.add]))
    for amount in (2, 3):
        app.invoke({"order": amount}, THREAD)
        app.invoke(Command(resume=True), THREAD)
    app = graph(reopen(), holding(Annotated[int, operator.mul]))
    assert app.invoke({"order": 4}, THREAD)["order"] == 20


@pytest.mark.parametrize(
    ("schema", "node"),
    [(holding(order()), "gate"), (holding(Any), "gate"), (holding(OLD), "other"), (OLD, "gate")],
    ids=["field", "class", "node", "key"],
)
def test_cancel_audit_and_erase_work_on_an_incompatible_thread(reopen, schema, node):
    graph(reopen(), holding(OLD)).invoke({"order": OLD(total=5)}, THREAD)
    saver = reopen()
    with pytest.raises(IncompatibleThreadError):
        graph(saver, schema, node).invoke(Command(resume=True), THREAD)
    graph(saver, schema, node).cancel(THREAD)
    assert not saver.pending()
    assert graph(reopen(), holding(OLD)).get_state(THREAD).values == {"order": OLD(total=5)}
    assert "total" in repr(saver.audit("t", content=True))
    saver.erase("t")
    assert saver.verify("t")
