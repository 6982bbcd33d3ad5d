"""Many chats in one process."""

from functools import partial
from statistics import median

from stores import postgres_server, recipe
from targets import Row, faster, number, under
from trials import middle

from .common import PEERS, SYSTEMS

MODEL_SECONDS = 0.05
STALL_MS = 100
FLAT_MB = 5
CONTENDERS = ("ours", "agent_framework", "agno")
"""The other peers cost several times as much, and run once."""


def in_memory(bench):
    count = bench.size(1000, 20)
    run = partial(bench.cold, job="crowds.at_once", count=count, delay=MODEL_SECONDS)
    samples = bench.alternate({name: partial(run, name) for name in CONTENDERS}, 3)
    samples |= {name: [run(name)] for name in SYSTEMS if name not in samples}

    cells = {name: middle(runs) for name, runs in samples.items()}
    checks = [faster(cells, PEERS, 1, measure=clock) for clock in ("cpu", "wall")]
    yield Row("turns", f"{count:,} chats at once, 50 ms model", cells, checks)

    stalls = {name: {"ms": max(run["stall"] for run in runs)} for name, runs in samples.items()}
    check = under(stalls["ours"]["ms"], " ms", STALL_MS)
    yield Row("turns", "Longest stall of the loop among those chats, wall time", stalls, [check])

    sizes = {name: {"mb": median(run["mb"] for run in runs)} for name, runs in samples.items()}
    check = faster(sizes, ["langgraph"], 1, measure="mb")
    yield Row("turns", "Peak memory for those chats", sizes, [check])


def on_stores(bench):
    yield from _on_store(bench, "SQLite", bench.stores.new_path())
    with postgres_server() as server:
        yield from _on_store(bench, "PostgreSQL", server.new_database())


def _on_store(bench, name, store):
    count = bench.size(1000, 20)
    run = bench.cold("ours", "crowds.at_once", count=count, delay=MODEL_SECONDS, store=store)
    bench.ask("ours", "crowds.verify", count=count, store=store)
    rate = f"{number(count / run['seconds'])} turns a second"
    yield Row("load", f"{count:,} chats at once on {name}", {"ours": middle([run])}, note=rate)
    yield Row(
        "load",
        f"Longest stall of the loop on {name}, wall time",
        {"ours": {"ms": run["stall"]}},
        [under(run["stall"], " ms", STALL_MS)],
    )
    collection = {"ours": {"ms": run["collection"]}}
    yield Row("load", f"Longest garbage collection on {name}, wall time", collection)


def _memory_turns(bench):
    return bench.size(50_000, 500)


def memory_needs(bench):
    """It times nothing, so it may run while other stores are filled."""
    return [recipe("ours", "crowds.in_waves", turns=_memory_turns(bench))]


def memory(bench):
    turns = _memory_turns(bench)
    _, answer = bench.stores.filled(*memory_needs(bench))
    sizes = answer["sizes"]
    cell = {"small": {"mb": sizes[0]}, "large": {"mb": max(sizes)}}
    title = f"Resident memory after {turns // 10:,} threads on SQLite → its most up to {turns:,}"
    yield Row("load", title, {"ours": cell}, [under(max(sizes) - sizes[0], " MB more", FLAT_MB)])
