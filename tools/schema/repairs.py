"""Taking the near misses in a model's arguments that have exactly one meaning.

There are two: null for a field that may be left out and cannot be null, and JSON text for an
object or a list that cannot be text, such as the arguments as a whole. A repair turns refused
text into other text, which is then validated like any call. A valid call never comes here.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

from pydantic_core import ErrorDetails

from .literals import dump, load
from .shapes import Place, kind_of

MAX_ROUNDS = 4
"""How often one call is repaired. What one round opens may hold near misses for the next."""

Path = tuple[str | int, ...]


def repair(
    text: str, schema: dict[str, Any], faults: Iterable[ErrorDetails] | None = None
) -> str | None:
    """Return `text` with its near misses put right, or None if there is nothing to try.

    With pydantic's `faults`, only values that it refused are changed: a validator may take, and
    give its own meaning to, a null or a text that the schema does not mention.
    """
    try:
        given = _load(text)
        refused = None if faults is None else {_locate(given, fault) for fault in faults}
        repaired = _Repair(refused).visit(given, Place(schema, [schema]), ())
        return None if repaired == given else dump(repaired)
    except (ValueError, RecursionError):
        return None


class _Repair:
    """One pass over the arguments. It may change the `refused` paths, or any if that is None."""

    def __init__(self, refused: Container[Path | None] | None) -> None:
        self._refused = refused

    def visit(self, value: Any, place: Place, path: Path) -> Any:
        if isinstance(value, str) and self._may_change(path):
            value = _opened(value, place)

        if isinstance(value, dict):
            return self._visit_object(value, place, path)
        if isinstance(value, list):
            shape = place.shape_of(value)
            return [self.visit(item, shape.item(n), (*path, n)) for n, item in enumerate(value)]
        return value

    def _visit_object(self, value: dict[str, Any], place: Place, path: Path) -> dict[str, Any]:
        shape = place.shape_of(value)
        repaired = {}
        for key, item in value.items():
            field = shape.field(key)
            stray_null = item is None and not field.allows("null")
            if stray_null and shape.is_optional(key) and self._may_change((*path, key)):
                continue
            repaired[key] = self.visit(item, field, (*path, key))
        return repaired

    def _may_change(self, path: Path) -> bool:
        return self._refused is None or path in self._refused


def _opened(text: str, place: Place) -> Any:
    """Return the object or list that `text` spells, if only that may stand here; or else `text`."""
    if place.allows("string"):
        return text
    try:
        value = _load(text)
    except ValueError:
        return text
    if isinstance(value, dict | list) and place.allows(kind_of(value)):
        return value
    return text


def _locate(given: Any, fault: ErrorDetails) -> Path | None:
    """Return the path of the null or the text that pydantic refused, if it refused one.

    Its location also names the branches of unions, and a branch may be named like a key. So each
    step may be taken or skipped, and the longest path that ends at the refused value is the one.
    """
    refused = fault["input"]
    if not isinstance(refused, str | None):
        return None

    reached: dict[Path, Any] = {(): given}
    for step in fault["loc"]:
        for path, value in list(reached.items()):
            if _has(value, step):
                reached[(*path, step)] = value[step]
    paths = [path for path, value in reached.items() if value == refused]
    return max(paths, key=len, default=None)


def _has(value: Any, step: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(step, int) and step < len(value)
    return isinstance(value, dict) and step in value


def _load(text: str) -> Any:
    return load(text, _without_repeated_keys)


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("A key with two values has two meanings.")
    return value
