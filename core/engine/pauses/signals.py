"""Signals: each ends one wait for its name, in the order in which they came.

A signal is unsettled until a wait has taken it, so one that comes first is kept. Its name is in its
content, where an erasure reaches it.
"""

from __future__ import annotations

from typing import Any

from ...errors import InvalidInputError
from ...journal.chain import check_label
from ...journal.reader import ThreadReader
from ...journal.records import Note, Record
from ...journal.requests import about_pause
from ..thread import Thread
from .endings import end, expire_due

SIGNAL = "signal"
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
    key = _key(signal_id) if signal_id else f"signal #{thread.seq}"
    if signal_id and (first := signal_of(thread, signal_id)):
        if first.part("name") != name:
            raise InvalidInputError(
                f"The signal_id {signal_id!r} was used for another signal. Use a new one."
            )
        return False

    content = {"name": name, "value": value}
    store = thread.prepare(SIGNAL, content, "", key, actor, extra={"settled": False}, ours=True)
    with thread.lock:
        expire_due(thread)
        store()
        waits = sorted(thread.view.waiting().values())
        wait = next((w for w in waits if about_pause(thread.view, w).get("signal") == name), None)
        return wait is not None and take_signal(thread, name, wait)


def signal_of(thread: ThreadReader, signal_id: str) -> Record | None:
    """Return the entry of the signal that has this id, if there is one."""
    return thread.last(SIGNAL, _key(signal_id))


async def fetch_signal(thread: Thread, signal_id: str | None) -> None:
    """Read the old entries that `give_signal` needs for this id, so that it blocks no loop."""
    if signal_id:
        await thread.fetch([SIGNAL], _key(signal_id))


def take_signal(thread: Thread, name: str, wait: Note | Record) -> bool:
    """End a wait with the oldest kept signal of its name, and return whether there was one."""
    with thread.lock:
        kept = (each for each in thread.unsettled() if each.kind == SIGNAL)
        signal = next((each for each in kept if each.part("name") == name), None)
        if signal is None:
            return False
        end(thread, wait, signal.part("value"), signal.actor)
        thread.prepare(TAKEN, None, "", signal.key, extra={"settled": True}, ours=True)()
        return True


def _key(signal_id: str) -> str:
    return f"signal:{signal_id}"
