"""handoffgraph's server and console, on SQLite."""

from stores import recipe
from targets import Check, Row, growth

from .common import Case, long_chat, longest_turns, on_copy, small_and_large

SHORT_TURNS = 20
WAITING = 20


def threads(bench):
    return [long_chat("ours", turns) for turns in (SHORT_TURNS, longest_turns(bench))]


def _on_threads(bench, job):
    """Returns the sizes of the two threads in words, and the job's cell for them."""
    cases = [
        Case(long_chat("ours", turns), {"turns": turns, "count": bench.size(10, 2)})
        for turns in (SHORT_TURNS, longest_turns(bench))
    ]
    return f"{SHORT_TURNS} → {longest_turns(bench):,} turns", small_and_large(bench, job, *cases)


def runs(bench):
    sizes, cell = _on_threads(bench, "served.runs")
    yield growth(f"A server run: {sizes}", {"ours": cell}, 2)
    sent = {case: {"bytes": figures["bytes"]} for case, figures in cell.items()}
    yield growth(f"Bytes sent in that run: {sizes}", {"ours": sent}, 2, measure="bytes")

    turns = longest_turns(bench)
    case = Case(long_chat("ours", turns), {"turns": turns})
    run = on_copy(bench, "served.run_with_history", case)
    title = f"Bytes received from a client that posts all {turns:,} turns"
    check = Check(f"status {run['status']} (the run is served)", run["status"] == 200)
    yield Row("growth", title, {"ours": {"bytes": run["bytes"]}}, [check])


def thread_page(bench):
    sizes, cell = _on_threads(bench, "served.thread_page")
    yield growth(f"The console's thread page: {sizes}", {"ours": cell}, 3)


def _inbox_sizes(bench):
    return bench.size((200, 20_000), (20, 200))


def inbox_needs(bench):
    return [
        recipe("ours", "served.fill_inbox", threads=size, waiting=WAITING)
        for size in _inbox_sizes(bench)
    ]


def inbox(bench):
    cases = [Case(store, {"waiting": WAITING, "count": 5}) for store in inbox_needs(bench)]
    cell = small_and_large(bench, "served.inbox", *cases)
    small, large = _inbox_sizes(bench)
    title = f"The console's inbox of {WAITING} requests: {small} → {large:,} threads"
    yield growth(title, {"ours": cell}, 3)
