"""Checking an id that came from outside, before anything is stored under it."""

from __future__ import annotations

from ..core import check_label


def check_id(what: str, value: object) -> str:
    """Return `value` if every store can hold it as the id of a thread, a message or an actor.

    Args:
        what: How the error names it, such as `"The actor"`.
        value: The id.

    Raises:
        InvalidInputError: It is not text, is empty or too long, or has a NUL or a lone surrogate.
    """
    return check_label(what, value)
