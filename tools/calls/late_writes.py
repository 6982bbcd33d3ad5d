"""The writes of calls whose result came after their task had given them up."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ...core import (
    Effect,
    End,
    Overwrite,
    Record,
    TaskRuntime,
    ThreadReader,
    as_mapping,
    describe,
    effects,
)
from ..records import TOOL
from ..tallies import Tally

KEPT = "tool_kept"
"""The kind of entry that says that a late result's writes have been seen to."""

Kept = dict[int, list[str]]
"""The keys that late results have written in this run, whose entries may wait for their tasks."""

FIRST = ""
"""In place of a call's id: before all of them."""


_Owed = tuple[tuple[str, int], ...]
"""The key and the entry of each late result whose writes were owed when it was last looked at."""


def owed(thread: ThreadReader) -> list[effects.News]:
    """Return the late results whose writes have not been made yet, oldest first."""
    if not effects.has_news(thread):
        return []
    still_owed = _tally(thread).update(partial(_owed_now, thread))
    return [_late_result(thread, key, seq) for key, seq in still_owed]


async def fetch_owed(thread: ThreadReader) -> None:
    """Read the old entries that `owed` needs the first time, without blocking an event loop."""
    if not _tally(thread).seq:
        await thread.looking_back(owed, thread)


def _tally(thread: ThreadReader) -> Tally[_Owed]:
    return Tally(thread, "owed", ())


def _owed_now(thread: ThreadReader, before: _Owed, after: int) -> _Owed:
    """Return what is owed of the results that were so `before`, and of those past entry `after`."""
    lates = thread.recorded(TOOL.late, after=after)
    new = [(late.key or "", late.seq) for late in lates if late.has("command")]
    candidates = dict.fromkeys([*before, *new])
    return tuple((key, seq) for key, seq in candidates if _is_owed(thread, key, seq))


def _is_owed(thread: ThreadReader, key: str, seq: int) -> bool:
    if thread.last(KEPT, key):
        return False
    news = _late_result(thread, key, seq)
    return bool(news.effect.starts) and not _was_done_otherwise(thread, news)


def _late_result(thread: ThreadReader, key: str, seq: int) -> effects.News:
    late = thread.recorded(TOOL.late, key, after=seq - 1)[0]
    return effects.News(late, Effect(thread, TOOL, key))


def _was_done_otherwise(thread: ThreadReader, news: effects.News) -> bool:
    """Whether another attempt's result has made the write. A call and its repeats make one."""
    late = news.record
    id = news.effect.id
    first = thread.view.records.first(TOOL.start, id)  # its repeats have its key as their id
    began = first.seq - 1 if first else 0
    for attempt in effects.begun(thread, TOOL, began, name=late.name):
        if attempt.id != id:
            continue
        if _is_done_with_command(attempt.ending):
            return True
        is_earlier = attempt.late is not None and attempt.late.seq < late.seq
        if is_earlier and _is_done_with_command(attempt.late):
            return True
    return False


def _is_done_with_command(result: Record | None) -> bool:
    return result is not None and result.has("command") and effects.end_at(result) is End.DONE


def _written_since(thread: ThreadReader, news: effects.News, kept: Kept) -> set[str]:
    """Return the keys that other calls have written since this one began."""
    began = news.effect.start.seq
    keys = {key for end in thread.recorded(TOOL.end, after=began) for key in _update(end)}
    for late in thread.recorded(TOOL.late, after=began):
        if record := thread.last(KEPT, late.key):
            keys.update(record.get("update", ()))
        else:
            keys.update(kept.get(late.seq, ()))
    return keys


def _update(record: Record) -> dict[str, Any]:
    command = record.get("command")
    if command is None:
        return {}
    return dict(as_mapping(command.update) or {})


