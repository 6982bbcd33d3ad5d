"""Appending to a thread that this process holds."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import LeaseLostError, StoreError
from .chain import Chain, Entry
from .group_commit import Commit
from .leases import Hold
from .store import Append
from .view import View

if TYPE_CHECKING:
    from .saver import Saver

_MOVES_PAUSES = frozenset({"pause", "answer", "withdraw", "cancel", "fork", "edit", "end"})


class Writer:
    """Entries are sealed and folded into the view at once, and reach the store at `commit`."""

    def __init__(self, saver: Saver, hold: Hold, view: View, chain: Chain) -> None:
        self.saver, self.hold, self.view, self._chain = saver, hold, view, chain
        self.open = True
        self._closed = False
        self.buffer: list[Entry] = []
        self._first = view.seq
        self._last: Commit[bool] | None = None
        self._failure: BaseException | None = None
        self._pauses_moved = self._starts_effect = False
        view.held = True

    @property
    def untouched(self) -> bool:
        """Whether nothing has gone to the store yet."""
        return self.view.seq - len(self.buffer) == self._first

    @property
    def lost(self) -> bool:
        """Whether another process has taken the thread over."""
        return isinstance(self._failure, LeaseLostError)

    def append(
        self, kind: str, path: str, name: str, content: dict[str, Any], actor: str = ""
    ) -> Any:
        view = self.view
        with view.lock:
            if not self.open:
                raise StoreError(f"The run on thread {self._chain.thread_id!r} has ended.")
            new = view.pool.take_new()
            stored = content | {"values": new} if new else content
            entry = self._chain.seal(view.seq + 1, view.hash, kind, path, name, actor, stored)
            self.buffer.append(entry)
            if kind in _MOVES_PAUSES:
                self._pauses_moved = True
            elif content.get("settled") is False:
                self._starts_effect = True
            return view.fold(entry, content)

    async def commit(self, *, durable: bool = False, release: bool = False) -> None:
        """Return once every entry so far is in the store. After one failure, all fail."""
        if self._failure:
            raise self._failure
        view, store = self.view, self.saver.store
        try:
            with view.lock:
                seq, stored = view.seq, True
                if self.buffer or release:
                    paused = bool(view.pauses()) if self._pauses_moved else None
                    batch = Append(self.buffer, bool(self._chain.key), paused, release)
                    # Another task's commit may carry a start off before its own durable one.
                    durable = durable or self._starts_effect
                    self.buffer, self._pauses_moved, self._starts_effect = [], False, False
                    job = partial(store.append, self.hold.lease, batch)
                    if store.blocking:
                        self._last = self.saver.committer.submit(
                            self._chain.thread_id, job, durable
                        )
                    else:
                        [stored] = store.transact([job], durable)
                last = self._last
            if last:  # the next holder must find the lease released, even after a cancellation
                stored = await self.saver.committer.finish(last, cancellable=not release)
            if not stored:
                raise LeaseLostError(
                    f"Another run took thread {self._chain.thread_id!r} over while this one "
                    "stalled. This run's last step was not stored; read the thread again."
                )
        except Exception as error:
            self._failure = error
            raise
        view.committed = max(view.committed, seq)

    async def close(self, *, discard: bool = False) -> None:
        """Commit what is left, unless told to `discard` it, and give the thread up."""
        view, released = self.view, False
        with view.lock:
            if self._closed:
                return
            self.open, self._closed = False, True
            view.running = {}
            view.pool.forget_from(view.pool.written)
        try:
            if not discard and not self._failure:
                await self.commit(durable=view.seq > self._first, release=True)
                released = True
        finally:
            if released:
                view.held = False
                self.saver.cache.keep(self._chain.thread_id, view)
                self.saver.leases.drop(self.hold)
            else:  # the view may be ahead of the store
                self.saver.cache.forget(self._chain.thread_id)
                self.saver.leases.abandon(self.hold)
