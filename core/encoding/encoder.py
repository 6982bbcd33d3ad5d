"""A live value to the JSON that is stored."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import Any, Protocol

from ..errors import UnstorableValueError
from ..output import Output
from ..values import MAX_DEPTH
from . import classes, objects
from .codec import MESSAGE_TYPES, REGISTERED, Codec, Registered
from .standard import STANDARD

MAX_BYTES = 64 * 2**20
"""How large one value may be, counting its text and bytes, and 8 bytes for each item."""
LONG_TEXT = 48
"""Text this long is stored once in a thread, however often it is used."""
_ROOM_WHILE_SMALL = MAX_BYTES - 2**16
_BARE = frozenset({bool, type(None)})
"""The types whose values all stand for themselves."""
_MESSAGES = frozenset(MESSAGE_TYPES)
_TEXT = frozenset({str})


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

    def encode(self, value: Any, depth: int = MAX_DEPTH) -> Any:
        """Return the stored form of a value that may nest `depth` levels.

        Raises:
            UnstorableValueError: It is too large or too deep, or has an unknown type in it.
        """
        kind = type(value)
        if kind is str:
            self._room -= len(value)
            if self._room < 0:
                raise _too_large()
            return value if len(value) < LONG_TEXT else {"$": self._pool.text(value)}
        if kind in _MESSAGES and depth:
            ref = self._pool.known(value)
            if ref is None:
                ref = self._pool.remember(value, self._in_order(value, REGISTERED[kind], depth))
            return {"$": ref}
        if (kind is int and value.bit_length() < 64) or (kind is float and math.isfinite(value)):
            return value
        if kind in _BARE:
            return value
        if not depth:
            raise UnstorableValueError(
                f"it nests deeper than {MAX_DEPTH} levels, or contains itself. Flatten it"
            )
        if self._room > _ROOM_WHILE_SMALL:
            return self._compound(value, depth)
        return self._compound_once(value, depth)

    def _compound_once(self, value: Any, depth: int) -> Any:
        """Count a repeated part each time, but encode it once: it may double at each level."""
        key = (id(value), depth)
        if key in self._done:
            _, raw, size = self._done[key]
            self._room -= size
            if self._room < 0:
                raise _too_large()
            return raw
        room_before = self._room
        raw = self._compound(value, depth)
        self._done[key] = (value, raw, room_before - self._room)
        return raw

    def _compound(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is dict and "$" not in value and _TEXT.issuperset(map(type, value)):
            return self._items(value.copy(), value.items(), sum(map(len, value)), depth)
        if kind is list:
            return self._items(value.copy(), enumerate(value), 0, depth)
        if kind in REGISTERED:
            registered = REGISTERED[kind]
            if registered.in_order:
                return self._in_order(value, registered, depth)
            return self._by_name(value, registered, depth)
        if kind in STANDARD:
            standard = STANDARD[kind]
            return {"$": standard.tag, "v": self.encode(standard.simplify(value), depth)}
        if kind is Output:  # as a value, it is the child's state
            return self._compound(dict(value), depth)
        if hasattr(kind, "__thawed__"):  # a read-only view
            return self.encode(value.__thawed__(), depth)
        return self._users_object(value, depth)

    def _items(self, raw: Any, items: Iterable[tuple[Any, Any]], size: int, depth: int) -> Any:
        """Encode the items of `raw`, a new list or dict, in place. `size` is that of its keys.

        Most items are short texts, which stand for themselves and are passed over without a call.
        """
        self._room -= 8 * len(raw) + size
        if self._room < 0:  # before its items, as it may contain itself
            raise _too_large()
        for place, item in items:
            if type(item) is str and len(item) < LONG_TEXT:
                self._room -= len(item)
            elif type(item) not in _BARE:
                raw[place] = self.encode(item, depth - 1)
        if self._room < 0:
            raise _too_large()
        return raw

    def _in_order(self, value: Any, registered: Registered, depth: int) -> dict[str, Any]:
        """Store the fields of one of our classes as a list, without the defaults at its end."""
        fields = list(registered.in_order(value))  # type: ignore[misc]
        defaults = registered.defaults
        while fields and fields[-1] is defaults[len(fields) - 1]:
            fields.pop()
        for place in registered.tuples:
            if place < len(fields) and type(fields[place]) is tuple:
                fields[place] = list(fields[place])
        return {"$": registered.tag, "v": self._items(fields, enumerate(fields), 0, depth)}

    def _by_name(self, value: Any, registered: Registered, depth: int) -> dict[str, Any]:
        """Store the fields of one of our classes that differ from their defaults."""
        raw = {"$": registered.tag}
        for name, stored_name, default in registered.fields:
            item = getattr(value, name)
            if item is not default:
                raw[stored_name] = self.encode(item, depth - 1)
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
