"""What an object does when its process forks.

A child has a copy of all that its parent had, and only the thread that forked. So a lock may be
held there for good, and a connection or a lease is still the parent's.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class _Methods(Generic[T]):
    """Bound methods, in the order in which they were added. It keeps none of their objects."""

    def __init__(self) -> None:
        self._methods: dict[int, tuple[weakref.ref[Any], Callable[[Any], T]]] = {}

    def add(self, method: Any) -> None:
        methods = self._methods
        owner = weakref.ref(method.__self__, lambda dead: methods.pop(id(dead), None))
        methods[id(owner)] = (owner, method.__func__)

    def call_each(self, use: Callable[[T], object] = id) -> None:
        """Call the methods that are here now, and give each result to `use`."""
        for reference, function in self._methods.copy().values():
            owner = reference()
            if owner is not None:
                use(function(owner))


_around: _Methods[AbstractContextManager[object]] = _Methods()
_after: _Methods[None] = _Methods()
_forking = threading.Lock()
_entered = ExitStack()


def around_fork(method: Callable[[], AbstractContextManager[object]]) -> None:
    """Have each fork happen inside the context manager that a bound method returns.

    It is entered before the fork, and left in both processes. This lasts as long as the object.
    """
    _around.add(method)


def after_fork(method: Callable[[], None]) -> None:
    """Have each forked child call a bound method first. This lasts as long as the object."""
    _after.add(method)


def call_in_child(fn: Callable[[], object]) -> None:
    """Have each forked child call a module's function first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=fn)


def freed_in_child(lock: T) -> T:
    """Return a module's lock, and have each forked child find it free, as `logging` does."""
    call_in_child(lock._at_fork_reinit)  # type: ignore[attr-defined]
    return lock


def _enter() -> None:
    _forking.acquire()
    _around.call_each(_entered.enter_context)


def _leave() -> None:
    try:
        _entered.close()
    finally:
        _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_enter, after_in_parent=_leave, after_in_child=_leave)
call_in_child(_after.call_each)
