"""What users can do with stored threads, over any store: list, audit, verify, export and erase."""

from __future__ import annotations

from functools import partial
from typing import Any, Self
from uuid import UUID

from ..concurrency import run_sync
from ..errors import InvalidInputError
from . import audit, export
from .audit import AuditEvent
from .chain import Chain, check_label
from .journals import Journals
from .metadata import Metadata, to_index
from .requests import Request, to_request
from .snapshots import fold_all
from .store import Store, ThreadInfo
from .view import View

_MAX_LIMIT = 2**62
"""A larger limit would not fit a database's integer."""


def thread_name(thread_id: object) -> str:
    """Return a thread's id as it is stored. An int or a UUID stands for its text.

    Raises:
        InvalidInputError: The id has another type, or is text that no store can hold.
    """
    if isinstance(thread_id, int | UUID):
        thread_id = str(thread_id)
    return check_label("The thread id", thread_id)


class Saver:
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

    Attributes:
        store: The store that was given. Only a saver should call it.

    Raises:
        InvalidInputError: `audit_key` is empty.
    """

    def __init__(
        self, store: Store, *, busy_timeout: float = 60, audit_key: str | bytes | None = None
    ) -> None:
        if audit_key is not None and not audit_key:
            raise InvalidInputError("audit_key is empty. Give a secret, or None for a plain chain.")
        self.store = store
        self._journals = Journals(store, busy_timeout, audit_key)

    @property
    def busy_timeout(self) -> float:
        """How many seconds a run waits for a thread that another run holds. It can be set."""
        return self._journals.busy_timeout

    @busy_timeout.setter
    def busy_timeout(self, seconds: float) -> None:
        self._journals.busy_timeout = seconds

    def threads(
        self, where: Metadata | None = None, *, after: str | None = None, limit: int = 100
    ) -> list[ThreadInfo]:
        """List a page of the threads that have entries, in order of id.

        Args:
            where: Items that a thread's metadata must all have.
            after: The last thread id of the page before.
            limit: The most threads to return.

        Returns:
            The threads, or an empty list past the last page.

        Raises:
            InvalidInputError: `limit` is not a whole number of 1 or more.
        """
        return self._page(where, after, limit, paused=False)

    def thread(self, thread_id: str) -> ThreadInfo | None:
        """Look up one thread.

        Args:
            thread_id: The thread's id.

        Returns:
            The thread, or None if it has no entries.
        """
        name = thread_name(thread_id)
        found = self.store.threads({}, False, "", 1, name)
        return found[0] if found else None

    def exists(self, thread_id: str) -> bool:
        """Say whether there is such a thread, even an erased one or one with no entries yet.

        Args:
            thread_id: The thread's id.

        Returns:
            True if the thread has entries, metadata, a run that holds it or a message that waits
            for it, or if it was erased.
        """
        name = thread_name(thread_id)
        return self._journals.leases.is_held(name) or self.store.exists(name)

    def claim(self, thread_id: str, key: str, value: Any) -> bool:
        """Set one item of a new thread's metadata, such as its owner, unless it is already set.

        The first caller wins, in any process. A thread that began without the item is not given it.

        Args:
            thread_id: The thread's id.
            key: The item's name, of at most 128 characters.
            value: Its value, which as JSON has at most 512 characters.

        Returns:
            Whether the item is now `value`.
        """
        return run_sync(self.aclaim(thread_id, key, value))

    async def aclaim(self, thread_id: str, key: str, value: Any) -> bool:
        """The async form of `claim`."""
        name = thread_name(thread_id)
        text = to_index({key: value})[key]
        operation = partial(self.store.claim, name, key, text)
        return await self._journals.committer.run(name, operation)

    def pending(
        self, where: Metadata | None = None, *, after: str | None = None, limit: int = 100
    ) -> list[Request]:
        """List the pauses that wait for an answer in a page of threads, in order of thread id.

        It needs none of the threads' code, so objects of your own classes come back as dicts.

        Args:
            where: Items that a thread's metadata must all have.
            after: The `thread_id` of the last request of the page before.
            limit: The most threads to take pauses from. One thread may have several.

        Returns:
            The requests, or an empty list past the last page.

        Raises:
            InvalidInputError: `limit` is not a whole number of 1 or more.
            AuditError: One of the threads is damaged.
        """
        requests: list[Request] = []
        while not requests:  # a whole page may have been answered since it was listed
            page = self._page(where, after, limit, paused=True)
            if not page:
                break
            for thread in page:
                requests += self._requests_in(thread.thread_id)
            after = page[-1].thread_id
        return requests

    def _requests_in(self, thread_id: str) -> list[Request]:
        view = self._journals.read(thread_id)
        with view.lock:
            pauses = view.pauses()
            return [to_request(thread_id, pause, view.pool, audit.ANY) for pause in pauses]

    def _page(
        self, where: Metadata | None, after: str | None, limit: int, *, paused: bool
    ) -> list[ThreadInfo]:
        if not isinstance(limit, int) or limit < 1:
            raise InvalidInputError("limit must be a whole number, 1 or more.")
        start = "" if after is None else thread_name(after)
        return self.store.threads(to_index(where), paused, start, min(limit, _MAX_LIMIT))

    def audit(
        self,
        thread_id: str,
        *,
        content: bool = False,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> list[AuditEvent]:
        """List what happened in a thread, in order: everything, or a page.

        The chain is not checked, so a damaged thread can be listed too. `verify` checks it.

        Args:
            thread_id: The thread's id.
            content: Whether to include what each entry holds, such as messages and arguments.
            after: List only the entries whose `seq` is above this.
            before: List only the entries whose `seq` is below this.
            limit: The most entries to list. They are the first ones or, given `before` and no
                `after`, the last ones.

        Returns:
            One event for each entry, and none for an id that names no thread.

        Raises:
            InvalidInputError: `after` is not a whole number of 0 or more, or `before` or `limit` is
                not one of 1 or more.
        """
        name = thread_name(thread_id)
        start, until = audit.bounds(self.store, name, after, before, limit)
        return audit.read(self._journals, name, start, until, content)

    def verify(self, thread_id: str, head: str | None = None) -> str:
        """Check that no entry of a thread was changed, removed or reordered.

        Args:
            thread_id: The thread's id.
            head: What an earlier `verify` returned, kept outside the store. The chain must still
                contain it, which shows that nothing up to there was cut off or rewritten.

        Returns:
            The head: the hash of the last entry, as 64 hex digits.

        Raises:
            AuditError: The chain is broken, does not contain `head`, has no entries, or was not
                written with this saver's `audit_key`.
            InvalidInputError: `head` is not 64 hex digits.
        """
        name = thread_name(thread_id)
        chain = Chain(name, self._journals.audit_key)
        entries, end = self.store.read(name, 0)
        verified = chain.verify(entries, end, head)
        chain.check_content(entries)
        fold_all(View(), chain, entries, check=True)
        return verified

    def export(self, thread_id: str) -> str:
        """Export a thread's chain without its content, for `verify_export` to check offline.

        Args:
            thread_id: The thread's id.

        Returns:
            JSON text with each entry's number, time, kind, path, name, actor, digest and hash.

        Raises:
            InvalidInputError: The thread has no entries.
        """
        name = thread_name(thread_id)
        entries, head = self.store.read(name, 0)
        if not head.seq:
            raise InvalidInputError(f"Thread {name!r} has no entries. Check the id and the store.")
        return export.dump(name, entries, head)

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
        who = "" if actor is None else check_label("The actor", actor)
        if not self.exists(thread_id):
            raise InvalidInputError(
                f"There is no thread {thread_id!r}, so nothing was erased. "
                "Check the id and the store."
            )
        run_sync(self._journals.erase(thread_name(thread_id), who))
        self.store.scrub()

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
