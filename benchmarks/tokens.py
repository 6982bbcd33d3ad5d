"""Tokens that carry the time of their writing, so that a reader can tell how late each one is.

The monotonic clock is the same in every process of a machine.
"""

import re
import time
from itertools import pairwise
from statistics import quantiles

PER_ANSWER = 300
TOKEN = re.compile(r"([0-9a-f]{8})\.")
WRAP = 2**32
"""Eight hex digits of microseconds start again after 71 minutes."""


def now():
    """Microseconds."""
    return time.monotonic_ns() // 1000


def answer():
    """Yields an answer's tokens, each stamped at the moment that it is drawn."""
    for _ in range(PER_ANSWER):
        yield f"{now() % WRAP:08x}."


class Listener:
    """Notes what one chat streams and when. All else waits until the clock has stopped."""

    def __init__(self):
        self.pieces = []
        self.times = []

    def hear(self, piece):
        self.pieces.append(piece)
        self.times.append(now())

    @property
    def text(self):
        return "".join(self.pieces)

    def arrivals(self):
        """Yields each token's stamp and its delay. A piece may hold several tokens."""
        for piece, heard in zip(self.pieces, self.times, strict=True):
            for digits in TOKEN.findall(piece):
                written = int(digits, 16)
                yield written, (heard - written) % WRAP


def timing(listeners):
    """Returns the delays in milliseconds, and the share of tokens that arrived `alone`.

    A token that was heard before the next was written cannot have shared a socket read with it.
    """
    delays = []
    alone = []
    for listener in listeners:
        arrivals = list(listener.arrivals())
        assert len(arrivals) == PER_ANSWER, f"{len(arrivals)} of {PER_ANSWER} tokens were heard."
        delays += [delay / 1000 for _, delay in arrivals]
        for (written, delay), (following, _) in pairwise(arrivals):
            alone.append(delay < (following - written) % WRAP)
    percentiles = quantiles(delays, n=100)
    return {"p50": percentiles[49], "p99": percentiles[98], "alone": sum(alone) / len(alone)}
