"""The writes of calls whose result came after their task had given them up."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ...core import End, Overwrite, Record, TaskRuntime, ThreadReader, as_mapping, describe, effects
from ..records import TOOL, calls_named

KEPT = "tool_kept"
"""The kind of entry that says that a late result's writes have been seen to."""

Kept = dict[int, list[str]]
"""The keys that late results have written in this run, whose entries may wait for their tasks."""

FIRST = ""
"""In place of a call's id: before all of them."""


def owed(thread: ThreadReader) -> list[effects.News]:
    """Return the late results whose writes have not been made yet, oldest first."""
    return [
        news
        for news in effects.news(thread)
        if news.is_late
        and news.record.has("command")
        and not thread.last(KEPT, news.record.key)
        and not _was_done_otherwise(thread, news)
    ]


def _was_done_otherwise(thread: ThreadReader, news: effects.News) -> bool:
    """Whether another attempt's result has made the write. A call and its repeats make one."""
    late = news.record
    id = news.effect.id
    for attempt in calls_named(thread, late.name):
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
        ours = [each for each in runtime.recorded(KEPT) if each.get("task") == runtime.task.id]
        if reply is not None:
            ours = [each for each in ours if each.get("reply", 0) == reply]
        self._recorded = [(each.part("before"), each.part("update")) for each in ours]
        self.replay(FIRST)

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
        place = {"task": self._runtime.task.id, "reply": self._reply, "before": call_id}

        def record(kind: str, content: dict[str, Any], **options: Any) -> None:
            self._runtime.record(kind, content | place, now=True, **options)

        take_late_writes(self._runtime, partial(self._write, call_id), also, record)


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
