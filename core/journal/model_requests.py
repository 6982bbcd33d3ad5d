"""`Saver.request`. The layer that calls models says how its records are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..encoding.codec import ANY
from ..errors import InvalidInputError
from .records import Record
from .view import View

Reader = Callable[[Record, Callable[[int], Any]], Any]
"""Takes a call's record and a function from a value's number to the value. Returns the request."""

_readers: dict[str, Reader] = {}


def read_requests(kind: str, reader: Reader) -> None:
    """Declare that the records of this kind are model calls, whose requests `reader` rebuilds."""
    _readers[kind] = reader


def request_at(thread_id: str, view: View, seq: int) -> Any:
    """Return the request of the model call that entry `seq` records.

    Raises:
        InvalidInputError: That entry is no model call, has been erased, or has no request.
    """
    if type(seq) is not int:
        raise InvalidInputError(f"seq is {seq!r}. Give the seq of a model_call entry, as an int.")
    with view.lock:
        pool = view.pool
        for kind, reader in _readers.items():
            note = view.records.at(kind, seq)
            if note:
                record = Record(note, pool, ANY)
                return reader(record, lambda ref: pool.cell(ref, ANY).value)
        raise InvalidInputError(_why_not(thread_id, view, seq))


def _why_not(thread_id: str, view: View, seq: int) -> str:
    if not view.seq:
        return f"Thread {thread_id!r} has no entries. Check the id and the store."
    if view.erased:
        return (
            f"Thread {thread_id!r} was erased with its requests, and entry {seq} is no model call "
            "that was made since."
        )
    return (
        f"Entry {seq} of thread {thread_id!r} is no model call. "
        'Take the seq of an event of saver.audit(thread_id) whose kind is "model_call".'
    )
