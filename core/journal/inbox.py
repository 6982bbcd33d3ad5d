"""The inbox as users read it: all that needs a person, from the index and then from the threads."""

from __future__ import annotations

import base64
import datetime as dt
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..clock import to_time
from ..encoding.codec import ANY
from ..errors import AuditError, InvalidInputError
from . import inbox_rows as kinds
from .chain import check_label
from .effect_records import OpenCall, open_calls
from .inbox_rows import InboxRow, InboxSelection, Place
from .lapses import DAMAGE, sweep
from .listing import MAX_LIMIT, Indexed
from .loading import Loader
from .metadata import to_index
from .reader import ThreadReader
from .requests import Request, to_request
from .view import View

_ROWS_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class InboxItem:
    """Something that needs a person, as `Saver.inbox` lists it. It is not for customers.

    Attributes:
        id: The same for as long as the item lasts, and no other item in the store has it.
        thread_id: The thread that waits.
        kind: `"approval"` or `"question"` for a request that a role must answer, `"open_call"` for
            a call that may have taken effect, `"staff"` for a chat that staff hold, or
            `"unfinished"` for a turn that failed, was cut off, or is owed and has not begun.
        role: Who is needed: the approver, the desk, or `"operator"`.
        since: When it began to wait, in UTC. For a chat that staff have answered, when it last did.
        expires: When a request ends unanswered, in UTC, if it has a deadline.
        key: The id of the request or of the call, or None for the other kinds.
        name: The tool, the desk, or the agent or node that did not finish.
        metadata: The thread's metadata.
        cursor: Its place in the inbox, as text that is safe in a URL. Give it as `after`.
        request: The request, for an approval or a question.
        call: The call, for an open one.
        error: Why the thread cannot be read, if it cannot. Then there is no `request` or `call`.
    """

    id: str
    thread_id: str
    kind: str
    role: str
    since: dt.datetime
    expires: dt.datetime | None
    key: str | None
    name: str
    metadata: dict[str, Any]
    cursor: str = field(repr=False)
    request: Request | None = None
    call: OpenCall | None = None
    error: str | None = None


class Inbox(list[InboxItem]):
    """A page of the inbox: a list of `InboxItem`, oldest first.

    Attributes:
        total: How many items match, on all pages.
    """

    def __init__(self, items: Sequence[InboxItem] = (), total: int = 0) -> None:
        super().__init__(items)
        self.total = total


def to_cursor(place: Place) -> str:
    """Return an item's place as text."""
    since, thread_id, seq = place
    name = base64.urlsafe_b64encode(thread_id.encode()).decode().rstrip("=")
    return f"{since}.{seq}.{name}"


def to_place(after: InboxItem | str | None) -> Place | None:
    """Return the place that a caller's `after` stands for. The item need not be there any more.

    Raises:
        InvalidInputError: It is no item and no cursor.
    """
    if after is None:
        return None
    cursor = after.cursor if isinstance(after, InboxItem) else after
    try:
        since, seq, name = cursor.split(".")
        thread_id = check_label("The id", base64.urlsafe_b64decode(name + "==").decode())
        place = (int(since), thread_id, int(seq))
        if max(abs(place[0]), abs(place[2])) < MAX_LIMIT:
            return place
    except (ValueError, TypeError, AttributeError, InvalidInputError):
        pass
    raise InvalidInputError("after= takes the last item of the page before, or its .cursor.")


def _to_labels(what: str, given: str | Collection[str]) -> tuple[str, ...]:
    """Return a filter that is one text or several.

    Raises:
        InvalidInputError: It is neither. The message begins with `what`.
    """
    if isinstance(given, str) or not isinstance(given, Collection):
        return (check_label(what, given),)
    return tuple(dict.fromkeys(check_label(what, each) for each in given))


def to_kinds(kind: str | Collection[str] | None) -> tuple[str, ...]:
    """Return the kinds that a caller's filter names.

    Raises:
        InvalidInputError: There is no such kind.
    """
    if kind is None:
        return kinds.ITEM_KINDS
    named = _to_labels("A kind", kind)
    for each in named:
        if each not in kinds.ITEM_KINDS:
            known = ", ".join(map(repr, kinds.ITEM_KINDS))
            raise InvalidInputError(f"There is no kind of item {each!r}. Use one of {known}.")
    return named


def to_roles(role: str | Collection[str] | None) -> tuple[str, ...] | None:
    """Return the roles that a caller's filter names, or None for all.

    Raises:
        InvalidInputError: One of them cannot be a role.
    """
    return None if role is None else _to_labels("A role", role)


