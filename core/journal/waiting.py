"""The pauses of one task that wait for an answer, indexed as their entries are folded."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from .inbox_rows import Rows
from .records import Note


class Waiting:
    """The pauses of one task that are neither answered nor withdrawn.

    Attributes:
        notes: Their records by id, oldest first.
        by_slot: Their ids, by the branch that raised them. No branch has an empty set.
        rows: What the index holds for each, by id, as far as that has been read from their records.
        deadlines: When each expires, by id, if it does and is not among the `unread`.
        derived: What an attempt at the task has worked out from the journal, to save the next
            one that work. It is never stored, so nothing may depend on its being there.
    """

    __slots__ = (
        "_inside",
        "_slots",
        "by_slot",
        "deadlines",
        "derived",
        "notes",
        "rows",
        "unread",
    )

    def __init__(self) -> None:
        self.notes: dict[str, Note] = {}
        self.by_slot: dict[str, set[str]] = {}
        self.rows: dict[str, Rows] = {}
        self.deadlines: dict[str, int] = {}
        self.unread: set[str] = set()
        self.derived: dict[Any, Any] = {}
        self._slots: dict[str, str] = {}
        self._inside: dict[str, set[str]] = {}  # as `by_slot`, with the branches inside each

    def add(self, id: str, note: Note, slot: str) -> None:
        """Take in a new pause, which the branch `slot` has raised."""
        self.notes[id] = note
        self.unread.add(id)
        self._slots[id] = slot
        self.by_slot.setdefault(slot, set()).add(id)
        for outer in _slots_around(slot):
            self._inside.setdefault(outer, set()).add(id)

    def close(self, id: str) -> None:
        """Drop a pause that has been answered or withdrawn."""
        del self.notes[id]
        self.rows.pop(id, None)
        self.deadlines.pop(id, None)
        self.unread.discard(id)
        slot = self._slots.pop(id)
        _drop(self.by_slot, slot, id)
        for outer in _slots_around(slot):
            _drop(self._inside, outer, id)

    def inside(self, slot: str = "") -> list[Note]:
        """Return those of a branch and of the branches in it, by branch and then oldest first."""
        found = [(self._slots[id], self.notes[id]) for id in self._inside.get(slot, ())]
        return [note for _, note in sorted(found)]


def _slots_around(slot: str) -> list[str]:
    """Return the task's own slot, which is empty, and each one from there down to `slot`."""
    return list(accumulate(slot.split("/"), "{}/{}".format))


def _drop(index: dict[str, set[str]], slot: str, id: str) -> None:
    ids = index[slot]
    ids.remove(id)
    if not ids:
        del index[slot]
