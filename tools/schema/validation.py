"""Validating the JSON that a model sent against a form."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ValidationError

from ..errors import ToolError
from .decimals import keep_digits, may_lose_digits
from .forms import Form, form_of
from .repairs import MAX_ROUNDS, repair


def faults(error: ValidationError) -> str:
    """Return what is wrong, in words that a model can act on."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
        for fault in error.errors()[:10]
    )


def parse_form(form: Form, text: str) -> Any:
    """Return a form filled in from a model's JSON, or raise a ToolError that says what is valid.

    Near misses that have one meaning are taken, as in a tool's arguments.
    """
    filled, _ = validate_arguments(form, text, MAX_ROUNDS)
    return filled


def validate_model(model: type[BaseModel], text: str) -> Any:
    """Return an instance from JSON that is no call's arguments, or raise pydantic's own error."""
    instance, _ = _repaired(form_of(model), text, MAX_ROUNDS)
    return instance


def validate_arguments(form: Form, text: str, rounds: int) -> tuple[Any, str]:
    """Return a filled form and its JSON after at most `rounds` repairs, or raise a ToolError."""
    try:
        return _repaired(form, text, rounds)
    except ValidationError as error:
        raise ToolError(
            f"Invalid arguments. {faults(error)}. "
            f"Send one JSON object with the fields {form.names}."
        ) from None


def _repaired(form: Form, text: str, rounds: int) -> tuple[Any, str]:
    """Return the filled form and the JSON that it was made of, after at most `rounds` repairs."""
    if form.has_decimals and may_lose_digits(text):
        text = keep_digits(text, form.marked_schema)
    try:
        return form.from_json(text.strip() or "{}"), text
    except ValidationError as error:
        repaired = repair(text, form.marked_schema, error.errors()) if rounds else None
        if repaired is None:
            raise
    return _repaired(form, repaired, rounds - 1)
