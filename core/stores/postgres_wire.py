"""Transactions on one PostgreSQL connection, which leave nothing behind in its session.

Behind a pool in transaction mode, the session serves another client next. So each transaction
makes its own settings, and no statement is prepared.
"""

from __future__ import annotations

import itertools
import re
import selectors
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from psycopg import Connection, DatabaseError, OperationalError, errors
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus
from psycopg.pq.abc import PGconn, PGresult

from .postgres_arrays import Packed
from .sql import Row

_BEGIN = b"BEGIN ISOLATION LEVEL READ COMMITTED"
# A process that freezes inside a transaction must not keep its rows locked.
_SETTINGS = b"""SELECT set_config('idle_in_transaction_session_timeout', '3s', true),
set_config('lock_timeout', '1s', true),
CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""
_AS_THE_STATEMENT_SAYS = 0
_PARAMETER = re.compile(r"\?")
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
"""Unlike the default one, it takes no system call to make."""


@contextmanager
def transaction(connection: Connection[Any]) -> Iterator[None]:
    """Run the block as one transaction, for work that takes several round trips."""
    with connection.transaction():
        connection.execute(b"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; " + _SETTINGS)
        yield


def run_alone(connection: Connection[Any], sql: str, parameters: Row) -> list[Any]:
    """Run a statement as a transaction of its own, in one round trip, and return its rows.

    psycopg's pipeline would send the transaction in pieces, between which a process can freeze.
    """
    adapter = Transformer(connection)
    values = adapter.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
    types = [
        _AS_THE_STATEMENT_SAYS if type(parameter) is Packed else number
        for parameter, number in zip(parameters, adapter.types or (), strict=True)
    ]
    statement = _numbered(sql) if parameters else sql.encode()
    wire = connection.pgconn
    try:
        wire.enter_pipeline_mode()
        wire.send_query_params(_BEGIN, None)
        wire.send_query_params(_SETTINGS, None)
        wire.send_query_params(statement, values, types, adapter.formats)
        wire.send_query_params(b"COMMIT", None)
        wire.pipeline_sync()
        results = _results(wire)
        wire.exit_pipeline_mode()
    except BaseException:
        wire.finish()  # answers may still be on their way, so nobody else can use it
        raise
    for result in results:
        if result.status == ExecStatus.FATAL_ERROR:
            raise _error(result)
    _, _, answer, _ = results
    if answer.status != ExecStatus.TUPLES_OK:
        return []
    adapter.set_pgresult(answer)
    return adapter.load_rows(0, answer.ntuples, tuple)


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
