"""Mistakes that are caught when a graph is compiled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..control import END, START
from ..errors import GraphDefinitionError
from ..plan.plan import Child, Plan
from ..plan.schema import Key, Schema, reducer_name, same_reducer


def merge_keys(schemas: Iterable[Schema]) -> dict[str, Key]:
    """All of a graph's keys. One schema may leave out a reducer that another gives."""
    keys: dict[str, Key] = {}
    for schema in schemas:
        for name, key in schema.keys.items():
            known = keys.setdefault(name, key)
            if known.reducer is None and key.reducer:
                keys[name] = key
            elif key.reducer and not same_reducer(known.reducer, key.reducer):
                raise GraphDefinitionError(
                    f"Key {name!r} has two reducers: {reducer_name(known.reducer)}, and "
                    f"{reducer_name(key.reducer)} in {schema.cls.__name__}. Use one."
                )
    return keys


def check(plan: Plan) -> None:
    if START not in plan.edges and START not in plan.branches:
        first = next(iter(plan.nodes), "first")
        raise GraphDefinitionError(
            f"The graph has no entry. Add: builder.add_edge(START, {first!r})"
        )
    for place, name, end in _mentions(plan):
        if name not in plan.nodes and name != end:
            raise GraphDefinitionError(
                f"{place} names {name!r}, which is not a node. The nodes are {list(plan.nodes)}. "
                f"Correct the name, or add: builder.add_node({name!r}, ...)"
            )
    if plan.contract:
        visible = {k: v for k, v in plan.keys.items() if k in plan.input.keys | plan.output.keys}
        plan.contract.check(f"Graph {plan.name!r}", plan.state, visible)
    for node in plan.nodes.values():
        if isinstance(node.action, Child):
            _check_contract(plan, node.name, node.action)
            _check_shared_keys(plan, node.name, node.action)


def _mentions(plan: Plan) -> Iterator[tuple[str, str, str | None]]:
    """Each use of a node's name: where it stands, the name, and which end may stand there too."""
    for source in (*plan.edges, *plan.branches):
        yield "The start of an edge", source, START
        routed = [t for b in plan.branches.get(source, ()) for t in (b.targets or {}).values()]
        for target in (*plan.edges.get(source, ()), *routed):
            yield f"An edge from {source!r}", target, END
    for join in plan.joins:
        yield "A join", join.target, END
        yield from (("A join", source, None) for source in join.sources)
    for node in plan.nodes.values():
        if not node.annotated:  # an annotation may name the parent's nodes, for Command.PARENT
            for target in node.destinations or ():
                yield f"A destination of {node.name!r}", target, END
    yield from (("A breakpoint", name, None) for name in plan.before | plan.after)


def _check_contract(plan: Plan, node: str, child: Child) -> None:
    """An adapter that maps both ways meets the contract in its own code."""
    if (contract := child.plan.contract) and not (child.to_child and child.from_child):
        contract.check(f"The parent of {node!r}", plan.state, plan.keys)


def _check_shared_keys(plan: Plan, node: str, child: Child) -> None:
    if child.to_child and child.from_child:
        return
    inner = child.plan
    for name in inner.keys.keys() & plan.keys.keys():
        ours, theirs = plan.keys[name].reducer, inner.keys[name].reducer
        passed_in = name in inner.input.keys and not child.to_child
        passed_out = name in inner.output.keys and not child.from_child
        if (passed_in or (passed_out and theirs)) and not same_reducer(ours, theirs):
            raise GraphDefinitionError(
                f"Key {name!r} has {reducer_name(ours)} in the parent and {reducer_name(theirs)} "
                f"in child {node!r}. Declare it alike in both, rename one, or map it: "
                f"builder.add_node({node!r}, child.as_node(to_child, from_child))"
            )
