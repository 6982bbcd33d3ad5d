"""Checking a thread's chain, and what its store's index says, against its entries."""

from __future__ import annotations

from ..errors import AuditError
from .chain import Chain, Entry
from .listing import Indexed
from .snapshots import fold_all
from .store import Store
from .view import View
from .view_status import status_of


def verify(store: Store, chain: Chain, kept: str | None) -> str:
    """Check a whole thread, and that it contains a head `kept` elsewhere. Return its head."""
    indexed = store.indexed(chain.thread_id) or Indexed(chain.thread_id, {})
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
    if wrong := _difference(indexed, view, known):
        raise AuditError(
            f"The {wrong} of thread {chain.thread_id!r} was changed in the store, and is not what "
            "its entries say. The entries hold; restore the store from a backup."
        )
    return verified


def _difference(indexed: Indexed, view: View, entries: list[Entry]) -> str | None:
    """Name the first fact in the index that the entries do not bear out, if there is one."""
    if indexed.metadata != (view.metadata or {}):
        return "metadata"
    if indexed.status != status_of(view) or not indexed.agrees:
        return "status"
    if indexed.updated != entries[-1].time:
        return "time"
    if all(entry.time != indexed.listed for entry in reversed(entries)):
        return "time"
    return None
