"""What a thread's snapshots say, taken together.

Snapshots cut a journal into stretches. Stretch `n` is the entries between snapshot `n - 1` and
snapshot `n`, counting from 0. Each snapshot tells only what its own stretch has changed.
"""

from __future__ import annotations

import base64
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from ..encoding.packing import pack
from .chain import Entry
from .records import Note, Ranges, Records

SNAPSHOT = "snapshot"
"""The kind of entry."""


def is_snapshot(entry: Entry) -> bool:
    """Return whether an entry is a snapshot that has not been erased."""
    return entry.kind == SNAPSHOT and entry.content is not None


class Mark(NamedTuple):
    """One snapshot, without the values that it keeps.

    Attributes:
        seq: The number of its entry, and `hash` is that entry's.
        before: The hash of the entry before it, at which its stretch ends.
        count: How many values the pool had.
        kinds: The kinds of record in its stretch, each with the names that they have.
        keys: The checksums of those records' keys, of four bytes each.
        heads: Where the root and each child with memory stood, if that has changed.
        abandoned: The entries that were not on the current branch.
    """

    seq: int
    hash: bytes
    before: bytes
    count: int  # type: ignore[assignment]
    kinds: dict[str, list[str]]
    keys: bytes
    heads: dict[str, Any]
    abandoned: Ranges


def _checksum(key: str) -> int:
    return zlib.crc32(key.encode("utf-8", "surrogatepass"))


def pack_keys(keys: Iterable[str]) -> str:
    """Return the field `keys` of a snapshot whose stretch has records with these keys."""
    checksums = sorted(set(map(_checksum, keys)))
    return base64.b64encode(struct.pack(f">{len(checksums)}I", *checksums)).decode()


class Summary:
    """The snapshots of one thread, since its last erasure.

    Attributes:
        marks: The snapshots, oldest first.
        origin: The number and the hash of the entry after which the first stretch begins.
        erased: The time of the last erasure, or 0.
        metadata: The thread's metadata, as `View.metadata` had it at the last snapshot.
        heads: Where the root and each child with memory stood at the last snapshot.
        firsts: For each key of the root's state, the number of its first value.
        unsettled: By key, each record that no other had settled.
        copies: All the records that have one of those keys, by key.
        kinds: The kinds of record in any stretch.
        size: How many bytes the snapshots take.
    """

    def __init__(self) -> None:
        self.marks: list[Mark] = []
        self.origin = (0, b"")
        self.erased = 0
        self.metadata: dict[str, str] | None = None
        self.heads: dict[str, Any] = {}
        self.firsts: dict[str, int] = {}
        self.unsettled: dict[str | None, Note] = {}
        self.copies: dict[str | None, Records] = {}
        self.kinds: set[str] = set()
        self.size = 0
        self._checksums: set[int] = set()

    @property
    def abandoned(self) -> Ranges:
        """The entries that were not on the current branch at the last snapshot."""
        return self.marks[-1].abandoned if self.marks else ()

    def copy(self) -> Summary:
        """Return a copy for another view."""
        other = Summary()
        for name, value in vars(self).items():
            setattr(other, name, value.copy() if isinstance(value, list | dict | set) else value)
        return other

    def add(self, entry: Entry, content: dict[str, Any]) -> None:
        """Take in the next snapshot."""
        abandoned = self.abandoned
        if "abandoned" in content:
            abandoned = tuple((low, high) for low, high in content["abandoned"])
        if "origin" in content:
            seq, hash, self.erased = content["origin"]
            self.origin = (seq, bytes.fromhex(hash))
        mark = Mark(
            seq=entry.seq,
            hash=entry.hash,
            before=bytes.fromhex(content["before"]),
            count=content["count"],
            kinds=content["kinds"],
            keys=base64.b64decode(content["keys"]),
            heads=content["heads"],
            abandoned=abandoned,
        )
        self.metadata = content.get("metadata", self.metadata)
        self.heads.update(mark.heads)
        self.firsts.update(content.get("firsts", ()))
        for key in content.get("closed", ()):
            del self.unsettled[key]
            del self.copies[key]
        for *fields, data in content.get("records", ()):
            self._add_copy(Note._make((*fields, pack(data), None)), content.get("opened", ()))
        self.kinds.update(mark.kinds)
        self._checksums.update(struct.unpack(f">{len(mark.keys) // 4}I", mark.keys))
        self.size += len(entry.content or b"")
        self.marks.append(mark)

    def _add_copy(self, note: Note, opened: list[int]) -> None:
        earlier = self.copies.get(note.key)
        records = Records()  # a new one, since a copy of this summary shares the old
        for each in [*earlier.folded_after(0), note] if earlier else [note]:
            records.add(tuple(each), None)
        self.copies[note.key] = records
        if note.seq in opened:
            self.unsettled[note.key] = note

    def may_have(self, kind: str, key: str | None) -> bool:
        """Return False if no stretch has a record of this kind, or none with this key."""
        return kind in self.kinds and (key is None or _checksum(key) in self._checksums)

    def stretches_with(
        self, kind: str, key: str | None, name: str | None, after: float, end: int
    ) -> Iterator[int]:
        """Yield the stretches that may have such a record past entry `after`, newest first.

        Only the first `end` stretches are considered.
        """
        checksum = b"" if key is None else _checksum(key).to_bytes(4, "big")
        for index in reversed(range(self.stretch_of_entry(after + 1), end)):
            mark = self.marks[index]
            names = mark.kinds.get(kind)
            if names and checksum in mark.keys and (name is None or name in names):
                yield index

    def stretch_of_entry(self, seq: float) -> int:
        """Return the number of the stretch that has this entry."""
        return bisect_left(self.marks, seq, key=attrgetter("seq"))

    def stretch_of_value(self, ref: int) -> int:
        """Return the number of the stretch whose entries carry this value."""
        return bisect_right(self.marks, ref, key=attrgetter("count"))
