"""The journal as a store of state and as an audit log."""

import datetime as dt
import sqlite3
from contextlib import closing
from decimal import Decimal
from typing import Any, TypedDict
from uuid import UUID

import pytest
from graph_kit import THREAD, asks, line, logs
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from handoffgraph import (
    AuditError,
    Command,
    InMemorySaver,
    SqliteSaver,
    StoreError,
    UnstorableValueError,
)
from handoffgraph.core import current_runtime


class Order(BaseModel):
    price: Decimal


class Box(TypedDict, total=False):
    value: Any
    order: Order


def test_the_audit_tells_each_event_once(run, saver):
    graph = line(saver, a=logs("a"), child=line(ask=asks("q")))
    run(graph, {}, THREAD)
    run(graph, Command(resume="yes", actor="ann"), THREAD)
    events = saver.audit("t")
    assert [(e.kind, e.name, len(e.path)) for e in events if e.kind not in ("run", "input")] == [
        ("step", "a", 0),
        ("pause", "ask", 1),
        ("end", "paused", 0),
        ("answer", "ask", 0),
        ("step", "ask", 1),
        ("step", "child", 0),
        ("end", "done", 0),
    ]
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert [event.actor for event in events if event.kind == "answer"] == ["ann"]
    assert saver.verify("t") == events[-1].hash


def test_content_is_shown_only_when_asked_for(saver):
    line(saver, a=logs("secret")).invoke({}, THREAD)
    assert "secret" not in repr(saver.audit("t"))
    assert "secret" in repr(saver.audit("t", content=True))


def test_an_earlier_head_must_be_in_the_chain(saver):
    graph = line(saver, a=logs("a"))
    graph.invoke({}, THREAD)
    head = saver.verify("t")
    graph.invoke({}, THREAD)
    assert saver.verify("t", head) != head
    with pytest.raises(AuditError):
        saver.verify("t", "0" * 64)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE hg_entries SET actor = 'bob' WHERE seq = 3",
        "UPDATE hg_entries SET content = CAST('{}' AS BLOB) WHERE seq = 3",
        "UPDATE hg_entries SET content = '{}' WHERE seq = 3",
        "DELETE FROM hg_entries WHERE seq = 3",
        "DELETE FROM hg_entries WHERE seq >= 3",
    ],
)
def test_verify_names_the_first_damaged_entry(reopen, tmp_path, damage):
    line(reopen(), a=logs("a"), b=logs("b")).invoke({}, THREAD)
    with closing(sqlite3.connect(tmp_path / "reopened.db")) as database, database:
        database.execute(damage)
    with pytest.raises(AuditError) as caught:
        reopen().verify("t")
    assert caught.value.seq == 3


def test_a_keyed_chain_needs_its_key(reopen):
    line(reopen(audit_key="k"), a=logs("a")).invoke({}, THREAD)
    assert reopen(audit_key="k").verify("t")
    for other in (None, "wrong"):
        with pytest.raises(AuditError, match="audit_key"):
            reopen(audit_key=other).verify("t")


def test_a_step_is_committed_before_the_next_starts(run, reopen, nest):
    def look(state):
        return {"log": [event.name for event in reopen().audit("t") if event.kind == "step"]}

    graph = line(reopen(), a=lambda s: None, child=nest(line(b=lambda s: None, look=look)))
    assert run(graph, {}, THREAD)["log"] == ["a", "b"]


def test_two_savers_on_one_file_see_each_other_s_turns(reopen):
    one, two = line(reopen(), a=logs("1")), line(reopen(), a=logs("2"))
    for graph in (one, two, one):
        graph.invoke({}, THREAD)
    assert two.get_state(THREAD).values["log"] == ["1", "2", "1"]
    assert one.invoke({}, {"configurable": {"thread_id": "other"}})["log"] == ["1"]


def test_values_come_back_with_their_types(reopen):
    value = [(1, 1.0, True), {2}, b"\xff", {1: UUID(int=1), "$": dt.date.min}, 2**80, "\ud800"]
    state = {"value": value, "order": Order(price=Decimal("1.10"))}
    line(reopen(), Box, a=lambda s: state).invoke({}, THREAD)
    assert repr(line(reopen(), Box, a=lambda s: None).get_state(THREAD).values) == repr(state)


VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, "", "$", "x" * 60, "x" * 70, b"b"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["a", "b", "$", "v", 1]), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(VALUES, min_size=2, max_size=5))
def test_history_gives_back_every_value_that_was_written(values):
    graph = line(InMemorySaver(), Box, a=lambda s: None)
    for value in values:
        graph.invoke({"value": value}, THREAD)
    ends = [each.values["value"] for each in graph.get_state_history(THREAD) if not each.next]
    assert repr(ends[::-1]) == repr(values)


def test_an_unknown_type_is_refused_with_its_key(saver):
    graph = line(saver, a=logs("a"), b=lambda s: {"data": {"x": object()}})
    with pytest.raises(UnstorableValueError, match="'data', from 'b'"):
        graph.invoke({}, THREAD)
    assert graph.get_state(THREAD).values["log"] == ["a"]
    assert saver.verify("t")


def test_a_value_is_stored_once_and_context_never(reopen, tmp_path, nest):
    graph = line(reopen(), a=logs("marker" * 20), child=nest(line(b=logs("b"))), c=logs("c"))
    graph.invoke({}, THREAD, context="password")
    with closing(sqlite3.connect(tmp_path / "reopened.db")) as database:
        stored = repr(database.execute("SELECT * FROM hg_entries").fetchall())
    assert stored.count("marker" * 20) == 1
    assert "password" not in stored


def test_a_file_that_is_no_journal_is_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("my notes " * 50)
    with pytest.raises(StoreError, match="not a handoffgraph database"):
        SqliteSaver(path)
    assert path.read_text() == "my notes " * 50


def test_a_record_keeps_its_keys_beside_one_that_the_state_has(saver):
    content = {"log": ["x"], 1: "one"}
    line(saver, a=lambda s: current_runtime().record("note", content)).invoke({}, THREAD)
    assert [e.content for e in saver.audit("t", content=True) if e.kind == "note"] == [content]
