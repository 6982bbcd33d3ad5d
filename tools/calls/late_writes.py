"""The writes of calls whose result came after their task had given them up."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ...core import End, Overwrite, Record, TaskRuntime, ThreadReader, as_mapping, describe, effects
from ..records import TOOL

KEPT = "tool_kept"
"""The kind of entry that says that a late result's writes have been seen to."""

Kept = dict[int, list[str]]
"""The keys that late results have written in this run, whose entries may wait for their tasks."""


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
    """A call and its repeats are one effect, and make one write."""
    late, id = news.record, news.effect.id
    for attempt in effects.begun(thread, TOOL, name=late.name):
        earlier_late = attempt.late if attempt.late and attempt.late.seq < late.seq else None
        results = [each for each in (attempt.ending, earlier_late) if each and each.has("command")]
        if attempt.id == id and any(effects.end_at(each) is End.DONE for each in results):
            return True
    return False


def _written_since(thread: ThreadReader, news: effects.News, kept: Kept) -> set[str]:
    """Return the keys that other calls have written since this one began."""
    began = news.effect.start.seq
    keys = {key for end in thread.recorded(TOOL.end, after=began) for key in _update(end)}
    for late in thread.recorded(TOOL.late, after=began):
        record = thread.last(KEPT, late.key)
        keys.update(record.get("update", ()) if record else kept.get(late.seq, ()))
    return keys


def _update(record: Record) -> dict[str, Any]:
    command = record.get("command")
    return dict(as_mapping(command and command.update) or {})


FIRST = ""
"""In place of a call's id: before all of them."""


class TurnWrites:
    """The late writes that one task makes between its calls.

    A call may act on one, so each is recorded at once, with the call that it comes before. A later
    attempt at the task, and its closing, then make it in the same place: those before all calls
    as soon as this is made.
    """

    def __init__(self, runtime: TaskRuntime, write: Callable[[str, dict[str, Any]], None]) -> None:
        self._runtime, self._write = runtime, write
        ours = [each for each in runtime.recorded(KEPT) if each.get("task") == runtime.task.id]
        self._recorded = [(each.part("before"), each.part("update")) for each in ours]
        self.replay(FIRST)

    def replay(self, call_id: str | None = None) -> None:
        """Make those that an earlier attempt made before this call, or else all that are left."""
        due = [each for each in self._recorded if call_id in (None, each[0])]
        self._recorded = [each for each in self._recorded if call_id not in (None, each[0])]
        for before, update in due:
            self._write(before, update)

    def take(self, call_id: str, also: Callable[[tuple[str, ...]], bool]) -> None:
        """Make those that are owed now, before this call."""
        place = {"task": self._runtime.task.id, "before": call_id}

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
        kept: Kept = runtime.calls[0].locals.setdefault("late writes", {})
        is_ours = _place(path) == _place(runtime.frame.path) or also(path)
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
    late, update = news.record, {}
    try:
        newer, given = _written_since(thread, news, kept), _update(late)
        replacing = {k for k, v in given.items() if isinstance(v, Overwrite) or not has_reducer(k)}
        if outdated := sorted(newer & replacing):
            record("refusal", {"outdated": outdated, "late": late.seq}, name=late.name)
        rest = {key: value for key, value in given.items() if key not in outdated}
        take(rest)
        update = rest
    except Exception as error:
        record("refusal", {"error": describe(error), "late": late.seq}, name=late.name)
    record(KEPT, {"update": update}, name=late.name, key=late.key)
    return update


def _place(path: tuple[str, ...]) -> list[str]:
    return [part.partition(":")[0] for part in path]
