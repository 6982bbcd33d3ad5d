"""What a customer is told of a pause: its author's words for them, or neutral ones.

A pause is given as its `value` and the fields of its `Request`, which its entry has under `about`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

FIELDS = ("approver", "arguments", "prompt", "signal")
"""The fields of a `Request` that are read here."""

_CHECKING = "We are checking whether an earlier attempt went through. You need do nothing."


def kind_of(about: Mapping[str, Any]) -> str:
    """Return `"wait"`, `"approval"` or `"question"`."""
    if about.get("signal") is not None:
        return "wait"
    return "question" if about.get("arguments") is None else "approval"


def approver_of(about: Mapping[str, Any]) -> str:
    """Return `"user"` if the customer may answer, and `"operator"` in place of any other name."""
    return "user" if about.get("approver", "user") == "user" else "operator"


def is_repeat(about: Mapping[str, Any], value: Any) -> bool:
    """Return whether it asks an operator to let a call run although an earlier one is open."""
    is_call = kind_of(about) == "approval" and isinstance(value, dict)
    return is_call and bool(value.get("repeat"))


def prompt_of(about: Mapping[str, Any], value: Any) -> str:
    """Return the words that stand for a pause on a customer's screen."""
    kind = kind_of(about)
    is_for_user = approver_of(about) == "user"
    if kind == "question":
        return _question(value) if is_for_user else "Waiting for our team."
    if is_repeat(about, value):  # the tool's prompt asks what the customer has answered already
        return _CHECKING
    if prompt := about.get("prompt"):
        return str(prompt)
    if kind == "wait":
        return "Waiting for an update."
    return "Please confirm." if is_for_user else "Waiting for approval."


def _question(value: Any) -> str:
    asked = value.get("prompt", value.get("question")) if isinstance(value, dict) else value
    return asked if isinstance(asked, str) else "Waiting for your answer."
