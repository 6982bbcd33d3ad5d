"""Orders on their way to a worker. They wait in PostgreSQL, so Temporal sees only their ids."""

from __future__ import annotations

import json
import threading
from typing import Any, NamedTuple

from ..core import InvalidInputError, Saver, ThreadInfo
from ..core.encoding.codec import Codec
from ..core.encoding.packing import pack, unpack
from ..core.encoding.pool import Pool
from ..core.journal.metadata import indexable
from ..core.journal.records import to_time
from ..core.stores.postgres import PostgresStore

CANCELLED = "The turn was cancelled, or its thread was erased."
_CANCELLED = {"error": "RunCancelledError", "text": CANCELLED}


class Taken(NamedTuple):
    thread_id: str
    order: bytes | None
    """None once it is cancelled."""
    attempt: int
    failures: int
    began: int
    """The thread's last entry before the first attempt."""


def encode(order: dict[str, Any], codec: Codec) -> bytes:
    pool = Pool(threading.RLock())
    data = pool.encode(order, codec, "the message or answer")
    return pack({"data": data, "values": pool.take_new()})


def decode(order: bytes, codec: Codec) -> Any:
    stored, pool = unpack(order), Pool(threading.RLock())
    pool.load(stored["values"])
    return pool.decode(stored["data"], codec)


class Inbox:
    """Each call blocks, and may be repeated after a lost connection."""

    def __init__(self, saver: Saver) -> None:
        if not isinstance(getattr(saver, "store", None), PostgresStore):
            raise InvalidInputError(
                "Workers share threads through PostgreSQL. Give a PostgresSaver."
            )
        self.store: PostgresStore = saver.store  # type: ignore[assignment]
        self._query = self.store.query

    def put(self, id: str, thread_id: str, order: bytes, metadata: dict[str, Any]) -> None:
        """Until it is accepted or taken it counts as finished: if its caller dies, it expires."""
        self._query(
            "INSERT INTO hg_inbox (id, thread_id, content, metadata, finished) "
            "VALUES (?, ?, ?, ?, now()) ON CONFLICT DO NOTHING",
            (id, thread_id, order, json.dumps(indexable(metadata))),
        )

    def accept(self, id: str) -> None:
        """Temporal has the order. One whose caller died before that will never run."""
        self._query(
            "UPDATE hg_inbox SET accepted = now(), finished = NULL "
            "WHERE id = ? AND outcome IS NULL",
            (id,),
        )

    def waiting(self, thread_id: str) -> list[bytes]:
        """A thread's accepted orders that have not ended, oldest first."""
        rows = self._query(
            "SELECT content FROM hg_inbox WHERE thread_id = ? AND content IS NOT NULL "
            "AND accepted IS NOT NULL ORDER BY accepted",
            (thread_id,),
        )
        return [content for (content,) in rows]

    def withdraw(self, id: str) -> bool:
        """Take an order back, unless a worker has begun it."""
        self._query("DELETE FROM hg_inbox WHERE id = ? AND attempts = 0", (id,))
        return not self._query("SELECT 1 FROM hg_inbox WHERE id = ?", (id,))

    def cancel(self, thread_id: str) -> bool:
        """Call off a thread's open orders. One that a worker has taken gets its outcome there."""
        rows = self._query(
            "UPDATE hg_inbox SET content = NULL, metadata = NULL, "
            "outcome = CASE WHEN attempts = 0 THEN ? END, "
            "finished = CASE WHEN attempts = 0 THEN now() END "
            "WHERE thread_id = ? AND content IS NOT NULL RETURNING id",
            (json.dumps(_CANCELLED), thread_id),
        )
        return bool(rows)

    def is_open(self, id: str) -> bool:
        """False once the order has ended, was cancelled, or was erased."""
        return bool(
            self._query("SELECT 1 FROM hg_inbox WHERE id = ? AND content IS NOT NULL", (id,))
        )

    def take(self, id: str) -> Taken | None:
        """Count an attempt. None if the order has an outcome, or is gone."""
        rows = self._query(
            "UPDATE hg_inbox SET attempts = attempts + 1, finished = NULL, began = coalesce(began, "
            "(SELECT head FROM hg_threads t WHERE t.id = thread_id), 0) "
            "WHERE id = ? AND outcome IS NULL "
            "RETURNING thread_id, content, attempts, failures, began",
            (id,),
        )
        return Taken(*rows[0]) if rows else None

    def failed(self, id: str, failures: int) -> None:
        self._query("UPDATE hg_inbox SET failures = ? WHERE id = ?", (failures, id))

    def finish(self, id: str, outcome: dict[str, Any]) -> None:
        """The first outcome stands. Rows that nobody came for in a day are cleared away."""
        self._query(
            "WITH old AS (DELETE FROM hg_inbox WHERE id IN (SELECT id FROM hg_inbox "
            "WHERE finished < now() - interval '1 day' FOR UPDATE SKIP LOCKED)) "
            "UPDATE hg_inbox SET outcome = ?, content = NULL, metadata = NULL, finished = now() "
            "WHERE id = ? AND outcome IS NULL",
            (json.dumps(outcome), id),
        )

    def outcome(self, id: str) -> dict[str, Any] | None:
        """None while there is none yet. `began` is the thread's last entry before the order."""
        rows = self._query("SELECT outcome, began FROM hg_inbox WHERE id = ?", (id,))
        if not rows:
            return {**_CANCELLED, "began": None}
        [(outcome, began)] = rows
        return {**json.loads(outcome), "began": began} if outcome else None

    def remove(self, id: str) -> None:
        self._query("DELETE FROM hg_inbox WHERE id = ?", (id,))

    def thread(self, thread_id: str, metadata: dict[str, Any]) -> ThreadInfo:
        """Unlike `saver.thread`, this knows a thread before its first entry."""
        stored = self._query("SELECT key, value FROM hg_metadata WHERE id = ?", (thread_id,))
        rows = self._query(
            "SELECT head, updated, paused FROM hg_threads WHERE id = ?", (thread_id,)
        )
        head, updated, paused = rows[0] if rows else (0, 0, 0)
        known = {key: json.loads(value) for key, value in stored}
        return ThreadInfo(thread_id, known | metadata, head, to_time(updated), bool(paused))
