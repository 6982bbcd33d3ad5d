"""Reading `enabled`, the switch of a tool, an agent or a handoff. Only True enables."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from types import MethodType
from typing import Any

from ..core import cached_property, call, is_fatal, running_task
from .context import ToolContext
from .definition import Tool
from .errors import NotEnabledError

_NO_PAUSE = "An enabled function cannot pause. To ask someone, give the tool approval=True."


class Switches:
    """What the switches say at one moment. Each function is asked once, however many share it."""

    def __init__(self, make_context: Callable[[], ToolContext[Any]]) -> None:
        self._make_context = make_context
        self._answers: dict[Hashable, bool] = {}

    @cached_property
    def _context(self) -> ToolContext[Any]:
        """One serves all the functions, since its scratch and shared values are read-only."""
        return self._make_context()

    async def is_on(self, enabled: Any, kind: str, name: str) -> bool:
        """Return what an `enabled` says. `kind` and `name` say whose it is, for an error."""
        if isinstance(enabled, bool):
            return enabled
        # A method is a new object each time that it is named, and other callables may not hash.
        key = enabled if isinstance(enabled, MethodType) else id(enabled)
        if key not in self._answers:
            self._answers[key] = await _ask(enabled, self._context, f"{kind} {name!r}")
        return self._answers[key]

    async def names_on(self, tools: Mapping[str, Tool]) -> list[str]:
        """Return the names of those of these tools that are enabled."""
        return [
            name for name, tool in tools.items() if await self.is_on(tool.enabled, "tool", name)
        ]


async def _ask(enabled: Callable[..., Any], ctx: ToolContext[Any], owner: str) -> bool:
    try:
        runtime = running_task()  # a hand back reads a switch between turns
        with runtime.unpausable(_NO_PAUSE) if runtime else nullcontext():
            answer = await call(enabled, ctx)
    except Exception as error:
        if is_fatal(error):
            raise
        raise NotEnabledError(
            f"The enabled function of {owner} raised {type(error).__name__}, so the run has "
            "stopped. It must return True or False. Its error is the cause of this one."
        ) from error
    if not isinstance(answer, bool):
        given = "None" if answer is None else f"a value of type {type(answer).__name__}"
        raise NotEnabledError(
            f"The enabled function of {owner} returned {given}, which may mean yes or no. "
            "Return True or False."
        )
    return answer


def no_such_tool(name: str, names: list[str]) -> str:
    """Return the answer to a call of a tool that is hidden, or that does not exist."""
    return f"There is no tool {name!r}. The tools are {names}."
