"""Plain graphs, with the same code on handoffgraph and LangGraph."""

from stores import recipe
from targets import Row, faster, growth

from .common import Case, long_chat, longest_turns, small_and_large

RUNTIMES = ("ours", "langgraph")
INDEPENDENT = 1.5
"""The most that a cost may grow, if it is independent of a size that grows 100 times or more."""
SHORT_TURNS = 20


def _shape(bench, title, target, **arguments):
    cells = bench.warm(RUNTIMES, "graphs.run", **arguments)
    return Row("turns", title, cells, [faster(cells, ["langgraph"], target)])


def step(bench):
    yield _shape(bench, "One step of a loop, sync", 5, shape="loop", sync=True, count=3)
    yield _shape(bench, "One step of a loop, async", 8, shape="loop", sync=False, count=3)


def nested(bench):
    yield _shape(bench, "10 nested children, sync", 8, shape="nested", sync=True, count=20)
    yield _shape(bench, "10 nested children, async", 8, shape="nested", sync=False, count=20)


def send(bench):
    yield _shape(bench, "`Send` to 1,000 async tasks", 8, shape="fan_out", sync=False, count=1)


def _steps(bench):
    return bench.size((100, 10_000), (20, 200))


def _threads(bench, system):
    return [recipe(system, "graphs.fill", steps=steps) for steps in _steps(bench)]


def history_needs(bench):
    chats = [long_chat("ours", turns) for turns in (SHORT_TURNS, longest_turns(bench))]
    return [*chats, *_threads(bench, "ours"), *_threads(bench, "langgraph")]


def history(bench):
    title = "`get_state_history(limit=10)`"
    count = bench.size(20, 2)
    cells = {}
    for system in RUNTIMES:
        cases = [Case(store, {"count": count}) for store in _threads(bench, system)]
        cells[system] = small_and_large(bench, "graphs.history", *cases)
    small, large = _steps(bench)
    yield growth(f"{title} of a graph: {small} → {large:,} steps", cells, INDEPENDENT)

    small, large = SHORT_TURNS, longest_turns(bench)
    cases = [Case(long_chat("ours", n), {"turns": n, "count": count}) for n in (small, large)]
    cell = small_and_large(bench, "graphs.chat_history", *cases)
    yield growth(f"{title} of a chat: {small} → {large:,} turns", {"ours": cell}, INDEPENDENT)


def _rows(bench):
    return bench.size((100, 100_000), (10, 1000))


def _table(system, rows):
    return recipe(system, "graphs.fill", steps=10, rows=rows)


def unread_needs(bench):
    return [_table(system, rows) for system in RUNTIMES for rows in _rows(bench)]


def unread(bench):
    cells = {}
    # LangGraph stores the rows again in each step, so one run of it is enough.
    for system, count, rounds in (("ours", bench.size(20, 1), 5), ("langgraph", 1, 1)):
        cases = [Case(_table(system, n), {"rows": n, "count": count}) for n in _rows(bench)]
        cells[system] = small_and_large(bench, "graphs.step_beside_rows", *cases, rounds)
    small, large = _rows(bench)
    yield growth(f"A step beside unread rows: {small} → {large:,} rows", cells, INDEPENDENT)
