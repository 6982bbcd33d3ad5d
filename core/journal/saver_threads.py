"""The methods of a `Saver` that find threads, and the pauses in them."""

from __future__ import annotations

import datetime as dt
import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from ..encoding.codec import ANY
from ..errors import InvalidInputError
from ..logs import log
from . import listing
from . import status as statuses
from .chain import check_label, thread_name
from .journals import Journals
from .lapses import DAMAGE
from .listing import Order, Selection, Status, ThreadInfo
from .metadata import Metadata, to_index
from .requests import Request, to_request
from .store import Store
from .view_inbox import NO_ROLES

After = ThreadInfo | Request | tuple[dt.datetime, str] | str | None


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


class ThreadMethods:
    """Lists, counts and looks up the threads of a store."""

    store: Store
    _journals: Journals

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
                which a run is under way, or `"failed"` for the unfinished ones in which none is,
                but for those that rest at a breakpoint.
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

    def threads_by_id(self, thread_ids: Iterable[str]) -> dict[str, ThreadInfo]:
        """Look up many threads at once, with one statement for each 500.

        Args:
            thread_ids: The threads' ids.

        Returns:
            Those that have begun, by their ids.
        """
        if isinstance(thread_ids, str):
            raise InvalidInputError("threads_by_id takes a list of ids. For one, use thread(id).")
        found = self.store.all_indexed([thread_name(each) for each in thread_ids])
        return {each.thread_id: each.to_info() for each in found if each.status != statuses.NEW}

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
