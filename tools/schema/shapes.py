"""What a JSON Schema allows at one place in a value: enough to recognise a near miss.

This is no validator. What it cannot work out counts as allowed, and what is allowed is never
repaired, so a gap here can only leave a call refused.
"""

from __future__ import annotations

from itertools import product
from typing import Any

from ...core import cached_property

MAX_STEPS = 500
"""How many subschemas are read for one place, since references may form a loop."""

_KINDS = frozenset({"null", "boolean", "number", "string", "array", "object"})

Rules = tuple[dict[str, Any], ...]
"""Subschemas that all apply to a value."""


class _TooComplexError(Exception):
    """A place has more alternatives than are worth reading."""


def kind_of(value: Any) -> str:
    """Return JSON's name for the type of a value."""
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case str():
            return "string"
        case list():
            return "array"
        case dict():
            return "object"
    return "number"


class Place:
    """A place in a value, to which all of `schemas` apply. References point into `root`."""

    def __init__(self, root: dict[str, Any], schemas: list[Any]) -> None:
        self._root = root
        self._steps = 0
        try:
            self.shapes = [Shape(root, rules) for rules in self._all_of(schemas)]
        except (_TooComplexError, RecursionError):
            self.shapes = [Shape(root, ())]

    def allows(self, kind: str) -> bool:
        """Whether some value of this JSON type may stand here."""
        return any(kind in shape.kinds for shape in self.shapes)

    def candidates(self, value: Any) -> list[Shape]:
        """Return the alternatives that a value can be meant as."""
        shapes = [shape for shape in self.shapes if kind_of(value) in shape.kinds]
        if len(shapes) > 1 and isinstance(value, dict):
            return [shape for shape in shapes if shape.may_describe(value)]
        return shapes

    def shape_of(self, value: Any) -> Shape:
        """Return a value's one candidate, or else an alternative without rules."""
        shapes = self.candidates(value)
        return shapes[0] if len(shapes) == 1 else Shape(self._root, ())

    def _all_of(self, schemas: list[Any]) -> list[Rules]:
        return _combine([self._alternatives(schema) for schema in schemas])

    def _alternatives(self, schema: Any) -> list[Rules]:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise _TooComplexError
        if not isinstance(schema, dict):
            return [] if schema is False else [()]

        choices: list[list[Rules]] = [[(schema,)], self._all_of(schema.get("allOf", []))]
        if "$ref" in schema:
            choices.append(self._alternatives(self._resolve(schema["$ref"])))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                branches = map(self._alternatives, schema[keyword])
                choices.append([rules for branch in branches for rules in branch])
        return _combine(choices)

    def _resolve(self, reference: str) -> Any:
        """Return what a pointer into the root names, or None. Nothing is ever fetched."""
        start, *steps = reference.split("/")
        target: Any = self._root if start == "#" else None
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            target = target.get(key) if isinstance(target, dict) else None
        return target


def _combine(choices: list[list[Rules]]) -> list[Rules]:
    """Return every way to take one alternative from each choice."""
    combined: list[Rules] = [()]
    for choice in choices:
        if len(combined) * len(choice) > MAX_STEPS:
            raise _TooComplexError
        combined = [left + right for left, right in product(combined, choice)]
    return combined


class Shape:
    """One alternative at a place."""

    def __init__(self, root: dict[str, Any], rules: Rules) -> None:
        self._root = root
        self._rules = rules
        self._places: dict[tuple[int, ...], Place] = {}

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The JSON types that every rule allows."""
        kinds = _KINDS.intersection(*map(_kinds, self._rules))
        if self.says("nullable", True):  # OpenAPI's way to allow null
            return kinds | {"null"}
        return kinds

    def says(self, keyword: str, value: Any) -> bool:
        """Whether some rule gives a keyword this value."""
        return any(rule.get(keyword) == value for rule in self._rules)

    def lists_its_values(self) -> bool:
        """Whether only certain values may stand here, as for an enum."""
        return any(_listed_values(rule) is not None for rule in self._rules)

    def is_optional(self, key: str) -> bool:
        """Whether this is a named field that may be left out."""
        if any(key in _required(rule) for rule in self._rules):
            return False
        return any(key in rule.get("properties", {}) for rule in self._rules)

    def may_describe(self, value: dict[str, Any]) -> bool:
        """False if the object's keys or tags rule this alternative out."""
        return all(_may_describe(rule, value) for rule in self._rules)

    def field(self, key: str) -> Place:
        """Return the place of an object's value under this key."""
        return self._place([_field_schema(rule, key) for rule in self._rules])

    def item(self, index: int) -> Place:
        """Return the place of an array's item at this index."""
        return self._place([_item_schema(rule, index) for rule in self._rules])

    def _place(self, schemas: list[Any]) -> Place:
        """Read subschemas once, however many items share them."""
        key = tuple(map(id, schemas))
        if key not in self._places:
            self._places[key] = Place(self._root, schemas)
        return self._places[key]


def _kinds(rule: dict[str, Any]) -> set[str]:
    named = rule.get("type", _KINDS)
    names = [named] if isinstance(named, str) else named
    kinds = {"number" if name == "integer" else str(name) for name in names}
    listed = _listed_values(rule)
    return kinds if listed is None else kinds.intersection(map(kind_of, listed))


def _listed_values(rule: dict[str, Any]) -> list[Any] | None:
    return [rule["const"]] if "const" in rule else rule.get("enum")


def _required(rule: dict[str, Any]) -> list[str]:
    required = rule.get("required")
    return required if isinstance(required, list) else []


def _may_describe(rule: dict[str, Any], value: dict[str, Any]) -> bool:
    if any(key not in value for key in _required(rule)):
        return False
    for key, item in value.items():
        schema = _field_schema(rule, key)
        if schema is False:
            return False
        if isinstance(schema, dict) and isinstance(item, str):
            tags = _listed_values(schema)
            if tags is not None and item not in tags:
                return False
    return True


def _field_schema(rule: dict[str, Any], key: str) -> Any:
    if key in rule.get("properties", {}):
        return rule["properties"][key]
    if "patternProperties" in rule:
        return True
    return rule.get("additionalProperties", True)


def _item_schema(rule: dict[str, Any], index: int) -> Any:
    leading = rule.get("prefixItems", [])
    others = rule.get("items", True)
    if isinstance(others, list):  # a tuple, in drafts before 2020
        leading = others
        others = rule.get("additionalItems", True)
    return leading[index] if index < len(leading) else others
