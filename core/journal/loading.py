"""Bringing a thread's view up to date with its store."""

from __future__ import annotations

from ..concurrency import in_thread
from ..encoding.kept import Kept
from ..errors import AuditError
from .cache import Cache
from .chain import Chain, Entry, Head
from .past import Past, before
from .snapshots import fold_all
from .store import Store
from .summary import Summary, is_snapshot
from .view import View

MOST_FOLDED = 1024
"""A view that has folded more entries than this before its last snapshot starts anew from there."""
_FEW_STRETCHES = 4
_NEAR = 64
"""A view that lacks fewer entries than this folds them all, and so keeps what it has decoded."""


class Loader:
    """Reads the threads of one store into views, which it keeps in `cache`."""

    def __init__(self, store: Store, audit_key: str | bytes | None) -> None:
        self.store = store
        self.audit_key = audit_key
        self.cache = Cache()

    async def view_at(self, thread_id: str, head: Head) -> View:
        """Return the view of a thread that this process has just taken, and that ends at `head`."""
        view = self.cache.get(thread_id)
        if view is None and not head.seq:
            return View()
        if view is not None:
            with view.lock:  # a reader may be in the middle of an entry
                if view.hash == head.hash and not (view.spoiled or _holds_too_much(view)):
                    return view
        return await self.aread(thread_id)

    async def aread(self, thread_id: str) -> View:
        """The async form of `read`."""
        if self.store.blocking:
            return await in_thread(self.read, thread_id)
        return self.read(thread_id)

    def read(self, thread_id: str) -> View:
        """Return the thread as it stands, reading only the entries that the cache lacks.

        Use the view under its lock, since a run may be adding to it.

        Raises:
            AuditError: An entry that it needs is damaged or missing.
        """
        known = self.cache.get(thread_id)
        if known is not None and known.held:
            return known
        view = None
        if known is not None:
            view = self._go_on(thread_id, known)
        if view is None:  # nothing was known, or the store has been restored from a backup
            view = self._go_on(thread_id, View())
        if view is None:  # it has a fork, or damage that only the whole chain can place
            view = self.whole(thread_id)
        if view.seq:
            self.cache.offer(thread_id, view)
        return view

    def read_at(self, thread_id: str, hash: bytes | None) -> View:
        """Do what `read` does, without asking the store if the cache stands at this hash."""
        known = self.cache.get(thread_id)
        if known is not None and known.hash == hash and not known.spoiled:
            return known
        return self.read(thread_id)

    def whole(self, thread_id: str) -> View:
        """Return a new view that has folded all of a thread's entries.

        Raises:
            AuditError: An entry is damaged or missing.
        """
        entries, head = self.store.read(thread_id, 0)
        view = View()
        self._fold(thread_id, view, entries, head)
        return view

    def _go_on(self, thread_id: str, known: View) -> View | None:
        """Return `known` with the entries that follow it, or a new view from a later snapshot.

        Return None if the store's entries do not go on from it.
        """
        last_seq = known.seq
        # The last entry that we know is read again, to see that the store still has it.
        starts_anew = not last_seq or _holds_too_much(known)
        first_wanted = known.stretch_start[0] if starts_anew else last_seq
        entries, head = self.store.read_snapshots(thread_id, max(first_wanted - 1, 0))
        from_snapshot = bool(entries) and is_snapshot(entries[0])
        if from_snapshot and not starts_anew and head.seq - last_seq < _NEAR:
            last = _last_snapshot(entries)
            between, _ = self.store.read(thread_id, last_seq - 1, entries[last].seq - 1)
            entries = between + entries[last:]
            from_snapshot = False
        try:
            if from_snapshot:
                return self._from_snapshots(thread_id, known, entries, head)
            with known.lock:
                if not (known.held or known.spoiled):
                    self._catch_up(thread_id, known, last_seq, entries, head)
                return None if known.spoiled else known
        except (AuditError, ValueError, LookupError, TypeError, AttributeError):
            self.cache.withdraw(thread_id, known)
            return None
        except BaseException:
            self.cache.withdraw(thread_id, known)
            raise

    def _catch_up(
        self, thread_id: str, view: View, last_seq: int, entries: list[Entry], head: Head
    ) -> None:
        """Fold those of the entries that a view lacks. It stood at `last_seq` before the read."""
        if view.seq > head.seq >= last_seq and entries:  # another reader has been quicker
            return
        if view.seq:
            if not any(entry.hash == view.hash for entry in entries):
                raise LookupError("The store no longer has the view's last entry.")
            entries = [entry for entry in entries if entry.seq > view.seq]
        view.spoiled = True  # and so it stays, if it stops in the middle of an entry
        self._fold(thread_id, view, entries, head)
        view.spoiled = False

    def _from_snapshots(
        self, thread_id: str, known: View, entries: list[Entry], head: Head
    ) -> View:
        """Return a new view, from the snapshots that `known` has and those among `entries`."""
        chain, is_checked = self._chain(thread_id, head)
        with known.lock:
            if known.spoiled:
                raise LookupError("Another reader could not bring the view up to date.")
            summary = known.summary.copy() if known.summary else Summary()
            kept = known.pool.kept.copy() if known.pool.kept else Kept()
            known_hash = known.hash
        last = _last_snapshot(entries)
        for entry in entries[: last + 1]:
            _add_snapshot(summary, kept, entry, chain if is_checked else None)
        view = Past(self.store, chain, is_checked, summary, kept).resume()
        if view.hash != entries[last].hash:
            raise LookupError("The store no longer has the last snapshot.")
        chain.check_end(entries, head)
        self._fold(thread_id, view, entries[last + 1 :], head)
        if known_hash == view.hash:  # so its values have the same numbers
            view.warm = known.warm.copy()
            view.derived = known.derived.copy()
        return view

    def _chain(self, thread_id: str, head: Head) -> tuple[Chain, bool]:
        """Return a thread's chain, and whether we can check it: a keyed one needs its key."""
        chain = Chain(thread_id, self.audit_key if head.keyed else None)
        return chain, bool(chain.key) or not head.keyed

    def _fold(self, thread_id: str, view: View, entries: list[Entry], head: Head) -> None:
        """Check the entries that follow the view's last, and fold them in."""
        chain, is_checked = self._chain(thread_id, head)
        if is_checked:
            chain.check(entries, view.seq, view.hash)
        if entries or view.seq < head.seq:
            chain.check_end(entries, head)
            chain.check_content(entries)
        first_new = view.pool.written
        fold_all(view, chain, entries)
        if view.records.older:
            view.pool.fetch_needs(first_new)


def _last_snapshot(entries: list[Entry]) -> int:
    return max(index for index, entry in enumerate(entries) if is_snapshot(entry))


def _holds_too_much(view: View) -> bool:
    """Return whether a view should start anew from its last snapshot.

    One that has needed its whole past, for a fork or for a question, is likely to need it again.
    """
    if view.summary is None:
        return False
    earlier = before(view)
    if earlier and earlier.past.stretches_read >= earlier.end > _FEW_STRETCHES:
        return False
    last_fork = max((end for _, end in view.records.abandoned), default=0)
    began = earlier.seq if earlier else 0
    return view.stretch_start[0] - max(began, last_fork) > MOST_FOLDED


def _add_snapshot(summary: Summary, kept: Kept, entry: Entry, chain: Chain | None) -> None:
    """Check that a snapshot follows those in `summary`, and take it in, unless it is there."""
    marks = summary.marks
    if marks and entry.seq <= marks[-1].seq:
        return
    content = entry.parse()
    if chain:
        chain.check([entry], entry.seq - 1, bytes.fromhex(content["before"]))
    if content.get("previous") != (marks[-1].hash.hex() if marks else None):
        raise LookupError("A snapshot does not follow the one before it.")
    summary.add(entry, content)
    kept.add(content)
