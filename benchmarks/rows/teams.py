"""Wide replies, wide teams, and teams that are built for each request."""

from functools import partial

from targets import Row, growth, under
from trials import FEW_ROUNDS

from .common import MAIN_PEERS

LINEAR = 5
"""The most that four times the work may cost. Quadratic growth would be 16."""


def approvals(bench):
    small, large = bench.size((25, 100), (3, 12))
    run = partial(bench.ask, "ours", "teams.approve_one_by_one")
    run(calls=small)  # warms the process up
    cell = bench.medians({"small": partial(run, calls=small), "large": partial(run, calls=large)})
    yield growth(f"Approving calls one by one: {small} → {large} calls", {"ours": cell}, LINEAR)


def peers(bench):
    count = bench.size(100, 10)
    build = partial(bench.cold, "ours", "teams.build_peers", count=count)
    cells = bench.medians({"ours": build}, FEW_ROUNDS)
    title = f"Building {count} agents with handoffs to all, and a turn"
    yield Row("turns", title, cells, [under(cells["ours"]["cpu"], " ms", 500)])


def for_each_request(bench):
    systems = ("ours", *MAIN_PEERS)
    trials = {"instances": bench.trial("ours", "turns.with_new_instances", 10)}
    for system in systems:
        trials[system, "small"] = bench.trial(system, "turns.first", 10, sync=False)
        trials[system, "large"] = bench.trial(system, "turns.with_new_teams", 10)
    figures = bench.medians(trials)

    cells = {name: {case: figures[name, case] for case in ("small", "large")} for name in systems}
    instances = {"ours": cells["ours"] | {"large": figures["instances"]}}
    yield _building("A turn → the same on a team built for the request", instances)
    yield _building("A turn → the same with the team's classes and tools defined anew too", cells)


def _building(title, cells):
    turns = cells["ours"]["large"]["cpu"] / cells["ours"]["small"]["cpu"] - 1
    return Row("growth", title, cells, [under(turns, " turns more", 1)])
