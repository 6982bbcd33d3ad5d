"""Forms: the fields of one JSON object that a model fills in, with their schema and validator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from pydantic import BaseModel, PydanticUserError

from ...core import cached_property, per_class
from .decimals import MarkDecimals
from .finite import check_finite


class Form(Protocol):
    """The fields of one JSON object.

    A form that is filled in has each field as an attribute, and `dict()` takes it.
    """

    @property
    def names(self) -> list[str]:
        """The fields' names in JSON."""

    @property
    def has_decimals(self) -> bool:
        """Whether a `Decimal` stands anywhere in it."""

    @property
    def marked_schema(self) -> dict[str, Any]:
        """The schema that `MarkDecimals` makes, by which near misses are judged."""

    def json_schema(self) -> dict[str, Any]:
        """Return the schema that a model is shown, as a copy that the caller may change."""

    def from_json(self, text: str) -> Any:
        """Return the form filled in from JSON, or raise pydantic's `ValidationError`."""

    def from_values(self, values: Mapping[str, Any]) -> Any:
        """Return the form filled in from its attributes' values, or raise as `from_json` does."""

    def as_data(self, filled: Any) -> dict[str, Any]:
        """Return a form that is filled in as JSON data."""


class ModelForm:
    """The `Form` that a pydantic model declares. It is filled in as an instance of that model."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model

    @property
    def names(self) -> list[str]:
        """The fields' names in JSON."""
        return [field.alias or name for name, field in self._model.model_fields.items()]

    @cached_property
    def has_decimals(self) -> bool:
        """Whether a `Decimal` stands anywhere in it."""
        try:
            return "'format': 'decimal'" in repr(self.marked_schema)
        except PydanticUserError:  # it has no JSON Schema, so nothing says where they stand
            return False

    @cached_property
    def marked_schema(self) -> dict[str, Any]:
        """The schema that `MarkDecimals` makes."""
        return self._model.model_json_schema(schema_generator=MarkDecimals)

    def json_schema(self) -> dict[str, Any]:
        """Return the model's JSON Schema, made anew: its hooks may describe this request's user."""
        return self._model.model_json_schema()

    def from_json(self, text: str) -> BaseModel:
        """Return the instance that JSON gives. It has no number that is not finite."""
        instance = self._model.model_validate_json(text)
        check_finite(instance)
        return instance

    def from_values(self, values: Mapping[str, Any]) -> BaseModel:
        """Return the instance with these values."""
        return self._model.model_validate(values, by_name=True)

    def as_data(self, filled: BaseModel) -> dict[str, Any]:
        """Return an instance as JSON data."""
        return filled.model_dump(mode="json", by_alias=True, warnings=False)


@per_class
def form_of(model: type[BaseModel]) -> Form:
    """Return the form that a pydantic model declares."""
    return ModelForm(model)
