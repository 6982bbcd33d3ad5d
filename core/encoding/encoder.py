"""A live value to the JSON that is stored."""

from __future__ import annotations

import math
from contextlib import suppress
from enum import Enum
from typing import Any, Protocol

from ..errors import UnstorableValueError
from ..output import Output
from ..values import MAX_DEPTH
from . import classes, objects
from .codec import MESSAGE_TYPES, REGISTERED, Codec, is_plain
from .standard import STANDARD

MAX_BYTES = 64 * 2**20
"""How large one value may be, counting its text and bytes, and 8 bytes for each item."""
LONG_TEXT = 48
"""Text this long is stored once in a thread, however often it is used."""
_ROOM_WHILE_SMALL = MAX_BYTES - 2**16


class Numbering(Protocol):
    """What an encoder needs of a pool: a number for each long text and each message."""

    def text(self, text: str) -> int:
        """Return the number of a text, adding it if it is new."""

    def known(self, message: Any) -> int | None:
        """Return the number of this very message object, if it has one."""

    def remember(self, message: Any, raw: Any) -> int:
        """Add a message in its stored form, and return its number."""


class Encoder:
    """Encodes one value, within the limits of size and depth.

    Its errors say only what is wrong, in a clause. The pool puts the value's name in front.
    """

    __slots__ = ("_done", "_pool", "_room", "codec")

    def __init__(self, codec: Codec, pool: Numbering) -> None:
        self.codec = codec
        self._pool = pool
        self._room = MAX_BYTES
        # By a part's id and depth: the part, which keeps its id in use, its raw form and its size.
        self._done: dict[tuple[int, int], tuple[Any, Any, int]] = {}

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise _too_large()

    def encode(self, value: Any, depth: int = MAX_DEPTH) -> Any:
        """Return the stored form of a value that may nest `depth` levels.

        Raises:
            UnstorableValueError: It is too large or too deep, or has an unknown type in it.
        """
        kind = type(value)
        if kind is str:
            size = len(value)
            self._room -= size
            if self._room < 0:
                raise _too_large()
            return value if size < LONG_TEXT else {"$": self._pool.text(value)}
        if value is None or kind is bool:
            return value
        if (kind is int and value.bit_length() < 64) or (kind is float and math.isfinite(value)):
            return value
        if not depth:
            raise UnstorableValueError(
                f"it nests deeper than {MAX_DEPTH} levels, or contains itself. Flatten it"
            )
        if kind in MESSAGE_TYPES:
            ref = self._pool.known(value)
            if ref is None:
                ref = self._pool.remember(value, self._registered(value, depth))
            return {"$": ref}
        if self._room > _ROOM_WHILE_SMALL:
            return self._compound(value, depth)
        return self._compound_once(value, depth)

    def _compound_once(self, value: Any, depth: int) -> Any:
        """Count a repeated part each time, but encode it once: it may double at each level."""
        key = (id(value), depth)
        if key in self._done:
            _, raw, size = self._done[key]
            self._spend(size)
            return raw
        room_before = self._room
        raw = self._compound(value, depth)
        self._done[key] = (value, raw, room_before - self._room)
        return raw

    def _compound(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is list:
            self._spend(8 * len(value))
            return [self.encode(item, depth - 1) for item in value]
        if kind is dict and is_plain(value):
            return self._plain_dict(value, depth)
        if kind in REGISTERED:
            return self._registered(value, depth)
        if kind in STANDARD:
            standard = STANDARD[kind]
            return {"$": standard.tag, "v": self.encode(standard.simplify(value), depth)}
        if kind is Output:  # as a value, it is the child's state
            return self._compound(dict(value), depth)
        if hasattr(kind, "__thawed__"):  # a read-only view
            return self.encode(value.__thawed__(), depth)
        return self._users_object(value, depth)

    # Most items are short texts, which the next two take without a call.

    def _plain_dict(self, value: dict[str, Any], depth: int) -> dict[str, Any]:
        self._spend(8 * len(value) + sum(map(len, value)))  # first, as it may contain itself
        raw = value.copy()
        size = 0
        for key, item in value.items():
            if type(item) is str and len(item) < LONG_TEXT:
                size += len(item)
            else:
                raw[key] = self.encode(item, depth - 1)
        self._spend(size)
        return raw

    def _registered(self, value: Any, depth: int) -> dict[str, Any]:
        registered = REGISTERED[type(value)]
        raw = {"$": registered.tag}
        size = 0
        for name, stored_name, default in registered.fields:
            item = getattr(value, name)
            if item is default:
                continue
            if type(item) is str and len(item) < LONG_TEXT:
                raw[stored_name] = item
                size += len(item)
            else:
                raw[stored_name] = self.encode(item, depth - 1)
        self._spend(size)
        return raw

    def _users_object(self, value: Any, depth: int) -> dict[str, Any]:
        """Store an "object" by its fields, or a "leaf" as one simpler value."""
        kind: type = type(value)
        if kind in self.codec.types:
            label = classes.label(kind)
            if isinstance(value, Enum):
                return {"$": "leaf", "class": label, "v": self.encode(value.value, depth - 1)}
            parts = objects.take_apart(value)
            if parts is not None:
                fields, rest = parts
                # The rest is encoded first, which decides the numbers of long texts in the pool.
                raw_rest = {"rest": self.encode(rest, depth)} if rest else {}
                return {
                    "$": "object",
                    "class": label,
                    "v": self._compound(fields, depth),
                } | raw_rest
        for cls in self.codec.types.intersection(kind.__mro__):
            with suppress(Exception):  # a path or a URL, say: stored only if it comes back equal
                adapter = classes.adapter(cls)
                simple = adapter.dump_python(value, mode="json", warnings=False)
                back = adapter.validate_python(simple)
                if type(back) is kind and back == value:
                    return {"$": "leaf", "class": classes.label(cls), "v": self.encode(simple)}
        raise UnstorableValueError(
            f"the journal does not know the type {kind.__name__}. If it is a pydantic model, "
            "dataclass or enum, name it in the state's schema or in "
            f"compile(types=[{kind.__name__}]). Otherwise convert it to plain data, or pass it in "
            "the run's context"
        )


def _too_large() -> UnstorableValueError:
    return UnstorableValueError(
        f"it is larger than {MAX_BYTES >> 20} MiB. Keep it elsewhere, and store a link"
    )
