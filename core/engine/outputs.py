"""What crosses from a child to the task that called it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..control import Command
from . import passing
from .wrappers import Jumped, Returns, crossing

if TYPE_CHECKING:
    from .runtime import Runtime

__all__ = ["Jumped", "Returns", "as_writes", "carry", "crossing", "load", "store"]


def carry(outer: Runtime[Any], branch: Runtime[Any]) -> None:
    """Let the branch of a `once` know the outputs that its task has been given."""
    if outer.returns:
        branch.outputs().inherit(outer.returns)


def store(branch: Runtime[Any], result: Any) -> dict[str, Any]:
    """Return the fields under which a `once` keeps its result."""
    passed = branch.returns and passing.find(branch.returns, result)
    return {"result": result, "passed": passed} if passed else {"result": result}


def load(runtime: Runtime[Any], stored: dict[str, Any]) -> Any:
    """Return the result that `store` kept."""
    if "passed" in stored:
        return passing.adopt(runtime.outputs(), stored["result"], stored["passed"])
    return stored["result"]


def as_writes(runtime: Runtime[Any], command: Command[Any]) -> Command[Any]:
    """Return a tool's command with children's writes in place of their outputs."""
    return passing.rewrite(runtime.returns, command) if runtime.returns else command
