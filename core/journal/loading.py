"""Bringing a thread's view up to date with its store."""

from __future__ import annotations

from ..concurrency import in_thread
from .cache import Cache
from .chain import Chain, Entry, Head
from .store import Store
from .view import View


class Loader:
    """Reads the threads of one store into views, which it keeps in `cache`."""

    def __init__(self, store: Store, audit_key: str | bytes | None) -> None:
        self.store = store
        self.audit_key = audit_key
        self.cache = Cache()

    async def view_at(self, thread_id: str, head: Head) -> View:
        """Return the view of a thread that this process has just taken, and that ends at `head`."""
        view = self.cache.get(thread_id)
        if view is None:
            view = View()
        if view.hash != head.hash:
            view = await self.aread(thread_id)
        return view

    async def aread(self, thread_id: str) -> View:
        """The async form of `read`."""
        if self.store.blocking:
            return await in_thread(self.read, thread_id)
        return self.read(thread_id)

    def read(self, thread_id: str) -> View:
        """Return the thread as it stands, reading only the entries that the cache lacks.

        Use the view under its lock, since a run may be adding to it.

        Raises:
            AuditError: An entry is damaged or missing.
        """
        view = self.cache.get(thread_id)
        if view is None:
            view = View()
        if view.held:
            return view

        last_seq = view.seq
        last_hash = view.hash
        # The last entry that we know is read again, to see that the store still has it.
        entries, head = self.store.read(thread_id, max(last_seq - 1, 0))
        continues = bool(entries) and entries[0].hash == last_hash
        if last_seq and not view.held and not continues:
            view = View()  # the store was restored from a backup, so what we hold is void
            entries, head = self.store.read(thread_id, 0)

        with view.lock:
            if view.held:
                return view
            new_entries = [entry for entry in entries if entry.seq > view.seq]
            try:
                chain = Chain(thread_id, self.audit_key if head.keyed else None)
                _catch_up(view, chain, new_entries, head)
            except BaseException:
                self.cache.forget(thread_id)
                raise

        if view.seq:
            cached = self.cache.get(thread_id)
            if cached is None or not cached.held:
                self.cache.keep(thread_id, view)
        return view


def _catch_up(view: View, chain: Chain, entries: list[Entry], head: Head) -> None:
    """Check the entries that follow the view's last, and fold them in."""
    if chain.key or not head.keyed:  # without its key, a keyed thread is read with links unchecked
        chain.check(entries, view.seq, view.hash)
    if entries or view.seq < head.seq:
        chain.check_end(entries, head)
        chain.check_content(entries)
    for entry in entries:
        try:
            view.fold(entry, entry.parse())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise chain.broken(entry.seq, "cannot be read") from None
    view.committed = view.seq
