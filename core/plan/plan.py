"""A checked graph, in the form that the engine runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import CellType
from typing import Any

from ..control import Overwrite, RetryPolicy, Writes
from ..encoding.codec import Codec
from ..tracing import Telemetry
from ..values import UNSTORED, Cell, isolate, same
from .contracts import Contract
from .schema import Key, Reducer, Schema, defaults_of

_INJECTED = ("config", "runtime", "writer")


class Function:
    """A node's or a router's function, and how it wants to be called."""

    __slots__ = ("commits", "fn", "is_async", "is_native", "wants")

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        self.is_async = is_async(fn)
        self.is_native = bool(getattr(fn, "__native__", False))
        self.commits = bool(getattr(fn, "__commits__", False))
        try:
            later = list(inspect.signature(fn).parameters)[1:]
        except ValueError:
            later = []
        self.wants = tuple(name for name in _INJECTED if name in later)


def is_async(fn: Any) -> bool:
    """Whether calling `fn` gives a coroutine."""
    while isinstance(fn, partial):
        fn = fn.func
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


@dataclass(frozen=True)
class Child:
    """A compiled graph as a node. `CompiledGraph.as_node` describes the fields."""

    plan: Plan
    to_child: Callable[[Any], Any] | None = None
    from_child: Callable[[Any, Any], Any] | None = None
    remember: Callable[[Mapping[str, Any]], bool] | None = None
    inherit: bool = False


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    action: Function | Child
    schema: Schema
    destinations: Mapping[str, str] | None = None  # each target, and its label in drawings
    retries: tuple[RetryPolicy, ...] = ()
    defer: bool = False
    timeout: float | None = None
    metadata: Mapping[str, Any] | None = None
    annotated: bool = False  # whether `destinations` came from the return annotation


@dataclass(frozen=True, slots=True)
class Branch:
    """A conditional edge. `targets` maps what the router returns to nodes, where that is known."""

    router: Function
    schema: Schema
    targets: Mapping[Any, str] | None


@dataclass(frozen=True, slots=True)
class Join:
    sources: frozenset[str]
    target: str
    id: str


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    state: Schema
    input: Schema
    output: Schema
    context: Any
    keys: dict[str, Key]
    nodes: dict[str, Node]
    edges: dict[str, list[str]]
    branches: dict[str, list[Branch]]
    joins: list[Join]
    codec: Codec
    telemetry: Telemetry
    remembers: bool = False
    before: frozenset[str] = frozenset()
    after: frozenset[str] = frozenset()
    contract: Contract | None = None
    tags: Mapping[str, Any] = field(default_factory=dict)
    """What the layer that built the graph keeps with it. Core never reads them."""

    @cached_property
    def empty(self) -> dict[str, Cell]:
        """The state before any write."""
        found = {name: key.empty() for name, key in self.keys.items()}
        return {name: Cell(value[0], UNSTORED) for name, value in found.items() if value}

    @cached_property
    def reducers(self) -> dict[str, Reducer]:
        """The reducer of each key that has one."""
        return {name: key.reducer for name, key in self.keys.items() if key.reducer}

    @cached_property
    def starts(self) -> dict[str, Callable[[], Any]]:
        """The defaults from which reducers start, where those are not just empty."""
        schemas = [self.state, self.input, self.output, *(n.schema for n in self.nodes.values())]
        makers = {
            name: defaults_of(schema.cls).get(name)
            for schema in reversed(dict.fromkeys(schemas))  # the first to give the reducer decides
            for name, key in schema.keys.items()
            if key.reducer
        }
        return {
            name: make
            for name, make in makers.items()
            if make
            and (value := make()) is not None
            and not same((value,), self.keys[name].empty())
        }

    @cached_property
    def shape(self) -> str:
        """What tells this graph from another that the same wrapper calls."""
        return "|".join([self.name, *sorted(self.nodes)])

    def preview(self, values: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
        """How `values` would look after `update`. Nothing is changed or stored."""
        after = {key: cell.value for key, cell in self.empty.items() if key in update}
        after.update(values)
        for key, value in isolate([(k, v) for k in update for v in Writes.of(update[k])]):
            if isinstance(value, Overwrite):
                value = value.value
            elif key in after and (reducer := self.keys[key].reducer):
                value = reducer(isolate(after[key]), value)
            after[key] = value
        return after

    def children(self, name: str) -> list[Plan]:
        """The graphs that a node is, or that its function refers to by name."""
        action = self.nodes[name].action
        if isinstance(action, Child):
            return [action.plan]
        found = (getattr(value, "__dict__", {}).get("plan") for value in _referred(action.fn))
        return list(dict.fromkeys(plan for plan in found if isinstance(plan, Plan)))


def _referred(fn: Any) -> list[Any]:
    if isinstance(fn, partial):
        return [*fn.args, *fn.keywords.values(), *_referred(fn.func)]
    if not inspect.isroutine(fn):
        fn = fn.__call__
    owner, fn = getattr(fn, "__self__", None), inspect.unwrap(getattr(fn, "__func__", fn))
    if not inspect.isfunction(fn):
        return []
    names = fn.__code__.co_names
    values = [cell.cell_contents for cell in fn.__closure__ or () if cell != _EMPTY_CELL]
    values += [*(fn.__defaults__ or ()), *(fn.__globals__.get(name) for name in names)]
    return values + [getattr(owner, "__dict__", {}).get(name) for name in names]


_EMPTY_CELL = CellType()
