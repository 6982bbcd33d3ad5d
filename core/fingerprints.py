"""Telling whether a call has the arguments that it had, without storing them."""

from __future__ import annotations

import dataclasses
import datetime as dt
from collections.abc import Collection, Mapping, Sequence, Set, ValuesView
from enum import Enum
from hashlib import blake2b
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from .data_masks import masked, masks
from .families import is_message
from .output import Output, peek
from .values import MAX_DEPTH

_LEAVES = (
    *(str, bytes, bytearray, Number, range, type(None), Enum),
    *(UUID, PurePath, dt.date, dt.time, dt.timedelta),
)
_NOT_DATA = "?"


def fingerprint(value: Any, salt: str, opaque: Collection[int] = ()) -> str:
    """Return a digest of `value` as far as it is data, the same in every process.

    A client, a function and an object whose `id` is in `opaque` are all alike to it.
    """
    digests = dict.fromkeys(opaque, _NOT_DATA)
    return _hash(salt + _digest(value, digests, [], MAX_DEPTH))


def _digest(value: Any, digests: dict[int, str], kept: list[Any], depth: int) -> str:
    if isinstance(value, _LEAVES):
        # A card number has so few unknown digits that its digest would give it away.
        return ascii(masked(value) if masks.get() else value)
    if id(value) in digests or not depth:
        return digests.get(id(value), _NOT_DATA)
    kept.append(value)  # while it lives, its id cannot go to another object
    digests[id(value)] = _NOT_DATA  # what it is to itself, if it contains itself
    parts = _parts(value)
    if parts is not None:
        texts = [_digest(part, digests, kept, depth - 1) for part in parts]
        if not isinstance(value, Sequence):  # the order of its parts means nothing
            texts.sort()
        digests[id(value)] = _hash(repr(texts))
    return digests[id(value)]


def _parts(value: Any) -> list[Any] | None:
    """Return the values that `value` is made of, or None if it is not data."""
    if isinstance(value, Sequence | Set | ValuesView):
        return list(value)
    if isinstance(value, SimpleNamespace):
        return list(vars(value).items())
    if hasattr(type(value), "__array__") and hasattr(type(value), "tolist"):
        return [value.tolist()]
    if isinstance(value, Output):
        return list(peek(value).items())  # the node itself has not read it
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, BaseModel):
        # The constructor of LangChain's messages makes up an id each time.
        return [field for field in value if field[0] != "id" or not is_message(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(each.name, getattr(value, each.name, None)) for each in dataclasses.fields(value)]
    return None


def _hash(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=12).hexdigest()
