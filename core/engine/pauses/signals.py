"""Signals: each ends one wait for its name, in the order in which they came.

A signal is *given* to the wait that it ends, and *taken* when that wait's code goes on. It is
unsettled until then, so it is kept if it comes first, or if its wait is closed before it has run.
Its name is in its content, where an erasure reaches it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...data_masks import masked
from ...errors import InvalidInputError
from ...journal.chain import check_label
from ...journal.reader import ThreadReader
from ...journal.records import Note, Record
from ...journal.requests import about_pause
from ..thread import Thread
from .endings import Expired, end, expire_due

SIGNAL = "signal"
GIVEN = "signal_given"
TAKEN = "signal_taken"


def check_signal(name: str, value: Any, signal_id: str | None = None) -> None:
    """Raise InvalidInputError unless a signal can have this name, value and id."""
    check_label("A signal's name", name)
    if signal_id is not None:
        check_label("The signal_id", signal_id)
    if value is None:
        raise InvalidInputError(
            "A signal's value cannot be None, which wait_for returns when its time is up. "
            "Give another, or leave it out."
        )


def give_signal(
    thread: Thread, name: str, value: Any, actor: str | None = None, signal_id: str | None = None
) -> bool:
    """Store a signal, and return whether it ended a wait. A repeat of an id stores nothing.

    A wait whose time is up expires first, and the signal is kept for the next. On an event loop,
    first await `fetch_signal`.
    """
    check_signal(name, value, signal_id)
    if is_repeated_signal(thread, name, signal_id):
        return False

    key = _key(signal_id) if signal_id else f"signal #{thread.seq}"
    content = {"name": name, "value": masked(value)}
    store = thread.prepare(SIGNAL, content, "", key, actor, extra={"settled": False}, ours=True)
    with thread.lock:
        expire_due(thread)
        store()
        waits = sorted(thread.view.waiting().values())
        wait = next((w for w in waits if about_pause(thread.view, w).get("signal") == name), None)
        signal = _oldest_free(thread, name) if wait else None
        if not (wait and signal):
            return False
        end(thread, wait, signal.part("value"), signal.actor)
        thread.prepare(GIVEN, {"wait": wait.key}, "", signal.key, ours=True)()
        return True


def is_repeated_signal(thread: ThreadReader, name: str, signal_id: str | None) -> bool:
    """Return whether a signal with this id is stored, or raise if that had another name."""
    first = signal_of(thread, signal_id) if signal_id else None
    if first and first.part("name") != name:
        raise InvalidInputError(
            f"The signal_id {signal_id!r} was used for another signal. Use a new one."
        )
    return first is not None


def signal_of(thread: ThreadReader, signal_id: str) -> Record | None:
    """Return the entry of the signal that has this id, if there is one on any branch."""
    note = thread.view.records.first(SIGNAL, _key(signal_id))
    return Record(note, thread.pool, thread.codec) if note else None


async def fetch_signal(thread: Thread, signal_id: str | None) -> None:
    """Read the old entries that `give_signal` needs for this id, so that it blocks no loop."""
    if signal_id:
        await thread.fetch([SIGNAL], _key(signal_id))


def take_given_signals(thread: Thread) -> None:
    """Use up the signals whose waits go on in the run that is beginning."""
    if thread.view.records.unsettled:
        for key in _given(thread):
            _take(thread, key)


def end_at_once(thread: Thread, wait: Note, about: dict[str, Any]) -> bool:
    """End a new wait if a signal is kept for it or it has no time, and return whether it did."""
    if signal := _oldest_free(thread, about["signal"]):
        end(thread, wait, signal.part("value"), signal.actor)
        _take(thread, signal.key)
        return True
    if "expires" in about and about["expires"] <= thread.now():
        end(thread, wait, Expired(about["expires"]))
        return True
    return False


def _take(thread: Thread, key: str | None) -> None:
    thread.prepare(TAKEN, None, "", key, extra={"settled": True}, ours=True)()


def _kept(thread: ThreadReader) -> Iterator[Record]:
    """Yield the signals that are not taken, oldest first. A fork does not undo their coming."""
    for note in list(thread.view.records.unsettled.values()):
        if note.kind == SIGNAL:
            yield Record(note, thread.pool, thread.codec)


def _oldest_free(thread: ThreadReader, name: str) -> Record | None:
    named = [signal for signal in _kept(thread) if signal.part("name") == name]
    given = _given(thread) if named else []
    return next((signal for signal in named if signal.key not in given), None)


def _given(thread: ThreadReader) -> list[str | None]:
    """Return the keys of the kept signals that have ended a wait whose task is still to run."""
    view = thread.view
    since = view.stretch_start[0]  # no snapshot is made while a task waits
    gifts = thread.recorded(GIVEN, after=since)
    untaken = [gift for gift in gifts if gift.key in view.records.unsettled]
    if not untaken:
        return []
    waits = {pause.key for task in view.unfinished(view.head()) for pause in task.pauses}
    return [gift.key for gift in untaken if gift.part("wait") in waits]


def _key(signal_id: str) -> str:
    return f"signal:{signal_id}"