class InboxReader:
    """Reads the inbox of one store, for one call of a saver."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._store = loader.store
        self._threads: dict[str, Indexed] = {}

    def page(self, selection: InboxSelection, limit: int) -> Inbox:
        """Return the first `limit` items of a selection. Only the last page has fewer."""
        lacking = sweep(self._store, selection.thread_id)
        whole = selection._replace(after=None)
        total = self._store.count_inbox(whole) + len(whole.select(lacking, self._metadata))
        items: list[InboxItem] = []
        while wanted := limit - len(items):
            rows = self._rows(selection, lacking, wanted)
            found = self.items(rows)
            items += found
            total -= len(rows) - len(found)
            if len(rows) < wanted:
                break
            selection = selection._replace(after=rows[-1].place)
        return Inbox(items, max(total, len(items)))

    def items(self, rows: list[InboxRow]) -> list[InboxItem]:
        """Return the rows as items, without those that have gone since the index was read."""
        self._look_up(rows)
        return [item for row in rows if (item := self._item(row))]

    def walk(
        self, selection: InboxSelection, is_wanted: Callable[[str, int], bool]
    ) -> Iterator[tuple[InboxItem, int]]:
        """Yield a selection's items, each with the number of its thread's last entry.

        A thread is read only when its turn comes, and if `is_wanted(item_id, number)`.
        """
        lacking = sweep(self._store)
        while rows := self._rows(selection, lacking, _ROWS_AT_ONCE):
            self._look_up(rows)
            for row in rows:
                head = self._indexed(row.thread_id).entries
                if is_wanted(row.id, head) and (item := self._item(row)):
                    yield item, head
            selection = selection._replace(after=rows[-1].place)

    def _rows(
        self, selection: InboxSelection, lacking: Sequence[InboxRow], limit: int
    ) -> list[InboxRow]:
        """Return a selection's first rows, among the stored ones and those that the index lacks."""
        rows = self._store.inbox(selection, limit) + selection.select(lacking, self._metadata)
        return sorted(rows)[:limit]

    def _look_up(self, rows: list[InboxRow]) -> None:
        names = {row.thread_id for row in rows}.difference(self._threads)
        self._threads |= {each.thread_id: each for each in self._store.all_indexed(sorted(names))}

    def _metadata(self, thread_id: str) -> dict[str, str]:
        return self._indexed(thread_id).metadata

    def _indexed(self, thread_id: str) -> Indexed:
        if thread_id not in self._threads:
            self._threads[thread_id] = self._store.indexed(thread_id) or Indexed(thread_id, {})
        return self._threads[thread_id]

    def _item(self, row: InboxRow) -> InboxItem | None:
        item = InboxItem(
            id=row.id,
            thread_id=row.thread_id,
            kind=row.kind,
            role=row.role,
            since=to_time(row.since),
            expires=None if row.expires is None else to_time(row.expires),
            key=row.key or None,
            name=row.name,
            metadata={},
            cursor=to_cursor(row.place),
        )
        try:
            texts = self._metadata(row.thread_id)
            item.metadata.update((key, json.loads(text)) for key, text in texts.items())
            view = self._loader.read_at(row.thread_id, self._threads[row.thread_id].hash)
            with view.lock:
                return _with_details(item, view)
        except AuditError as error:
            return replace(item, error=str(error))
        except DAMAGE:
            return replace(item, error=f"Thread {row.thread_id!r} cannot be read. Verify it.")


def walk_inbox(
    loader: Loader,
    where: Mapping[str, Any] | None,
    kind: str | None,
    roles: Collection[str] | None,
    after: str | None,
    is_wanted: Callable[[str, int], bool],
) -> Iterator[tuple[InboxItem, int]]:
    """Return `InboxReader.walk` for the filters of `Saver.inbox`."""
    selection = InboxSelection(
        to_index(where), to_kinds(kind), to_roles(roles), after=to_place(after)
    )
    return InboxReader(loader).walk(selection, is_wanted)


def _with_details(item: InboxItem, view: View) -> InboxItem | None:
    """Return an item with its request or its call, or None if the thread no longer has that."""
    if item.kind in (kinds.APPROVAL, kinds.QUESTION):
        pause = view.waiting().get(item.key or "")
        if pause is None:
            return None
        return replace(item, request=to_request(item.thread_id, pause, view, ANY))
    if item.kind == kinds.OPEN_CALL:
        calls = open_calls(ThreadReader(item.thread_id, view, ANY))
        call = next((each for each in calls if each.id == item.key), None)
        return None if call is None else replace(item, call=call)
    return item
