"""Keeping every digit of a number that is meant for a `Decimal`.

pydantic reads a JSON number as a float before it makes a Decimal of it, but reads text exactly.
So a number that a float would round is put in quotes first.
"""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from .literals import Number, dump, load
from .shapes import Place, Shape

_LONG_NUMBER = re.compile(r"\d[\d.]{15}|\d[eE][-+]?\d{3}")


class MarkDecimals(GenerateJsonSchema):
    """Makes a schema in which a `Decimal` can be told from a `float | str`."""

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["number", "string"], "format": "decimal"}


def may_lose_digits(text: str) -> bool:
    """False if a float holds every number in `text`. It is quick enough to ask of each call."""
    return _LONG_NUMBER.search(text) is not None


def keep_digits(text: str, schema: dict[str, Any]) -> str:
    """Return `text` with quotes around each Decimal that a float would round.

    `schema` is one that `MarkDecimals` made.
    """
    try:
        given = load(text)
        quoted = _quote(given, [Place(schema, [schema])])
        return text if quoted == given else dump(quoted)
    except (ValueError, ArithmeticError, RecursionError):  # validation says what is wrong
        return text


def _quote(value: Any, places: list[Place]) -> Any:
    """Quote the Decimals in a value. Inside a union, it may stand at any of several `places`."""
    shapes = [shape for place in places for shape in place.candidates(value)]
    if isinstance(value, dict):
        return {
            key: _quote(item, [shape.field(key) for shape in shapes]) for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _quote(item, [shape.item(index) for shape in shapes])
            for index, item in enumerate(value)
        ]
    if isinstance(value, Number) and _is_rounded(value) and _only_decimals(places):
        return value.literal
    return value


def _is_rounded(number: Number) -> bool:
    is_integer = number.literal.lstrip("-").isdigit()  # pydantic reads those exactly
    if is_integer:
        return False
    as_float = Decimal(repr(float(number.literal)))
    if not as_float.is_finite():  # too large to be an amount, and refused as it stands
        return False
    return as_float != Decimal(number.literal)


def _only_decimals(places: list[Place]) -> bool:
    """Whether a Decimal, and nothing else, would take a fraction here, in quotes or not."""
    takers = [shape for place in places for shape in place.shapes if _takes_fraction(shape)]
    return bool(takers) and all(shape.says("format", "decimal") for shape in takers)


def _takes_fraction(shape: Shape) -> bool:
    if shape.says("type", "integer"):
        return False
    return not shape.kinds.isdisjoint({"number", "string"})
