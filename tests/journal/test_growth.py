"""Twice the turns take about twice the bytes."""

import operator
from typing import Annotated, Any, TypedDict

import pytest
from pydantic import BaseModel

from handoffgraph import START, SqliteSaver, StateGraph

THREAD = {"configurable": {"thread_id": "t"}}


class Notes(BaseModel):
    lines: list[str] = []


class State(TypedDict, total=False):
    fixed: list[int]
    log: Annotated[list[str], operator.add]
    grown: Any


def graph(node, saver=None):
    builder = StateGraph(State).add_node("node", node).add_edge(START, "node")
    return builder.compile(saver, types=[Notes])


def check_linear(path, node, first):
    sizes = []
    for given in (first, {}):
        with SqliteSaver(path) as saver:
            app = graph(node, saver)
            for turn in range(200):
                state = app.invoke({} if turn else given, THREAD)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 2.2 * sizes[0]
    assert sizes[1] < 400 * 3000  # a copy at each turn would be linear too
    assert len(state["log"]) == 400
    return state


@pytest.mark.parametrize("form", ["shared", "wrapper"])
def test_a_large_fixed_key_is_stored_once(tmp_path, form):
    child = graph(lambda state: {"log": ["turn"]})
    node = child if form == "shared" else lambda state: child.invoke(state)
    check_linear(tmp_path / "t.db", node, {"fixed": list(range(5000))})


GROWING = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict.fromkeys,
    "int keys": lambda lines: dict(enumerate(lines)),
    "str": "".join,
    "bytes": lambda lines: "".join(lines).encode(),
    "model": lambda lines: Notes(lines=lines),
    "inside a list": lambda lines: [{"lines": lines}],
}


@pytest.mark.parametrize("shape", GROWING.values(), ids=GROWING)
def test_a_growing_key_is_stored_as_its_changes(tmp_path, shape):
    lines = [f"{n:040}" for n in range(400)]

    def grow(state):
        return {"log": ["turn"], "grown": shape(lines[: len(state["log"]) + 1])}

    assert check_linear(tmp_path / "t.db", grow, {})["grown"] == shape(lines)
