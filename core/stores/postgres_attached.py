"""Tables that the layers above attach to threads, such as a queue of messages for them.

An attached table inherits from `hg_attached`. PostgreSQL applies a statement on that parent to
every table under it, and checks privileges on the parent alone. So any process reads and erases a
thread's attached rows without knowing which tables there are.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from ..errors import InvalidInputError, StoreError
from ..format_1.stores import INBOX
from .postgres_pool import Connections, fetch, first_line

if TYPE_CHECKING:
    from psycopg import Connection

PARENT = "hg_attached"
# In a database that publishes all tables, nothing can be deleted from one with no replica identity.
CREATE_PARENT = f"""CREATE TABLE {PARENT} (
    thread_id TEXT COLLATE "C" NOT NULL, metadata TEXT, accepted TIMESTAMPTZ
);
ALTER TABLE {PARENT} REPLICA IDENTITY FULL"""
LOCK_SCHEMA = f"SELECT pg_advisory_xact_lock({0x48474A4C})"
"""Makes processes that create tables take turns, each until its transaction ends."""
# Not to_regclass(): its cache may predate a transaction that we have just waited for, and it
# looks in every schema of the search path.
_HAS_TABLE = "EXISTS (SELECT FROM pg_tables WHERE tablename = ? AND schemaname = current_schema())"
_CHILDREN = """SELECT child.relname FROM pg_inherits i
JOIN pg_class child ON child.oid = i.inhrelid JOIN pg_class parent ON parent.oid = i.inhparent
JOIN pg_namespace n ON n.oid = parent.relnamespace AND n.oid = child.relnamespace
WHERE parent.relname = ? AND n.nspname = current_schema()"""
_HAS_PRIMARY_KEY = """SELECT 1 FROM pg_index
WHERE indrelid = ?::regclass AND indisprimary AND indimmediate"""
_HAS_ROWS = "EXISTS (SELECT FROM {table} WHERE thread_id = ?)"
_METADATA = """ARRAY(SELECT metadata FROM {table}
WHERE thread_id = ? AND metadata IS NOT NULL ORDER BY accepted)"""
_WITH_METADATA = """ARRAY(SELECT DISTINCT thread_id FROM {table}
WHERE thread_id > ? AND metadata IS NOT NULL)"""
_NAME = re.compile("[a-z_][a-z0-9_]{0,39}")
INSUFFICIENT_PRIVILEGE = "42501"


def has_table(connection: Connection[Any], name: str) -> bool:
    """Return whether the connection's current schema has a table of this name."""
    [(found,)] = fetch(connection, f"SELECT {_HAS_TABLE}", (name,))
    return bool(found)


class AttachedTables:
    """All the attached tables of one store.

    Until a store is upgraded it has no parent, and `INBOX` is read in its place.
    """

    def __init__(self, connections: Connections, opening: Connection[Any]) -> None:
        self._connections = connections
        self._has_parent = has_table(opening, PARENT)
        self._known = _attached_names(opening)

    def exists(self, name: str) -> bool:
        """Return whether there is an attached table of this name.

        One that has been seen is not looked for again, so a worker can start during an outage.

        Raises:
            InvalidInputError: The name is not allowed, or belongs to a table that is not attached.
        """
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InvalidInputError(
                f"{name!r} cannot name an attached table. Use up to 40 lower-case letters, digits "
                "and underscores."
            )
        if name in self._known:
            return True
        found = self._connections.run(lambda connection: _is_attached(connection, name))
        if found:
            self._known.add(name)
        return found

    def create(self, name: str, columns: str, indexed: tuple[str, ...]) -> None:
        """Create an attached table whose name `exists` has passed, unless another process has."""

        def work(connection: Connection[Any]) -> None:
            try:
                with self._connections.transaction(connection):
                    fetch(connection, LOCK_SCHEMA)
                    if not _is_attached(connection, name):
                        _create(connection, name, columns, indexed)
            except self._connections.error as error:
                if error.sqlstate != INSUFFICIENT_PRIVILEGE:
                    raise
                raise StoreError(
                    f"Cannot create the table {name} in {self._connections.address}: "
                    f"{first_line(error)}. Run this once as the role that owns the hg_ tables, "
                    f"and grant this role the use of {name}."
                ) from None

        self._connections.run(work)
        self._known.add(name)

    def has_rows(self, thread_id: str) -> bool:
        """Return whether any attached table has a row for the thread."""
        return bool(self._select(_HAS_ROWS, thread_id))

    def metadata(self, thread_id: str) -> list[str]:
        """Return the JSON objects in the `metadata` of the thread's rows, by `accepted`."""
        return list(self._select(_METADATA, thread_id))

    def with_metadata(self) -> list[str]:
        """Return the ids of the threads that have a row with `metadata`."""
        return list(self._select(_WITH_METADATA, ""))

    def _select(self, expression: str, thread_id: str) -> Any:
        if not self._has_parent:
            sql = f"SELECT {_HAS_TABLE}, {expression.format(table=INBOX)}"
            [(has_parent, value)] = self._connections.query(sql, (PARENT, thread_id))
            if not has_parent:
                return value
            self._has_parent = True
        sql = f"SELECT {expression.format(table=PARENT)}"
        [(value,)] = self._connections.query(sql, (thread_id,))
        return value

    def erase(self, connection: Connection[Any], thread_id: str) -> None:
        """Delete the thread's rows, as part of the connection's open transaction."""
        fetch(connection, f"DELETE FROM {PARENT} WHERE thread_id = ?", (thread_id,))


def _attached_names(connection: Connection[Any]) -> set[str]:
    if not has_table(connection, PARENT):
        return {INBOX} if has_table(connection, INBOX) else set()
    return {name for (name,) in fetch(connection, _CHILDREN, (PARENT,))}


def _is_attached(connection: Connection[Any], name: str) -> bool:
    """Return False if there is no such table, and raise if it would not be erased with threads."""
    if not has_table(connection, name):
        return False
    if name not in _attached_names(connection):
        raise InvalidInputError(
            f"The table {name} exists and is not attached to threads. Give another name."
        )
    return True


def _create(connection: Connection[Any], name: str, columns: str, indexed: tuple[str, ...]) -> None:
    connection.execute(f'CREATE TABLE "{name}" ({columns}) INHERITS ({PARENT})'.encode())
    if not fetch(connection, _HAS_PRIMARY_KEY, (f'"{name}"',)):
        connection.execute(f'ALTER TABLE "{name}" REPLICA IDENTITY FULL'.encode())
    for column in ("thread_id", *indexed):
        connection.execute(f'CREATE INDEX ON "{name}" ({column})'.encode())
