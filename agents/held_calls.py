"""Keeping a guard's model calls out of the journal until it is known what may be stored.

`before_turn` and `after_tool` see values that a later guard may take something out of. A model
call that was made with such a value is counted, but its request and its reply are not stored.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from ..tools import ToolContext

Store = Callable[[bool], None]
"""Records one model call. It is told whether to withhold what was asked and answered."""

_current: ContextVar[HeldCalls | None] = ContextVar("handoffgraph_held_calls", default=None)


class HeldCalls:
    """Holds the calls that are made inside a `with`, and records them at its end.

    That covers those made through `ctx` on a guard's own threads, which inherit no context.
    """

    def __init__(self, ctx: ToolContext[Any]) -> None:
        self.thread_id = ctx.thread_id
        if ctx._ask:
            ctx._ask = partial(self._ask, ctx._ask)
        self._stores: list[Store] = []
        self._withheld = 0
        self._has_ended = False

    def __enter__(self) -> HeldCalls:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        self._has_ended = True
        for number, store in enumerate(self._stores):
            store(number < self._withheld)

    async def _ask(self, ask: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        token = _current.set(self)
        try:
            return await ask(*arguments)
        finally:
            _current.reset(token)

    def __len__(self) -> int:
        return len(self._stores)

    def withhold(self, count: int) -> None:
        """Have the first `count` calls recorded without their content."""
        self._withheld = count

    def add(self, store: Store) -> None:
        """Hold a call. One that has outlived its guard can no longer be shown to be harmless."""
        if self._has_ended:
            store(True)
        else:
            self._stores.append(store)


def store_or_hold(thread_id: str | None, store: Store) -> None:
    """Record a call now, or once the guards that are running have finished.

    A chat that a guard holds of its own will have let its thread go by then.
    """
    held = _current.get()
    if held is None or held.thread_id != thread_id:
        store(False)
    else:
        held.add(store)


def are_held() -> bool:
    """Return whether a call that is made here may yet have its content withheld."""
    return _current.get() is not None
