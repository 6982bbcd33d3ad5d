"""A store that crashes at a chosen commit."""

import threading

from handoffgraph import StoreError
from handoffgraph.core.stores.memory import MemoryStore


class Crash(StoreError):
    """The process is dead: nothing that it does from here on is stored."""


class MortalStore(MemoryStore):
    """One process's connection to the threads."""

    def __init__(self):
        super().__init__()
        self.commits_left = None
        self.stores_last_commit = False
        self.is_dead = False
        self.committed = threading.Event()

    def doom(self, commit: int, stored: bool) -> None:
        """Crash at that commit from now, just after it is stored or just before."""
        self.commits_left = commit
        self.stores_last_commit = stored

    def append(self, lease, batch):
        if self.is_dead:
            raise Crash
        if not batch.entries:
            return super().append(lease, batch)

        if self.commits_left is not None:
            self.commits_left -= 1
        is_last = self.commits_left == 0
        if self.stores_last_commit or not is_last:
            super().append(lease, batch)
        self.is_dead = is_last
        self.committed.set()
        if is_last:
            raise Crash
        return True

    def reconnect(self) -> "MortalStore":
        """Return the same threads, as the next process finds them."""
        store = MortalStore()
        store._threads = self._threads
        return store
