"""Asking a tool for the words that tell a customer that its call is done."""

from __future__ import annotations

from asyncio import CancelledError
from dataclasses import replace
from typing import Any

from ...core import Jumped, Paused, call, current_runtime, freeze, isolate
from ..context import ToolContext
from ..definition import Tool

_NO_PAUSE = "A receipt cannot pause: its call is done. Ask in the tool, before the effect."
_NO_CHANGE = "A receipt cannot change ctx.scratch. Change it in the tool."


async def receipt_of(tool: Tool, ctx: ToolContext[Any], values: dict[str, Any], result: Any) -> str:
    """Return a done call's receipt, or nothing where the default is to stand.

    The effect has happened, so whatever goes wrong here is only logged.
    """
    if not callable(tool.receipt):
        return tool.receipt or ""
    runtime = current_runtime()
    try:
        for_reading = replace(ctx, scratch=freeze(ctx.scratch, _NO_CHANGE))
        with runtime.unpausable(_NO_PAUSE):
            words = await call(tool.receipt, for_reading, isolate(values), result)
        if not isinstance(words, str | None):  # it may be the whole result, which is private
            raise TypeError(f"A receipt returns text or None, not {type(words).__name__}.")
    except (Exception, BaseExceptionGroup, CancelledError, Paused, Jumped) as error:
        runtime.log_failure(error)
        return ""
    return words.strip() if words else ""