class TurnWrites:
    """The late writes that one task makes between its calls.

    A call may act on one, so each is recorded at once, with the call that it comes before. A later
    attempt at the task, and its closing, then make it in the same place: those before all calls
    as soon as this is made. Where a task runs several replies, each makes its own. Closing names no
    `reply`, and makes them all.
    """

    def __init__(
        self,
        runtime: TaskRuntime,
        write: Callable[[str, dict[str, Any]], None],
        reply: int | None = None,
    ) -> None:
        self._runtime = runtime
        self._reply = reply
        self._write = write
        self._recorded: list[tuple[str, dict[str, Any]]] = []
        if runtime.thread.view.records.has_any([KEPT]):
            self._recorded = _made_by(runtime, reply)
        self.is_in_use = bool(self._recorded)
        """Whether this attempt or an earlier one has had any to see to."""
        if self._recorded:
            self.replay(FIRST)

    def calls_after(self) -> set[str]:
        """Return the ids of the calls before which `replay` has a write to make."""
        return {before for before, _ in self._recorded}

    def replay(self, call_id: str | None = None) -> None:
        """Make those that an earlier attempt made before this call, or else all that are left."""
        if not self._recorded:
            return
        due = []
        left = []
        for before, update in self._recorded:
            if call_id is None or before == call_id:
                due.append((before, update))
            else:
                left.append((before, update))
        self._recorded = left
        for before, update in due:
            self._write(before, update)

    def take(self, call_id: str, also: Callable[[tuple[str, ...]], bool]) -> None:
        """Make those that are owed now, before this call."""
        self.is_in_use = True
        place = {"task": self._runtime.task.id, "reply": self._reply, "before": call_id}

        def record(kind: str, content: dict[str, Any], **options: Any) -> None:
            self._runtime.record(kind, content | place, now=True, **options)

        take_late_writes(self._runtime, partial(self._write, call_id), also, record)


def _made_by(runtime: TaskRuntime, reply: int | None) -> list[tuple[str, dict[str, Any]]]:
    """Return the late writes of this task's earlier attempts, each after the call that follows."""
    task = runtime.task
    began = task.log.checkpoint.seq if task.log else 0
    since = runtime.thread.recorded(KEPT, after=began, codec=runtime.frame.codec)
    ours = [each for each in since if each.get("task") == task.id]
    if reply is not None:
        ours = [each for each in ours if each.get("reply", 0) == reply]
    return [(each.part("before"), each.part("update")) for each in ours]


def take_late_writes(
    runtime: TaskRuntime,
    write: Callable[[dict[str, Any]], None],
    also: Callable[[tuple[str, ...]], bool],
    record: Callable[..., None],
) -> None:
    """Hand `write` each update that this graph is owed, or `also` one at another path.

    It may refuse one by raising.
    """
    for news in owed(runtime.thread):
        path = news.record.path
        kept: Kept = runtime.graph_calls[0].locals.setdefault("late writes", {})
        is_ours = _node_names(path) == _node_names(runtime.frame.path) or also(path)
        if is_ours and news.record.seq not in kept:
            kept[news.record.seq] = []
            update = keep_late_write(runtime.thread, news, record, runtime.has_reducer, write, kept)
            kept[news.record.seq] = list(update)


def keep_late_write(
    thread: ThreadReader,
    news: effects.News,
    record: Callable[..., None],
    has_reducer: Callable[[str], bool],
    take: Callable[[dict[str, Any]], object],
    kept: Kept,
) -> dict[str, Any]:
    """Return what is kept of one late result's update, and `record` that and what is not.

    It cannot replace a value that another call has written since it began. `take` is handed the
    rest, and may refuse it by raising.
    """
    late = news.record
    update = {}
    try:
        newer = _written_since(thread, news, kept)
        given = _update(late)
        replacing = {
            key
            for key, value in given.items()
            if isinstance(value, Overwrite) or not has_reducer(key)
        }
        outdated = sorted(newer & replacing)
        if outdated:
            record("refusal", {"outdated": outdated, "late": late.seq}, name=late.name)
        rest = {key: value for key, value in given.items() if key not in outdated}
        take(rest)
        update = rest
    except Exception as error:
        record("refusal", {"error": describe(error), "late": late.seq}, name=late.name)
    record(KEPT, {"update": update}, name=late.name, key=late.key)
    return update


def _node_names(path: tuple[str, ...]) -> list[str]:
    """Return a path without the ids of its tasks, which differ from run to run."""
    return [part.partition(":")[0] for part in path]
