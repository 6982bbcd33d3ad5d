"""Live events, from a worker to its caller, over PostgreSQL's NOTIFY.

A text is cut into pieces, and each piece is one notice: `<job> <attempt>.<count> <mark><piece>`.
Notices can be lost. They are numbered, so that a caller who misses one turns to the journal.

A caller behind a pool such as PgBouncer must not `LISTEN`: its session would go on to hear the
notices for another client. They wait in its jobs' rows instead, one to a line, and it polls.
"""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psycopg

from .. import StoreError
from .inbox import Inbox

END = "end"
"""The last text of a job."""

_PIECE = 7800
"""ASCII characters in one notice, which may have 8,000 bytes."""
_MORE = "+"
"""Marks a piece that is not the last of its text."""
_LAST = "."
_MAX_BATCH = 1000
_NO_CHANNEL = ""
"""The channel of a caller that polls."""
_POLL_SECONDS = 0.03


class Sender:
    """A worker's one sender. Whatever has gathered goes out together."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._queue: queue.SimpleQueue[tuple[str, str] | None] = queue.SimpleQueue()
        """Pairs of a channel and a payload, and None at the close."""
        self._thread = threading.Thread(target=self._send, name="handoffgraph-relay", daemon=True)
        self._thread.start()

    def opened(self, channel: str, job: str, attempt: int) -> Callable[[str], None]:
        """Return a function that sends lines of ASCII to whoever waits for `job` on `channel`."""
        count = 0

        def send(text: str) -> None:
            nonlocal count
            for start in range(0, len(text), _PIECE):
                stop = start + _PIECE
                mark = _MORE if stop < len(text) else _LAST
                self._queue.put((channel, f"{job} {attempt}.{count} {mark}{text[start:stop]}"))
                count += 1

        return send

    def close(self) -> None:
        """Send what is queued, waiting up to five seconds, and stop."""
        self._queue.put(None)
        self._thread.join(5)

    def _send(self) -> None:
        while True:
            batch = [self._queue.get()]
            gathered = min(self._queue.qsize(), _MAX_BATCH)
            batch += [self._queue.get() for _ in range(gathered)]
            notices = [notice for notice in batch if notice is not None]
            with suppress(StoreError):
                self._notify([notice for notice in notices if notice[0] != _NO_CHANNEL])
                self._leave([payload for channel, payload in notices if channel == _NO_CHANNEL])
            if None in batch:
                return

    def _notify(self, notices: list[tuple[str, str]]) -> None:
        if not notices:
            return
        channels = [channel for channel, _ in notices]
        payloads = [payload for _, payload in notices]
        self._inbox.database.read(
            "SELECT count(pg_notify(c, n)) FROM unnest(?::text[], ?::text[]) t (c, n)",
            (channels, payloads),
        )

    def _leave(self, payloads: list[str]) -> None:
        lines: dict[str, list[str]] = {}
        ending = []
        for payload in payloads:
            job, _, piece = payload.split(" ", 2)
            lines.setdefault(job, []).append(payload + "\n")
            if piece == _LAST + END:
                ending.append(job)
        if lines:
            self._inbox.leave_notices({job: "".join(each) for job, each in lines.items()}, ending)


class Line:
    """Puts one job's notices together. After a gap or a second attempt it passes on nothing.

    Args:
        hear: Called with each whole text.
        wake: Called at the job's end, whether or not all of it was heard.

    Attributes:
        whole: Whether everything was heard, to the end.
    """

    def __init__(self, hear: Callable[[str], None], wake: Callable[[], None]) -> None:
        self.whole = False
        self._hear = hear
        self._wake = wake
        self._expected = 0  # the count of the next notice, or -1 after a gap
        self._text = ""

    def notice(self, number: str, piece: str) -> None:
        """Take in one notice: its `<attempt>.<count>`, and its piece with the mark in front."""
        unbroken = number == f"1.{self._expected}"
        self._expected = self._expected + 1 if unbroken else -1
        if piece == _LAST + END:
            self.whole = unbroken
            self._wake()
        elif unbroken:
            self._text += piece[1:]
            if piece[0] == _LAST:
                text = self._text
                self._text = ""
                self._hear(text)


class Receiver:
    """A caller's one thread that listens or polls. It ends soon after the last line does.

    Attributes:
        channel: Where workers are to send this caller's notices.
    """

    def __init__(self, inbox: Inbox) -> None:
        self.channel = f"hg_{os.urandom(12).hex()}" if inbox.database.is_direct else _NO_CHANNEL
        self._inbox = inbox
        self._lines: dict[str, Line] = {}
        self._lock = threading.Lock()
        self._ready: threading.Event | None = None  # None while no thread listens

    def open(self, job: str, line: Line) -> None:
        """Pass a job's notices to `line`. Block for up to two seconds, until they can be heard."""
        with self._lock:
            self._lines[job] = line
            if self._ready is None:
                self._ready = threading.Event()
                hear = self._poll if self.channel == _NO_CHANNEL else self._listen
                threading.Thread(target=hear, args=[self._ready], daemon=True).start()
            ready = self._ready
        ready.wait(2)

    def close(self, job: str) -> None:
        """Stop passing on a job's notices. Once this returns, its line hears no more."""
        with self._lock:
            self._lines.pop(job, None)

    def _listen(self, ready: threading.Event) -> None:
        while self._keep_listening():
            try:
                with self._inbox.database.connect() as connection:
                    connection.execute(f"LISTEN {self.channel}".encode())
                    ready.set()
                    while True:
                        for notice in connection.notifies(timeout=10):
                            self._pass_on(notice.payload)
                        if not self._keep_listening():
                            return
            except psycopg.Error:
                time.sleep(0.25)

    def _poll(self, ready: threading.Event) -> None:
        ready.set()
        while self._keep_listening():
            with self._lock:
                jobs = list(self._lines)
            with suppress(StoreError):
                for payload in "".join(self._inbox.collect_notices(jobs)).splitlines():
                    self._pass_on(payload)
            time.sleep(_POLL_SECONDS)

    def _pass_on(self, payload: str) -> None:
        """Give a notice to its line."""
        job, number, piece = payload.split(" ", 2)
        with self._lock:
            if line := self._lines.get(job):
                line.notice(number, piece)

    def _keep_listening(self) -> bool:
        """Return whether a line is open. If none is, the next `open` starts a new thread."""
        with self._lock:
            if not self._lines:
                self._ready = None
            return bool(self._lines)
