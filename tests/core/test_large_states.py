"""A large value costs a step nothing unless it is read, and is then the reader's own."""

import copy
import json
import operator
import pickle
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypedDict

import pytest
from graph_kit import THREAD, line, logs
from pydantic import BaseModel, TypeAdapter
from pydantic_core import from_json

from handoffgraph import END, START, Command, Send, StateGraph, interrupt

SIZE = 600


@dataclass
class Row:
    number: int
    copies: ClassVar[int] = 0

    def __deepcopy__(self, memo):
        Row.copies += 1
        return Row(self.number)


class Table(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    rows: list[Row]
    data: dict


class Loose(BaseModel):
    data: Any


def copies_in(graph):
    """How often a run copies each row."""
    Row.copies = 0
    output = graph.invoke({"rows": [Row(number) for number in range(SIZE)]}, THREAD)
    assert output["log"]
    assert len(output["rows"]) == SIZE
    return Row.copies / SIZE


def routed(saver, router):
    builder = StateGraph(Table).add_node("a", logs("a")).add_node("b", logs("b"))
    return builder.add_edge(START, "a").add_conditional_edges("a", router).compile(saver)


CHILD = line(None, Table, a=logs("a"), b=logs("b"))
UNREAD = {
    "nodes": lambda saver: line(saver, Table, a=logs("a"), b=lambda s: {"log": s["log"]}),
    "returned state": lambda saver: line(saver, Table, a=logs("a"), b=lambda s: s),
    "router": lambda saver: routed(saver, lambda s: "b" if s["log"] else END),
    "send": lambda saver: routed(saver, lambda s: [Send("b", s), Send("b", s)]),
    "child": lambda saver: line(saver, Table, a=CHILD),
    "wrapper": lambda saver: line(saver, Table, a=lambda s: CHILD.invoke(s)),
    "two wrappers": lambda saver: line(saver, Table, a=lambda s: CHILD.invoke(CHILD.invoke(s))),
    "adapters": lambda saver: line(
        saver, Table, a=CHILD.as_node(lambda s: s, lambda s, out: {"log": ["done"]})
    ),
}


@pytest.mark.parametrize("form", UNREAD)
def test_unread_rows_are_copied_only_into_and_out_of_the_run(maybe_saver, form):
    assert copies_in(UNREAD[form](maybe_saver)) == 2


def test_rows_are_copied_once_for_a_node_that_reads_them():
    def read(state):
        assert state["rows"] is state["rows"] is state.get("rows")
        return {"log": ["read"]}

    assert copies_in(line(None, Table, a=read)) == 3


def matched(state):
    match state:
        case {"data": data}:
            return data


def last_item(state):
    while True:
        key, value = state.popitem()
        if key == "data":
            return value


WAYS_IN = {
    "index": lambda s: s["data"],
    "get": lambda s: s.get("data"),
    "setdefault": lambda s: s.setdefault("data"),
    "pop": lambda s: s.pop("data"),
    "popitem": last_item,
    "items": lambda s: dict(s.items())["data"],
    "values": lambda s: next(each for each in s.values() if isinstance(each, dict)),
    "dict": lambda s: dict(s)["data"],
    "spread": lambda s: {**s}["data"],
    "keywords": lambda s: (lambda data, **_: data)(**s),
    "or": lambda s: (s | {})["data"],
    "reversed or": lambda s: ({} | s)["data"],
    "copy": lambda s: s.copy()["data"],
    "copy.copy": lambda s: copy.copy(s)["data"],
    "match": matched,
    "pydantic model": lambda s: Loose.model_validate(s).data,
    "pydantic dict": lambda s: TypeAdapter(dict[str, Any]).validate_python(s)["data"],
}


def large():
    return {"inner": [[number] for number in range(SIZE)]}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("source", [lambda s: s, CHILD.invoke], ids=["state", "child's output"])
def test_no_way_of_reading_a_large_value_reaches_the_state(way, source):
    def spoil(state):
        WAYS_IN[way](source(state))["inner"][0].append("spoilt")

    assert line(None, Table, a=spoil).invoke({"data": large()})["data"] == large()


def test_a_state_with_a_large_value_acts_as_a_plain_dict(saver):
    def check(state):
        plain = {"log": [], "data": large()}
        assert isinstance(state, dict)
        assert state == plain
        assert repr(state) == repr(plain)
        assert json.dumps(state) == json.dumps(plain)
        assert type(pickle.loads(pickle.dumps(state))) is type(copy.deepcopy(state)) is dict
        assert interrupt(state) == "yes"
        state["data"]["more"] = 1
        return state

    graph = line(saver, Table, a=check)
    [pause] = graph.invoke({"data": large()}, THREAD)["__interrupt__"]
    assert pause.value == {"log": [], "data": large()}
    assert graph.invoke(Command(resume="yes"), THREAD)["data"] == large() | {"more": 1}


def test_snapshots_and_new_views_do_not_read_unread_rows_again(reopen, monkeypatch):
    monkeypatch.setattr("handoffgraph.core.journal.view.STRETCH", 8)
    monkeypatch.setattr("handoffgraph.core.journal.loading.MOST_FOLDED", 16)
    saver = reopen()
    graph = line(saver, Table, a=logs("a"))
    data = {"rows": [f"row {number}" for number in range(20_000)]}
    graph.invoke({"data": data}, THREAD)

    parsed = []

    def counting(packed, **options):
        parsed.append(len(packed))
        return from_json(packed, **options)

    monkeypatch.setattr("handoffgraph.core.encoding.packing.from_json", counting)
    for _ in range(20):
        assert graph.invoke({}, THREAD)["data"] == data
    assert max(parsed) < 10_000
    assert [event.kind for event in saver.audit("t")].count("snapshot") > 4
    saver.verify("t")
    assert line(reopen(), Table, a=logs("a")).invoke({}, THREAD)["data"] == data
