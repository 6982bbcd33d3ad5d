"""Moves: checkpoints that have no entry of their own, and ride in the record before them.

An agent's records already say what it did. So the checkpoints of its own graph add only what the
fold cannot work out, in a list: `[path, next, set, writes, more]`, without the empty parts at its
end. A move always goes on from the head of its namespace, and a step is that of the head's one
task. Any other checkpoint gets an entry.
"""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from .chain import Header

Move = list[Any]

SAME_PATH = 0
"""Stands for the path of the move before, or of the entry that carries the first."""
MOST = 31
"""How many moves one entry may carry."""
SPACING = 1 / 64
"""Move number `n` of entry `seq` stands at `seq + n * SPACING`, counting from 1."""
DIGITS = [f"{number:02x}" for number in range(MOST + 1)]
"""The number of each move, as the ids of its tasks have it."""
_PARTS = 5


class Carrier:
    """A record, as the moves that ride in it see it.

    Attributes:
        count: How many moves it has carried so far.
        path: The path of its last move, or else its own.
        task_prefix: What the ids of its moves' tasks begin with. It comes from the entry's salt,
            since the entry has no hash until its last move is in it.
    """

    __slots__ = ("count", "path", "seq", "task_prefix", "time")

    def __init__(self, header: Header, salt: bytes) -> None:
        self.seq, self.time, _, self.path, _, _ = header
        self.count = 0
        self.task_prefix = sha256(salt).digest()[:9].hex()


def shorten(move: Move, is_same_path: bool) -> Move:
    """Return a move as it is stored."""
    end = _PARTS
    while end > 1 and not move[end - 1]:
        end -= 1
    stored = move[:end]
    if is_same_path:
        stored[0] = SAME_PATH
    return stored


def expand(stored: list[Move], path: str) -> Iterator[Move]:
    """Yield an entry's moves with all of their parts. `path` is the entry's own."""
    for move in stored:
        if move[0] != SAME_PATH:
            path = move[0]
        empty: Move = [path, [], {}, [], {}]
        yield [path, *move[1:], *empty[len(move) :]]


def kind_of(more: dict[str, Any]) -> str:
    """Return the kind of entry that a move stands for, given its last part."""
    if "call" in more:
        return "input"
    return "handoff" if "goto" in more.get("jump", ()) else "step"
