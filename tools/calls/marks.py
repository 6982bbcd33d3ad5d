"""Keeping masked values out of a call's arguments, and marks out of a tool's hands."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...core import GraphDefinitionError, masked, with_bare_marks
from ..errors import ToolError


def mask_changes(tool: str, given: Mapping[str, Any], changed: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a guardrail's changes to a call's arguments that are masked, as marked.

    Raises:
        GraphDefinitionError: Nothing but a mark is left of one.
    """
    added = {key: value for key, value in changed.items() if given.get(key) != value}
    pairs = zip(added.items(), masked(added).values(), strict=True)
    marked = {key: new for (key, old), new in pairs if new is not old}
    if lost := with_bare_marks(marked):
        error = GraphDefinitionError(
            f"before_tool gave {tool!r} a value for {lost[0]!r} that Redact masks, and a call's "
            "arguments are stored. Have the code that needs it read it from ctx.context, or name "
            "it in Redact(keep=)."
        )
        error.fatal = True
        raise error
    return marked


def refuse_marks(arguments: Mapping[str, Any]) -> None:
    """Raise `ToolError` if an argument is a mark, which many different values share."""
    if lost := with_bare_marks(arguments):
        raise ToolError(
            f"This call did not run: {lost[0]!r} holds a mark, and the value that it replaced is "
            "gone. Asking for it again gives the same mark. If the tool takes an id or the last "
            "digits, give those."
        )
