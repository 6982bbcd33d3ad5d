"""What users can do with stored threads, over any store: list, audit, verify, export and erase."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, Self
from uuid import UUID

from ..clock import Clock, Time
from ..concurrency import in_thread, run_sync
from ..encoding.codec import ANY
from ..errors import InvalidInputError
from . import audit, export, listing, verification
from . import status as statuses
from .audit import AuditEvent
from .chain import Chain, actor_name, check_label
from .journals import Journals
from .listing import Order, Selection, Status, ThreadInfo
from .metadata import Metadata, to_index
from .model_requests import request_at
from .records import to_time
from .requests import Request, to_request
from .retention import Retention
from .store import Store

After = ThreadInfo | Request | tuple[dt.datetime, str] | str | None


def thread_name(thread_id: object) -> str:
    """Return a thread's id as it is stored. An int or a UUID stands for its text.

    Raises:
        InvalidInputError: The id has another type, or is text that no store can hold.
    """
    if isinstance(thread_id, int | UUID):
        thread_id = str(thread_id)
    return check_label("The thread id", thread_id)


def _place(after: After, order: Order) -> tuple[int, str] | None:
    """Return the `listed` and the id that a caller's `after` stands for.

    A thread moves when it is written to, so its place is never looked up anew.
    """
    if after is None:
        return None
    listed: dt.datetime | None = None
    if isinstance(after, ThreadInfo | Request):
        listed = after.listed
        after = after.thread_id
    elif isinstance(after, tuple) and len(after) == 2:
        listed, after = after
    name = thread_name(after)
    if order == "id":
        return 0, name
    if listed is None:
        raise InvalidInputError(
            f"With order={order!r}, after= takes the last item of the page before, not its id."
        )
    return listing.to_microseconds("The time in after", listed), name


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
        clock: A function that returns the time, with a time zone, such as `testing.Clock()`.
            Entries and deadlines follow it. By default, the system's clock.

    Attributes:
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

    def threads(
        self,
        where: Metadata | None = None,
        *,
        status: Status | None = None,
        for_operator: bool = False,
        since: dt.datetime | None = None,
        containing: str = "",
        order: Order = "id",
        after: After = None,
        limit: int = 100,
    ) -> list[ThreadInfo]:
        """List a page of the threads that have begun.

        Args:
            where: Items that a thread's metadata must all have.
            status: The `ThreadInfo.status` that a thread must have.
            for_operator: Whether to list only threads in which a pause waits for an operator.
            since: The earliest `ThreadInfo.listed` to include. It needs a time zone.
            containing: Text that a thread's id must contain, with A to Z in either case. Unlike
                the other filters, it has no index.
            order: `"id"`, or by `ThreadInfo.listed` with the `"newest"` or the `"oldest"` first.
            after: The last thread of the page before, or the pair of its `listed` and its id. In
                order of id, its id will do.
            limit: The most threads to return.

        Returns:
            The threads, or an empty list past the last page.

        Raises:
            InvalidInputError: An argument is none of the above, or `limit` is less than 1.
        """
        selection = Selection(
            where=to_index(where),
            statuses=listing.to_statuses(status, for_operator),
            order=listing.check_order(order),
            since=None if since is None else listing.to_microseconds("since", since),
            containing="" if containing == "" else check_label("The text to find", containing),
            after=_place(after, order),
        )
        page = self.store.threads(selection, listing.check_limit(limit))
        return [thread.to_info() for thread in page]

    def count(
        self,
        where: Metadata | None = None,
        *,
        status: Status | None = None,
        for_operator: bool = False,
    ) -> int:
        """Count the threads that `threads` would list, on all its pages.

        Args:
            where: Items that a thread's metadata must all have.
            status: The `ThreadInfo.status` that a thread must have.
            for_operator: Whether to count only threads in which a pause waits for an operator.

        Raises:
            InvalidInputError: There is no such status.
        """
        selection = Selection(to_index(where), listing.to_statuses(status, for_operator))
        return self.store.count(selection)

    def thread(self, thread_id: str) -> ThreadInfo | None:
        """Look up one thread.

        Args:
            thread_id: The thread's id.

        Returns:
            The thread, or None if it has not begun. A claim alone does not begin one.
        """
        found = self.store.indexed(thread_name(thread_id))
        if found is None or found.status == statuses.NEW:
            return None
        return found.to_info()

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
        return await self._journals.claim(name, key, text)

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

    def pending(
        self,
        where: Metadata | None = None,
        *,
        for_operator: bool = False,
        order: Order = "id",
        after: After = None,
        limit: int = 100,
    ) -> list[Request]:
        """List the pauses that wait for an answer in a page of threads.

        It needs none of the threads' code, so objects of your own classes come back as dicts.

        Args:
            where: Items that a thread's metadata must all have.
            for_operator: Whether to list only the pauses that an operator must answer.
            order: The order of the threads, as in `threads`.
            after: The last request of the page before, or as in `threads`.
            limit: The most threads to take pauses from. One thread may have several.

        Returns:
            The requests, or an empty list past the last page.

        Raises:
            InvalidInputError: An argument is none of the above, or `limit` is less than 1.
            AuditError: One of the threads is damaged.
        """
        paused = partial(self.threads, where, status="paused", for_operator=for_operator)
        requests: list[Request] = []
        while not requests:  # a whole page may have been answered since it was listed
            page = paused(order=order, after=after, limit=limit)
            if not page:
                break
            for thread in page:
                requests += self._requests_in(thread)
            if for_operator:
                requests = [request for request in requests if request.approver == "operator"]
            after = page[-1]
        return requests

    def _requests_in(self, thread: ThreadInfo) -> list[Request]:
        name = thread.thread_id
        view = self._journals.read(name)
        with view.lock:
            requests = [to_request(name, pause, view, ANY) for pause in view.pauses()]
        return [replace(request, listed=thread.listed) for request in requests]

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

    def request(self, thread_id: str, seq: int) -> Any:
        """Return what a model was sent, after any window and guardrail.

        It needs none of the thread's code, and serves failed calls and summaries too.

        Args:
            thread_id: The thread's id.
            seq: The `seq` of the call's `model_call` event in `audit`.

        Returns:
            The `ModelRequest`.

        Raises:
            InvalidInputError: That entry is no model call, was erased, or was written by version
                0.1.0, which stored no requests.
            AuditError: The thread is damaged.
        """
        name = thread_name(thread_id)
        return request_at(name, self._journals.read(name), seq)

    def verify(self, thread_id: str, head: str | None = None) -> str:
        """Check that no entry of a thread was changed, removed or reordered.

        The metadata, status and times by which the thread is found must agree with the entries.

        Args:
            thread_id: The thread's id.
            head: What an earlier `verify` returned, kept outside the store. The chain must still
                contain it, which shows that nothing up to there was cut off or rewritten.

        Returns:
            The head: the hash of the last entry, as 64 hex digits.

        Raises:
            AuditError: The chain is broken, does not contain `head`, has no entries, or was not
                written with this saver's `audit_key`. Or the store's index was changed.
            InvalidInputError: `head` is not 64 hex digits.
        """
        chain = Chain(thread_name(thread_id), self._journals.audit_key)
        return verification.verify(self.store, chain, head)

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
