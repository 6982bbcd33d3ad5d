"""Output: what a child graph's `invoke` returns."""

from __future__ import annotations

from typing import Any


class Output(dict[str, Any]):
    """Read it and you see the child's state. Return it and you write what the child wrote."""
