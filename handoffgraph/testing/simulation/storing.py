"""Copying a trial's thread from its own store to the user's saver."""

from __future__ import annotations

from functools import partial

from ...core import Append, Saver, journals_of


async def copy_thread(source: Saver, target: Saver, thread_id: str) -> None:
    """Add a thread in memory to a saver that has the same audit key, in one commit."""
    entries, head = source.store.read(thread_id, 0)
    indexed = await journals_of(source).indexed(thread_id)
    rows = tuple(source.store.inbox_rows(thread_id))
    whole = Append(entries, head.keyed, indexed.status, True, indexed.metadata, rows)

    journals = journals_of(target)
    hold = await journals.leases.take(thread_id, target.busy_timeout)
    try:
        operation = partial(target.store.append, hold.lease, whole)
        await journals.committer.run(thread_id, operation)
    except BaseException:
        journals.leases.abandon(hold)
        raise
    journals.leases.drop(hold)
