"""Keeping every digit of a number that is meant for a `Decimal`.

pydantic reads a JSON number as a float before it makes a Decimal of it, but reads text exactly.
So a number that a float would round, or rob of its trailing zeros, is put in quotes first.
"""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from .literals import Number, dump, load
from .shapes import Place, Shape

_AT_RISK = re.compile(r"\d[\d.]{15}|\d[eE][-+]?\d{3}|\.\d*0(?!\d)")
_READS_INPUT = "x-reads-input"


class MarkDecimals(GenerateJsonSchema):
    """Makes a schema in which a `Decimal` can be told from a `float | str`.

    It also marks each place where a user's validator is handed the input as it was sent.
    """

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        """Return the JSON Schema of one type, with a mark if that is `Decimal`."""
        if schema["type"] == "decimal":  # even if its author shows the model another schema
            return {"type": ["number", "string"], "format": "decimal"}
        return super().generate_inner(schema)

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        """Mark a place that has a "before" validator."""
        return super().function_before_schema(schema) | {_READS_INPUT: True}

    def function_wrap_schema(self, schema: Any) -> dict[str, Any]:
        """Mark a place that has a "wrap" validator."""
        return super().function_wrap_schema(schema) | {_READS_INPUT: True}


def may_lose_digits(text: str) -> bool:
    """Whether a float might not hold some number in `text`. It is quick enough for each call."""
    return _AT_RISK.search(text) is not None


def keep_digits(text: str, schema: dict[str, Any]) -> str:
    """Return `text` with quotes around each Decimal that would lose a digit as a float.

    `schema` is one that `MarkDecimals` made.
    """
    try:
        given = load(text)
        quoted = _quote(given, [Place(schema, [schema])], watched=False)
        return text if quoted == given else dump(quoted)
    except (ValueError, ArithmeticError, RecursionError):  # validation says what is wrong
        return text


def _quote(value: Any, places: list[Place], watched: bool) -> Any:
    """Quote the Decimals in a value. Inside a union, it may stand at any of several `places`.

    A value is `watched` if a validator reads it as it was sent. That may treat text in a way of
    its own, which is a risk worth taking for an amount's value, but not for its trailing zeros.
    """
    shapes = [shape for place in places for shape in place.candidates(value)]
    watched = watched or any(shape.says(_READS_INPUT, True) for shape in shapes)
    if isinstance(value, dict):
        return {
            key: _quote(item, [shape.field(key) for shape in shapes], watched)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _quote(item, [shape.item(index) for shape in shapes], watched)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, Number) or not any(map(_is_decimal, shapes)):
        return value

    if _is_rounded(value):
        return value.literal
    if _has_trailing_zero(value) and not watched and all(map(_reads_text_as_decimal, places)):
        return value.literal
    return value


def _has_trailing_zero(number: Number) -> bool:
    return re.fullmatch(r"-?\d+\.\d*0", number.literal) is not None


def _is_rounded(number: Number) -> bool:
    is_integer = number.literal.lstrip("-").isdigit()  # pydantic reads those exactly
    if is_integer:
        return False
    as_float = Decimal(repr(float(number.literal)))
    if not as_float.is_finite():  # too large to be an amount, and refused as it stands
        return False
    return as_float != Decimal(number.literal)


def _is_decimal(shape: Shape) -> bool:
    return shape.says("format", "decimal")


def _reads_text_as_decimal(place: Place) -> bool:
    """Whether a number in quotes would be a Decimal here. In `str | Decimal` it would be text."""
    takers = [shape for shape in place.shapes if _takes_any_text(shape)]
    return bool(takers) and _is_decimal(takers[0])


def _takes_any_text(shape: Shape) -> bool:
    return "string" in shape.kinds and not shape.lists_its_values()
