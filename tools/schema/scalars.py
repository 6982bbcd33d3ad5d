"""The form of fields that each hold one text, number or boolean, as most arguments do.

pydantic's own validator checks them, but no model class is made. That takes half a millisecond
for each tool, and twenty for a process's first, when pydantic searches every package for plugins.
"""

from __future__ import annotations

import inspect
import math
import typing
from collections.abc import Iterator, Mapping
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, NamedTuple

from pydantic_core import CoreConfig, SchemaValidator, core_schema

from ...core import cached_property

REQUIRED: Any = inspect.Parameter.empty
"""The default of a field that has none."""

_JSON_TYPES: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Scalar(NamedTuple):
    """A field that holds a `str`, an `int`, a `float` or a `bool`."""

    cls: type
    default: Any = REQUIRED
    takes_none: bool = False
    description: str | None = None


def as_scalar(hint: Any, default: Any) -> Scalar | None:
    """Return the field of this type and default, or None if it is more than a scalar."""
    takes_none = False
    if typing.get_origin(hint) in (typing.Union, UnionType):
        options = [option for option in typing.get_args(hint) if option is not NoneType]
        if len(options) > 1:
            return None
        hint = options[0]
        takes_none = True
    if type(hint) is not type or hint not in _JSON_TYPES:
        return None
    if default is REQUIRED or default is None or _is_json(default, hint):
        return Scalar(hint, default, takes_none)
    return None


def _is_json(value: Any, cls: type) -> bool:
    """Return whether `value` is of just this class, and stands for itself in JSON."""
    if type(value) is not cls:
        return False
    return not isinstance(value, float) or math.isfinite(value)


class Filled(SimpleNamespace):
    """A `ScalarForm` that is filled in."""

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(vars(self).items())


class ScalarForm:
    """The `Form` of some scalars. A `closed` one refuses other fields, and any other drops them."""

    has_decimals = False

    def __init__(self, title: str, fields: Mapping[str, Scalar], *, closed: bool) -> None:
        self._title = title
        self._fields = fields
        self._closed = closed
        self.names = list(fields)

    @cached_property
    def marked_schema(self) -> dict[str, Any]:
        """Its JSON Schema, in which there is nothing to mark."""
        return self.json_schema()

    def json_schema(self) -> dict[str, Any]:
        """Return the JSON Schema that pydantic gives a model of these fields."""
        schema: dict[str, Any] = {"additionalProperties": False} if self._closed else {}
        schema["properties"] = {name: _shown(name, field) for name, field in self._fields.items()}
        if required := [name for name, field in self._fields.items() if field.default is REQUIRED]:
            schema["required"] = required
        schema["title"] = self._title
        schema["type"] = "object"
        return schema

    def from_json(self, text: str) -> Filled:
        """Return the values that JSON gives."""
        values, _, _ = self._validator.validate_json(text)
        return self._filled(values)

    def from_values(self, values: Mapping[str, Any]) -> Filled:
        """Return these values, once they are validated."""
        valid, _, _ = self._validator.validate_python(values)
        return self._filled(valid)

    def as_data(self, filled: Filled) -> dict[str, Any]:
        """Return the values, which are JSON data as they stand."""
        return dict(vars(filled))

    def _filled(self, values: Mapping[str, Any]) -> Filled:
        return Filled(**{name: values[name] for name in self.names})

    @cached_property
    def _validator(self) -> SchemaValidator:
        fields = {name: _checked(field) for name, field in self._fields.items()}
        schema = core_schema.model_fields_schema(
            fields, model_name=self._title, extra_behavior="forbid" if self._closed else "ignore"
        )
        config = CoreConfig(title=self._title, allow_inf_nan=False, cache_strings=False)
        return SchemaValidator(schema, config)


def _shown(name: str, field: Scalar) -> dict[str, Any]:
    """Return a field's JSON Schema, with its keywords in alphabetical order."""
    own_type = {"type": _JSON_TYPES[field.cls]}
    schema: dict[str, Any] = {"anyOf": [own_type, {"type": "null"}]} if field.takes_none else {}
    if field.default is not REQUIRED:
        schema["default"] = field.default
    if field.description is not None:
        schema["description"] = field.description
    schema["title"] = name.title().replace("_", " ").strip()
    return schema if field.takes_none else schema | own_type


def _checked(field: Scalar) -> core_schema.ModelField:
    """Return what pydantic's validator is told of a field."""
    schema: Any = {"type": field.cls.__name__}
    if field.takes_none:
        schema = core_schema.nullable_schema(schema)
    if field.default is not REQUIRED:
        schema = core_schema.with_default_schema(schema, default=field.default)
    return core_schema.model_field(schema)
