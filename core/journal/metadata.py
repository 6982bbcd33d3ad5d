"""A thread's metadata: the small JSON values that it can be found by."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..errors import InvalidInputError
from .chain import MAX_LABEL, check_label

Metadata = Mapping[str, Any]
MAX_KEY = 128


class RunMetadata(dict[str, Any]):
    """The metadata of one run of a graph. It may differ in each, so it replaces earlier values."""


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


def check_unchanged(thread_id: str, stored: dict[str, str], given: dict[str, str]) -> None:
    """Raise `InvalidInputError` if `given` has another value for a key than `stored` has."""
    for key, text in given.items():
        if stored.get(key, text) != text:
            raise InvalidInputError(
                f"Thread {thread_id!r} already has another value for {key!r} in its metadata, and "
                "opening a chat never changes one. Check the thread id, or change it with "
                f"saver.update_metadata({thread_id!r}, {{{key!r}: ...}}, actor=...)."
            )
