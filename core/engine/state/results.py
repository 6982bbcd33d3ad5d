"""What a task produces, and its form in the journal."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from ...values import Cell

if TYPE_CHECKING:
    from ...journal.view import CallLog, TaskLog
    from ...plan.plan import Node
    from .frames import Frame

Write = tuple[str, Cell, bool]
"""A key, a value, and whether it overwrites past the key's reducer."""


class Sent(NamedTuple):
    """A `Send`. A dict is held key by key, so that it can refer to the state's own values."""

    node: str
    arg: Cell | dict[str, Cell]


Target = str | Sent
Loader = Callable[[int], Cell]


class Result:
    """A task's writes and `goto`s. `jump` holds those that it addressed to the parent."""

    __slots__ = ("goto", "jump", "writes")

    def __init__(self, writes: list[Write] | None = None) -> None:
        self.writes: list[Write] = writes or []
        self.goto: list[Target] = []
        self.jump: Result | None = None


class Jumped(BaseException):
    """Unwinds a wrapper whose child jumped. `result` becomes the wrapper's own."""

    def __init__(self, result: Result) -> None:
        self.result = result


class Task:
    """One run of one node in one step."""

    __slots__ = ("awaits", "began", "calls", "id", "log", "node", "result", "stored", "target")

    def __init__(self, node: Node, target: Target, id: str, log: TaskLog | None = None) -> None:
        self.node, self.target, self.id, self.log = node, target, id, log
        self.result: Result | None = None
        self.began = 0  # the thread's last entry when its latest attempt began
        self.stored = False  # whether the result has an entry of its own
        self.calls: tuple[Frame | CallLog, ...] = log.calls if log else ()
        self.awaits: Callable[[], bool] | None = None  # whether a child that it queued for is free


def pack_writes(writes: Iterable[Write]) -> list[Any]:
    return [[key, cell.ref, True] if over else [key, cell.ref] for key, cell, over in writes]


def pack_target(target: Target) -> Any:
    if isinstance(target, str):
        return target
    node, arg = target
    return [node, arg.ref if isinstance(arg, Cell) else {k: cell.ref for k, cell in arg.items()}]


def pack(result: Result) -> dict[str, Any]:
    raw: dict[str, Any] = {}
    if result.writes:
        raw["writes"] = pack_writes(result.writes)
    if result.goto:
        raw["goto"] = [pack_target(target) for target in result.goto]
    if result.jump:
        raw["jump"] = pack(result.jump)
    return raw


def unpack_writes(raw: Iterable[Any], load: Loader) -> list[Write]:
    return [(write[0], load(write[1]), len(write) > 2) for write in raw]


def unpack_target(raw: Any, load: Loader) -> Target:
    if isinstance(raw, str):
        return raw
    node, arg = raw
    return Sent(node, load(arg) if isinstance(arg, int) else {k: load(n) for k, n in arg.items()})


def unpack(raw: dict[str, Any], load: Loader) -> Result:
    result = Result(unpack_writes(raw.get("writes", ()), load))
    result.goto = [unpack_target(target, load) for target in raw.get("goto", ())]
    result.jump = unpack(raw["jump"], load) if "jump" in raw else None
    return result
