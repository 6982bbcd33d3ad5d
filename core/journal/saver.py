"""What users can do with stored threads, over any store: list, audit, verify, export and erase."""

from __future__ import annotations

import datetime as dt
import logging
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, Self
from uuid import UUID

from ..clock import Clock, Time
from ..concurrency import in_thread, run_sync
from ..encoding.codec import ANY
from ..errors import InvalidInputError
from ..logs import log
from . import audit, export, listing, verification
from . import status as statuses
from .audit import AuditEvent
from .chain import Chain, actor_name, check_label
from .inbox import Inbox, InboxItem, InboxKind, InboxReader, to_kinds, to_labels, to_place
from .inbox_rows import Deadlines, InboxSelection
from .journals import Journals
from .lapses import DAMAGE
from .listing import Order, Selection, Status, ThreadInfo
from .metadata import Metadata, to_index
from .model_requests import request_at
from .records import to_time
from .requests import Request, to_request
from .retention import Retention
from .store import Store
from .view_inbox import NO_ROLES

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


def _graph_name(graph: str | None) -> str | None:
    return None if graph is None else check_label("The graph's name", graph)


def _selection(
    where: Metadata | None,
    status: Status | None,
    for_operator: bool,
    since: dt.datetime | None,
    until: dt.datetime | None,
    containing: str,
) -> Selection:
    """Return the selection that the filters of `threads` and `count` stand for."""
    return Selection(
        where=to_index(where),
        statuses=listing.to_statuses(status, for_operator),
        since=None if since is None else listing.to_microseconds("since", since),
        until=None if until is None else listing.to_microseconds("until", until),
        containing="" if containing == "" else check_label("The text to find", containing),
        running=listing.RUNNING_BY_STATUS.get(status),
    )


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
        until: dt.datetime | None = None,
        containing: str = "",
        order: Order = "id",
        after: After = None,
        limit: int = 100,
    ) -> list[ThreadInfo]:
        """List a page of the threads that have begun.

        Args:
            where: Items that a thread's metadata must all have.
            status: The `ThreadInfo.status` that a thread must have. Or `"running"` for those in
                which a run is under way, or `"failed"` for the unfinished ones in which none is.
            for_operator: Whether to list only threads in which a pause waits for an operator, or
                for any other role than the user's.
            since: The earliest `ThreadInfo.listed` to include. It needs a time zone.
            until: The time that `ThreadInfo.listed` must be before. It needs a time zone.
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
        selection = _selection(where, status, for_operator, since, until, containing)
        selection = selection._replace(order=listing.check_order(order), after=_place(after, order))
        page = self.store.threads(selection, listing.check_limit(limit))
        return [thread.to_info() for thread in page]

    def count(
        self,
        where: Metadata | None = None,
        *,
        status: Status | None = None,
        for_operator: bool = False,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        containing: str = "",
    ) -> int:
        """Count the threads that `threads` would list, on all its pages.

        Args:
            where: Items that a thread's metadata must all have.
            status: As in `threads`.
            for_operator: As in `threads`.
            since: As in `threads`.
            until: As in `threads`.
            containing: As in `threads`.

        Raises:
            InvalidInputError: `threads` would refuse an argument.
        """
        selection = _selection(where, status, for_operator, since, until, containing)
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

        It needs none of the threads' code, so objects of your own classes come back as dicts. A
        thread that is damaged is logged and passed over.

        Args:
            where: Items that a thread's metadata must all have.
            for_operator: Whether to list only the pauses that an operator or another role, and
                not the user, must answer.
            order: The order of the threads, as in `threads`.
            after: The last request of the page before, or as in `threads`.
            limit: The most threads to take pauses from. One thread may have several.

        Returns:
            The requests, or an empty list past the last page.

        Raises:
            InvalidInputError: An argument is none of the above, or `limit` is less than 1.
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
                requests = [request for request in requests if request.approver not in NO_ROLES]
            after = page[-1]
        return requests

    def _requests_in(self, thread: ThreadInfo) -> list[Request]:
        name = thread.thread_id
        try:
            view = self._journals.read(name)
            with view.lock:
                requests = [to_request(name, pause, view, ANY) for pause in view.pauses()]
        except DAMAGE as error:
            log(logging.WARNING, "thread_unreadable", thread=name, error=type(error).__name__)
            return []
        return [replace(request, listed=thread.listed) for request in requests]

    def inbox(
        self,
        where: Metadata | None = None,
        *,
        kind: InboxKind | str | Collection[str] | None = None,
        role: str | Collection[str] | None = None,
        thread_id: str | None = None,
        after: InboxItem | str | None = None,
        limit: int = 100,
    ) -> Inbox:
        """List a page of all that needs a person, oldest first.

        That is each request that a role must answer, each open call, each chat that staff hold, and
        each turn that a failure or a crash left unfinished. It needs none of the threads' code.

        Args:
            where: Items that a thread's metadata must all have.
            kind: The `InboxItem.kind` to list, or several.
            role: The `InboxItem.role` to list, or several.
            thread_id: The one thread whose items to list.
            after: The last item of the page before, or its `cursor`, even if it has gone since.
            limit: The most items to return. With 0 it only counts, and reads no thread.

        Returns:
            The items, as a list whose `total` is the number on all pages. A thread that cannot be
            read fails nothing: its items have an `error`.

        Raises:
            InvalidInputError: An argument is none of the above.
        """
        selection = InboxSelection(
            where=to_index(where),
            kinds=to_kinds(kind),
            roles=None if role is None else to_labels("A role", role),
            thread_id=None if thread_id is None else thread_name(thread_id),
            after=to_place(after),
        )
        return InboxReader(self._journals).page(selection, listing.check_limit(limit, least=0))

    def inbox_item(self, id: str) -> InboxItem | None:
        """Look up one item of the inbox.

        Args:
            id: Its `InboxItem.id`.

        Returns:
            The item, or None if it is gone.
        """
        selection = InboxSelection({}, id=check_label("The item's id", id))
        return next(iter(InboxReader(self._journals).page(selection, 1)), None)

    def due(self, graph: str | None = None, limit: int = 100) -> list[ThreadInfo]:
        """List the threads in which a deadline has passed, by `now`, with the earliest first.

        Args:
            graph: The name of the team or the root graph whose threads to list.
            limit: The most threads to return.

        Raises:
            InvalidInputError: `limit` is less than 1.
        """
        asked = Deadlines(_graph_name(graph), until=self._journals.time.now())
        most = listing.check_limit(limit)
        while True:  # a thread may have several deadlines
            rows = self.store.deadlines(asked, most)
            names = list(dict.fromkeys(row.thread_id for row in rows))[:limit]
            if len(rows) < most or len(names) == limit:
                break
            most *= 2
        found = {each.thread_id: each for each in self.store.all_indexed(names)}
        return [found[name].to_info() for name in names if name in found]

    def next_deadline(
        self,
        thread_id: str | None = None,
        *,
        graph: str | None = None,
        after: dt.datetime | None = None,
    ) -> dt.datetime | None:
        """Return the earliest deadline of a pause that waits, even one that has passed.

        Args:
            thread_id: The one thread to look in.
            graph: The name of the team or the root graph whose threads to look in.
            after: A time that the deadline must be later than. It needs a time zone.

        Returns:
            The deadline, in UTC, or None if there is none.
        """
        asked = Deadlines(
            graph=_graph_name(graph),
            thread_id=None if thread_id is None else thread_name(thread_id),
            after=None if after is None else listing.to_microseconds("after", after),
        )
        rows = self.store.deadlines(asked, 1)
        return to_time(rows[0].since) if rows else None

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

        The metadata, status, times and items of the inbox by which the thread is found must agree
        with the entries.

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
