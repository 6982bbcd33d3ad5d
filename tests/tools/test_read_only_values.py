"""`ctx.shared` reads like the real values, and refuses a change at any depth."""

import copy
import dataclasses
import json
import operator
import pickle
from collections import Counter, OrderedDict, defaultdict, deque
from functools import cached_property
from typing import NamedTuple

import pytest
from pydantic import BaseModel, ConfigDict, RootModel

from handoffgraph import Agent, Command, InvalidUpdateError, ToolContext, tool
from handoffgraph.testing import ScriptedModel, call, tool_context

pytestmark = pytest.mark.filterwarnings("error")


class Line(BaseModel):
    sku: str
    tags: set[str] = set()


class GiftLine(Line):
    note: str


class Order(BaseModel):
    model_config = ConfigDict(extra="allow")
    lines: list[Line | GiftLine]
    _seen: list[str] = []

    @cached_property
    def count(self):
        return len(self.lines)

    def empty(self):
        self.lines = []


class Ids(RootModel[list[int]]):
    pass


@dataclasses.dataclass
class Box:
    sizes: list[int]


@dataclasses.dataclass(slots=True, frozen=True)
class Crate:
    box: Box


class Pair(NamedTuple):
    left: list[int]


def values():
    return {
        "rows": [{"ids": [2, 1]}],
        "order": Order(lines=[GiftLine(sku="a", tags={"new"}, note="Hi")], more=[1]),
        "root": Ids([1]),
        "crate": Crate(Box([1])),
        "pairs": ([1], Pair([2])),
        "tags": {"a"},
        "recent": deque([[1]], maxlen=2),
        "groups": defaultdict(list, a=[1]),
        "counts": Counter("aab"),
        "ordered": OrderedDict(b=[1], a=[2]),
        "raw": bytearray(b"a"),
    }


CHANGES = {
    "append": lambda s: s.rows.append(1),
    "+=": lambda s: operator.iadd(s.rows, [1]),
    "item": lambda s: operator.setitem(s.rows[0], "ids", []),
    "sort": lambda s: s.rows[0]["ids"].sort(),
    "through a loop": lambda s: [ids.pop() for row in s.rows for ids in row.values()],
    "field": lambda s: setattr(s.order.lines[0], "sku", "b"),
    "deleted field": lambda s: delattr(s.order, "lines"),
    "set in a model": lambda s: s.order.lines[0].tags.add("b"),
    "extra field": lambda s: s.order.more.clear(),
    "private field": lambda s: s.order._seen.append("a"),
    "own method": lambda s: s.order.empty(),
    "root model": lambda s: s.root.root.append(1),
    "dataclass": lambda s: setattr(s.crate.box, "sizes", []),
    "in a tuple": lambda s: s.pairs[0].append(1),
    "in a named tuple": lambda s: s.pairs[1].left.append(1),
    "|=": lambda s: operator.ior(s.tags, {"b"}),
    "deque": lambda s: s.recent.rotate(),
    "default": lambda s: s.groups["new"].append(1),
    "counter": lambda s: s.counts.update("c"),
    "order of keys": lambda s: s.ordered.move_to_end("b"),
    "bytearray": lambda s: s.raw.append(1),
    "deleted key": lambda s: operator.delitem(s, "rows"),
}


@pytest.fixture
def shared():
    return tool_context(shared=values()).shared


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_in_place_raises_and_says_how_to_write(shared, change):
    with pytest.raises(InvalidUpdateError, match=r"return Command\(update="):
        change(shared)
    assert dict(shared) == values()


@pytest.mark.parametrize("key", values())
def test_a_value_reads_like_the_real_one(shared, key):
    real = values()[key]
    assert shared[key] == real
    assert real == shared[key]
    assert isinstance(shared[key], type(real))
    assert repr(shared[key]) == repr(real)
    for copied in (copy.deepcopy(shared[key]), pickle.loads(pickle.dumps(shared[key]))):
        assert type(copied) is type(real)
        assert copied == real


def test_methods_and_serialisers_work(shared):
    assert json.dumps(shared.rows) == '[{"ids": [2, 1]}]'
    assert shared.order.model_dump() == values()["order"].model_dump()
    assert '"note":"Hi"' in shared.order.model_dump_json()
    assert shared.order.count == 1
    assert shared.rows[0]["ids"][:1] + shared.pairs[0] == [2, 1]
    assert shared.groups["new"] == []
    assert shared.counts.most_common(1) == [("a", 2)]
    assert shared.recent.maxlen == 2


def test_copies_can_be_changed(shared):
    list(shared.rows).append(1)
    shared.rows.copy()[0]["ids"].append(1)
    copy.copy(shared.crate).box.sizes.append(1)
    copy.deepcopy(shared.pairs)[1].left.append(1)
    shared.order.model_copy(update={"more": []}).lines.clear()
    shared.order.model_copy(deep=True).empty()
    dataclasses.replace(shared.crate.box).sizes = []
    dataclasses.asdict(shared.crate)["box"]["sizes"].append(1)
    (shared.tags | {"b"}).add("c")
    assert dict(shared) == values()


def test_a_value_may_contain_itself():
    loop = []
    loop.append(loop)
    read = tool_context(shared={"loop": loop}).shared.loop
    assert read[0] is read


def test_hooks_for_subclasses_do_not_run():
    registered = []

    class Plugin(BaseModel):
        def __init_subclass__(cls):
            registered.append(cls)

    assert tool_context(shared={"plugin": Plugin()}).shared.plugin == Plugin()
    assert registered == []


def test_what_was_read_can_be_written_back():
    seen = []

    class Shop(Agent):
        class Shared(BaseModel):
            lines: list[Line] = [Line(sku="a")]

        @tool
        def add(self, ctx: ToolContext, sku: str):
            seen.append([line.sku for line in ctx.shared.lines])
            return Command(update={"lines": [*ctx.shared.lines, Line(sku=sku)]})

    model = ScriptedModel(call("add", sku="b"), call("add", sku="c"), "Done.")
    Shop(model=model).chat().send("Add")
    assert seen == [["a"], ["a", "b"]]
