"""Live events, from a worker to its caller, over PostgreSQL's NOTIFY.

Notices can be lost. They are numbered, so that a caller who misses one turns to the journal.
"""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psycopg

from ..core import StoreError
from ..core.stores.postgres import PostgresStore

_PIECE = 7800
"""ASCII characters in one notice, which may have 8,000 bytes."""
END = "end"

Hearer = Callable[[str], None]


class Sender:
    """A worker's one sender. Whatever has gathered goes out in one statement."""

    def __init__(self, store: PostgresStore) -> None:
        self._store = store
        self._queue: queue.SimpleQueue[tuple[str, str] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._send, name="handoffgraph-relay", daemon=True)
        self._thread.start()

    def opened(self, channel: str, order: str, attempt: int) -> Callable[[str], None]:
        """A function that sends ASCII texts to whoever waits for `order`."""
        count = 0

        def send(text: str) -> None:
            nonlocal count
            for start in range(0, len(text), _PIECE):
                more = "+" if start + _PIECE < len(text) else "."
                piece = text[start : start + _PIECE]
                self._queue.put((channel, f"{order} {attempt}.{count} {more}{piece}"))
                count += 1

        return send

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(5)

    def _send(self) -> None:
        while True:
            batch = [self._queue.get()]
            batch += [self._queue.get() for _ in range(min(self._queue.qsize(), 1000))]
            if notices := list(filter(None, batch)):
                with suppress(StoreError):
                    self._store.query(
                        "SELECT count(pg_notify(c, n)) FROM unnest(?::text[], ?::text[]) t (c, n)",
                        [list(column) for column in zip(*notices, strict=True)],
                    )
            if None in batch:
                return


class Line:
    """Puts one order's notices together. After a gap or a second attempt it passes on nothing."""

    def __init__(self, hear: Hearer, wake: Callable[[], None]) -> None:
        self.whole = False
        """Whether everything was heard, to the end."""
        self._hear, self._wake = hear, wake
        self._count, self._text = 0, ""

    def notice(self, number: str, piece: str) -> None:
        unbroken = number == f"1.{self._count}"
        self._count = self._count + 1 if unbroken else -1
        if piece == f".{END}":
            self.whole = unbroken
            self._wake()
        elif unbroken:
            self._text += piece[1:]
            if piece[0] == ".":
                text, self._text = self._text, ""
                self._hear(text)


class Receiver:
    """A caller's one listening connection. It closes soon after the last line does."""

    def __init__(self, store: PostgresStore) -> None:
        self.channel = f"hg_{os.urandom(12).hex()}"
        self._store = store
        self._lines: dict[str, Line] = {}
        self._lock = threading.Lock()
        self._ready: threading.Event | None = None

    def open(self, order: str, line: Line) -> None:
        """This blocks briefly, until notices can be heard."""
        with self._lock:
            self._lines[order] = line
            if self._ready is None:
                self._ready = threading.Event()
                threading.Thread(target=self._listen, args=[self._ready], daemon=True).start()
            ready = self._ready
        ready.wait(2)

    def close(self, order: str) -> None:
        with self._lock:
            self._lines.pop(order, None)

    def _listen(self, ready: threading.Event) -> None:
        while self._wanted():
            try:
                with self._store.connect() as connection:
                    connection.execute(f"LISTEN {self.channel}".encode())
                    ready.set()
                    while True:
                        for notice in connection.notifies(timeout=10):
                            order, number, piece = notice.payload.split(" ", 2)
                            with self._lock:  # once `close` returns, its line hears no more
                                if line := self._lines.get(order):
                                    line.notice(number, piece)
                        if not self._wanted():
                            return
            except psycopg.Error:
                time.sleep(0.25)

    def _wanted(self) -> bool:
        with self._lock:
            if not self._lines:
                self._ready = None
            return bool(self._lines)
