"""The inbox and the thread list of a busy desk, on both databases."""

from functools import partial

from stores import postgres_server
from targets import Row, under
from trials import FEW_ROUNDS

LIMIT_MS = 100


def desk(bench):
    yield from _rows(bench, "SQLite", bench.stores.new_path())
    with postgres_server() as server:
        yield from _rows(bench, "PostgreSQL", server.new_database())


def _rows(bench, database, path):
    threads, waiting = bench.size((100_000, 5000), (400, 80))
    ask = partial(bench.ask, "ours", path=path)
    sizes = {"threads": threads, "waiting": waiting}
    ask("large_stores.fill", **sizes)
    trials = {
        "The slowest page of the inbox": partial(ask, "large_stores.inbox", **sizes),
        "The slowest page of threads": partial(ask, "large_stores.thread_list", threads=threads),
        "A poll for deadlines and new items": partial(ask, "large_stores.poll"),
    }
    for what, trial in trials.items():
        cells = bench.medians({"ours": partial(trial, count=5)}, FEW_ROUNDS)
        title = f"{what}, of {threads:,} threads and {waiting:,} items on {database}"
        yield Row("turns", title, cells, [under(cells["ours"]["wall"], " ms", LIMIT_MS)])
