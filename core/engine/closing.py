"""New input drops the tasks that the last run left. Their nodes may put the state in order."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from ..control import Overwrite
from ..graph.plan import Function
from ..journal.view import TaskLog
from .reduce import reduce
from .restore import restore_state
from .results import Task, Write
from .runtime import Runtime
from .writes import to_result

if TYPE_CHECKING:
    from .frame import Frame


async def closing_writes(frame: Frame, left: Iterable[TaskLog], given: list[Write]) -> list[Write]:
    """What `__left_open__` returns for each such task. See `native`."""
    writes: list[Write] = []
    for log in left:
        if not frame.run.thread.view.records.is_live(log.checkpoint.seq):
            continue  # what it did is on a branch that a fork has left
        node = frame.plan.nodes.get(log.target) if type(log.target) is str else None
        fn = node.action.fn if node and isinstance(node.action, Function) else None
        if node and (close := getattr(fn, "__left_open__", None)):
            new = {key: Overwrite(cell.value) if over else cell.value for key, cell, over in given}
            runtime: Runtime[object] = Runtime(frame, Task(node, log.target, log.id, log))
            for update in await close(frame.values(node.schema, frame.cells), new, runtime):
                with suppress(Exception):  # what failed the last run must not refuse every input
                    more = to_result(frame, node.name, update).writes
                    reduce(frame, [(node.name, writes + more)])
                    writes += more
    return writes


async def recall(frame: Frame, last: Frame | None) -> None:
    if last and (last.checkpoint or not frame.pool):
        frame.cells, frame.checkpoint, frame.step = last.cells, last.checkpoint, last.step
    elif frame.pool and (head := frame.run.thread.view.head(frame.where)):
        restore_state(frame, head)
