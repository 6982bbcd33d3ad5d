"""The standard turn over loopback HTTP, with each system's own OpenAI model class."""

from functools import partial
from statistics import median
from typing import NamedTuple

import digest_server
import fake_openai
from targets import Row, compare, faster
from trials import middle

from . import http_conditions as conditions
from .common import CHEAPER_SYNC, PEERS, SYSTEMS

APIS = {"chat": "Chat Completions", "responses": "Responses"}
SETUPS = {
    "async": [system for system in SYSTEMS if system != "langgraph"],
    "sync": ("ours", *CHEAPER_SYNC),
    "aiohttp": ("agent_framework", "agno"),
}
"""Only Agno's and LangGraph's models take the OpenAI SDK's sync client, and LangGraph costs less
with it. The SDK's aiohttp is tried on the two cheapest peers, as the others cost twice as much."""
SETUP_NAMES = {"async": "async", "sync": "sync", "aiohttp": "async, peers on aiohttp"}
ONE_API = {"openai_agents": "responses", "pydantic_ai": "chat"}
"""These are far from the best peer on both APIs, so each runs on one."""
ORDINARY_SETUPS = ("async", "sync")
"""The headline takes each peer's cheapest of these. The SDK's aiohttp is an optional install."""
ROUNDS = 31
"""A streamed round is one turn, and a shared machine can halve its speed from one to the next."""
ROUND_SECONDS = 0.25
GAP = 0.001
"""Seconds between tokens, which is several times what the slowest system needs for one."""
CROWD_PACE = 100
"""Tokens a second in each of the crowd's chats."""


class Trial(NamedTuple):
    system: str
    api: str
    setup: str = "async"


def long_request(bench):
    with digest_server.serving() as url:
        cells = bench.warm(("ours", "sdk"), "request.long", url=url, length=1000, count=5)
    yield Row("turns", "One request with 1,000 messages", cells, [faster(cells, ["sdk"], 4)])


def unheard(bench):
    title = "Nobody listens"
    samples = _turns(bench, listen=False)
    yield from _turn_rows(title, samples, target=2)
    yield Row("conditions", title, checks=[conditions.streams_what_is_heard(samples, False)])


def streamed(bench):
    title = "The supervisor streams"
    samples = _turns(bench, listen=True)
    yield from _turn_rows(title, samples, target=2)
    checks = [
        conditions.streams_what_is_heard(samples, True),
        conditions.tokens_come_alone(samples),
    ]
    yield Row("conditions", title, checks=checks)


def crowd(bench):
    count = bench.size(200, 2)
    pace = bench.size(CROWD_PACE, 1000)
    title = f"{count} chats at {pace} tokens a second"
    samples = {}
    with fake_openai.running() as url:
        run = partial(_run, bench, url, listen=True, count=count, gap=1 / pace, at_once=True)
        for api in APIS:
            trials = _trials(api, "async", SYSTEMS)
            repeated = {trial: partial(run, trial) for trial in trials if trial.system not in PEERS}
            samples |= bench.alternate(repeated, 3)
            samples |= {trial: [run(trial)] for trial in trials if trial.system in PEERS}

    for api, api_name in APIS.items():
        cells = _cells(samples, api, "async")
        cpu = {system: {"ms": cell["cpu"]} for system, cell in cells.items()}
        yield Row("http-crowd", f"{title}, {api_name}: CPU a turn", cpu, note=_against_best(cells))
        yield Row("http-crowd", "Delay of a token, median", _delays(samples, api, "p50"))
        yield Row("http-crowd", "Delay of a token, p99", _delays(samples, api, "p99"))
    checks = [
        conditions.streams_what_is_heard(samples, listen=True),
        conditions.all_at_once(samples, count),
        conditions.server_keeps_pace(samples, pace),
    ]
    yield Row("conditions", title, checks=checks)


def _trials(api, setup, systems):
    return [Trial(system, api, setup) for system in systems if ONE_API.get(system, api) == api]


def _turns(bench, listen):
    """Returns the samples of one job, for both APIs and every setup."""
    samples = {}
    with fake_openai.running() as url:
        for api in APIS:
            trials = [trial for setup in SETUPS for trial in _trials(api, setup, SETUPS[setup])]
            rounds = {trial: _round(bench, url, trial, listen) for trial in trials}
            samples |= bench.alternate(rounds, ROUNDS)
    return samples


def _round(bench, url, trial, listen):
    """Warms a trial up, and returns a round of it that lasts about as long as the others'."""
    run = partial(_run, bench, url, trial, listen=listen, gap=GAP)
    if bench.quick:
        return partial(run, count=1)
    seconds_a_turn = run(count=2)["wall"] / 1000
    return partial(run, count=max(1, round(ROUND_SECONDS / seconds_a_turn)))


def _run(bench, url, trial, **arguments):
    if trial.setup == "aiohttp":
        arguments["aiohttp"] = True
    job = "over_http.sync_turn" if trial.setup == "sync" else "over_http.turn"
    return bench.ask(f"over_http.{trial.system}", job, url=url, api=trial.api, **arguments)


def _turn_rows(title, samples, target):
    for api, api_name in APIS.items():
        headline = _cells(samples, api, "async")
        peers = [trial.system for trial in _trials(api, "async", PEERS)]
        headline |= {peer: _cheapest(samples, api, peer) for peer in peers}
        yield Row("http", f"{title}, {api_name}", headline, [faster(headline, peers, target)])
        for setup, setup_name in SETUP_NAMES.items():
            # Ours has one transport, so its async figure stands beside the peers' on aiohttp.
            cells = {"ours": headline["ours"], **_cells(samples, api, setup)}
            yield Row(
                "setups", f"{title}, {api_name}, {setup_name}", cells, note=_against_best(cells)
            )


def _cells(samples, api, setup):
    return {
        trial.system: middle(runs)
        for trial, runs in samples.items()
        if (trial.api, trial.setup) == (api, setup)
    }


def _cheapest(samples, api, peer):
    setups = [setup for setup in ORDINARY_SETUPS if peer in SETUPS[setup]]
    cells = [middle(samples[Trial(peer, api, setup)]) for setup in setups]
    return min(cells, key=lambda cell: cell["cpu"])


def _delays(samples, api, percentile):
    """The floor's delay, and what each other system adds to it."""
    delays = {
        trial.system: median(run[percentile] for run in runs)
        for trial, runs in samples.items()
        if trial.api == api
    }
    floor = delays.pop("bare")
    added = {system: {"added": delay - floor} for system, delay in delays.items()}
    return {**added, "bare": {"ms": floor}}


def _against_best(cells):
    _, words = compare(cells, [peer for peer in PEERS if peer in cells])
    return words
