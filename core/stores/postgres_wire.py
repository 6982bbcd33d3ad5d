"""Transactions on one PostgreSQL connection, which leave nothing in a session that may be shared.

Behind a pool in transaction mode, the session serves another client next. So each transaction
makes its own settings, and statements are prepared only where the server itself answers.
"""

from __future__ import annotations

import itertools
import re
import selectors
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from psycopg import Connection, DatabaseError, OperationalError, errors
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus
from psycopg.pq.abc import PGconn, PGresult

from .postgres_arrays import Packed
from .sql import Row

_BEGIN = b"BEGIN ISOLATION LEVEL READ COMMITTED"
# A process that freezes inside a transaction must not keep its rows locked.
_SETTINGS = b"""SELECT pg_backend_pid(),
set_config('idle_in_transaction_session_timeout', '3s', true),
set_config('lock_timeout', '1s', true),
CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""
_AS_THE_STATEMENT_SAYS = 0
_PARAMETER = re.compile(r"\?")
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
"""Unlike the default one, it takes no system call to make."""
_MOST_PREPARED = 100
_STALE_PLAN = errors.FeatureNotSupported
"""What a prepared statement raises once a change to a table has given it other columns."""


class _Statement(NamedTuple):
    sql: bytes
    types: tuple[int, ...] = ()


_prepared: WeakKeyDictionary[Connection[Any], dict[_Statement, bytes]] = WeakKeyDictionary()
"""The names of the statements in each session that is known to be its connection's own."""
_numbers = itertools.count()


def is_direct(connection: Connection[Any], process: int) -> bool:
    """Return whether the server itself answers, given the `pg_backend_pid()` that it reports.

    The server tells a new connection the number of its process. A pool makes one up.
    """
    return process == connection.pgconn.backend_pid


@contextmanager
def transaction(connection: Connection[Any]) -> Iterator[None]:
    """Run the block as one transaction, for work that takes several round trips."""
    with connection.transaction():
        connection.execute(b"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; " + _SETTINGS)
        yield


def run_alone(connection: Connection[Any], sql: str, parameters: Row, prepare: bool) -> list[Any]:
    """Run a statement as a transaction of its own, in one round trip, and return its rows.

    psycopg's pipeline would send the transaction in pieces, between which a process can freeze.
    """
    adapter = Transformer(connection)
    values = adapter.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
    types = [
        _AS_THE_STATEMENT_SAYS if type(parameter) is Packed else number
        for parameter, number in zip(parameters, adapter.types or (), strict=True)
    ]
    statement = _Statement(_numbered(sql) if parameters else sql.encode(), tuple(types))
    pipeline = _Pipeline(connection)
    try:
        pipeline.begin()
        pipeline.add(statement, values, adapter.formats, prepare)
        results = pipeline.commit()
    except BaseException:
        connection.pgconn.finish()  # answers may still be on their way, so nobody else can use it
        raise
    for result in results:
        if result.status == ExecStatus.FATAL_ERROR:
            error = _error(result)
            had_names = pipeline.forget()
            if had_names and prepare and isinstance(error, _STALE_PLAN):
                return run_alone(connection, sql, parameters, prepare=False)
            raise error
    pipeline.remember(results)
    answer = results[-2]
    if answer.status != ExecStatus.TUPLES_OK:
        return []
    adapter.set_pgresult(answer)
    return adapter.load_rows(0, answer.ntuples, tuple)


class _Pipeline:
    """One transaction, which is sent whole."""

    def __init__(self, connection: Connection[Any]) -> None:
        self._connection = connection
        self._wire = connection.pgconn
        self._names = _prepared.get(connection)
        self._new_names: dict[_Statement, bytes] = {}

    def begin(self) -> None:
        self._wire.enter_pipeline_mode()
        self._wire.send_query_params(_BEGIN, None)
        self.add(_Statement(_SETTINGS))

    def add(
        self,
        statement: _Statement,
        values: Sequence[Any] | None = None,
        formats: Any = None,
        prepare: bool = True,
    ) -> None:
        if prepare and (name := self._name(statement)):
            self._wire.send_query_prepared(name, values, formats)
        else:
            self._wire.send_query_params(statement.sql, values, statement.types, formats)

    def _name(self, statement: _Statement) -> bytes | None:
        """Return the name of a statement, which is prepared if need be, or None if it cannot be."""
        if self._names is None:
            return None
        name = self._names.get(statement)
        if name is None and len(self._names) < _MOST_PREPARED:
            name = b"hg_%d" % next(_numbers)
            self._wire.send_prepare(name, statement.sql, statement.types)
            self._new_names[statement] = name
        return name

    def commit(self) -> list[PGresult]:
        """Send the transaction, and return the result of each of its steps."""
        self._wire.send_query_params(b"COMMIT", None)
        self._wire.pipeline_sync()
        results = _results(self._wire)
        self._wire.exit_pipeline_mode()
        return results

    def remember(self, results: list[PGresult]) -> None:
        """Note what a transaction that succeeded has prepared, or whether the next one may."""
        if self._names is not None:
            self._names.update(self._new_names)
        elif is_direct(self._connection, int(results[1].get_value(0, 0) or 0)):
            _prepared[self._connection] = {}

    def forget(self) -> bool:
        """Drop the session's statements after a failure, and return whether it may have had any.

        One of them may be the cause, and those that were just prepared outlast the rollback.
        """
        if self._names is None:
            return False
        self._names.clear()
        self._connection.execute(b"ROLLBACK; DEALLOCATE ALL")
        return True


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    """Return a statement with its parameters `?` written `$1`, `$2` and so on."""
    numbers = itertools.count(1)
    return _PARAMETER.sub(lambda _: f"${next(numbers)}", sql.replace("%%", "%")).encode()


def _results(wire: PGconn) -> list[PGresult]:
    """Send the rest of a pipeline, and return the result of each of its statements."""
    results: list[PGresult] = []
    with _Selector() as selector:
        selector.register(wire.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
        while wire.flush():
            selector.select()
            wire.consume_input()
        selector.modify(wire.socket, selectors.EVENT_READ)
        while wire.status == ConnStatus.OK:
            if wire.is_busy():
                selector.select()
                wire.consume_input()
            elif result := wire.get_result():
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                results.append(result)
    raise OperationalError("the connection is lost")


def _error(result: PGresult) -> Exception:
    """Return the error that psycopg has for a failed statement."""
    code = result.error_field(DiagnosticField.SQLSTATE) or b""
    try:
        kind = errors.lookup(code.decode())
    except KeyError:
        kind = DatabaseError
    message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    return kind(message.decode(errors="replace"))
