"""handoffgraph's server and console, on SQLite."""

from stores import recipe
from targets import Check, Row, growth

from .common import Case, long_chat, longest_turns, on_copy, small_and_large

SHORT_TURNS = 20
OVER_A_PAGE = 30
"""A thread that fits one page is verified too, which would flatter the ratio."""
WAITING = 20


def _threads(bench, short):
    return {turns: long_chat("ours", turns) for turns in (short, longest_turns(bench))}


def _on_threads(bench, job, short):
    """Returns the sizes of a short thread and a long one in words, and the job's cell for them."""
    cases = [
        Case(store, {"turns": turns, "count": bench.size(10, 2)})
        for turns, store in _threads(bench, short).items()
    ]
    return f"{short} → {longest_turns(bench):,} turns", small_and_large(bench, job, *cases)


def runs_needs(bench):
    return list(_threads(bench, SHORT_TURNS).values())


def runs(bench):
    sizes, cell = _on_threads(bench, "served.runs", SHORT_TURNS)
    yield growth(f"A server run: {sizes}", {"ours": cell}, 2)
    sent = {case: {"bytes": figures["bytes"]} for case, figures in cell.items()}
    yield growth(f"Bytes sent in that run: {sizes}", {"ours": sent}, 2, measure="bytes")

    turns = longest_turns(bench)
    case = Case(long_chat("ours", turns), {"turns": turns})
    run = on_copy(bench, "served.run_with_history", case)
    title = f"Bytes received from a client that posts a history of {2 * turns:,} turns"
    check = Check(f"status {run['status']} (the run is served)", run["status"] == 200)
    yield Row("growth", title, {"ours": {"bytes": run["bytes"]}}, [check])


def thread_page_needs(bench):
    return list(_threads(bench, OVER_A_PAGE).values())


def thread_page(bench):
    sizes, cell = _on_threads(bench, "served.thread_page", OVER_A_PAGE)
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
