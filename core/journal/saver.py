"""What users can do with stored threads, over any store.

The methods that change threads are here. Those that only read are in the `saver_` files beside it.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from typing import Any, Self

from ..clock import Clock, Time, to_time
from ..concurrency import in_thread, run_sync
from ..errors import InvalidInputError
from ..long_term.base_store import BaseStore
from . import listing
from .chain import actor_name, check_label, thread_name
from .journals import Journals
from .metadata import Metadata, to_index
from .retention import Retention
from .saver_audit import AuditMethods
from .saver_inbox import InboxMethods
from .saver_threads import ThreadMethods
from .store import Store


class Saver(ThreadMethods, InboxMethods, AuditMethods):
    """Keeps threads: the checkpoints of their graphs and their audit log, which are one journal.

    Make an `InMemorySaver`, a `SqliteSaver` or a `PostgresSaver`, and give it to `compile` or
    `chat`. Many threads and tasks may share one. A `with` block closes it at the end.

    Any method raises `InvalidInputError` for a thread id or metadata that cannot be stored, and
    `StoreError` if the store cannot be used.

    Args:
        store: Where the threads are kept. Each subclass makes its own.
        busy_timeout: How many seconds a run waits for a thread that another run holds, before it
            raises `ThreadBusyError`.
        audit_key: A secret that makes each link of the chain an HMAC, so that nobody can rewrite a
            journal without it. A thread keeps the key, or the lack of one, that it began with.
        clock: A function that returns the time, with a time zone, such as `testing.Clock()`.
            Entries and deadlines follow it. By default, the system's clock.

    Attributes:
        memory: The long-term memory in the same database, which all of its threads share.
        store: The store that was given. Only a saver should call it.

    Raises:
        InvalidInputError: `audit_key` is empty, or `clock` is no such function.
    """

    def __init__(
        self,
        store: Store,
        *,
        busy_timeout: float = 60,
        audit_key: str | bytes | None = None,
        clock: Clock | None = None,
    ) -> None:
        if audit_key is not None and not audit_key:
            raise InvalidInputError("audit_key is empty. Give a secret, or None for a plain chain.")
        self.store = store
        self._journals = Journals(store, busy_timeout, audit_key, Time(clock))
        self.memory = BaseStore(store.items(), self._journals.time)

    @property
    def busy_timeout(self) -> float:
        """How many seconds a run waits for a thread that another run holds. It can be set."""
        return self._journals.busy_timeout

    @busy_timeout.setter
    def busy_timeout(self, seconds: float) -> None:
        self._journals.busy_timeout = seconds

    def now(self) -> dt.datetime:
        """Return the time by the saver's clock, in UTC."""
        return to_time(self._journals.time.now())

    def claim(self, thread_id: str, key: str, value: Any, *, along: Metadata | None = None) -> bool:
        """Set one item of a new thread's metadata, such as its owner, unless it is already set.

        The first caller wins, in any process. A thread that began without the item is not given it.

        Args:
            thread_id: The thread's id.
            key: The item's name, of at most 128 characters.
            value: Its value, which as JSON has at most 512 characters.
            along: More items, such as its tenant. All are set together, or none is.

        Returns:
            Whether each item now has the value that was given.
        """
        return run_sync(self.aclaim(thread_id, key, value, along=along))

    async def aclaim(
        self, thread_id: str, key: str, value: Any, *, along: Metadata | None = None
    ) -> bool:
        """The async form of `claim`."""
        name = thread_name(thread_id)
        return await self._journals.claim(name, to_index({**(along or {}), key: value}))

    def update_metadata(
        self,
        thread_id: str,
        metadata: Metadata | None = None,
        *,
        remove: Collection[str] = (),
        actor: str | None = None,
    ) -> None:
        """Change a thread's metadata, such as its owner, and record that in its journal.

        It waits for a run that holds the thread. Items that are not named stay as they are.

        Args:
            thread_id: The thread's id.
            metadata: The items to set.
            remove: The keys to remove.
            actor: Who changes it, for the audit log.

        Raises:
            InvalidInputError: There is no such thread, or `remove` is not a list of keys.
            ThreadBusyError: A run still holds the thread after `busy_timeout`.
            AuditError: The thread is damaged, or was not written with this saver's `audit_key`.
        """
        run_sync(self.aupdate_metadata(thread_id, metadata, remove=remove, actor=actor))

    async def aupdate_metadata(
        self,
        thread_id: str,
        metadata: Metadata | None = None,
        *,
        remove: Collection[str] = (),
        actor: str | None = None,
    ) -> None:
        """The async form of `update_metadata`."""
        name = thread_name(thread_id)
        items = to_index(metadata)
        who = actor_name(actor)
        if isinstance(remove, str) or not isinstance(remove, Collection):
            raise InvalidInputError(f"remove takes a list of keys, such as [{remove!r}].")
        removed = [check_label("A key to remove", key) for key in remove]
        if not await in_thread(self.exists, name):
            raise InvalidInputError(f"There is no thread {name!r}. Check the id and the store.")
        await self._journals.update_metadata(name, items, removed, who)

    def erase(self, thread_id: str, *, actor: str | None = None) -> None:
        """Destroy a thread's content and metadata, after stopping its run.

        Messages that wait for the thread go in the same transaction. Each entry keeps its time,
        kind, path, name and actor, and the chain still verifies. A thread may be erased again.

        Args:
            thread_id: The thread's id.
            actor: Who erases it, for the audit log.

        Raises:
            InvalidInputError: There is no such thread, so a misspelt id cannot pass for an
                erasure. Or `actor` is not text of 1 to 512 characters.
            ThreadBusyError: Its run did not stop within `busy_timeout`, or a minute if that is
                longer.
            LeaseLostError: Another process took the thread over meanwhile. Erase it again.
            AuditError: The thread was not written with this saver's `audit_key`.
            StoreError: The store failed, or could not remove its own copies of the content.
        """
        who = actor_name(actor)
        if not self.exists(thread_id):
            raise InvalidInputError(
                f"There is no thread {thread_id!r}, so nothing was erased. "
                "Check the id and the store."
            )
        run_sync(self._journals.erase(thread_name(thread_id), who))
        self.store.scrub()

    def erase_all(
        self,
        where: Metadata | None = None,
        *,
        before: dt.datetime | None = None,
        actor: str | None = None,
    ) -> list[str]:
        """Erase each thread that matches, as `erase` does, and rebuild a SQLite file at most once.

        A thread is checked again once it is held. With `before`, one that has been written to
        meanwhile, that a run holds, or for which a message waits, is left as it is. One that
        cannot be erased does not hold up the rest: its error is raised at the end. After any error,
        calling this again finishes the work, also a rebuild that failed.

        Args:
            where: Items that a thread's metadata must all have.
            before: A thread's last entry must be older than this. It needs a time zone.
            actor: Who erases them, for the audit log.

        Returns:
            The ids of the threads that it erased.

        Raises:
            InvalidInputError: Neither `where` nor `before` selects anything, or `before` is not a
                datetime with a time zone. It also raises what `erase` does.
        """
        who = actor_name(actor)
        items = to_index(where)
        if not items and before is None:
            raise InvalidInputError(
                "erase_all needs where= or before=, so nothing was erased. To erase every thread, "
                "give before=datetime.now(UTC)."
            )
        cutoff = None if before is None else listing.to_microseconds("before", before)
        return Retention(self._journals, items, cutoff).erase(who)

    def upgrade(self) -> None:
        """Give a store of an older format today's, now. Otherwise its first write does that.

        It takes one transaction and rewrites no entry. From then on older versions of handoffgraph
        refuse the store. On PostgreSQL it needs the role that owns the tables.

        Raises:
            StoreError: A run of an older version holds a thread, or the store cannot be changed.
        """
        self.store.upgrade()

    def close(self) -> None:
        """Close the store's files or connections. Let every run end first."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def journals_of(saver: Saver) -> Journals:
    """Return the side of a saver that reads threads and holds them, which is not for users."""
    return saver._journals
