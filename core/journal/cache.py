"""The views of recently used threads, so that a turn reads only what is new."""

from __future__ import annotations

import threading
from collections import OrderedDict

from .view import View

MAX_THREADS = 256
MAX_BYTES = 32 * 2**20
"""Counted as stored; in memory a view is several times larger. The newest is always kept."""


class Cache:
    def __init__(self) -> None:
        self._views: OrderedDict[str, tuple[View, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.RLock()

    def get(self, thread_id: str) -> View | None:
        found = self._views.get(thread_id)
        return found[0] if found else None

    def keep(self, thread_id: str, view: View) -> None:
        with self._lock:
            self.forget(thread_id)
            self._views[thread_id] = (view, view.size)
            self._size += view.size
            while len(self._views) > (1 if self._size > MAX_BYTES else MAX_THREADS):
                self.forget(next(iter(self._views)))

    def forget(self, thread_id: str) -> None:
        with self._lock:
            if found := self._views.pop(thread_id, None):
                self._size -= found[1]
