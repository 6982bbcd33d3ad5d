"""The views of recently used threads, so that a turn reads only what is new."""

from __future__ import annotations

import threading
from collections import OrderedDict

from .view import View

MAX_THREADS = 256
MAX_BYTES = 32 * 2**20
"""Counted as stored; in memory a view is several times larger. The newest is always kept."""


class Cache:
    """Views by thread id. When it is full, the one that was kept longest ago goes first."""

    def __init__(self) -> None:
        self._views: OrderedDict[str, tuple[View, int]] = OrderedDict()
        """Each view, with its size when it was kept."""
        self._size = 0
        self._lock = threading.RLock()

    def get(self, thread_id: str) -> View | None:
        """Return the thread's view, if it is here. It may be behind the store."""
        found = self._views.get(thread_id)
        if found is None:
            return None
        view, _ = found
        return view

    def keep(self, thread_id: str, view: View) -> None:
        """Keep a view as the newest, and forget the oldest ones that no longer fit."""
        with self._lock:
            self.forget(thread_id)
            self._views[thread_id] = (view, view.size)
            self._size += view.size
            while True:
                most = 1 if self._size > MAX_BYTES else MAX_THREADS
                if len(self._views) <= most:
                    break
                oldest = next(iter(self._views))
                self.forget(oldest)

    def forget(self, thread_id: str) -> None:
        """Drop the thread's view, if it is here."""
        with self._lock:
            if found := self._views.pop(thread_id, None):
                _, size = found
                self._size -= size
