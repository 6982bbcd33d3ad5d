"""A `once` of format 1 that holds a child's output goes on, and doubles nothing.

Run on release 0.1.0, commit 2043d63, this file writes `format_1_outputs.sqlite`.
"""

import operator
import shutil
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from handoffgraph import (
    START,
    Command,
    InvalidUpdateError,
    SqliteSaver,
    StateGraph,
    interrupt,
    once,
)

STORED = Path(__file__).with_name("format_1_outputs.sqlite")


class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    total: Annotated[int, operator.add]
    note: str


class Private(State, total=False):
    score: int


class Model(BaseModel):
    log: list[str]
    total: int


def work(state):
    return {"log": ["a"], "total": 5, "score": 7}


CHILD = StateGraph(Private).add_node(work).add_edge(START, "work").compile()

RESULTS = {
    "whole": CHILD.invoke,
    "nested": lambda s: ("ok", {"out": CHILD.invoke(s)}),
    "command": lambda s: Command(update=CHILD.invoke(s)),
    "with a note": lambda s: {**CHILD.invoke(s), "note": "done"},
    "number": lambda s: CHILD.invoke(s)["total"],
    "model": lambda s: Model(**CHILD.invoke(s)),
}


def run(saver, name, given, finish=None):
    def wrapper(state):
        result = once("child", RESULTS[name], state)
        interrupt()
        return finish(result)

    builder = StateGraph(State).add_node(wrapper).add_edge(START, "wrapper")
    graph = builder.compile(saver, types=[Model])
    return graph.invoke(given, {"configurable": {"thread_id": name}})


@pytest.fixture
def stored(tmp_path):
    with SqliteSaver(shutil.copy(STORED, tmp_path)) as saver:
        yield saver


@pytest.mark.parametrize(
    ("name", "finish", "more"),
    [
        ("whole", lambda out: out, {}),
        ("whole", lambda out: out | {"note": "done"}, {"note": "done"}),
        ("whole", lambda out: out.writes, {}),
        ("nested", lambda pair: pair[1]["out"], {}),
        ("command", lambda command: command, {}),
        ("with a note", lambda out: out, {"note": "done"}),
    ],
)
def test_a_dict_is_read_as_an_output(stored, name, finish, more):
    output = run(stored, name, Command(resume=True), finish)
    assert output == {"log": ["i", "a"], "total": 105} | more


@pytest.mark.parametrize(
    ("name", "copy", "fixed"),
    [
        ("whole", lambda out: {"total": out["total"]}, lambda out: out),
        ("number", lambda total: {"total": total}, lambda total: {"total": total - 100}),
        ("model", lambda model: model, lambda model: {"total": model.total - 100}),
    ],
)
def test_a_copy_is_refused_and_goes_on_once_the_node_is_fixed(stored, name, copy, fixed):
    with pytest.raises(InvalidUpdateError, match="return out"):
        run(stored, name, Command(resume=True), copy)
    assert run(stored, name, None, fixed)["total"] == 105


if __name__ == "__main__":
    with SqliteSaver(STORED) as saver:
        for name in RESULTS:
            run(saver, name, {"log": ["i"], "total": 100})
