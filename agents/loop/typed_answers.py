"""Reading a model's typed answer, and telling it when a reply could not be used."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ValidationError

from ...tools import faults, validate_model
from ..models import NOTE, ModelError

AGAIN = f"{NOTE} Your last reply could not be used."


class OutputError(ModelError):
    """A model went on giving empty replies, or answers that do not fit the agent's `output`.

    It is raised once the agent's `retries` are used up.
    """


def read_answer(cls: type[BaseModel], text: str) -> Any:
    """Return the instance that a reply's text gives, or raise `ValidationError`."""
    unfenced = text.removeprefix("```json").strip("`")
    return validate_model(cls, unfenced or text)


def how_to_mend(cls: type[BaseModel], error: ValidationError) -> str:
    """Return what a model is told of an answer that does not fit."""
    return f"{faults(error)}. Answer with one JSON {cls.__name__}, alone."
