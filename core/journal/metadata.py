"""A thread's metadata: the small JSON values that it can be found by."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..errors import InvalidInputError
from .chain import MAX_LABEL, check_label

Metadata = Mapping[str, Any]
MAX_KEY = 128


def to_index(metadata: Metadata | None) -> dict[str, str]:
    """Return metadata as a store indexes it, with each value as JSON text.

    Raises:
        InvalidInputError: It is no mapping, or has a key or a value that cannot be indexed.
    """
    if not metadata:
        return {}
    if not isinstance(metadata, Mapping):
        raise InvalidInputError(f"Metadata must be a dict, not {type(metadata).__name__}.")
    indexed = {}
    for key, value in metadata.items():
        try:
            text = json.dumps(value, sort_keys=True, allow_nan=False)
        except (TypeError, ValueError, RecursionError):
            text = None
        if text is None or len(text) > MAX_LABEL:
            raise InvalidInputError(
                f"The metadata value for {key!r} must be JSON of at most {MAX_LABEL} characters."
            )
        check_label("The metadata key", key)
        if len(key) > MAX_KEY:
            raise InvalidInputError(f"A metadata key has at most {MAX_KEY} characters.")
        indexed[key] = text
    return indexed


def indexable(metadata: Metadata) -> Metadata:
    """Return the items that `to_index` accepts. A graph's config may carry any others."""
    kept = {}
    for key, value in metadata.items():
        try:
            to_index({key: value})
        except InvalidInputError:
            continue
        kept[key] = value
    return kept
