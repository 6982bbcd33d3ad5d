"""A thread's values, numbered in the order in which they were stored.

State, writes and inputs all refer to values by number, so each is stored once. A value is whole,
or a change to an earlier one: `{"$": "+", "v": [base, *tails]}` joins lists, and
`{"$": "~", "v": [base, change]}` applies one of the changes of `deltas`.
"""

from __future__ import annotations

import threading
from typing import Any

from ..errors import UnstorableValueError
from ..values import UNSTORED, Cell, same
from .codec import LONG_TEXT, Codec, Decoder, Encoder
from .deltas import Patcher, diff
from .packing import pack, unpack


class Pool:
    def __init__(self, lock: threading.RLock) -> None:
        self.items: list[Any] = []
        self.written = 0  # how many of them are in an entry; the rest go with the next one
        self._lock = lock
        self._texts: dict[str, int] = {}
        self._messages: dict[int, tuple[Any, int]] = {}  # by identity, for the current run

    def load(self, items: list[Any]) -> None:
        if len(self.items) > self.written:  # left by a task that outlived its run
            self.forget_from(self.written)
        for item in items:
            if type(item) is str and len(item) >= LONG_TEXT:
                self._texts[item] = len(self.items)
            self.items.append(item if type(item) is str else pack(item))
        self.written = len(self.items)

    def take_new(self) -> list[Any]:
        new = self.items[self.written :]
        if new:
            self.items[self.written :] = [item if type(item) is str else pack(item) for item in new]
            self.written += len(new)
        return new

    def forget_from(self, count: int) -> None:
        """Drop values that will never be in an entry, and the run's memory of its messages."""
        for item in self.items[count:]:
            if type(item) is str:
                self._texts.pop(item, None)
        del self.items[count:]
        self._messages.clear()

    def _item(self, ref: int) -> Any:
        item = self.items[ref]
        return unpack(item) if type(item) is bytes else item

    def _add(self, raw: Any) -> int:
        self.items.append(raw)
        return len(self.items) - 1

    def text(self, text: str) -> int:
        ref = self._texts.get(text)
        if ref is None:
            ref = self._texts[text] = self._add(text)
        return ref

    def known(self, message: Any) -> int | None:
        found = self._messages.get(id(message))
        return found[1] if found else None

    def remember(self, message: Any, raw: Any) -> int:
        ref = self._add(raw)
        self._messages[id(message)] = (message, ref)
        return ref

    def put(self, value: Any, codec: Codec, what: str, like: Cell | None = None) -> Cell:
        """Store `value`, as a change to `like` where that is shorter. `what` names it in errors."""
        if like and like.ref in (None, UNSTORED):
            like = None
        if like and same(like.value, value):
            return like
        with self._lock:
            count, encoder = len(self.items), Encoder(codec, self)
            try:
                if like and (change := diff(like.value, value, encoder)):
                    return Cell(value, self._add({"$": "~", "v": [like.ref, change]}))
                raw = encoder.encode(value)
            except UnstorableValueError as error:
                raise self._refuse(what, error, count) from None
            return Cell(value, raw["$"] if _is_ref(raw) else self._add(raw))

    def join(self, value: list[Any], parts: list[Cell], codec: Codec) -> Cell:
        """Store a list that is the stored lists `parts`, end to end."""
        with self._lock:
            tails = [self._whole(part, codec) for part in parts[1:]]
            return Cell(value, self._add({"$": "+", "v": [parts[0].ref, *tails]}))

    def _whole(self, tail: Cell, codec: Codec) -> int | None:
        """A tail that is a change to the list before it would double the work of each reading."""
        if tail.ref is not None and type(self._item(tail.ref)) is list:
            return tail.ref
        return self.put(tail.value, codec, "a list's new items").ref

    def encode(self, value: Any, codec: Codec, what: str) -> Any:
        """`value` as JSON, to stand inside an entry."""
        with self._lock:
            count = len(self.items)
            try:
                return Encoder(codec, self).encode(value)
            except UnstorableValueError as error:
                raise self._refuse(what, error, count) from None

    def _refuse(self, what: str, error: Exception, count: int) -> UnstorableValueError:
        self.forget_from(count)
        return UnstorableValueError(f"Cannot store {what}: {error}.")

    def raw(self, ref: int) -> Any:
        """Value `ref` as whole JSON. This runs no user code."""
        raw, steps = self._item(ref), []
        while type(raw) is dict and raw.get("$") in ("+", "~"):
            steps.append(raw)
            raw = self._item(raw["v"][0])
        if not steps:
            return raw
        patcher = Patcher(lambda item: self.raw(item["$"]) if _is_ref(item) else item)
        for step in reversed(steps):
            for part in step["v"][1:]:
                change = part if step["$"] == "~" else ["+", len(raw), 0, self.raw(part)]
                raw = patcher.apply(raw, change)
        return raw

    def decode(self, raw: Any, codec: Codec) -> Any:
        return Decoder(codec, self).decode(raw)

    def cell(self, ref: int, codec: Codec) -> Cell:
        """Value `ref`. If a changed class reshaped it, it has no number until stored again."""
        decoder = Decoder(codec, self)
        value = decoder.decode(self.raw(ref))
        return Cell(value, None if decoder.migrated else ref)


def _is_ref(raw: Any) -> bool:
    return type(raw) is dict and type(raw.get("$")) is int
