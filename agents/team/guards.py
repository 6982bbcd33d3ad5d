"""The guardrails of an agent's guards and its own, joined into one chain for each name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ...core import AIMessage, call, isolate, same
from ..held_calls import HeldCalls


class Chain:
    """Guardrails of one name, which are called as one. Each is given what the one before gave."""

    def __init__(self, name: str, methods: Sequence[Callable[..., Any]]) -> None:
        self.name = name
        self.methods = methods

    async def __call__(self, ctx: Any, *args: Any) -> Any:
        """Return the last argument as the guardrails leave it, or None if none gave another."""
        if self.name == "after_tool":
            return await self._after_tool(ctx, *args)
        *about, value = args
        changed = None
        for method in self.methods:
            returned = await call(method, ctx, *about, value)
            if returned is None:
                continue
            if isinstance(value, AIMessage) and isinstance(returned, str):
                returned = replace(value, content=returned)
            value = returned
            changed = returned
        return changed

    async def _after_tool(self, ctx: Any, name: str, arguments: Any, result: Any) -> Any:
        """Pass a result on, and keep out of the journal what a later guard takes out of it."""
        changed = None
        with HeldCalls(ctx) as held:
            for method in self.methods:
                asked_before = len(held)
                seen = isolate(result) if asked_before else None  # it may be changed in place
                try:
                    returned = await call(method, ctx, name, arguments, result)
                except BaseException:
                    is_last = method is self.methods[-1]
                    held.withhold(asked_before if is_last else len(held))
                    raise
                if returned is not None:
                    result = returned
                    changed = returned
                if asked_before and not same(seen, result):
                    held.withhold(asked_before)
        return changed
