"""Calling users' code, such as a tool, a guardrail or the function of a `once`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ...concurrency import in_thread, on_loop
from ...control import Paused
from ...plan.plan import is_async
from ..runtime import current


async def call(fn: Callable[..., Any], *args: Any) -> Any:
    """Call a sync or an async function from the engine, and return its result."""
    result = fn(*args) if is_async(fn) else await in_thread(fn, *args)
    if not inspect.isawaitable(result):
        return result
    runtime = current.get()
    if runtime is None:
        return await on_loop(result)
    result = await on_loop(runtime.await_user_code(result))
    if runtime.child_paused:  # gather(return_exceptions=True) caught the pause
        raise Paused
    return result
