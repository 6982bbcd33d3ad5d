"""A tool's result as the text that its model is shown."""

from __future__ import annotations

from typing import Any

from pydantic_core import to_json


def as_text(result: Any) -> str:
    """Return text as it is, and anything else as JSON. Raise if the model cannot be shown it."""
    return str.__str__(result) if isinstance(result, str) else to_json(result).decode()
