"""Refusing NaN and infinity in what a model sent.

NaN fails every comparison, so it slips past a rule such as `amount > 500`. pydantic's setting for
this does not reach into nested models or `Any`, so the validated values are checked.
"""

from __future__ import annotations

import cmath
import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import pydantic
from pydantic import BaseModel, ValidationError
from pydantic_core import InitErrorDetails

from .repairs import Path

_ALWAYS_FINITE = frozenset({str, int, bool, type(None)})


def check_finite(instance: BaseModel) -> None:
    """Raise pydantic's own error for each number in `instance` that is not finite."""
    if _ALWAYS_FINITE.issuperset(map(type, vars(instance).values())) and not instance.model_extra:
        return
    faults = [
        InitErrorDetails(type="finite_number", loc=path, input=number)
        for path, number in _not_finite(instance, ())
    ]
    if faults:
        raise ValidationError.from_exception_data(type(instance).__name__, faults)


def _not_finite(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, float | complex):
        if not cmath.isfinite(value):
            yield path, value
    elif isinstance(value, Decimal):
        if not value.is_finite():
            yield path, value
    elif isinstance(value, pydantic.RootModel):  # importing it would build a model
        yield from _not_finite(value.root, path)
    else:
        for step, part in _parts(value):
            if type(part) not in _ALWAYS_FINITE:
                yield from _not_finite(part, (*path, step))


def _parts(value: Any) -> Iterator[tuple[str | int, Any]]:
    """Yield the parts of a value, less defaults: an author may mean "no limit" by infinity."""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            part = vars(value).get(name)
            if name in value.model_fields_set and not _is_default(part, field.default):
                yield field.alias or name, part
        yield from (value.model_extra or {}).items()
    elif dataclasses.is_dataclass(type(value)):
        for declared in dataclasses.fields(value):
            part = getattr(value, declared.name, None)
            default = getattr(declared.default, "default", declared.default)  # in a Field()
            if declared.init and not _is_default(part, default):
                yield declared.name, part
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield str(key), key
            yield str(key), part
    elif isinstance(value, list | tuple | set | frozenset | deque):
        yield from enumerate(value)


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, float) and value == default)
