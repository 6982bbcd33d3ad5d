"""Keeping a front end's own data beside the threads, where erasing a thread erases it too."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..agents import Chat, codec_of
from ..core import (
    Codec,
    InvalidInputError,
    PostgresStore,
    Saver,
    ThreadInfo,
    dump_value,
    indexable,
    load_value,
    thread_name,
)

if TYPE_CHECKING:
    from psycopg import Connection


class Database:
    """The PostgreSQL database of a saver, for tables and notices of your own.

    Each call blocks, and shares the saver's connections. In a statement, write a parameter as `?`
    and, if it has parameters, a percent sign as `%%`. It may read the tables that the journal's
    format describes, and must not change them.

    Args:
        saver: A `PostgresSaver`.

    Raises:
        InvalidInputError: It is another kind of saver.
    """

    def __init__(self, saver: Saver) -> None:
        store = getattr(saver, "store", None)
        if not isinstance(store, PostgresStore):
            raise InvalidInputError("Only PostgreSQL takes other tables. Give a PostgresSaver.")
        self._store = store

    @property
    def is_direct(self) -> bool:
        """Whether the server itself answers, and not a pool such as PgBouncer.

        Behind a pool, leave nothing in a session, as `SET` and `LISTEN` do: others may share it.
        """
        return self._store.is_direct

    def is_outdated(self) -> bool:
        """Say whether the store still has an older format, which `write` would upgrade.

        Raises:
            StoreError: It had one when last seen, and the server cannot be reached.
        """
        if self._store.outdated:
            self._store.check_format()  # another process may have upgraded it
        return self._store.outdated

    def attach(self, table: str, columns: str, *, indexed: Sequence[str] = ()) -> None:
        """Create a table whose rows belong to threads, unless it is there already.

        The database itself records the link, so it holds for every saver in every process:
        `erase` deletes a thread's rows in the transaction that erases the thread, and `exists`
        is true of a thread that has a row. That takes a grant on `hg_attached`, and none on this
        table. Besides your columns, the table has three:

        - `thread_id`, which is required and indexed.
        - `metadata`, for a row that stands for work yet to run: the text from `encode_metadata`,
          or else NULL. Until the thread has entries, `saver.thread` reports these items.
        - `accepted`, a `TIMESTAMPTZ`. Where rows differ on an item of metadata, the earliest wins,
          and NULL counts as later than any time.

        Several processes may call this at once. If the table is there, it is left as it is and
        nothing is written. If the saver has seen it before, the server is not even asked.

        Args:
            table: The table's name: up to 40 lower-case letters, digits and underscores.
            columns: Your columns and constraints, as SQL for `CREATE TABLE`.
            indexed: The columns to index, each by itself.

        Raises:
            InvalidInputError: The name is not allowed, or belongs to a table that is not attached.
            StoreError: The table is missing and this role may not create it, or the SQL is wrong.
        """
        if self._store.attached.exists(table):
            return
        self._store.upgrade()
        self._store.attached.create(table, columns, tuple(indexed))

    def is_attached(self, table: str) -> bool:
        """Say whether any process has attached this table, without creating it.

        Args:
            table: The table's name.

        Raises:
            InvalidInputError: The name is not allowed, or belongs to a table that is not attached.
        """
        return self._store.attached.exists(table)

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run a statement that changes no table.

        Args:
            sql: The statement.
            parameters: A value for each `?`.

        Returns:
            Its rows.

        Raises:
            StoreError: The statement failed, or the server was lost for `reconnect_timeout`.
        """
        return self._store.query(sql, parameters)

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run a statement that changes a table, as a transaction of its own.

        If the connection is lost it is sent again, and so may take effect twice. Like any write,
        it first upgrades a store of an older format.

        Args:
            sql: The statement.
            parameters: A value for each `?`.

        Returns:
            The rows of its `RETURNING` clause, or none if it has no such clause.

        Raises:
            StoreError: The statement failed, or the server was lost for `reconnect_timeout`.
        """
        self._store.upgrade()
        return self._store.query(sql, parameters)

    def connect(self) -> Connection[Any]:
        """Open a connection of your own, in autocommit mode, such as to `LISTEN` if `is_direct`.

        Returns:
            A psycopg connection, which you must close. It is not made again if it is lost.

        Raises:
            psycopg.Error: The server cannot be reached.
        """
        return self._store.connect()

    def thread(self, thread_id: str) -> ThreadInfo:
        """Look up what is stored about a thread, even before its first entry.

        Args:
            thread_id: The thread's id.

        Returns:
            The thread, without the metadata of attached rows. An unknown one has 0 `entries`.
        """
        return self._store.summary(thread_name(thread_id))

    def holds(self, saver: object) -> bool:
        """Say whether a saver keeps its threads in this database and schema.

        Args:
            saver: Any object. A saver counts if its URL spells the same host, port and database.
        """
        return isinstance(saver, Saver) and saver.store.address == self._store.address


def encode_metadata(metadata: Mapping[str, Any]) -> str:
    """Encode a thread's metadata for the `metadata` column of an attached table.

    Args:
        metadata: The items. One that a thread cannot be found by, such as a long one, is left out.

    Returns:
        A JSON object.
    """
    return json.dumps(indexable(metadata))


def encode_value(value: Any, chat: Chat, *, what: str = "the value") -> bytes:
    """Encode a value as a chat's journal would, for another process to decode.

    Args:
        value: Plain data, messages, and objects of the classes that the chat's agents declare.
        chat: A chat of those agents.
        what: What to call the value in an error.

    Returns:
        The bytes for `decode_value`.

    Raises:
        UnstorableValueError: The value is too large or too deep, or has an undeclared class in it.
    """
    return dump_value(value, codec_of(chat), what)


def decode_value(data: bytes, chat: Chat, *, lenient: bool = False) -> Any:
    """Decode what `encode_value` returned. It never imports a class.

    Args:
        data: The bytes.
        chat: A chat whose agents declare the classes in the value.
        lenient: Whether an object of any other class comes back as plain data, and does not raise.

    Returns:
        A value equal to the one that was encoded.

    Raises:
        IncompatibleThreadError: A class is unknown, or no longer fits the object that was encoded.
    """
    codec = codec_of(chat)
    if lenient:
        codec = Codec(codec.types, lenient=True)
    return load_value(data, codec)
