"""A tool's result as the text that its model is shown."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, MappingView, Sequence, Set
from contextlib import suppress
from enum import Enum
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from ...core import HandoffgraphError, Image
from .lazy import draw
from .tables import unpack

_SCALARS = frozenset({str, int, float, bool, type(None)})


class UnshowableResultError(HandoffgraphError):
    """A tool returned something that has no form as text or JSON."""


def as_text(result: Any) -> str:
    """Return text as it is, and anything else as JSON. Raise if the model cannot be shown it."""
    if isinstance(result, str):
        return str.__str__(result)
    try:
        return to_json(_as_data(result), fallback=_as_known_data).decode()
    except RecursionError:
        raise UnshowableResultError("The result contains itself, or nests too deeply.") from None
    except PydanticSerializationError as error:
        raise UnshowableResultError(f"The result has no form as JSON. {error}") from error


def _as_data(value: Any) -> Any:
    """Return a value in types that pydantic can write, as far as that is possible."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is dict:
        return _as_object(value)
    if kind is list or kind is tuple:
        return _as_array(value)
    if hasattr(kind, "__thawed__"):
        return _as_data(value.__thawed__())
    return _instance_as_data(value)


def _instance_as_data(value: Any) -> Any:
    """Convert a value of any class but JSON's own. Models and dataclasses go by their fields."""
    kind = type(value)
    if isinstance(value, Image):
        raise UnshowableResultError(
            "A model cannot be shown an Image in a tool's result. Return a link or a description."
        )
    if isinstance(value, bytes | bytearray | memoryview):
        return _decode(bytes(value))
    if isinstance(value, str | Enum):
        return value
    if hasattr(kind, "__pydantic_serializer__"):
        _check_fields(value)
        return value
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return {name: _as_data(getattr(value, name)) for name in names}
    return _collection_as_data(value)


def _collection_as_data(value: Any) -> Any:
    """Convert a table, an array or another collection. Return any other value as it is."""
    unpacked = unpack(value)
    if type(unpacked) is not type(value):
        return _as_data(unpacked)
    if isinstance(value, Mapping):
        return _as_object(value)
    if isinstance(value, Iterator | range):
        return _as_array(draw(value))
    if isinstance(value, Sequence | Set | MappingView):
        return _as_array(list(value))  # type: ignore[arg-type]  # every view can be iterated
    return value


def _as_array(items: Sequence[Any]) -> Sequence[Any]:
    if _SCALARS.issuperset(map(type, items)):
        return items
    return [_as_data(item) for item in items]


def _as_object(mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    return {
        key if type(key) is str else _as_key(key): _as_data(item) for key, item in mapping.items()
    }


def _as_key(key: Any) -> Any:
    return tuple(map(_as_key, key)) if isinstance(key, tuple) else _as_data(key)


def _as_known_data(value: Any) -> Any:
    """Convert what pydantic met inside a model and does not know, or raise."""
    data = _as_data(value)
    if data is value:
        raise UnshowableResultError(
            f"A model cannot be shown a {type(value).__name__}. "
            "Return text, plain data, a dataclass or a pydantic model."
        )
    return data


def _decode(data: bytes) -> str:
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return data.decode()
    raise UnshowableResultError(
        "A model cannot be shown binary data. Return a link or a description."
    )


def _check_fields(value: Any) -> None:
    """Raise if a model would write out an image or binary data.

    pydantic writes the model, so that its aliases count. A field that it leaves out, or that has
    a serializer of its own, is not ours to judge.
    """
    cls = type(value)
    decorators = getattr(cls, "__pydantic_decorators__", None)
    if decorators is None or decorators.model_serializers:
        return
    serializers = decorators.field_serializers.values()
    custom = {name for serializer in serializers for name in serializer.info.fields}
    for name, field in cls.__pydantic_fields__.items():
        annotated = any(hasattr(note, "when_used") for note in field.metadata)
        if not (field.exclude or annotated or name in custom or "*" in custom):
            _check_part(getattr(value, name, None))


def _check_part(value: Any) -> None:
    """Look through a field without using it up, as drawing an iterator would."""
    if type(value) in _SCALARS:
        return
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            _check_part(item)
    elif isinstance(value, Image | bytes | bytearray):
        _as_data(value)
    elif hasattr(type(value), "__pydantic_serializer__"):
        _check_fields(value)
    elif dataclasses.is_dataclass(type(value)):
        _check_part([getattr(value, field.name) for field in dataclasses.fields(value)])
