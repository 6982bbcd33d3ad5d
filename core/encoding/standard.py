"""The standard library's types that JSON lacks, each with its way to simpler values and back."""

from __future__ import annotations

import base64
import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo


class Standard(NamedTuple):
    """How one type is stored: as `{"$": tag, "v": simplify(value)}`, which `restore` undoes."""

    tag: str
    simplify: Callable[[Any], Any]
    restore: Callable[[Any], Any]


def _simplify_clock(value: dt.datetime | dt.time) -> list[Any]:
    """Return the ISO text, the fold and the zone's key, then a fixed offset's own name if any."""
    zone = value.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        return [value.replace(tzinfo=None).isoformat(), value.fold, zone.key]
    stored = [value.isoformat(), value.fold, None]
    if type(zone) is dt.timezone:
        name = zone.tzname(None)
        default_name = dt.timezone(zone.utcoffset(None)).tzname(None)
        if name != default_name:
            stored.append(name)
    return stored


def _restore_clock(cls: Any, stored: list[Any]) -> Any:
    text, fold, zone_key, *name = stored
    value = cls.fromisoformat(text).replace(fold=fold)
    if name:
        return value.replace(tzinfo=dt.timezone(value.utcoffset(), *name))
    if zone_key:
        return value.replace(tzinfo=ZoneInfo(zone_key))
    return value


STANDARD: dict[type, Standard] = {
    tuple: Standard("tuple", list, tuple),
    set: Standard("set", list, set),
    frozenset: Standard("frozenset", list, frozenset),
    dict: Standard("dict", lambda value: [list(pair) for pair in value.items()], dict),
    bytes: Standard("bytes", lambda value: base64.b64encode(value).decode(), base64.b64decode),
    int: Standard("int", hex, lambda text: int(text, 16)),
    float: Standard("float", repr, float),
    Decimal: Standard("decimal", str, Decimal),
    UUID: Standard("uuid", str, UUID),
    dt.date: Standard("date", dt.date.isoformat, dt.date.fromisoformat),
    dt.datetime: Standard("datetime", _simplify_clock, partial(_restore_clock, dt.datetime)),
    dt.time: Standard("time", _simplify_clock, partial(_restore_clock, dt.time)),
    dt.timedelta: Standard(
        "timedelta",
        lambda value: [value.days, value.seconds, value.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
}
"""A dict, an int or a float is stored this way only where JSON could not hold it as it is."""

STANDARD_BY_TAG = {standard.tag: standard for standard in STANDARD.values()}
