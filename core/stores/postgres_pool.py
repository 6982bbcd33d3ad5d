"""Connections to PostgreSQL, and trying work again when one is lost or a lock is not granted."""

from __future__ import annotations

import re
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from ..concurrency import after_fork
from ..errors import InvalidInputError, StoreError
from .sql import Row

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg_pool import ConnectionPool

T = TypeVar("T")

# An unescaped @ or / turns the rest of a password into the host or database, which errors quote.
_SPLIT_PASSWORD = re.compile(r"\w+://[^/@]*[/@][^?]*@")
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
    "application_name": "handoffgraph",
}
# A transaction's idle timer does not run in the middle of a statement or of a pipeline. So whoever
# waits for the locks of a session that has frozen there ends it.
_END_FROZEN = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = current_user
AND application_name = current_setting('application_name') AND wait_event_type = 'Client'
AND state_change < clock_timestamp() - interval '3s'
AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'hg_threads'::regclass
    AND mode IN ('RowShareLock', 'RowExclusiveLock'))"""
_LOCK_TIMEOUT = "55P03"
_SERIALIZATION_FAILURE = "40001"
_DEADLOCK = "40P01"
_TRANSIENT = (_LOCK_TIMEOUT, _SERIALIZATION_FAILURE, _DEADLOCK)

_inherited: list[object] = []
"""The pools of the process that forked this one. Their sockets and threads are still its own."""


class Connections:
    """The connections to one database. The pool opens on first use, in each process.

    Attributes:
        address: Names the database in errors, without its password.
        error: The base class of psycopg's errors. psycopg is an extra, so it is imported late.
        is_direct: The function of that name in `postgres_wire`, which imports psycopg.
    """

    def __init__(self, url: str, size: int, reconnect_timeout: float) -> None:
        try:
            import psycopg
            from psycopg.conninfo import conninfo_to_dict
            from psycopg_pool import ConnectionPool

            from . import postgres_wire
        except ImportError:
            raise StoreError(
                "PostgresSaver needs psycopg. Install handoffgraph with its extra: [postgres]"
            ) from None
        if _SPLIT_PASSWORD.match(url):
            raise InvalidInputError(
                "The PostgreSQL URL has a stray @ or /. In a password or name, write %40 and %2F."
            )
        try:
            settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:  # its text quotes the URL, password and all
            raise InvalidInputError(
                "That is not a PostgreSQL URL. One looks like postgresql://user@host/database."
            ) from None
        settings |= {"autocommit": True, "client_encoding": "UTF8", "prepare_threshold": None}
        self._settings = settings
        self._psycopg = psycopg
        self._pool_class = ConnectionPool
        self._transaction = postgres_wire.transaction
        self.is_direct = postgres_wire.is_direct
        self._run_alone = postgres_wire.run_alone
        self._size = size
        self._reconnect_timeout = reconnect_timeout
        self.error = psycopg.Error
        place = [settings.get(part, "") for part in ("host", "port", "dbname")]
        self.address = "PostgreSQL at {}:{}/{}".format(*place)
        self._lock = threading.Lock()
        self._closed = False
        self._pools: list[ConnectionPool[Any]] = []
        """This process's pool, once it is open."""
        self._close_pool = weakref.finalize(self, _close_all, self._pools)
        after_fork(self._leave_pool_to_parent)

    def _leave_pool_to_parent(self) -> None:
        self._lock = threading.Lock()
        _inherited.extend(self._pools)
        self._pools.clear()

    def connect(self) -> Connection[Any]:
        """Open a connection outside the pool, in autocommit mode. Its errors are psycopg's."""
        return self._psycopg.connect(**self._settings)

    def transaction(self, connection: Connection[Any]) -> AbstractContextManager[None]:
        """Return a context manager that runs its block as one transaction on the connection."""
        return self._transaction(connection)

    def _pool(self) -> ConnectionPool[Any]:
        """Return the pool. It lasts until `close`, or until this object is dropped."""
        with self._lock:
            if self._closed:
                raise StoreError(f"The saver for {self.address} is closed. Open another.")
            if not self._pools:
                pool = self._pool_class(
                    kwargs=self._settings,
                    min_size=1,
                    max_size=self._size,
                    open=True,
                    reconnect_timeout=2,  # we retry; its backoff would outlast an outage by minutes
                )
                self._pools.append(pool)
            return self._pools[0]

    def run(self, work: Callable[[Connection[Any]], T]) -> T:
        """Call `work` with a connection of the pool, and again after a fault that may pass.

        A commit whose answer was lost may have happened, so `work` must be idempotent.

        Raises:
            StoreError: The fault is of another kind, or has outlasted `reconnect_timeout`.
        """
        pool = self._pool()
        deadline = time.monotonic() + self._reconnect_timeout
        delay = 0.01
        while True:
            lost = True
            try:
                with pool.connection(timeout=1) as connection:
                    try:
                        return work(connection)
                    finally:
                        lost = connection.broken
            except self.error as error:
                may_pass = lost or error.sqlstate in _TRANSIENT
                if not may_pass or pool.closed:
                    raise self.failure(error) from None
                if time.monotonic() > deadline:
                    waited = f"The reconnect_timeout of {self._reconnect_timeout:g} s has run out."
                    raise self.failure(error) from TimeoutError(waited)
                if error.sqlstate == _LOCK_TIMEOUT:
                    self._end_frozen_sessions()
            if lost:
                pool.check()  # its other connections are likely dead too
            time.sleep(delay)
            delay = min(2 * delay, 0.25)

    def _end_frozen_sessions(self) -> None:
        with suppress(self.error), self._pool().connection(timeout=1) as connection:
            connection.execute(_END_FROZEN)

    def query(self, sql: str, parameters: Row = (), *, prepare: bool = True) -> list[Any]:
        """Run one statement as a transaction of its own, in one round trip, and return its rows.

        Turn `prepare` off for one whose plan must follow the sizes of its parameters.
        """
        return self.run(lambda connection: self._run_alone(connection, sql, parameters, prepare))

    def failure(self, error: Exception) -> StoreError:
        """Return the `StoreError` for an error of psycopg. Its later lines may quote content."""
        said = first_line(error)
        return StoreError(
            f"Cannot use {self.address}: {said}. Check the server; what was stored is intact."
        )

    def close(self) -> None:
        """Close the pool."""
        with self._lock:
            self._closed = True
        self._close_pool()


def _close_all(pools: list[ConnectionPool[Any]]) -> None:
    for pool in pools:
        pool.close()


def is_outage(error: Exception) -> bool:
    """Return whether `Connections.run` raised an error because it had tried for long enough."""
    return isinstance(error.__cause__, TimeoutError)


def first_line(error: Exception) -> str:
    """Return the first line of an error's text."""
    return str(error).strip().partition("\n")[0]


@lru_cache(maxsize=256)
def to_psycopg(sql: str) -> bytes:
    """Return a statement with each parameter `?` written as psycopg wants it."""
    return sql.replace("?", "%s").encode()


def fetch(connection: Connection[Any], sql: str, parameters: Row = ()) -> list[Any]:
    """Run a statement, and return its rows, or an empty list if it is not one that has rows."""
    # With None for no parameters, psycopg allows several statements and a bare %.
    cursor = connection.execute(to_psycopg(sql), parameters or None)
    if cursor.rownumber is None:
        return []
    return cursor.fetchall()
