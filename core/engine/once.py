"""`once`: a call that is not repeated when its node runs again."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from ..control import Paused
from ..drivers import in_thread, on_loop, run_sync
from ..errors import UnknownOutcomeError, UnstorableValueError
from ..graph.plan import is_async
from . import outputs
from .runtime import Runtime, current, get_runtime

T = TypeVar("T")


async def call(fn: Callable[..., Any], *args: Any) -> Any:
    """Call users' code, sync or async, from the engine."""
    result = fn(*args) if is_async(fn) else await in_thread(fn, *args)
    if not inspect.isawaitable(result):
        return result
    runtime = current.get()
    result = await on_loop(runtime.settled(result) if runtime else result)
    if runtime and runtime.child_paused:  # gather(return_exceptions=True) caught the pause
        raise Paused
    return result


def once(
    name: str, fn: Callable[..., T], /, *args: Any, idempotent: bool = False, **kwargs: Any
) -> T:
    """Call `fn` and journal its result, which later runs of this node get without the call.

    If a crash cut the call off, this raises UnknownOutcomeError, unless it is `idempotent`.
    A call that raised an error is made again.
    """
    return run_sync(aonce(name, fn, *args, idempotent=idempotent, **kwargs))


async def aonce(
    name: str,
    fn: Callable[..., Awaitable[T]] | Callable[..., T],
    /,
    *args: Any,
    idempotent: bool = False,
    **kwargs: Any,
) -> T:
    """`once` for async nodes."""
    runtime: Runtime[Any] = get_runtime()
    label = runtime.label(f"once:{name}")
    started, ended = runtime.recall("once_start", label), runtime.recall("once", label)
    if ended and "result" in (outcome := ended.content):
        return outputs.load(runtime, outcome)  # type: ignore[no-any-return]
    if ended and "unstorable" in outcome:
        raise UnstorableValueError(outcome["unstorable"])
    if started and not (ended and ended.seq > started.seq) and not idempotent:
        raise UnknownOutcomeError(
            f"once({name!r}) was cut off, and may or may not have taken effect. Check that, and "
            "catch this error in the node or close the run with graph.cancel(config). If repeating "
            "it is safe, pass idempotent=True."
        )
    work = partial(_run, runtime, name, label, partial(fn, *args, **kwargs), idempotent)
    return await (work() if idempotent else runtime.protect(work))  # type: ignore[no-any-return]


async def _run(runtime: Runtime[Any], name: str, label: str, fn: Any, idempotent: bool) -> Any:
    record = partial(runtime.record, name=name, key=runtime.key(label), now=True)
    record("once_start", None if idempotent else runtime.place() or None, effect=not idempotent)
    await runtime.commit(durable=True)
    try:
        outcome = await runtime.branch(label, partial(_call, fn, runtime))
    except (Exception, Paused) as error:
        record("once", {"raised": type(error).__name__})
        raise
    try:
        record("once", outcome)
    except UnstorableValueError as error:
        record("once", {"unstorable": str(error)})
        raise
    await runtime.commit()
    return outputs.load(runtime, outcome)


async def _call(fn: Any, outer: Runtime[Any], branch: Runtime[Any]) -> dict[str, Any]:
    outputs.carry(outer, branch)
    return outputs.store(branch, await call(fn))
