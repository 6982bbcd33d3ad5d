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
    instances = bench.trial("ours", "turns.with_new_instances", 10)
    ours = bench.medians(_standing_and_new(bench, "ours") | {"instances": instances})
    cell = {"small": ours["small"], "large": ours.pop("instances")}
    yield _building("A turn → the same on a team built for the request", {"ours": cell})

    cells = {peer: bench.medians(_standing_and_new(bench, peer), 1) for peer in MAIN_PEERS}
    title = "A turn → the same with the team's classes and tools defined anew too"
    yield _building(title, {"ours": ours, **cells})


def _standing_and_new(bench, system):
    return {
        "small": bench.trial(system, "turns.first", 10, sync=False),
        "large": bench.trial(system, "turns.with_new_teams", 10),
    }


def _building(title, cells):
    turns = cells["ours"]["large"]["cpu"] / cells["ours"]["small"]["cpu"] - 1
    return Row("growth", title, cells, [under(turns, " turns more", 1)])
