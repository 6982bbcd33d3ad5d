"""Records: the entries that are not steps, such as tool calls and pauses, indexed for lookup."""

from __future__ import annotations

import datetime as dt
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from ..encoding.packing import unpack

Ranges = tuple[tuple[int, int], ...]
Row = tuple[Any, ...]
"""A note as a plain tuple, which the garbage collector stops visiting."""

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_seq = itemgetter(0)


def to_time(microseconds: int) -> dt.datetime:
    return _EPOCH + dt.timedelta(microseconds=microseconds)


def split_path(path: str) -> tuple[str, ...]:
    return tuple(path.split("|")) if path else ()


class Note(NamedTuple):
    """A record as it is kept: `packed` where there is a store, and else as it was `given`."""

    seq: int
    time: int
    kind: str
    path: str
    name: str
    actor: str
    key: str | None
    packed: bytes | None
    given: Any = None

    @property
    def data(self) -> Any:
        return self.given if self.packed is None else unpack(self.packed)


class Record:
    """Something that happened in a thread. Each read of `content` gives a new copy."""

    __slots__ = ("_decode", "_note", "kind", "name", "seq")

    def __init__(self, note: Note, decode: Callable[[Any], Any]) -> None:
        self._note, self._decode = note, decode
        self.seq, self.kind, self.name = note.seq, note.kind, note.name

    @property
    def content(self) -> Any:
        return self._decode(self._note.data)

    def part(self, key: str) -> Any:
        """One item of `content`, which can be read even if another's class is gone."""
        return self._decode(self._note.data[key])

    def has(self, key: str) -> bool:
        """Whether the content is a dict with this item."""
        data = self._note.data
        return type(data) is dict and key in data

    def get(self, key: str, default: Any = None) -> Any:
        """`part`, or `default` if the content has no such item."""
        data = self._note.data
        return self._decode(data[key]) if type(data) is dict and key in data else default

    @property
    def time(self) -> dt.datetime:
        return to_time(self._note.time)

    @property
    def path(self) -> tuple[str, ...]:
        return split_path(self._note.path)

    @property
    def actor(self) -> str | None:
        return self._note.actor or None

    @property
    def key(self) -> str | None:
        return self._note.key


class Records:
    """A thread's records. Those on a branch that a fork left behind are not found."""

    def __init__(self) -> None:
        self.abandoned: Ranges = ()
        self._kinds: dict[str, list[Row]] = defaultdict(list)
        self._keys: dict[tuple[str, str], tuple[Row] | list[Row]] = {}
        self.unsettled: dict[str | None, Note] = {}

    def add(self, note: Note, settled: bool | None) -> None:
        if settled:
            self.unsettled.pop(note.key, None)
        elif settled is False:
            self.unsettled[note.key] = note
        row = tuple(note)
        self._kinds[note.kind].append(row)
        if note.key is None:
            return
        earlier = self._keys.get((note.kind, note.key), ())
        if isinstance(earlier, list):
            earlier.append(row)
        else:  # most keys have one note, and a list for each would be visited too
            self._keys[note.kind, note.key] = [*earlier, row] if earlier else (row,)

    def spare(self, seqs: Iterable[int]) -> None:
        """Keep these entries on the current branch."""
        for seq in seqs:
            self.abandoned = tuple(
                part
                for low, high in self.abandoned
                for part in (((low, seq), (seq, high)) if low < seq < high else ((low, high),))
            )

    def is_live(self, seq: int) -> bool:
        return not self.abandoned or not any(low < seq < high for low, high in self.abandoned)

    def _rows(self, kind: str, key: str | None) -> Sequence[Row]:
        return self._kinds.get(kind, ()) if key is None else self._keys.get((kind, key), ())

    def has_any(self, kinds: Iterable[str]) -> bool:
        """Whether there is a record of one of these kinds, on any branch."""
        return not self._kinds.keys().isdisjoint(kinds)

    def find(self, kind: str, key: str | None = None, after: int = 0) -> list[Note]:
        if not (rows := self._rows(kind, key)):
            return []
        notes = list(map(Note._make, rows[bisect_right(rows, after, key=_seq) :]))
        return [note for note in notes if self.is_live(note.seq)] if self.abandoned else notes

    def first(self, kind: str, key: str | None) -> Note | None:
        """The earliest note with this key, on any branch."""
        rows = self._rows(kind, key)
        return Note._make(rows[0]) if rows else None

    def last(self, kind: str, key: str | None = None) -> Note | None:
        for row in reversed(self._rows(kind, key)):
            if self.is_live(row[0]):
                return Note._make(row)
        return None
