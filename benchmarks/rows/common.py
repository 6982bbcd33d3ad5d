"""The systems that rows compare, and the way to compare a small case with a large one."""

from functools import partial
from typing import NamedTuple

from stores import Recipe, recipe
from trials import FEW_ROUNDS

MAIN_PEERS = ("agent_framework", "agno", "langgraph")
"""The peers in every row that they can run."""
PEERS = (*MAIN_PEERS, "openai_agents", "pydantic_ai")
SYSTEMS = ("ours", *PEERS, "bare")
CHEAPER_SYNC = ("agno", "langgraph")
"""The peers that run sync in the rows that do not try both ways."""


def long_chat(system, turns):
    """Returns the recipe for a store with one chat of `turns` turns."""
    return recipe(system, "long_chats.grow", sync=system in CHEAPER_SYNC, turns=turns)


def long_turns(bench):
    return bench.size(200, 20)


def longest_turns(bench):
    return bench.size(2000, 60)


class Case(NamedTuple):
    """A store to copy, and the arguments with which a job works on the copy."""

    store: Recipe
    arguments: dict


def on_copy(bench, job, case):
    with bench.stores.copy(case.store) as path:
        return bench.ask(case.store.system, job, path=path, **case.arguments)


def small_and_large(bench, job, small, large, rounds=FEW_ROUNDS):
    """Returns a cell with the medians of two cases, which alternate, each round on a new copy."""
    cases = {"small": small, "large": large}
    trials = {name: partial(on_copy, bench, job, case) for name, case in cases.items()}
    trials["small"]()  # warms the process up
    return bench.medians(trials, rounds)
