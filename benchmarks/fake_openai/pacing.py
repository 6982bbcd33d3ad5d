"""Writes streams a piece at a time, on a schedule that no slow reader can hold up."""

import asyncio

HOLD_SECONDS = 30
"""How long answers wait for the others. A client with too few connections then misses a check."""


class Stream:
    """The body of a chunked reply. `writes` yields lists of events, the last of several events."""

    def __init__(self, transport, writes, gap):
        self.transport = transport
        self.writes = writes
        self.gap = gap
        self.loop = asyncio.get_running_loop()
        self.began = 0.0
        self.due = 0.0
        self.ended = 0.0

    def open(self, head):
        self.transport.write(head + _chunks(next(self.writes)))

    def start(self, offset=0.0):
        self.began = self.loop.time() + offset
        self.due = self.began + self.gap
        self.loop.call_at(self.due, self._write)

    def _write(self):
        if self.transport.is_closing():
            return
        events = next(self.writes)
        if len(events) > 1:
            # The empty chunk goes with the close, so a client that stops there keeps its socket.
            self.transport.write(_chunks([*events, b""]))
            self.ended = self.loop.time()
            return
        self.transport.write(_chunks(events))
        # A late write is made up for by degrees, since a burst would put tokens in one read.
        self.due = max(self.due + self.gap, self.loop.time() + self.gap / 2)
        self.loop.call_at(self.due, self._write)


class Gate:
    """Holds streams until `size` of them wait, then starts them spread over one gap."""

    def __init__(self, size):
        self.size = size
        self.waiting = []
        self.together = size
        self.timeout = None

    def add(self, stream):
        if not self.waiting:
            self.timeout = stream.loop.call_later(HOLD_SECONDS, self._give_up)
        self.waiting.append(stream)
        if len(self.waiting) >= self.size:
            self._release()

    def _give_up(self):
        """Starts those that came, and holds no later ones."""
        self.size = len(self.waiting)
        self.together = self.size
        self._release()
        self.size = 1

    def _release(self):
        self.timeout.cancel()
        for place, stream in enumerate(self.waiting):
            stream.start(stream.gap * place / self.size)
        self.waiting.clear()


def _chunks(events):
    return b"".join([b"%x\r\n%b\r\n" % (len(event), event) for event in events])
