"""The refunds that were paid, kept as a payment provider keeps them."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

_CREATE = """
CREATE TABLE IF NOT EXISTS demo_refunds (
    order_id TEXT PRIMARY KEY,
    cents INTEGER NOT NULL,
    idempotency_key TEXT NOT NULL
)"""


class Ledger(Mapping[str, int]):
    """The cents that were refunded for each order. Any number of processes may share it.

    Args:
        db: A PostgreSQL URL, where it adds a table. Or the path of a SQLite file, such as
            `desk.db`, beside which it keeps `desk.db-shop`.
    """

    def __init__(self, db: str) -> None:
        self._db = db

    def add(self, order_id: str, cents: int, key: str) -> bool:
        """Record a refund, unless the order has one. Return whether its refund has this key.

        The insert is atomic, so of two payments that race, one is made. A repeat with the same
        idempotency key changes nothing, and gets the same answer.
        """
        insert = "INSERT INTO demo_refunds VALUES (?, ?, ?) ON CONFLICT (order_id) DO NOTHING"
        self._run(insert, order_id, cents, key)
        paid = self._run("SELECT idempotency_key FROM demo_refunds WHERE order_id = ?", order_id)
        return paid == [(key,)]

    def __getitem__(self, order_id: str) -> int:
        return self._refunds()[order_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._refunds())

    def __len__(self) -> int:
        return len(self._refunds())

    def _refunds(self) -> dict[str, int]:
        return dict(self._run("SELECT order_id, cents FROM demo_refunds ORDER BY order_id"))

    def _run(self, sql: str, *values: object) -> list[Any]:
        """Run one statement, commit it, and return its rows."""
        if "://" not in self._db:
            path = Path(f"{self._db}-shop").expanduser()
            with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as sqlite:
                sqlite.execute(_CREATE)
                return sqlite.execute(sql, values).fetchall()

        import psycopg

        with psycopg.connect(self._db) as postgres:
            # Without the lock, two processes that create the table at once would collide.
            postgres.execute("SELECT pg_advisory_xact_lock(hashtext('demo_refunds'))")
            postgres.execute(_CREATE)
            cursor = postgres.execute(sql.replace("?", "%s"), values)
            return cursor.fetchall() if cursor.description else []
