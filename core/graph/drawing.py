"""A graph as nodes and edges, and as Mermaid text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..control import END, START
from ..plan.plan import Plan

_PLAIN_ID = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = re.compile(
    "end|graph|flowchart|subgraph|style|class|classdef|click|call|href|linkstyle|direction|default"
    "|interpolate|acctitle|accdescr|_self|_blank|_parent|_top|o|x|v|n_[0-9a-f]+",
    re.IGNORECASE,
)


class DrawnNode(NamedTuple):
    """Inside a child, `id` is the path of names joined by ":", and `parent` the child's id."""

    id: str
    name: str
    parent: str | None = None


class DrawnEdge(NamedTuple):
    """`conditional` for a router's choices and declared destinations. `data` is the label."""

    source: str
    target: str
    data: str | None = None
    conditional: bool = False


@dataclass(frozen=True)
class Drawing:
    nodes: dict[str, DrawnNode] = field(default_factory=dict)
    edges: list[DrawnEdge] = field(default_factory=list)

    def draw_mermaid(self) -> str:
        lines = ["flowchart TD", *self._boxes(None, "    ")]
        for source, target, label, conditional in self.edges:
            arrow = ("-.->" if conditional else "-->") + (f'|"{_text(label)}"|' if label else "")
            lines.append(f"    {_id(source)} {arrow} {_id(target)}")
        return "\n".join(lines) + "\n"

    def _boxes(self, parent: str | None, indent: str) -> Iterator[str]:
        for node in [node for node in self.nodes.values() if node.parent == parent]:
            label = f'"{_text(node.name)}"'
            if inside := list(self._boxes(node.id, indent + "    ")):
                yield from (f"{indent}subgraph {_id(node.id)} [{label}]", *inside, f"{indent}end")
            elif node.name in (START, END):
                yield f'{indent}{_id(node.id)}(["{node.name.strip("_")}"])'
            else:
                yield f"{indent}{_id(node.id)}[{label}]"


def draw(plan: Plan, levels: int) -> Drawing:
    drawing = Drawing()
    _add(drawing, (plan,), None, levels)
    return drawing


def _add(drawing: Drawing, plans: tuple[Plan, ...], parent: str | None, levels: int) -> None:
    plan, prefix = plans[-1], f"{parent}:" if parent else ""
    for name in (START, *plan.nodes, END):
        drawing.nodes[prefix + name] = DrawnNode(prefix + name, name, parent)
    for source, target, label, conditional in dict.fromkeys(_edges(plan)):
        drawing.edges.append(DrawnEdge(prefix + source, prefix + target, label, conditional))
    for name in plan.nodes if levels > 0 else ():
        children = [child for child in plan.children(name) if child not in plans]
        for number, child in enumerate(children, 1):
            box = prefix + name
            if len(children) > 1:
                box = f"{box}:{number}"
                drawing.nodes[box] = DrawnNode(box, child.name, prefix + name)
            _add(drawing, (*plans, child), box, levels - 1)


def _edges(plan: Plan) -> Iterator[DrawnEdge]:
    for name in (START, *plan.nodes):
        found = [DrawnEdge(name, target) for target in plan.edges.get(name, ())]
        found += [DrawnEdge(name, join.target) for join in plan.joins if name in join.sources]
        for branch in plan.branches.get(name, ()):
            choices = branch.targets or {each: each for each in (*plan.nodes, END)}
            for choice, target in choices.items():
                found.append(
                    DrawnEdge(name, target, None if choice == target else str(choice), True)
                )
        declared = (plan.nodes[name].destinations or {}) if name in plan.nodes else {}
        gotos = [
            DrawnEdge(name, target, label or None, True)
            for target, label in declared.items()
            if target in plan.nodes or target == END  # an annotation may name the parent's nodes
        ]
        yield from found + gotos or [DrawnEdge(name, END)]


def _id(name: str) -> str:
    plain = _PLAIN_ID.fullmatch(name) and not _KEYWORDS.fullmatch(name)
    return name if plain else f"n_{name.encode().hex()}"


def _text(text: str) -> str:
    """Entity codes keep a label from being read as Mermaid, Markdown or HTML."""
    return re.sub(
        r"[^\w ,.-]|(?<!\w)_|_(?!\w)|__", lambda m: "".join(f"#{ord(c)};" for c in m[0]), text
    )
