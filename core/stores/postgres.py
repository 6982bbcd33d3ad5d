"""A store in PostgreSQL, which many machines may share."""

from __future__ import annotations

import json
import re
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import InvalidInputError, StoreError
from ..format_1.stores import UPGRADE
from ..journal.records import to_time
from ..journal.saver import Saver, thread_name
from ..journal.store import Append, Lease, ThreadInfo
from .postgres_bulk import run_jobs
from .sql import Row, SqlStore

if TYPE_CHECKING:
    from psycopg import Connection

T = TypeVar("T")

_SETUP_LOCK = 0x48474A4C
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
_LOCK_TIMEOUT, _DEADLOCK = "55P03", ("40001", "40P01")
# Messages and answers on their way to a worker on another machine.
_INBOX = """CREATE TABLE hg_inbox (
    id TEXT PRIMARY KEY, thread_id TEXT COLLATE "C" NOT NULL, content BYTEA,
    attempts INTEGER NOT NULL DEFAULT 0, failures INTEGER NOT NULL DEFAULT 0,
    began BIGINT, outcome TEXT, finished TIMESTAMPTZ, accepted TIMESTAMPTZ, metadata TEXT
);
CREATE INDEX hg_inbox_thread ON hg_inbox (thread_id);
CREATE INDEX hg_inbox_finished ON hg_inbox (finished)"""
_WAITING = """SELECT metadata FROM hg_inbox
WHERE thread_id = ? AND content IS NOT NULL ORDER BY accepted"""


class PostgresStore(SqlStore):
    """Every commit is durable. A lost connection is made again, and its work repeated."""

    NOW = "extract(epoch FROM clock_timestamp())::float8"

    def __init__(self, url: str, create: bool, connections: int, reconnect_timeout: float) -> None:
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
        self.connect: Callable[[], Connection[Any]] = lambda: psycopg.connect(**settings)
        """A connection outside the pool."""
        self._psycopg, self._patience = psycopg, reconnect_timeout
        place = [settings.get(part, "") for part in ("host", "port", "dbname")]
        self.address = "PostgreSQL at {}:{}/{}".format(*place)
        try:
            with self.connect() as self._open:  # unlike the pool, this says what is wrong
                self._set_up(create)
        except psycopg.Error as error:
            raise self._failure(error) from None
        self._pool = ConnectionPool(
            kwargs=settings,
            min_size=1,
            max_size=connections,
            open=True,
            configure=_configure,
            reconnect_timeout=2,  # we retry; its own backoff would outlast a long outage by minutes
        )
        self._close = weakref.finalize(self, self._pool.close)
        try:
            self.check_format()
        except StoreError:
            self._close()
            raise

    def _set_up(self, create: bool) -> None:
        with self._open.transaction():
            self.write("SELECT pg_advisory_xact_lock(?)", (_SETUP_LOCK,))
            # Not to_regclass(): its cache may predate the transaction that we have just waited for.
            [(exists, schema)] = self.write(
                "SELECT count(*) > 0, current_schema() FROM pg_tables "
                "WHERE tablename = 'hg_format' AND schemaname = current_schema()"
            )
            self.address += f" ({schema})"
            if not exists and not create:
                raise StoreError(f"{self.address} has no handoffgraph tables. Check the URL.")
            if not exists:
                serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
                self.create_tables(serial=serial, text='TEXT COLLATE "C"', blob="BYTEA")
                self.write(_INBOX)

    def _failure(self, error: Exception) -> StoreError:
        said = str(error).strip().partition("\n")[0]
        return StoreError(
            f"Cannot use {self.address}: {said}. Check the server; what was stored is intact."
        )

    def _connected(self, work: Callable[[Connection[Any]], T]) -> T:
        """A commit whose answer was lost may have happened, so `work` must be idempotent."""
        deadline, delay = time.monotonic() + self._patience, 0.01
        while True:
            lost = True
            try:
                with self._pool.connection(timeout=1) as connection:
                    try:
                        return work(connection)
                    finally:
                        lost = connection.broken
            except self._psycopg.Error as error:
                passing = lost or error.sqlstate in (_LOCK_TIMEOUT, *_DEADLOCK)
                if not passing or self._pool.closed or time.monotonic() > deadline:
                    raise self._failure(error) from None
                if error.sqlstate == _LOCK_TIMEOUT:
                    with suppress(self._psycopg.Error), self._pool.connection(timeout=1) as other:
                        other.execute(_END_FROZEN)
            if lost:
                self._pool.check()  # its other connections are likely dead too
            time.sleep(delay)
            delay = min(2 * delay, 0.25)

    def transact(self, jobs: Sequence[partial[Any]], durable: bool) -> list[Any]:
        def work(connection: Connection[Any]) -> list[Any]:
            self._open = connection  # the committer runs one transaction at a time
            with connection.transaction():
                return run_jobs(self, jobs) if len(jobs) > 2 else [job() for job in jobs]

        if self.outdated:
            self._upgrade()
        return self._connected(work)

    def _upgrade(self) -> None:
        self._connected(lambda connection: connection.execute(UPGRADE))
        self.check_format()

    def write(self, sql: str, parameters: Row = ()) -> list[Any]:
        return _rows(self._open, sql, parameters)

    def change(self, sql: str, parameters: Row) -> int:
        return self._open.execute(_dialect(sql), parameters).rowcount

    def write_many(self, sql: str, rows: Iterable[Row]) -> None:
        self._open.cursor().executemany(_dialect(sql), rows)

    def query(self, sql: str, parameters: Row = ()) -> list[Any]:
        if self.outdated and not sql.startswith("SELECT"):  # the inbox writes this way
            self._upgrade()
        return self._connected(lambda connection: _rows(connection, sql, parameters))

    def renew(self, leases: Sequence[Lease], seconds: float) -> None:
        """It skips a locked row until the next time, since waiting could deadlock."""
        self.query(
            f"UPDATE hg_threads SET expires = {self.NOW} + ? WHERE n IN (SELECT n FROM hg_threads "
            "WHERE id = ANY(?) AND owner = ANY(?) FOR UPDATE SKIP LOCKED)",
            (seconds, *map(list, zip(*leases, strict=True))),
        )

    def erase(self, lease: Lease, digests: list[tuple[int, bytes]], batch: Append) -> bool:
        if erased := super().erase(lease, digests, batch):
            self.write("DELETE FROM hg_inbox WHERE thread_id = ?", (lease.thread_id,))
        return erased

    def exists(self, thread_id: str) -> bool:
        if super().exists(thread_id):
            return True
        return bool(self.query("SELECT 1 FROM hg_inbox WHERE thread_id = ? LIMIT 1", (thread_id,)))

    def scrub(self) -> None:
        """Old row versions stay until a vacuum, and in the server's WAL, out of our reach."""

    def close(self) -> None:
        self._close()


