"""Copying and comparing state values."""

from __future__ import annotations

import copy
import dataclasses
import datetime as dt
from decimal import Decimal
from enum import Enum
from operator import is_
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from .messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage

MAX_DEPTH = 100
"""How deep a stored value may nest."""

FROZEN: set[type] = {
    *(str, int, float, bool, bytes, type(None), Decimal, UUID),
    *(dt.datetime, dt.date, dt.time, dt.timedelta),
    *(AIMessage, HumanMessage, SystemMessage, ToolMessage, RemoveMessage),
}
"""Types whose values never change, and are shared."""

UNSTORED = -1
"""The `ref` of a cell whose value is not in the journal's pool, such as a key's empty value."""


class Cell:
    """A value that the runtime owns and never changes, and its number in the journal's pool."""

    __slots__ = ("is_large", "ref", "value")

    def __init__(self, value: Any, ref: int | None = None) -> None:
        self.value = value
        self.ref = ref
        self.is_large: bool | None = None
        """Whether it is too large to copy unasked, once `lazy_copy` has looked."""


def isolate(value: Any) -> Any:
    """Return a copy that shares nothing changeable with `value`, as far as it can be copied."""
    if type(value) in FROZEN:
        return value
    if type(value) is list and FROZEN.issuperset(map(type, value)):
        return value[:]
    try:
        return _Copier().copy(value, MAX_DEPTH)
    except RecursionError:  # deep, cyclic, or too large with its shared parts written out
        return _deepcopy(value)


class _Copier:
    """Copies a shared part each time it appears, as a store would, until `room` runs out."""

    __slots__ = ("room", "seen")

    def __init__(self) -> None:
        self.room = 2**23
        self.seen: set[int] = set()

    def copy(self, value: Any, depth: int) -> Any:
        """Return a copy of `value`, or raise RecursionError past `depth` or when out of room."""
        kind = type(value)
        if kind in FROZEN:
            return value
        plain = kind is list or kind is dict or kind is tuple or kind is set
        if id(value) in self.seen:
            self.room -= 64 + (len(value) if plain else 0)
        if not depth or self.room < 0:
            raise RecursionError
        self.seen.add(id(value))
        if not plain:
            return _deepcopy(value)
        if kind is dict:
            copied = value.copy()
            if not FROZEN.issuperset(map(type, copied.values())):
                for key, item in copied.items():
                    copied[key] = self.copy(item, depth - 1)
            return copied
        if FROZEN.issuperset(map(type, value)):
            return kind(value)
        return kind([self.copy(item, depth - 1) for item in value])


def _deepcopy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except (TypeError, RecursionError):
        return value  # a lock, a socket or a client: it has no copy, and no store takes it


# One flat chain of type tests: a helper or a table would add a call for each value compared.
def same(a: Any, b: Any, depth: int = MAX_DEPTH) -> bool:  # noqa: C901, PLR0912
    """Return whether two values would be stored alike. Unlike `==`, it tells 1 from 1.0 or True."""
    if a is b:
        return True
    kind = type(a)
    if kind is not type(b):
        return False
    if not depth:
        return False
    if kind is str or kind is int or kind is bytes:
        return bool(a == b)
    if kind is float or kind is Decimal:
        return repr(a) == repr(b)
    if isinstance(a, Enum):  # a member is the same only as itself
        return False
    if isinstance(a, BaseModel):
        return (
            a.model_fields_set == b.model_fields_set
            and same(vars(a), vars(b), depth)
            and same(a.model_extra, b.model_extra, depth)
            and same(a.__pydantic_private__, b.__pydantic_private__, depth)
        )
    depth -= 1
    if isinstance(a, list | tuple):
        if len(a) != len(b):
            return False
        if all(map(is_, a, b)):
            return True
        return all(same(x, y, depth) for x, y in zip(a, b, strict=True))
    if kind is dict:  # the list that stands for it is no further level
        return same([*a, *a.values()], [*b, *b.values()], depth + 1)
    if kind is set or kind is frozenset:
        twins = {item: item for item in b}
        return a == b and same(list(a), [twins[item] for item in a], depth + 1)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        attributes = {*getattr(a, "__dict__", ()), *getattr(b, "__dict__", ())}
        names += attributes.difference(names)
        return all(same(getattr(a, name, ...), getattr(b, name, ...), depth) for name in names)
    return (a == b) is True and repr(a) == repr(b)


def shared_prefix(a: Any, b: Any) -> int:
    """Return how many leading items two sequences have in common."""
    size = min(len(a), len(b))
    if all(map(is_, a, b)):
        return size
    for index in range(size):
        if not same(a[index], b[index]):
            return index
    return size
