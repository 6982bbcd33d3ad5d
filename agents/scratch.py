"""An agent's scratch during one step.

Parallel calls share one object, so they see each other's changes as ordinary code would. A call's
end stores the scratch, and must leave out what unfinished calls did: those may run again after a
pause or a crash. So each change is put down to the call that last asked for `ctx.scratch`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from ..core import isolate, same
from ..tools import ToolContext


class Scratch:
    def __init__(self, saved: BaseModel) -> None:
        self.live = isolate(saved)
        self._lock = threading.Lock()
        self._first = self._saved = self._last = saved
        self._user: object = None
        self._changes: list[tuple[object, Any, Any]] = []  # who, before and after
        self._finished: set[object] = set()

    @property
    def unsaved(self) -> bool:
        return not same(self.live, self._saved)

    def used_by(self, user: object) -> Any:
        if user is not self._user:
            with self._lock:
                self._note_change()
                self._user = user
        return self.live

    def _note_change(self) -> None:
        if not same(self.live, self._last):
            before, self._last = self._last, isolate(self.live)
            self._changes.append((self._user, before, self._last))

    def finish(self, user: object, store: Callable[[Any], None]) -> None:
        """Store the scratch as the finished calls left it, if that is news."""
        with self._lock:
            self._note_change()
            self._finished.add(user)
            done = [change for change in self._changes if change[0] in self._finished]
            value = self._last
            if len(done) < len(self._changes):
                value = self._first
                for _, before, after in done:
                    value = _redo(value, before, after)
            if not same(value, self._saved):
                store(value)
                self._saved = value


def _redo(value: Any, before: Any, after: Any) -> Any:
    """Make the change from `before` to `after` on a value that lacks some earlier changes."""
    if same(before, after):
        return value
    if same(value, before) or not type(value) is type(before) is type(after):
        return after
    if isinstance(value, BaseModel):
        return after.model_copy(update=_redo(dict(value), dict(before), dict(after)))
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key in after or key not in before}
        for key, item in after.items():
            if key not in before:
                kept[key] = item
            elif not same(before[key], item):
                blank = type(item)() if type(item) in (list, dict, set, int) else before[key]
                kept[key] = _redo(value.get(key, blank), before[key], item)
        return kept
    if isinstance(value, set):
        return (value - (before - after)) | (after - before)
    if isinstance(value, list) and after[: len(before)] == before:
        return value + after[len(before) :]
    if type(value) is int and abs(after - before) == 1:  # a count; any other number was assigned
        return value + after - before
    return after


class ScratchContext(ToolContext[Any]):
    """A context that tells the scratch who is using it."""

    use: Callable[[], Any]

    @property
    def scratch(self) -> Any:
        return self.use()

    @scratch.setter
    def scratch(self, value: Any) -> None:
        if value is not None:  # the constructor's default
            raise AttributeError("Change ctx.scratch in place: ctx.scratch.field = value")
