"""Which keys cross between each parent and child."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..plan.plan import Child, Function, Plan


class Boundary(NamedTuple):
    """Which keys cross between a child graph and its parent. `CompiledGraph.boundaries` lists them.

    Attributes:
        form: How the child is nested: `"shared"` as a node itself, `"adapter"` through `as_node`
            with `to_child` or `from_child`, and `"wrapper"` if a node's function calls it.
        shared: The keys that cross by name. What your own adapter or wrapper moves is not listed.
        parent_only: The parent's other keys.
        private: The child's other keys.
    """

    form: Literal["shared", "adapter", "wrapper"]
    shared: tuple[str, ...]
    parent_only: tuple[str, ...]
    private: tuple[str, ...]


def boundaries(plan: Plan, above: tuple[Plan, ...] = ()) -> Iterator[tuple[str, Boundary]]:
    """Yield the path and the boundary of each child of `plan`, at every depth.

    `above` holds the plans around this one, so that a graph that embeds itself is entered once.
    """
    enclosing = (plan, *above)
    for name, node in plan.nodes.items():
        for number, child in enumerate(plan.children(name), 1):
            path = name if number == 1 else f"{name}#{number}"
            yield path, _boundary(plan, child, node.action)
            if child not in enclosing:
                for inner_path, boundary in boundaries(child, enclosing):
                    yield f"{path}/{inner_path}", boundary


def _boundary(parent: Plan, child: Plan, action: Function | Child) -> Boundary:
    crossing: set[str] = set()
    if isinstance(action, Child):
        if not action.to_child:
            crossing.update(child.input.keys)
        if not action.from_child:
            crossing.update(child.output.keys)
    shared = tuple(key for key in parent.keys if key in crossing)
    return Boundary(
        form=_form(action),
        shared=shared,
        parent_only=tuple(key for key in parent.keys if key not in shared),
        private=tuple(key for key in child.keys if key not in shared),
    )


def _form(action: Function | Child) -> Literal["shared", "adapter", "wrapper"]:
    if not isinstance(action, Child):
        return "wrapper"
    if action.to_child or action.from_child:
        return "adapter"
    return "shared"
