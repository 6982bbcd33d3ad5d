"""Users' own classes in the journal: finding them, taking them apart and putting them together."""

from __future__ import annotations

import dataclasses
import re
import typing
import zlib
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from ..errors import IncompatibleThreadError

_NOISE = re.compile(r"0x[0-9a-f]+|[\w<>]+\.")  # addresses and module names vary between processes
_NEVER_STORED = ("builtins", "typing", "types", "collections", "collections.abc")


def field_types(cls: type) -> dict[str, Any]:
    """The annotated fields of a model, dataclass, TypedDict or named tuple."""
    if issubclass(cls, BaseModel):
        cls.model_rebuild(raise_errors=False)
        return {name: field.annotation for name, field in cls.model_fields.items()}
    if dataclasses.is_dataclass(cls) or issubclass(cls, dict | tuple):
        with suppress(NameError):
            return typing.get_type_hints(cls)
        return dict(getattr(cls, "__annotations__", {}))
    return {}


def reachable(annotations: Iterable[Any]) -> frozenset[type]:
    """Every class that these annotations name, however deep."""
    found: set[type] = set()
    todo, aliases = list(annotations), []
    while todo:
        item = todo.pop()
        if origin := typing.get_origin(item):
            args = typing.get_args(item)
            todo += args[:1] if origin is typing.Annotated else [origin, *args]
        elif isinstance(item, Enum):
            todo.append(type(item))
        elif isinstance(item, type):
            made = dataclasses.is_dataclass(item)  # make_dataclass puts its classes in `types`
            if item not in found and (made or item.__module__ not in _NEVER_STORED):
                found.add(item)
                todo += field_types(item).values()
        elif item not in aliases:
            aliases.append(item)
            todo += [getattr(item, a) for a in ("__value__", "__supertype__") if hasattr(item, a)]
    return frozenset(found)


@lru_cache(maxsize=4096)
def label(cls: type) -> str:
    """`module:name#shape`. The shape changes when the fields or their types do."""
    shape = _NOISE.sub("", repr(field_types(cls)))
    # Order.Status and Ticket.Status differ only in where they stand.
    home = ".".join([cls.__module__, *cls.__qualname__.partition("[")[0].split(".")[:-1]])
    return f"{home}:{cls.__name__}#{zlib.crc32(shape.encode()):08x}"


@lru_cache(maxsize=4096)
def adapter(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def take_apart(value: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """An object's fields, and what else it needs to come back equal. None if it has no fields."""
    cls = type(value)
    if isinstance(value, Enum):  # it may be a named tuple or a dataclass too
        return None
    if isinstance(value, BaseModel):
        fields = {name: item for name, item in vars(value).items() if name in cls.model_fields}
        rest = {
            "unset": [name for name in fields if name not in value.model_fields_set],
            "private": value.__pydantic_private__,
        }
        return fields | (value.model_extra or {}), {key: v for key, v in rest.items() if v}
    if dataclasses.is_dataclass(cls):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
        return fields, {
            name: item
            for name, item in getattr(value, "__dict__", {}).items()
            if name not in fields and not isinstance(getattr(cls, name, None), cached_property)
        }
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict(), {}
    return None


def has_room(cls: Any, fields: dict[str, Any]) -> bool:
    """Whether the class takes these fields, which its shape alone does not always say."""
    if issubclass(cls, BaseModel):
        return cls.model_config.get("extra") == "allow" or not fields.keys() - cls.model_fields
    return not issubclass(cls, tuple) or tuple(fields) == getattr(cls, "_fields", ())


def put_together(cls: Any, fields: dict[str, Any], rest: dict[str, Any]) -> Any:
    """The object as it was stored. No validator runs, since one might change a value again."""
    if issubclass(cls, tuple):
        return cls(**fields)
    value = object.__new__(cls)
    if issubclass(cls, BaseModel):
        extra = {name: item for name, item in fields.items() if name not in cls.model_fields}
        state = {
            "__dict__": {name: item for name, item in fields.items() if name not in extra},
            "__pydantic_extra__": extra if cls.model_config.get("extra") == "allow" else None,
            "__pydantic_fields_set__": set(fields) - set(rest.get("unset", ())),
            "__pydantic_private__": rest.get("private", {} if cls.__private_attributes__ else None),
        }
    else:
        state = fields | rest
    for name, item in state.items():
        object.__setattr__(value, name, item)
    return value


def _construct(cls: Any, fields: dict[str, Any]) -> Any:
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    late = {field.name for field in declared if not field.init}
    value = cls(**{name: item for name, item in fields.items() if name not in late})
    for name in late & fields.keys():
        object.__setattr__(value, name, fields[name])
    return value


def migrate(cls: Any, fields: dict[str, Any]) -> Any:
    """An object of a class that has changed since it was stored. No field is dropped silently."""
    try:
        if not issubclass(cls, BaseModel):
            return _construct(cls, fields)
        if cls.__pydantic_root_model__:
            return cls.model_validate(fields["root"])
        extra = cls.model_config.get("extra") or "forbid"
        return cls.model_validate(fields, by_alias=True, by_name=True, extra=extra)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    except TypeError as error:
        faults = str(error)
    except (ValueError, LookupError) as error:  # from the class's own code, so it may quote content
        faults = f"it raised {type(error).__name__}"
    raise IncompatibleThreadError(
        f"A stored {cls.__name__} does not fit the class as it is now ({faults}). Give new fields "
        "a default. Take an old field with an alias or a validator, or drop it with "
        'model_config = ConfigDict(extra="ignore").'
    )
