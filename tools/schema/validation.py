"""Validating the JSON that a model sent against a pydantic model."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError

from ..errors import ToolError
from .decimals import MarkDecimals, keep_digits, may_lose_digits
from .finite import check_finite
from .repairs import MAX_ROUNDS, repair


def faults(error: ValidationError) -> str:
    """Return what is wrong, in words that a model can act on."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
        for fault in error.errors()[:10]
    )


def parse_model(model: type[BaseModel], text: str) -> Any:
    """Return a model's JSON as an instance, or raise a ToolError that says what would be valid.

    Near misses that have one meaning are taken, as in a tool's arguments.
    """
    instance, _ = validate_arguments(model, text, MAX_ROUNDS)
    return instance


def validate_model(model: type[BaseModel], text: str) -> Any:
    """Do as `parse_model` for JSON that is no call's arguments, and raise pydantic's own error."""
    instance, _ = _repaired(model, text, MAX_ROUNDS)
    return instance


def validate_arguments(model: type[BaseModel], text: str, rounds: int) -> tuple[Any, str]:
    """Return an instance and its JSON after at most `rounds` repairs, or raise a ToolError."""
    try:
        return _repaired(model, text, rounds)
    except ValidationError as error:
        names = [field.alias or name for name, field in model.model_fields.items()]
        raise ToolError(
            f"Invalid arguments. {faults(error)}. Send one JSON object with the fields {names}."
        ) from None


def _repaired(model: type[BaseModel], text: str, rounds: int) -> tuple[Any, str]:
    """Return the instance and the JSON that it was made of, after at most `rounds` repairs."""
    if _has_decimals(model) and may_lose_digits(text):
        text = keep_digits(text, _schema_of(model))
    try:
        instance = model.model_validate_json(text.strip() or "{}")
    except ValidationError as error:
        repaired = repair(text, _schema_of(model), error.errors()) if rounds else None
        if repaired is None:
            raise
    else:
        check_finite(instance)
        return instance, text
    return _repaired(model, repaired, rounds - 1)


@lru_cache(maxsize=256)
def _has_decimals(model: type[BaseModel]) -> bool:
    try:
        return "'format': 'decimal'" in repr(_schema_of(model))
    except PydanticUserError:  # it has no JSON Schema, so nothing says where they stand
        return False


@lru_cache(maxsize=256)
def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=MarkDecimals)
