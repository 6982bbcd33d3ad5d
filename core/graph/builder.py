"""StateGraph: the builder."""

from __future__ import annotations

import datetime as dt
import inspect
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, Literal, Self, TypeVar

from ..control import END, START, Command, RetryPolicy
from ..encoding.classes import reachable
from ..encoding.codec import Codec
from ..errors import GraphDefinitionError, InvalidInputError
from ..journal.chain import check_label
from ..journal.saver import Saver
from ..plan.contracts import Contract
from ..plan.plan import Branch, Child, Function, Join, Node, Plan
from ..plan.schema import Schema, is_schema
from ..tracing import Telemetry
from .checks import check, merge_keys
from .compiled import CompiledGraph

S = TypeVar("S")
Breakpoints = Sequence[str] | Literal["*"] | None


class StateGraph(Generic[S]):
    """Nodes that read a state and return writes to it, and the edges between them."""

    def __init__(
        self,
        state_schema: type[S],
        context_schema: type | None = None,
        *,
        input_schema: type | None = None,
        output_schema: type | None = None,
    ) -> None:
        self._state = Schema(state_schema)
        self._input = Schema(input_schema) if input_schema else self._state
        self._output = Schema(output_schema) if output_schema else self._state
        self._context = context_schema
        self.nodes: dict[str, Node] = {}
        self._edges: dict[str, list[str]] = {}
        self._tags: Mapping[str, Any] = {}
        self._telemetry: Telemetry | None = None
        self._branches: dict[str, list[Branch]] = {}
        self._joins: dict[str, Join] = {}

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        destinations: Iterable[str] | Mapping[str, str] | None = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        input_schema: type | None = None,
        defer: bool = False,
        timeout: float | dt.timedelta | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """Add a function or a compiled graph, under the name given or under its own."""
        if action is None and not isinstance(node, str):
            node, action = _name_of(node), node
        self._check_name(node)
        if isinstance(action, CompiledGraph):
            action = action.as_node()
        if not (isinstance(action, Child) or callable(action)):
            fix = "Call its compile() first" if hasattr(action, "compile") else "Give a function"
            raise GraphDefinitionError(f"Node {node!r} is a {type(action).__name__}. {fix}.")
        seconds = timeout.total_seconds() if isinstance(timeout, dt.timedelta) else timeout
        if seconds is not None and not seconds > 0:
            raise GraphDefinitionError(f"The timeout of node {node!r} must be above zero.")
        takes, returns = (None, None) if isinstance(action, Child) else _annotations(action)
        if annotated := destinations is None:
            destinations = _literals(returns, inside_command=True) or None
        if destinations is not None and not isinstance(destinations, Mapping):
            names = [destinations] if isinstance(destinations, str) else destinations
            destinations = dict.fromkeys(names, "")
        self.nodes[node] = Node(
            node,
            action if isinstance(action, Child) else Function(action),
            self._schema(input_schema or takes),
            destinations,
            (retry_policy,) if isinstance(retry_policy, RetryPolicy) else tuple(retry_policy or ()),
            defer,
            seconds,
            metadata,
            annotated,
        )
        return self

    def _check_name(self, name: str) -> None:
        try:
            check_label("The node name", name)
        except InvalidInputError as error:
            raise GraphDefinitionError(str(error)) from None
        if name in self.nodes:
            raise GraphDefinitionError(
                f"There is already a node {name!r}. Give this one another name."
            )
        if name in (START, END) or "|" in name or ":" in name:
            raise GraphDefinitionError(
                f"A node cannot be named {name!r}: START, END, '|' and ':' are reserved."
            )

    def _schema(self, cls: type | None) -> Schema:
        return self._state if cls in (None, self._state.cls) else Schema(cls)

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after `start_key`; or, given several, once all of them have run."""
        if not isinstance(end_key, str):
            raise GraphDefinitionError(
                f"An edge ends at the name of one node, not at {end_key!r}. Add an edge for each."
            )
        if not start_key:
            raise GraphDefinitionError(f"The edge to {end_key!r} needs at least one start.")
        if isinstance(start_key, str):
            self._edges.setdefault(start_key, []).append(end_key)
        else:
            id = "|".join([*sorted(start_key), end_key])
            self._joins[id] = Join(frozenset(start_key), end_key, id)
        return self

    def add_conditional_edges(
        self,
        source: str,
        path: Callable[..., Any],
        path_map: Mapping[Any, str] | Sequence[str] | None = None,
    ) -> Self:
        """After `source`, go where `path(state)` says: to a node, to several, or to `Send`s."""
        if not callable(path):
            raise GraphDefinitionError(f"The router after {source!r} must be a function.")
        takes, returns = _annotations(path)
        if not isinstance(path_map, Mapping):
            path_map = {name: name for name in path_map or _literals(returns)} or None
        branch = Branch(Function(path), self._schema(takes), path_map)
        self._branches.setdefault(source, []).append(branch)
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add nodes, each a function or a `(name, function)` pair, with an edge to the next."""
        if not nodes:
            raise GraphDefinitionError("add_sequence needs at least one node.")
        named = [item if isinstance(item, tuple) else (_name_of(item), item) for item in nodes]
        for index, (name, action) in enumerate(named):
            self.add_node(name, action)
            if index:
                self.add_edge(named[index - 1][0], name)
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Callable[..., Any], path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def compile(
        self,
        checkpointer: Saver | bool | None = None,
        *,
        name: str | None = None,
        interrupt_before: Breakpoints = None,
        interrupt_after: Breakpoints = None,
        contract: Contract | None = None,
        types: Iterable[Any] = (),
    ) -> CompiledGraph:
        """Check the graph and make it runnable.

        `checkpointer=True` gives a child memory across calls. `types` are further classes that the
        journal may store.
        """
        if not isinstance(checkpointer, Saver | bool | None):
            raise GraphDefinitionError(
                f"The checkpointer is a {type(checkpointer).__name__}. Give InMemorySaver(), "
                "SqliteSaver(path) or PostgresSaver(url), or True for a child with memory."
            )
        name = name or "graph"
        schemas = [self._state, self._input, self._output]
        schemas += [node.schema for node in self.nodes.values()]
        schemas += [branch.schema for each in self._branches.values() for branch in each]
        schemas = list(dict.fromkeys(schemas))
        codec = Codec(reachable([*types, *(schema.cls for schema in schemas)]))
        for node in self.nodes.values():
            if isinstance(node.action, Child):
                codec |= node.action.plan.codec
        plan = Plan(
            name=name,
            state=self._state,
            input=self._input,
            output=self._output,
            context=self._context,
            keys=merge_keys(schemas),
            nodes=dict(self.nodes),
            edges={source: list(targets) for source, targets in self._edges.items()},
            branches={source: list(each) for source, each in self._branches.items()},
            joins=list(self._joins.values()),
            codec=codec,
            remembers=checkpointer is True,
            before=frozenset(self.nodes if interrupt_before == "*" else interrupt_before or ()),
            after=frozenset(self.nodes if interrupt_after == "*" else interrupt_after or ()),
            contract=contract,
            telemetry=self._telemetry or Telemetry.of_workflow(name),
            tags=self._tags,
        )
        check(plan)
        return CompiledGraph(plan, checkpointer if isinstance(checkpointer, Saver) else None)


