"""Summing up a thread's records so that this process reads each of them once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from ..core import ThreadReader

T = TypeVar("T")


class _Reached(NamedTuple):
    """A tally's value after entry `seq`, and what else it depends on."""

    seq: int
    value: Any
    basis: tuple[object, ...]


class Tally(Generic[T]):
    """A value that follows from the records of a thread's current branch, kept with its view.

    It only saves work: a new view, a fork or another `reader` begins again from `empty`. Views may
    share a value, so none is changed in place.

    Args:
        thread: The thread.
        name: What tells it from the thread's other tallies.
        empty: Its value for a thread with no records.
        reader: The code by which the records are read, if that can change while the view lasts.
    """

    def __init__(
        self, thread: ThreadReader, name: Hashable, empty: T, reader: object = None
    ) -> None:
        self._thread = thread
        self._name = (Tally, name)
        self._empty = empty
        self._reader = reader

    @property
    def seq(self) -> int:
        """The entry up to which it has read."""
        return self._reached().seq

    def update(self, add: Callable[[T, int], T]) -> T:
        """Return its value now. `add` is given the last value, and the entry which that reached.

        Entries may be appended while `add` runs, so it may meet a record that it has counted.
        """
        view = self._thread.view
        with view.lock:
            seq, value, basis = self._reached()
            now = view.seq
        updated = add(value, seq)
        view.derived[self._name] = _Reached(now, updated, basis)
        return updated

    def _reached(self) -> _Reached:
        view = self._thread.view
        basis = (view.records.abandoned, self._reader)
        reached: _Reached | None = view.derived.get(self._name)
        if reached is None or reached.basis != basis:
            return _Reached(0, self._empty, basis)
        return reached
