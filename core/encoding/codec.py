"""Values to and from JSON. The set of types is closed: stored data never causes an import.

JSON stands for itself. Anything else is `{"$": tag, ...}`, and `{"$": 7}` is value 7 of the pool.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime as dt
import math
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any, Protocol, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

from .. import control, messages
from ..errors import IncompatibleThreadError, UnstorableValueError
from ..output import Output
from ..values import FROZEN, MAX_DEPTH
from . import classes

MAX_BYTES = 64 * 2**20
"""How large one value may be, counting its text and bytes, and 8 bytes for each item."""
_SMALL = MAX_BYTES - 2**16
LONG_TEXT = 48
"""Text this long is stored once in a thread, however often it is used."""

C = TypeVar("C", bound=type)


def _clock(value: dt.datetime | dt.time) -> list[Any]:
    if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        return [value.replace(tzinfo=None).isoformat(), value.fold, value.tzinfo.key]
    stored = [value.isoformat(), value.fold, None]
    if type(zone := value.tzinfo) is dt.timezone:
        name = zone.tzname(None)
        if name != dt.timezone(zone.utcoffset(None)).tzname(None):
            stored.append(name)
    return stored


def _from_clock(cls: Any, stored: list[Any]) -> Any:
    text, fold, zone, *name = stored
    value = cls.fromisoformat(text).replace(fold=fold)
    if name:
        return value.replace(tzinfo=dt.timezone(value.utcoffset(), *name))
    return value.replace(tzinfo=ZoneInfo(zone)) if zone else value


# Each type's tag, and its way to and from simpler values.
_STANDARD: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: ("tuple", list, tuple),
    set: ("set", list, set),
    frozenset: ("frozenset", list, frozenset),
    dict: ("dict", lambda value: [list(pair) for pair in value.items()], dict),
    bytes: ("bytes", lambda value: base64.b64encode(value).decode(), base64.b64decode),
    int: ("int", hex, lambda text: int(text, 16)),
    float: ("float", repr, float),
    Decimal: ("decimal", str, Decimal),
    UUID: ("uuid", str, UUID),
    dt.date: ("date", dt.date.isoformat, dt.date.fromisoformat),
    dt.datetime: ("datetime", _clock, lambda stored: _from_clock(dt.datetime, stored)),
    dt.time: ("time", _clock, lambda stored: _from_clock(dt.time, stored)),
    dt.timedelta: (
        "timedelta",
        lambda value: [value.days, value.seconds, value.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
}
_FROM_SIMPLER = {tag: read for tag, _, read in _STANDARD.values()}
_OURS: dict[type, tuple[str, list[tuple[str, Any]]]] = {}
_OURS_BY_TAG: dict[str, type] = {}
_LENIENT: set[str] = set()


def storable(tag: str, *, frozen: bool = False, lenient: bool = False) -> Callable[[C], C]:
    """Let every journal hold a dataclass, under `tag`. A `frozen` one is shared, not copied.

    Inside a `lenient` one, an object whose class is gone is read as plain data.
    """

    def register(cls: C) -> C:
        if _OURS_BY_TAG.setdefault(tag, cls) is not cls or tag in _FROM_SIMPLER:
            raise ValueError(f"The tag {tag!r} is taken.")
        _OURS[cls] = (tag, [(field.name, field.default) for field in dataclasses.fields(cls)])
        if frozen:
            FROZEN.add(cls)
        if lenient:
            _LENIENT.add(tag)
        return cls

    return register


_MESSAGES = (
    messages.HumanMessage,
    messages.AIMessage,
    messages.ToolMessage,
    messages.SystemMessage,
)
for _message in _MESSAGES:
    storable(_message.type)(_message)
storable("call", frozen=True)(messages.ToolCall)
storable("usage", frozen=True)(messages.Usage)
storable("image", frozen=True)(messages.Image)
storable("remove")(messages.RemoveMessage)
storable("command")(control.Command)
storable("send")(control.Send)
storable("overwrite")(control.Overwrite)
storable("writes")(control.Writes)
storable("interrupt")(control.Interrupt)


def is_plain(value: dict[Any, Any]) -> bool:
    """Whether a dict can stand for itself in JSON."""
    return "$" not in value and {str}.issuperset(map(type, value))


class Values(Protocol):
    """What the codec needs of a pool."""

    def raw(self, ref: int) -> Any: ...
    def text(self, text: str) -> int: ...
    def known(self, message: Any) -> int | None: ...
    def remember(self, message: Any, raw: Any) -> int: ...


class Codec:
    """The users' classes that a graph may store. A `lenient` codec reads others as plain data."""

    def __init__(self, types: frozenset[type] = frozenset(), *, lenient: bool = False) -> None:
        self.types = frozenset(cls for cls in types if cls not in _OURS and cls not in _STANDARD)
        self.lenient = lenient

    def __or__(self, other: Codec) -> Codec:
        return self if other.types <= self.types else Codec(self.types | other.types)

    def find(self, stored: str) -> type | None:
        """The class that a stored label means. It may have changed, or moved to another module."""
        where, _, shape = stored.rpartition("#")
        named = [cls for cls in self.types if cls.__name__ == where.partition(":")[2]]
        for start, end in ((stored, ""), (f"{where}#", ""), ("", shape), ("", "")):
            labels = {cls: classes.label(cls) for cls in named}
            fits = [
                c for c, text in labels.items() if text.startswith(start) and text.endswith(end)
            ]
            if len(fits) == 1 or (fits and start == stored):
                return fits[0]
        return None


