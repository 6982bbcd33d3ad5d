"""Connections to PostgreSQL, and trying work again when one is lost or a lock is not granted."""

from __future__ import annotations

import re
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import InvalidInputError, StoreError
from .sql import Row

if TYPE_CHECKING:
    from psycopg import Connection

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
# A process that freezes inside a transaction must not keep its rows locked.
_SESSION = """SET idle_in_transaction_session_timeout = '3s';
SET lock_timeout = '1s';
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'"""
# That timer does not run in the middle of a statement, nor after the Flush with which a pipeline
# ends. So whoever waits for such a session's locks ends it.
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


class Connections:
    """The connections to one database. `connect` works at once, and `run` after `open_pool`.

    Attributes:
        address: Names the database in errors, without its password.
        error: The base class of psycopg's errors. psycopg is an extra, so it is imported late.
    """

    def __init__(self, url: str, reconnect_timeout: float) -> None:
        try:
            import psycopg
            from psycopg.conninfo import conninfo_to_dict
            from psycopg_pool import ConnectionPool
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
        settings |= {"autocommit": True, "client_encoding": "UTF8"}
        self._settings = settings
        self._psycopg = psycopg
        self._pool_class = ConnectionPool
        self._reconnect_timeout = reconnect_timeout
        self.error = psycopg.Error
        place = [settings.get(part, "") for part in ("host", "port", "dbname")]
        self.address = "PostgreSQL at {}:{}/{}".format(*place)

    def connect(self) -> Connection[Any]:
        """Open a connection outside the pool, in autocommit mode. Its errors are psycopg's."""
        return self._psycopg.connect(**self._settings)

    def open_pool(self, size: int) -> None:
        """Begin to keep up to `size` connections, until `close` or until this object is dropped."""
        self._pool = self._pool_class(
            kwargs=self._settings,
            min_size=1,
            max_size=size,
            open=True,
            configure=_configure,
            reconnect_timeout=2,  # we retry; its own backoff would outlast a long outage by minutes
        )
        self._close = weakref.finalize(self, self._pool.close)

    def run(self, work: Callable[[Connection[Any]], T]) -> T:
        """Call `work` with a connection of the pool, and again after a fault that may pass.

        A commit whose answer was lost may have happened, so `work` must be idempotent.

        Raises:
            StoreError: The fault is of another kind, or has outlasted `reconnect_timeout`.
        """
        deadline = time.monotonic() + self._reconnect_timeout
        delay = 0.01
        while True:
            lost = True
            try:
                with self._pool.connection(timeout=1) as connection:
                    try:
                        return work(connection)
                    finally:
                        lost = connection.broken
            except self.error as error:
                may_pass = lost or error.sqlstate in _TRANSIENT
                if not may_pass or self._pool.closed or time.monotonic() > deadline:
                    raise self.failure(error) from None
                if error.sqlstate == _LOCK_TIMEOUT:
                    self._end_frozen_sessions()
            if lost:
                self._pool.check()  # its other connections are likely dead too
            time.sleep(delay)
            delay = min(2 * delay, 0.25)

    def _end_frozen_sessions(self) -> None:
        with suppress(self.error), self._pool.connection(timeout=1) as connection:
            connection.execute(_END_FROZEN)

    def query(self, sql: str, parameters: Row = ()) -> list[Any]:
        """Run one statement as a transaction of its own, and return its rows."""
        return self.run(lambda connection: fetch(connection, sql, parameters))

    def failure(self, error: Exception) -> StoreError:
        """Return the `StoreError` for an error of psycopg. Its later lines may quote content."""
        said = first_line(error)
        return StoreError(
            f"Cannot use {self.address}: {said}. Check the server; what was stored is intact."
        )

    def close(self) -> None:
        """Close the pool."""
        self._close()


def _configure(connection: Connection[Any]) -> None:
    connection.execute(_SESSION)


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