def tag_graph(builder: StateGraph[Any], tags: Mapping[str, Any], telemetry: Telemetry) -> None:
    """Give a graph that a layer above is building that layer's tags and telemetry.

    Code that runs inside the graph finds the tags in `TaskRuntime.calls`.
    """
    builder._tags = tags
    builder._telemetry = telemetry


def _name_of(action: Any) -> str:
    return str(getattr(action, "name", None) or getattr(action, "__name__", type(action).__name__))


def _annotations(fn: Any) -> tuple[type | None, Any]:
    """The schema that a function's first parameter names, if any, and its return annotation."""
    try:
        signature = inspect.signature(fn)
    except ValueError:
        return None, None
    while isinstance(fn, partial):
        fn = fn.func
    scope = getattr(inspect.unwrap(fn if inspect.isroutine(fn) else fn.__call__), "__globals__", {})

    def resolve(annotation: Any) -> Any:
        if isinstance(annotation, str):  # one by one, so that a local name spoils only its own
            with suppress(Exception):
                return eval(annotation, scope)
        return annotation

    first = next(iter(signature.parameters.values()), None)
    takes = resolve(first.annotation) if first else None
    return takes if is_schema(takes) else None, resolve(signature.return_annotation)


def _literals(annotation: Any, inside_command: bool = False) -> list[str]:
    """The node names in `Literal[...]`, or with `inside_command` in `Command[Literal[...]]`."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return [] if inside_command else list(args)
    return [n for arg in args for n in _literals(arg, inside_command and origin is not Command)]
