"""Values that may be read and not changed."""

from __future__ import annotations

from typing import Any

from .values import isolate


def freeze(value: Any, advice: str) -> Any:
    """Return a copy of `value` for code that must not change it. `advice` says what to do."""
    return isolate(value)
