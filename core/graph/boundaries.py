"""Which keys cross between each parent and child."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..plan.plan import Child, Plan


class Boundary(NamedTuple):
    """In the adapter and wrapper forms your own code moves values, so no key counts as shared."""

    form: Literal["shared", "adapter", "wrapper"]
    shared: tuple[str, ...]
    parent_only: tuple[str, ...]
    private: tuple[str, ...]


def boundaries(plan: Plan, above: tuple[Plan, ...] = ()) -> Iterator[tuple[str, Boundary]]:
    for name, node in plan.nodes.items():
        children = plan.children(name)
        for number, child in enumerate(children):
            path = f"{name}#{number + 1}" if number else name
            yield (
                path,
                _boundary(plan, child, node.action if isinstance(node.action, Child) else None),
            )
            if child not in (plan, *above):
                for inner, boundary in boundaries(child, (plan, *above)):
                    yield f"{path}/{inner}", boundary


def _boundary(parent: Plan, child: Plan, node: Child | None) -> Boundary:
    crossing = {*(child.input.keys if node and not node.to_child else ())}
    crossing |= {*(child.output.keys if node and not node.from_child else ())}
    shared = tuple(key for key in parent.keys if key in crossing)
    return Boundary(
        "wrapper" if node is None else "adapter" if node.to_child or node.from_child else "shared",
        shared,
        parent_only=tuple(key for key in parent.keys if key not in shared),
        private=tuple(key for key in child.keys if key not in shared),
    )
