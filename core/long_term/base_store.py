"""Long-term memory as users call it."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, takewhile
from typing import Any

from ..clock import SYSTEM, Time, to_time
from ..concurrency import in_thread
from ..data_masks import Mask, masked, masking
from ..encoding.codec import Codec
from ..encoding.standalone import dump_value, load_value
from ..errors import InvalidInputError, UnstorableValueError, lacking
from . import names
from .filters import Filter
from .names import Namespace
from .table import ItemRow, ItemTable

_NO_CLASSES = Codec()
_WIDER = 64
"""How many times as many rows a search reads next, when too few of those before have passed."""
_MOST_ROWS = 2**62


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """One value in long-term memory.

    Attributes:
        namespace: Its namespace.
        key: Its key within that.
        value: A copy of its value. To change the item, `put` it again.
        created_at: When it was first put, in UTC.
        updated_at: When it was last put.
        score: Always None, since a search does not rank.
    """

    namespace: Namespace
    key: str
    value: dict[str, Any] = field(hash=False)
    created_at: dt.datetime
    updated_at: dt.datetime
    score: None = None

    def dict(self) -> dict[str, Any]:
        """Return its fields, with the namespace as a list and the times as text."""
        return {
            "namespace": list(self.namespace),
            "key": self.key,
            "value": self.value,
            "created_at": self.created_at.isoformat(),
            "updated_at": self.updated_at.isoformat(),
        }


class BaseStore:
    """Long-term memory: values that any thread can read, by namespace and key.

    Each saver has one, as `saver.memory`. A node gets it from `get_store()`, and a tool as
    `ctx.store`. A namespace is a tuple of text, such as `("memories", user_id)`.

    Any method raises `InvalidInputError` for a namespace or a key that is not allowed, and
    `StoreError` if the database cannot be used.
    """

    _masks: tuple[Mask, ...] = ()

    def __init__(self, table: ItemTable, time: Time = SYSTEM) -> None:
        self._table = table
        self._time = time

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: Any = None) -> Item | None:
        """Return an item, or None if there is none.

        Args:
            namespace: Its namespace.
            key: Its key.
            refresh_ttl: LangGraph's. Items do not expire, so it does nothing.
        """
        row = self._table.get(names.spell_namespace(namespace), names.spell_key(key))
        return None if row is None else _to_item(row, load_value(row.value, _NO_CLASSES))

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any] | None,
        index: Any = None,
        *,
        ttl: None = None,
    ) -> None:
        """Store a value in place of any that this key has. It is on the disk when this returns.

        Args:
            namespace: Its namespace.
            key: Its key.
            value: A dict of what a journal can store, without classes of your own. None deletes.
            index: LangGraph's choice of fields to embed. Nothing is embedded, so it does nothing.
            ttl: Items do not expire, so anything but None raises `UnsupportedError`.

        Raises:
            UnstorableValueError: The value is not such a dict, or is too large or too deep.
        """
        if ttl is not None:
            raise lacking("items that expire (ttl=)", "Delete them by their updated_at.")
        if value is None:
            self.delete(namespace, key)
            return
        now = self._time.stamp_ns() // 1000
        spelt = names.spell_namespace(namespace)
        with masking(self._masks):
            data = _dump(masked(value))
        self._table.put(ItemRow(spelt, names.spell_key(key), data, now, now))

    def delete(self, namespace: Namespace, key: str) -> None:
        """Remove an item, if there is one.

        Args:
            namespace: Its namespace.
            key: Its key.
        """
        self._table.delete(names.spell_namespace(namespace), names.spell_key(key))

    def search(
        self,
        prefix: Namespace,
        /,
        *,
        filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        query: str | None = None,
        refresh_ttl: Any = None,
    ) -> list[Item]:
        """Return the items of a namespace and of those below it, the latest first.

        Args:
            prefix: The first labels of their namespaces. `()` stands for all.
            filter: What a value must hold, as in `{"kind": "seat", "price": {"$lt": 50}}`. A dict
                tests the fields inside a field, or compares it by `$eq`, `$ne`, `$gt`, `$gte`,
                `$lt` or `$lte`. A missing field counts as None.
            limit: The most items to return.
            offset: How many to pass over first.
            query: There is no search by meaning, so any text raises `UnsupportedError`.
            refresh_ttl: As in `get`.

        Raises:
            InvalidInputError: `filter` has another operator, or a count is negative.
        """
        if query:
            self._search_by_meaning()
        wanted = _end_of_page(limit, offset)
        test = Filter(filter)
        spelt = names.spell_prefix(prefix)
        asked = 2 * wanted if filter else wanted  # hints let some rows through that do not pass
        while True:
            rows = self._table.page(spelt, test.hints, min(asked, _MOST_ROWS))
            found = list(islice(_passing(rows, test), wanted))
            if len(found) == wanted or len(rows) < asked:
                return [_to_item(row, value) for row, value in found[offset:]]
            asked *= _WIDER

    def _search_by_meaning(self) -> None:
        raise lacking("search by meaning (query=)", "Search by namespace and filter=.")

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """Return the namespaces that have items, sorted.

        Args:
            prefix: Their first labels, where `"*"` stands for any one.
            suffix: Their last labels, likewise.
            max_depth: How many labels of each to give.
            limit: The most namespaces to return.
            offset: How many to pass over first.
        """
        end = _end_of_page(limit, offset)
        if max_depth is not None:
            _check_count("max_depth", max_depth)
        first = names.labels_of(() if prefix is None else prefix)
        last = names.labels_of(() if suffix is None else suffix)[::-1]
        fixed = tuple(takewhile(lambda label: label != names.ANY_LABEL, first))
        found = {
            labels[:max_depth]
            for labels in map(
                names.read_namespace, self._table.namespaces(names.spell_prefix(fixed))
            )
            if names.begins_with(labels, first) and names.begins_with(labels[::-1], last)
        }
        return sorted(found)[offset:end]

    def erase(self, namespace: Namespace) -> int:
        """Destroy the items of a namespace and of those below it.

        Unlike `delete`, it rebuilds a SQLite file, so that no byte of them or of their earlier
        values is left.

        Args:
            namespace: The namespace, which needs at least one label.

        Returns:
            How many items there were.
        """
        return self._table.erase(names.spell_namespace(namespace))

    async def aget(self, namespace: Namespace, key: str, *, refresh_ttl: Any = None) -> Item | None:
        """The async form of `get`."""
        return await in_thread(self.get, namespace, key)

    async def aput(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any] | None,
        index: Any = None,
        *,
        ttl: None = None,
    ) -> None:
        """The async form of `put`."""
        await in_thread(partial(self.put, namespace, key, value, index, ttl=ttl))

    async def adelete(self, namespace: Namespace, key: str) -> None:
        """The async form of `delete`."""
        await in_thread(self.delete, namespace, key)

    async def asearch(self, prefix: Namespace, /, **options: Any) -> list[Item]:
        """The async form of `search`."""
        return await in_thread(partial(self.search, prefix, **options))

    async def alist_namespaces(self, **options: Any) -> list[Namespace]:
        """The async form of `list_namespaces`."""
        return await in_thread(partial(self.list_namespaces, **options))

    async def aerase(self, namespace: Namespace) -> int:
        """The async form of `erase`."""
        return await in_thread(self.erase, namespace)


def under_masks(store: BaseStore, masks: tuple[Mask, ...]) -> BaseStore:
    """Return a store with the same items that masks what it is given, on any worker thread."""
    bound = copy(store)
    bound._masks = masks
    return bound


def _dump(value: object) -> bytes:
    advice = "An item's value is a dict of plain data. For a pydantic model, put its model_dump()."
    if not isinstance(value, Mapping):
        raise UnstorableValueError(f"Cannot store {type(value).__name__} as an item. {advice}")
    try:
        return dump_value(dict(value), _NO_CLASSES, "the item")
    except UnstorableValueError as error:
        cause = str(error).partition(". ")[0]  # the advice that follows is for a graph's state
        raise UnstorableValueError(f"{cause}. {advice}") from None


def _passing(rows: list[ItemRow], test: Filter) -> Iterator[tuple[ItemRow, Any]]:
    for row in rows:
        value = load_value(row.value, _NO_CLASSES)
        if test.passes(value):
            yield row, value


def _to_item(row: ItemRow, value: Any) -> Item:
    return Item(
        namespace=names.read_namespace(row.namespace),
        key=json.loads(row.key),
        value=value,
        created_at=to_time(row.created),
        updated_at=to_time(row.updated),
    )


def _end_of_page(limit: int, offset: int) -> int:
    _check_count("limit", limit)
    _check_count("offset", offset)
    return min(offset + limit, _MOST_ROWS)


def _check_count(name: str, count: object) -> None:
    if type(count) is not int or count < 0:
        raise InvalidInputError(f"{name} is a whole number from 0 up, not {count!r}.")
