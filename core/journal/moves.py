"""Moves: checkpoints that have no entry of their own, and ride in the record before them.

An agent's records already say what it did. So the checkpoints of its own graph add only what the
fold cannot work out, in a list: `[path, next, set, writes, more]`, without the empty parts at its
end. A move always goes on from the head of its namespace, and a step is that of the head's one
task. Any other checkpoint gets an entry.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

Move = list[Any]

SAME_PATH = 0
"""Stands for the path of the move before, or of the entry that carries the first."""
MOST = 31
"""How many moves one entry may carry."""
SPACING = 1 / 64
"""Move number `n` of entry `seq` stands at `seq + n * SPACING`, counting from 1."""
_KINDS = ("input", "step", "handoff")
_NO_CALLER = ("", "", None)
_NEAR = 8
"""A task is named by its place if it is among this many first ones."""
_WAITING = ("joins", "deferred")


class _Heads(Protocol):
    """The part of a `View` that says what a move may leave out."""

    def head(self, path: str) -> Any: ...

    def tasks_above(self, path: str) -> Sequence[Any]: ...


def shorten(view: _Heads, kind: str, path: str, content: dict[str, Any]) -> Move | None:
    """Return the content of a checkpoint's entry as a move, or None if it cannot be one."""
    head = view.head(path)
    if kind not in _KINDS or "rewind" in content or content.get("parent") != (head and head.id):
        return None
    more: dict[str, Any] = {}
    if kind == "input":
        task_id, slot, shape = content.get("call", _NO_CALLER)
        if slot or shape:
            return None
        more["call"] = _name_of(task_id, view.tasks_above(path)) if path else 0
        writes = content.get("input", [])
    else:
        results = content["results"]
        if len(results) != 1 or results[0] is None:
            return None
        writes = results[0].get("writes", [])
        if "jump" in results[0]:
            more["jump"] = results[0]["jump"]
    for key in _WAITING:
        if key in content:
            more[key] = content[key]
    move = [path, content.get("next", []), content.get("set", {}), writes, more]
    while len(move) > 1 and not move[-1]:
        move.pop()
    return move


def _name_of(task_id: str, tasks_above: Sequence[Any]) -> int | str:
    """Return how a child's input names the task that called it."""
    for place, task in enumerate(tasks_above[:_NEAR]):
        if task.id == task_id:
            return place
    return task_id


def expand(move: Move) -> Move:
    """Return a move with all of its five parts."""
    return move + [[], {}, [], {}][len(move) - 1 :]


def kind_of(more: dict[str, Any]) -> str:
    """Return the kind of entry that a move stands for, given its last part."""
    if "call" in more:
        return "input"
    return "handoff" if "goto" in more.get("jump", ()) else "step"


def with_paths(moves: list[Move], path: str) -> Iterator[tuple[str, Move]]:
    """Yield each of an entry's moves after its path. `path` is the entry's own."""
    for move in moves:
        if move[0] != SAME_PATH:
            path = move[0]
        yield path, move
