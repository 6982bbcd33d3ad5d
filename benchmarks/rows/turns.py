"""The first turn of a chat, on each kind of store."""

from stores import postgres_server
from targets import Row, at_most, compare, faster

from .common import CHEAPER_SYNC, PEERS, SYSTEMS

MODES = {"sync": True, "async": False}
ONLY_ASYNC = ("agent_framework", "bare")
WRAP_ASYNC = ("openai_agents", "pydantic_ai")
"""Their sync calls only run the async ones on a loop, so in memory they run async."""
SQLITE_PEERS = [peer for peer in PEERS if peer != "agent_framework"]
POSTGRES_PEERS = ("agno", "langgraph")


def in_memory(bench):
    title = "Standard turn in memory"
    modes = _both_ways(bench, {name: {} for name in SYSTEMS}, 15, ONLY_ASYNC + WRAP_ASYNC)
    best = _cheapest(modes)
    yield Row("turns", title, best, [faster(best, PEERS, 1)])
    yield from _setups(title, modes)


def on_sqlite(bench):
    title = "Standard turn on SQLite"
    modes = _both_ways(bench, {name: {"on_file": True} for name in SYSTEMS}, 10, ONLY_ASYNC)
    best = _cheapest(modes)
    checks = [
        faster(best, PEERS, 1.5),
        faster(best, SQLITE_PEERS, 1.5, among="the best that uses SQLite"),
    ]
    yield Row("turns", title, best, checks)
    yield from _setups(title, modes)


def on_postgres(bench):
    title = "Standard turn on PostgreSQL"
    with postgres_server() as server:
        stores = {system: {"url": server.new_database()} for system in ("ours", *POSTGRES_PEERS)}
        modes = _both_ways(bench, stores, 10, ())
        trips = {system: _round_trips(bench, system, **store) for system, store in stores.items()}
    best = _cheapest(modes)
    yield Row("turns", title, best, note=compare(best, POSTGRES_PEERS)[1])
    for turn in ("first", "second"):
        cells = {system: {"count": counts[turn]} for system, counts in trips.items()}
        check = at_most(cells["ours"]["count"], " round trips", 12)
        yield Row("turns", f"Round trips to PostgreSQL in a chat's {turn} turn", cells, [check])
    yield from _setups(title, modes)


def _round_trips(bench, system, url):
    """Ours is the greater of sync and async."""
    ways = MODES.values() if system == "ours" else [system in CHEAPER_SYNC]
    count = bench.size(20, 6)
    runs = [bench.ask(system, "turns.round_trips", url=url, sync=way, count=count) for way in ways]
    return {turn: max(run[turn] for run in runs) for turn in ("first", "second")}


def _both_ways(bench, stores, count, only_async):
    """Returns the cells of each mode. `stores` has each system's arguments for the job."""
    trials = {
        (mode, system): bench.trial(system, "turns.first", count, sync=sync, **store)
        for mode, sync in MODES.items()
        for system, store in stores.items()
        if not (sync and system in only_async)
    }
    modes = {mode: {} for mode in MODES}
    for (mode, system), cell in bench.medians(trials).items():
        modes[mode][system] = cell
    return modes


def _cheapest(modes):
    return {
        system: min(cell, modes["sync"].get(system, cell), key=lambda each: each["cpu"])
        for system, cell in modes["async"].items()
    }


def _setups(title, modes):
    for mode, cells in modes.items():
        _, words = compare(cells, [peer for peer in PEERS if peer in cells])
        yield Row("setups", f"{title}, {mode}", cells, note=words)
