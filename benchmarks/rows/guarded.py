"""What switches, guards and simulations cost, small and large."""

from functools import partial

from targets import Row, growth, number
from trials import FEW_ROUNDS

LEVEL = 1.5
"""The most that a turn of a large simulation may cost, as a multiple of one of a small one."""


def switches(bench):
    for tools in bench.size((10, 500), (4, 8)):
        trial = partial(bench.trial, "ours", "guarded.switches", 5, tools=tools)
        title = f"A turn with {tools // 2} tools → with {tools}, of which `enabled` hides half"
        yield _added(bench, title, trial(switched=False), trial(switched=True))


def guards(bench):
    trial = partial(bench.trial, "ours", "guarded.guards", 5)
    plain = trial(passing=0, redact=False)
    for passing, what in ((1, "a guard"), (10, "10 guards")):
        title = f"A turn → the same under {what} with all five methods"
        yield _added(bench, title, plain, trial(passing=passing, redact=False))
    yield _added(bench, "A turn → the same under `Redact`", plain, trial(passing=0, redact=True))
    for rows in bench.size((100, 10_000), (10, 20)):
        trial = partial(bench.trial, "ours", "guarded.redacted_result", 1, rows=rows)
        title = f"A turn whose tool returns {rows:,} rows → the same under `Redact`"
        yield _added(bench, title, trial(redact=False), trial(redact=True))


def simulations(bench):
    run = partial(bench.ask, "ours", "guarded.simulation")
    few = partial(run, trials=10, turns=2)
    few()  # warms the process up
    plain = bench.trial("ours", "turns.first", 10, sync=False)
    yield _added(bench, "A turn → a turn of `simulate`, with its customer and checks", plain, few)

    trials, turns = bench.size((1000, 100), (20, 4))
    larger = {
        f"10 → {trials:,} trials": partial(run, trials=trials, turns=2),
        f"2 → {turns} turns in a trial": partial(run, trials=2, turns=turns),
    }
    for what, large in larger.items():
        cell = bench.medians({"small": few, "large": large}, FEW_ROUNDS)
        yield growth(f"A turn of `simulate`: {what}", {"ours": cell}, LEVEL)


def _added(bench, title, without, with_it):
    cell = bench.medians({"small": without, "large": with_it}, FEW_ROUNDS)
    ratio = cell["large"]["cpu"] / cell["small"]["cpu"]
    return Row("growth", title, {"ours": cell}, note=f"{number(ratio)}x")
