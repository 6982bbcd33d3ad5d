"""Checking a thread's chain, and what its store's index says, against its entries."""

from __future__ import annotations

from ..errors import AuditError
from . import status as statuses
from .chain import Chain, Entry
from .inbox_rows import InboxRow
from .listing import Indexed
from .snapshots import fold_all
from .store import Store
from .view import View
from .view_status import Standing, standing_of


def verify(store: Store, chain: Chain, kept: str | None) -> str:
    """Check a whole thread, and that it contains a head `kept` elsewhere. Return its head."""
    indexed, rows = _read_index(store, chain.thread_id)
    entries, end = store.read(chain.thread_id, 0)
    verified = chain.verify(entries, end, kept)
    chain.check_content(entries)
    view = fold_all(View(), chain, entries, check=True)

    # A run may have added entries since the index was read, so it is held to the earlier ones.
    known = entries[: indexed.entries]
    added = entries[indexed.entries :]
    if not known or any(entry.kind == "erase" for entry in added):
        return verify(store, chain, kept)
    if added:
        view = fold_all(View(), chain, known)
    if view.metadata is None and end.inherited:  # no entry covers it yet
        view.metadata = indexed.metadata
    elif view.metadata is None and added:  # it may have been inherited when the index was read
        return verify(store, chain, kept)
    if wrong := _difference(indexed, rows, view, known):
        raise AuditError(
            f"The {wrong} of thread {chain.thread_id!r} was changed in the store, and is not what "
            "its entries say. The entries hold; restore the store from a backup."
        )
    return verified


def _read_index(store: Store, thread_id: str) -> tuple[Indexed, set[InboxRow]]:
    """Return what the index says of a thread, and its rows of the inbox, as of one moment."""
    indexed = store.indexed(thread_id)
    while True:
        rows = store.inbox_rows(thread_id)
        again = store.indexed(thread_id)
        if again == indexed:
            return indexed or Indexed(thread_id, {}), set(rows)
        indexed = again


def _standings(indexed: Indexed, view: View) -> list[Standing]:
    """Return each standing that the index may have. A holder may have begun the last run or not."""
    held_since = (0, view.seq) if indexed.status in statuses.LET_GO else (None,)
    return [standing_of(view, indexed.thread_id, each) for each in held_since]


def _difference(
    indexed: Indexed, rows: set[InboxRow], view: View, entries: list[Entry]
) -> str | None:
    """Name the first fact in the index that the entries do not bear out, if there is one."""
    if indexed.metadata != (view.metadata or {}):
        return "metadata"
    standings = _standings(indexed, view)
    if indexed.status != standings[0][0] or not indexed.agrees:
        return "status"
    if all(rows != set(expected) for _, expected in standings):
        return "inbox"
    if indexed.updated != entries[-1].time:
        return "time"
    if all(entry.time != indexed.listed for entry in reversed(entries)):
        return "time"
    return None
