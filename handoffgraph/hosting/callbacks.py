"""Running the functions that an application gives a front end, whether sync or async."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from ..core import call, run_sync

T = TypeVar("T")


@overload
def run_callback(function: Callable[..., Awaitable[T]], *args: Any) -> T: ...
@overload
def run_callback(function: Callable[..., T], *args: Any) -> T: ...
def run_callback(function: Callable[..., Any], *args: Any) -> Any:
    """Call a sync or async function from sync code, and return its result.

    An async function runs on the event loop that this thread's async tools run on, so they can
    use the connections that it opens.

    Args:
        function: What to call. Whatever it raises is raised here.
        *args: Its arguments.

    Returns:
        Its result, awaited if it is awaitable.
    """
    return run_sync(call(function, *args))


@overload
async def arun_callback(function: Callable[..., Awaitable[T]], *args: Any) -> T: ...
@overload
async def arun_callback(function: Callable[..., T], *args: Any) -> T: ...
async def arun_callback(function: Callable[..., Any], *args: Any) -> Any:
    """The async form of `run_callback`. A sync function runs on a thread, and so may block.

    Unlike `asyncio.to_thread`, it also works in an async method of a `Chat` subclass that a sync
    twin calls, where no event loop runs.
    """
    return await call(function, *args)
