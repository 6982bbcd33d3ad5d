"""What a tool's parameters must offer, whether a signature or a JSON Schema describes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from .injection import Source


class Parsed(NamedTuple):
    """Arguments that have passed validation."""

    values: dict[str, Any]
    """What the function is called with."""
    shown: dict[str, Any]
    """The same as JSON data."""
    text: str
    """The JSON that passed: what was sent, with any near miss put right."""


class Parameters(Protocol):
    """A tool's parameters: their schema for the model, and the checking of what it sends."""

    schema: dict[str, Any]
    """The JSON Schema of the parameters that the model fills."""
    injected: Mapping[str, Source]
    """The parameters that are not the model's to fill, and what each is given."""
    varying: frozenset[str]
    """The fields, at any depth, whose defaults may differ from call to call."""

    def parse(self, text: str, *, repairs: bool = True) -> Parsed:
        """Validate a call's JSON, or raise a ToolError that says what would be valid.

        With `repairs`, near misses that have one meaning are taken.
        """
