"""The views of recently used threads, so that a turn reads only what is new."""

from __future__ import annotations

import threading
from collections import OrderedDict

from .view import View

MAX_THREADS = 256
MAX_BYTES = 64 * 2**20
"""Counted as stored; in memory a view is several times larger. The newest is always kept."""
MAX_LARGE_BYTES = 256 * 2**20
"""The same for large values, such as photos. They only ever push out views that have some."""


class Cache:
    """Views by thread id. When it is full, the one that was kept longest ago goes first."""

    def __init__(self) -> None:
        self._views: OrderedDict[str, tuple[View, int, int]] = OrderedDict()
        """Each view, with its `size` and its `large` when it was kept."""
        self._size = 0
        self._large = 0
        self._lock = threading.RLock()

    def get(self, thread_id: str) -> View | None:
        """Return the thread's view, if it is here. It may be behind the store."""
        found = self._views.get(thread_id)
        return None if found is None else found[0]

    def keep(self, thread_id: str, view: View) -> None:
        """Keep a view as the newest, and forget the oldest ones that no longer fit."""
        views = self._views
        with self._lock:
            self.forget(thread_id)
            views[thread_id] = (view, view.size, view.large)
            self._size += view.size
            self._large += view.large
            while len(views) > (1 if self._size > MAX_BYTES else MAX_THREADS):
                self.forget(next(iter(views)))
            while self._large > max(MAX_LARGE_BYTES, view.large):
                self.forget(next(name for name, (_, _, large) in views.items() if large))

    def offer(self, thread_id: str, view: View) -> None:
        """Keep a view that was only read, unless a writer holds the one that is here."""
        with self._lock:
            cached = self.get(thread_id)
            if cached is None or not cached.held:
                self.keep(thread_id, view)

    def withdraw(self, thread_id: str, view: View) -> None:
        """Drop this view, which could not be brought up to date, unless a writer holds it."""
        with self._lock:
            if self.get(thread_id) is view and not view.held:
                self.forget(thread_id)

    def forget(self, thread_id: str) -> None:
        """Drop the thread's view, if it is here."""
        with self._lock:
            if found := self._views.pop(thread_id, None):
                _, size, large = found
                self._size -= size
                self._large -= large
