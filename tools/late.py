"""The writes of calls whose result came after their task had given them up."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core import End, Overwrite, Record, Runtime, ThreadReader, as_mapping, describe, effects

KEPT = "tool_kept"
"""The kind of entry that says that a late result's writes have been seen to."""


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
    for attempt in effects.begun(thread, effects.TOOL, name=late.name):
        earlier_late = attempt.late if attempt.late and attempt.late.seq < late.seq else None
        results = [each for each in (attempt.ending, earlier_late) if each and each.has("command")]
        if attempt.id == id and any(effects.end_at(each) is End.DONE for each in results):
            return True
    return False


def _split_writes(
    thread: ThreadReader, news: effects.News, has_reducer: Callable[[str], bool]
) -> tuple[dict[str, Any], list[str]]:
    """Return a late result's writes that still hold, and the keys of those that do not.

    It cannot replace a value that another call has written since it began.
    """
    others = [
        record
        for kind in (effects.TOOL.end, effects.TOOL.late)
        for record in thread.recorded(kind, after=news.effect.start.seq)
        if kind == effects.TOOL.end or record.seq < news.record.seq
    ]
    newer = {key for record in others for key in _update(record)}
    update = _update(news.record)
    outdated = [
        key
        for key, value in update.items()
        if key in newer and (isinstance(value, Overwrite) or not has_reducer(key))
    ]
    return {key: value for key, value in update.items() if key not in outdated}, outdated


def _update(record: Record) -> dict[str, Any]:
    command = record.get("command")
    return dict(as_mapping(command and command.update) or {})


def take_late_writes(
    runtime: Runtime[Any],
    write: Callable[[dict[str, Any]], None],
    also: Callable[[tuple[str, ...]], bool] = lambda path: False,
) -> None:
    """Hand `write` each update that this graph is owed, or `also` one at another path.

    It may refuse one by raising.
    """
    for news in owed(runtime.thread):
        path = news.record.path
        taken = runtime.calls[0].locals.setdefault("late writes", set())  # parallel tasks look too
        if news.record.seq not in taken and (
            _place(path) == _place(runtime.frame.path) or also(path)
        ):
            taken.add(news.record.seq)
            keep_late_write(runtime.thread, news, runtime.record, runtime.has_reducer, write)


def keep_late_write(
    thread: ThreadReader,
    news: effects.News,
    record: Callable[..., None],
    has_reducer: Callable[[str], bool],
    take: Callable[[dict[str, Any]], object],
) -> dict[str, Any]:
    """Return what is kept of one late result's update, and `record` what is not.

    `take` is handed the update first, and may refuse it by raising.
    """
    name = news.record.name
    record(KEPT, name=name, key=news.record.key)
    try:
        update, outdated = _split_writes(thread, news, has_reducer)
        if outdated:
            record("refusal", {"outdated": outdated, "late": news.record.seq}, name=name)
        take(update)
    except Exception as error:
        record("refusal", {"error": describe(error), "late": news.record.seq}, name=name)
        return {}
    return update


def _place(path: tuple[str, ...]) -> list[str]:
    return [part.partition(":")[0] for part in path]