def _configure(connection: Connection[Any]) -> None:
    connection.execute(_SESSION)


@lru_cache(maxsize=256)
def _dialect(sql: str) -> bytes:
    return sql.replace("?", "%s").encode()


def _rows(connection: Connection[Any], sql: str, parameters: Row) -> list[Any]:
    cursor = connection.execute(_dialect(sql), parameters or None)
    return cursor.fetchall() if cursor.rownumber is not None else []


class PostgresSaver(Saver):
    """Keeps threads in PostgreSQL, in tables named `hg_*` of the connection's current schema.

    After losing the server it keeps trying for `reconnect_timeout` seconds.
    """

    def __init__(
        self,
        url: str,
        *,
        busy_timeout: float = 60,
        audit_key: str | bytes | None = None,
        create: bool = True,
        connections: int = 4,
        reconnect_timeout: float = 30,
    ) -> None:
        store = PostgresStore(url, create, connections, reconnect_timeout)
        super().__init__(store, busy_timeout=busy_timeout, audit_key=audit_key)
        self._query = store.query

    def thread(self, thread_id: str) -> ThreadInfo | None:
        """This also knows a thread whose first message waits for a worker."""
        if found := super().thread(thread_id):
            return found
        name = thread_name(thread_id)
        if not (orders := self._query(_WAITING, (name,))):
            return None
        rows = self._query("SELECT key, value FROM hg_metadata WHERE id = ?", (name,))
        metadata = {key: json.loads(text) for key, text in rows}
        for (given,) in orders:  # as it will be once they have run
            metadata |= json.loads(given)
        return ThreadInfo(name, metadata, 0, to_time(0), False)