class Encoder:
    """Encodes one value, within the limits of size and depth."""

    __slots__ = ("codec", "done", "pool", "room")

    def __init__(self, codec: Codec, pool: Values) -> None:
        self.codec, self.pool, self.room = codec, pool, MAX_BYTES
        self.done: dict[tuple[int, int], tuple[Any, Any, int]] = {}

    def spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise UnstorableValueError(
                f"it is larger than {MAX_BYTES >> 20} MiB. Keep it elsewhere, and store a link"
            )

    def encode(self, value: Any, depth: int = MAX_DEPTH) -> Any:
        kind = type(value)
        if kind is str:
            self.room -= len(value)
            if len(value) < LONG_TEXT and self.room >= 0:
                return value
            self.spend(0)
            return {"$": self.pool.text(value)}
        if value is None or kind is bool:
            return value
        if (kind is int and value.bit_length() < 64) or (kind is float and math.isfinite(value)):
            return value
        if not depth:
            raise UnstorableValueError(
                f"it nests deeper than {MAX_DEPTH} levels, or contains itself. Flatten it"
            )
        if kind in _MESSAGES:
            ref = self.pool.known(value)
            return {
                "$": self.pool.remember(value, self._ours(value, depth)) if ref is None else ref
            }
        if self.room > _SMALL:
            return self._compound(value, depth)
        # A large value may be one part repeated, doubling at each level. Count it, but do it once.
        if known := self.done.get((id(value), depth)):
            self.spend(known[2])
            return known[1]
        room, raw = self.room, self._compound(value, depth)
        self.done[id(value), depth] = (value, raw, room - self.room)
        return raw

    def _compound(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is list:
            self.spend(8 * len(value))
            return [self.encode(item, depth - 1) for item in value]
        if kind is dict and is_plain(value):
            return self._plain(value, depth)
        if kind in _OURS:
            return self._ours(value, depth)
        if kind in _STANDARD:
            tag, simplify, _ = _STANDARD[kind]
            return {"$": tag, "v": self.encode(simplify(value), depth)}
        if kind is Output:  # as a value, it is the child's state
            return self._compound(dict(value), depth)
        if hasattr(kind, "__thawed__"):  # a read-only view
            return self.encode(value.__thawed__(), depth)
        return self._theirs(value, depth)

    # Most items are short texts, which these two take without a call.

    def _plain(self, value: dict[str, Any], depth: int) -> dict[str, Any]:
        self.spend(8 * len(value) + sum(map(len, value)))  # first, as it may contain itself
        raw, size = value.copy(), 0
        for key, item in value.items():
            if type(item) is str and len(item) < LONG_TEXT:
                size += len(item)
            else:
                raw[key] = self.encode(item, depth - 1)
        self.spend(size)
        return raw

    def _ours(self, value: Any, depth: int) -> dict[str, Any]:
        tag, fields = _OURS[type(value)]
        raw, size = {"$": tag}, 0
        for name, default in fields:
            if (item := getattr(value, name)) is default:
                continue
            if type(item) is str and len(item) < LONG_TEXT:
                raw[name] = item
                size += len(item)
            else:
                raw[name] = self.encode(item, depth - 1)
        self.spend(size)
        return raw

    def _theirs(self, value: Any, depth: int) -> dict[str, Any]:
        kind: type = type(value)
        if kind in self.codec.types:
            raw = {"$": "object", "class": classes.label(kind)}
            if isinstance(value, Enum):
                return raw | {"$": "leaf", "v": self.encode(value.value, depth - 1)}
            if parts := classes.take_apart(value):
                rest = {"rest": self.encode(parts[1], depth)} if parts[1] else {}
                return raw | {"v": self._compound(parts[0], depth)} | rest
        for cls in self.codec.types.intersection(kind.__mro__):
            with suppress(Exception):  # a path or a URL, say: stored only if it comes back equal
                simple = classes.adapter(cls).dump_python(value, mode="json", warnings=False)
                back = classes.adapter(cls).validate_python(simple)
                if type(back) is kind and back == value:
                    return {"$": "leaf", "class": classes.label(cls), "v": self.encode(simple)}
        raise UnstorableValueError(
            f"the journal does not know the type {kind.__name__}. If it is a pydantic model, "
            "dataclass or enum, name it in the state's schema or in "
            f"compile(types=[{kind.__name__}]). Otherwise convert it to plain data, or pass it in "
            "the run's context"
        )


class Decoder:
    """Decodes one value. `migrated` says afterwards whether a changed class reshaped it."""

    __slots__ = ("codec", "migrated", "pool")

    def __init__(self, codec: Codec, pool: Values) -> None:
        self.codec, self.pool, self.migrated = codec, pool, False

    def decode(self, raw: Any) -> Any:
        kind = type(raw)
        if kind is list:
            return [self.decode(item) for item in raw]
        if kind is not dict:
            return raw
        tag = raw.get("$")
        if tag is None:
            return {key: self.decode(item) for key, item in raw.items()}
        if type(tag) is int:
            return self.decode(self.pool.raw(tag))
        if tag in _LENIENT and not self.codec.lenient:
            inner = Decoder(Codec(self.codec.types, lenient=True), self.pool)
            value = inner.decode(raw)
            self.migrated |= inner.migrated
            return value
        if tag in _OURS_BY_TAG:
            fields = {key: self.decode(item) for key, item in raw.items() if key != "$"}
            return _OURS_BY_TAG[tag](**fields)
        if tag in _FROM_SIMPLER:
            return self._standard(tag, self.decode(raw["v"]))
        if tag in ("object", "leaf"):
            return self._theirs(raw)
        if self.codec.lenient:
            return {key: self.decode(item) for key, item in raw.items() if key != "$"}
        raise IncompatibleThreadError(
            f"The thread holds a value tagged {tag!r}. Open it with the version that wrote it."
        )

    def _standard(self, tag: str, simple: Any) -> Any:
        try:
            return _FROM_SIMPLER[tag](simple)
        except TypeError:
            if self.codec.lenient:  # an unknown class, read as a dict, cannot be a key
                return simple
            raise

    def _theirs(self, raw: dict[str, Any]) -> Any:
        cls, value = self.codec.find(raw["class"]), self.decode(raw["v"])
        name = raw["class"].partition(":")[2].rpartition("#")[0]
        if cls is None:
            if self.codec.lenient:
                return value
            raise IncompatibleThreadError(
                f"The thread holds a {name}, which this graph does not know. "
                f"Name the class in the state's schema, in an agent's settings, or in "
                f"compile(types=[{name}])."
            )
        if raw["$"] == "leaf":
            try:
                return classes.adapter(cls).validate_python(value)
            except ValueError:
                raise IncompatibleThreadError(
                    f"The thread holds a {name} that the class no longer accepts. Restore it there."
                ) from None
        if classes.label(cls)[-8:] == raw["class"][-8:] and classes.has_room(cls, value):
            return classes.put_together(cls, value, self.decode(raw.get("rest", {})))
        self.migrated = True
        return classes.migrate(cls, value)
