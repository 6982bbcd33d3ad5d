"""The statements on `hg_looks`, which says who has which item of the inbox open."""

from __future__ import annotations

from ..journal.inbox_rows import Look
from .sql_inbox import Transaction
from .sql_listing import Query


def look(store: Transaction, wanted: Look, seconds: float, alone: bool, locking: str) -> bool:
    """Do the work of `Store.look`. `locking` makes writers take turns, if they would not."""
    if locking:
        store.write(locking)
    store.write(f"DELETE FROM hg_looks WHERE expires <= {store.NOW}")
    if alone and store.write("SELECT 1 FROM hg_looks WHERE item_id = ? AND actor <> ?", wanted):
        return False
    store.write("DELETE FROM hg_looks WHERE item_id <> ? AND actor = ?", wanted)
    store.write(
        f"""INSERT INTO hg_looks (item_id, actor, place, expires)
        VALUES (?, ?, (SELECT coalesce(max(place), 0) + 1 FROM hg_looks), {store.NOW} + ?)
        ON CONFLICT (actor) DO UPDATE SET expires = excluded.expires""",
        (*wanted, seconds),
    )
    return True


def look_away(store: Transaction, actor: str) -> None:
    """Do the work of `Store.look_away`."""
    store.write("DELETE FROM hg_looks WHERE actor = ?", (actor,))


def looks(query: Query, now: str) -> list[Look]:
    """Do the work of `Store.looks`."""
    rows = query(f"SELECT item_id, actor FROM hg_looks WHERE expires > {now} ORDER BY place", ())
    return list(map(Look._make, rows))
