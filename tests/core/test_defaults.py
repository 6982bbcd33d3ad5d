"""A key with a reducer starts from its first input, or else from its default."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from graph_kit import THREAD, State, asks, line
from pydantic import BaseModel, Field

from handoffgraph import START, Command, Send, StateGraph


class Model(BaseModel):
    total: Annotated[int, operator.add] = 1000
    log: Annotated[list[str], operator.add] = ["first"]


@dataclass
class Data:
    total: Annotated[int, operator.add] = 1000
    log: Annotated[list[str], operator.add] = field(default_factory=lambda: ["first"])


def spend(state):
    return {"total": -100, "log": [f"had {state.total}"]}


each_schema = pytest.mark.parametrize("schema", [Model, Data])


@each_schema
def test_the_default_is_taken_once(reopen, schema):
    line(reopen(), schema, spend=spend).invoke({}, THREAD)
    output = line(reopen(), schema, spend=spend).invoke({}, THREAD)
    assert output == {"total": 800, "log": ["first", "had 1000", "had 900"]}


@each_schema
@pytest.mark.parametrize("total", [0, 500])
def test_an_input_stands_in_for_it(maybe_saver, schema, total):
    output = line(maybe_saver, schema, spend=spend).invoke({"total": total, "log": []}, THREAD)
    assert output == {"total": total - 100, "log": [f"had {total}"]}


def test_a_fork_from_before_the_input_takes_it_too(saver):
    graph = line(saver, Model, spend=spend)
    first = graph.invoke({}, THREAD)
    assert graph.invoke(None, list(graph.get_state_history(THREAD))[-1].config) == first


def test_a_child_starts_from_its_parent_s_value(maybe_saver):
    graph = line(maybe_saver, State, child=line(None, Model, spend=spend))
    assert graph.invoke({}, THREAD) == {"total": -100, "log": ["had 0"]}


def test_a_wrapped_child_s_default_is_its_own_and_outlasts_a_pause(reopen):
    ran = []
    child = line(None, Model, spend=lambda s: ran.append(1) or spend(s), ask=asks("ok"))

    def graph():
        return line(reopen(), State, node=lambda s: child.invoke({}))

    graph().invoke({"total": 1}, THREAD)
    output = graph().invoke(Command(resume=1), THREAD)
    assert (output, ran) == ({"total": -99, "log": ["had 1000", "ok=1"]}, [1])


def test_a_thread_that_begins_with_an_edit_or_a_command_takes_it(saver):
    graph, other = line(saver, Model, spend=spend), {"configurable": {"thread_id": "other"}}
    graph.update_state(THREAD, {"log": ["edit"]})
    expected = {"total": 900, "log": ["edit", "had 1000"]}
    assert graph.invoke(None, THREAD) == expected
    assert graph.invoke(Command(update={"log": ["edit"]}, goto="spend"), other) == expected


def test_a_model_that_leaves_it_unset_does_not_add_it(saver):
    graph = line(saver, Model, spend=lambda state: Model(total=-100))
    graph.invoke(Model(), THREAD)
    assert graph.invoke(Model(), THREAD) == {"total": 800, "log": ["first"]}


def test_a_node_s_own_schema_gives_it_too():
    def look(state: Model):
        return {"note": str(state.total)}

    class Notes(TypedDict):
        note: str

    assert line(None, Notes, look=look).invoke({}) == {"note": "1000"}


def test_the_default_of_a_send_s_payload_is_not_the_state_s():
    class Job(BaseModel):
        total: int = 1

    def work(job: Job):
        return {"total": job.total}

    builder = StateGraph(State).add_node(work)
    builder.add_conditional_edges(START, lambda _: [Send("work", Job(total=n)) for n in (2, 3)])
    assert builder.compile().invoke({})["total"] == 5


def test_a_default_that_was_changed_in_place_is_written():
    given = Model()
    given.log.append("mine")
    assert line(None, Model, idle=lambda _: None).invoke(given)["log"] == ["first", "mine"]


def test_a_default_that_varies_is_not_added_again(saver):
    class Tagged(BaseModel):
        log: Annotated[list[str], operator.add] = Field(default_factory=lambda: [uuid4().hex])

    graph = line(saver, Tagged, idle=lambda _: None)
    graph.invoke(first := Tagged(), THREAD)
    assert graph.invoke(Tagged(), THREAD)["log"] == first.log
