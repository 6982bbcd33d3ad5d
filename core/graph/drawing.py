"""A graph as nodes and edges, and as Mermaid text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..control import END, START
from ..errors import lacking
from ..plan.plan import Plan
from .gaps import OF_DRAWINGS, Gaps

_PLAIN_ID = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = re.compile(
    "end|graph|flowchart|subgraph|style|class|classdef|click|call|href|linkstyle|direction|default"
    "|interpolate|acctitle|accdescr|_self|_blank|_parent|_top|o|x|v|n_[0-9a-f]+",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"[^\w ,.-]|(?<!\w)_|_(?!\w)|__")


class DrawnNode(NamedTuple):
    """A node in a drawing.

    Inside a child, `id` is the path of names joined by ":", and `parent` is the child's id.
    """

    id: str
    name: str
    parent: str | None = None


class DrawnEdge(NamedTuple):
    """An edge in a drawing, with its label in `data`.

    It is `conditional` if it is a router's choice or a declared destination.
    """

    source: str
    target: str
    data: str | None = None
    conditional: bool = False


@dataclass(frozen=True)
class Drawing(Gaps):
    """A graph's nodes, by id, and its edges."""

    _instead = OF_DRAWINGS

    nodes: dict[str, DrawnNode] = field(default_factory=dict)
    edges: list[DrawnEdge] = field(default_factory=list)

    def draw_mermaid(self, *, with_styles: bool = False, **styles: Any) -> str:
        """Return the graph as the text of a Mermaid flowchart, which has no styles.

        Args:
            with_styles: Must be False.
            **styles: LangGraph's options for styles, none of which is supported.

        Raises:
            UnsupportedError: A style was asked for.
        """
        if with_styles or styles:
            raise lacking("styles in drawings", "Add Mermaid's own to the text of draw_mermaid().")
        by_parent: dict[str | None, list[DrawnNode]] = {}
        for node in self.nodes.values():
            by_parent.setdefault(node.parent, []).append(node)
        lines = ["flowchart TD", *_boxes(by_parent, None, "    ")]
        for source, target, label, conditional in self.edges:
            arrow = "-.->" if conditional else "-->"
            if label:
                arrow += f'|"{_text(label)}"|'
            lines.append(f"    {_id(source)} {arrow} {_id(target)}")
        return "\n".join(lines) + "\n"


def _boxes(
    by_parent: dict[str | None, list[DrawnNode]], parent: str | None, indent: str
) -> Iterator[str]:
    """Yield the lines that declare the nodes inside `parent`."""
    for node in by_parent.get(parent, ()):
        label = f'"{_text(node.name)}"'
        if node.id in by_parent:
            yield f"{indent}subgraph {_id(node.id)} [{label}]"
            yield from _boxes(by_parent, node.id, indent + "    ")
            yield f"{indent}end"
        elif node.name in (START, END):
            yield f'{indent}{_id(node.id)}(["{node.name.strip("_")}"])'
        else:
            yield f"{indent}{_id(node.id)}[{label}]"


def draw(plan: Plan, levels: int) -> Drawing:
    """Return a drawing of `plan`, with the insides of its children down to `levels` deep."""
    drawing = Drawing()
    _add(drawing, (plan,), None, levels)
    return drawing


def _add(drawing: Drawing, plans: tuple[Plan, ...], parent: str | None, levels: int) -> None:
    """Add the last of `plans` to the drawing, inside the node whose id is `parent`."""
    plan = plans[-1]
    prefix = f"{parent}:" if parent else ""
    for name in (START, *plan.nodes, END):
        drawing.nodes[prefix + name] = DrawnNode(prefix + name, name, parent)
    for source, target, label, conditional in dict.fromkeys(_edges(plan)):
        drawing.edges.append(DrawnEdge(prefix + source, prefix + target, label, conditional))
    if levels <= 0:
        return
    for name in plan.nodes:
        children = [child for child in plan.children(name) if child not in plans]
        for number, child in enumerate(children, 1):
            box = prefix + name
            if len(children) > 1:
                box = f"{box}:{number}"
                drawing.nodes[box] = DrawnNode(box, child.name, prefix + name)
            _add(drawing, (*plans, child), box, levels - 1)


def _edges(plan: Plan) -> Iterator[DrawnEdge]:
    """Yield a plan's edges. A node that has none gets one to END."""
    for name in (START, *plan.nodes):
        edges = [DrawnEdge(name, target) for target in plan.edges.get(name, ())]
        edges += [DrawnEdge(name, join.target) for join in plan.joins if name in join.sources]
        edges += _router_edges(plan, name)
        edges += _destination_edges(plan, name)
        if not edges:
            edges.append(DrawnEdge(name, END))
        yield from edges


def _router_edges(plan: Plan, source: str) -> Iterator[DrawnEdge]:
    for branch in plan.branches.get(source, ()):
        choices = branch.targets
        if not choices:  # this router may go anywhere
            choices = {name: name for name in (*plan.nodes, END)}
        for choice, target in choices.items():
            label = None if choice == target else str(choice)
            yield DrawnEdge(source, target, label, conditional=True)


def _destination_edges(plan: Plan, source: str) -> Iterator[DrawnEdge]:
    node = plan.nodes.get(source)
    if node is None or not node.destinations:
        return
    for target, label in node.destinations.items():
        if target in plan.nodes or target == END:  # an annotation may name the parent's nodes
            yield DrawnEdge(source, target, label or None, conditional=True)


def _id(name: str) -> str:
    """Return an id that Mermaid accepts: the name itself if it can be, or else its hex."""
    if _PLAIN_ID.fullmatch(name) and not _KEYWORDS.fullmatch(name):
        return name
    return f"n_{name.encode().hex()}"


def _text(text: str) -> str:
    """Return a label with entity codes for all that could be read as Mermaid, Markdown or HTML."""
    return _MARKUP.sub(_entity_codes, text)


def _entity_codes(match: re.Match[str]) -> str:
    return "".join(f"#{ord(character)};" for character in match[0])
