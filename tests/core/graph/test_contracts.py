import json
import operator
from typing import Annotated, Optional, TypedDict

import pytest
from graph_kit import line, logs
from pydantic import create_model

from handoffgraph import START, Contract, GraphDefinitionError, StateGraph
from handoffgraph.testing import assert_contract

Log = Annotated[list[str], operator.add]


def keys(**declared):
    return TypedDict("Keys", declared)


CONTRACT = Contract(keys(order_id=str, log=Log), version="1.2.0")


def child(schema=CONTRACT.schema):
    builder = StateGraph(schema).add_node("check", logs("check")).add_edge(START, "check")
    return builder.compile(contract=CONTRACT)


def test_a_parent_that_meets_the_contract_compiles_and_runs():
    assert (CONTRACT.keys, CONTRACT.version) == ({"order_id", "log"}, "1.2.0")
    parent = line(None, keys(order_id=str, log=Log, other=int), x=child())
    assert parent.invoke({"order_id": "17"})["log"] == ["check"]


def test_a_parent_that_lacks_a_key_is_told_the_line_to_add():
    with pytest.raises(GraphDefinitionError, match=r"(?s)'x'.*1\.2\.0.*\n    order_id: str$"):
        line(None, keys(log=Log), x=child())


def test_an_adapter_meets_the_contract_in_its_own_code():
    node = child().as_node(
        lambda state: {"order_id": "1"}, lambda state, out: {"n": len(out["log"])}
    )
    assert line(None, keys(n=int), x=node).invoke({}) == {"n": 1}


def test_a_child_must_meet_its_own_contract():
    with pytest.raises(GraphDefinitionError, match=r"log: Annotated\[list\[str\], add\]"):
        child(keys(order_id=str, log=list[str]))


def test_a_version_has_three_numbers():
    with pytest.raises(GraphDefinitionError, match=r"1\.2\.0"):
        Contract(keys(), version="v1")


CHANGES = {
    "key added": ({"a": int}, {"a": int, "b": int}),
    "key removed": ({"a": int, "b": int}, {"a": int}),
    "type": ({"a": list[int]}, {"a": list[str]}),
    "reducer added": ({"a": list[str]}, {"a": Log}),
    "field": ({"a": create_model("M", x=int)}, {"a": create_model("M", y=int)}),
    "lambda": (
        {"a": Annotated[int, lambda a, b: a + b]},
        {"a": Annotated[int, lambda a, b: a - b]},
    ),
}


@pytest.mark.parametrize(("old", "new"), CHANGES.values(), ids=CHANGES)
def test_a_change_needs_a_major_version(old, new, tmp_path):
    lock = tmp_path / "contracts" / "child.json"
    assert_contract(Contract(keys(**old), "1.0.0"), lock)
    with pytest.raises(AssertionError, match=r'version="2\.0\.0"'):
        assert_contract(Contract(keys(**new), "1.1.0"), lock)
    assert json.loads(lock.read_text())["version"] == "1.0.0"
    assert_contract(Contract(keys(**new), "2.0.0"), lock)
    with pytest.raises(AssertionError, match="older"):
        assert_contract(Contract(keys(**old), "1.0.0"), lock)


def test_spelling_and_order_are_no_change(tmp_path):
    lock = tmp_path / "lock.json"
    assert_contract(Contract(keys(a=Optional[int], b=str), "1.0.0"), lock)  # noqa: UP045
    lock.write_bytes(b"\xef\xbb\xbf" + lock.read_bytes().replace(b"\n", b"\r\n"))
    assert_contract(Contract(keys(b=str, a=int | None), "1.0.1"), lock)
    assert json.loads(lock.read_text())["version"] == "1.0.1"


def test_a_broken_lock_file_is_named_and_left_alone(tmp_path):
    lock = tmp_path / "lock.json"
    lock.write_text("<<<<<<< HEAD")
    with pytest.raises(AssertionError, match=r"lock\.json is not"):
        assert_contract(CONTRACT, lock)
    assert lock.read_text() == "<<<<<<< HEAD"
