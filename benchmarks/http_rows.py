"""The standard turn over loopback HTTP, with each system's own OpenAI model class."""

from functools import partial
from statistics import median
from typing import NamedTuple

import fake_openai
import http_conditions as conditions
from report import HttpResults, Row, compare, faster
from trials import alternate, middle, worker

APIS = {"chat": "Chat Completions", "responses": "Responses"}
PEERS = ("agno", "agent_framework", "langgraph", "openai_agents", "pydantic_ai")
SYNC_PEERS = ("agno", "langgraph")
"""The peers whose models take the OpenAI SDK's sync client."""
SYSTEMS = ("ours", *PEERS, "bare")
SETUPS = {"async": SYSTEMS, "sync": ("ours", *SYNC_PEERS), "aiohttp": PEERS}
SETUP_NAMES = {"async": "async", "sync": "sync", "aiohttp": "async, peers on aiohttp"}
ORDINARY_SETUPS = ("async", "sync")
"""The headline takes each peer's cheapest of these. The SDK's aiohttp is an optional install."""
ROUNDS = 31
"""A streamed round is one turn, and a shared machine can halve its speed from one to the next."""
ROUND_SECONDS = 0.25
GAP = 0.001
"""Seconds between tokens, which is several times what the slowest system needs for one."""
CROWD = 200
CROWD_PACE = 100
"""Tokens a second in each of the crowd's chats."""


class Trial(NamedTuple):
    system: str
    api: str
    setup: str = "async"


class HttpBench:
    """A method for each name in HTTP_ROWS, which adds to `results`."""

    def __init__(self, stack):
        self.url = stack.enter_context(fake_openai.running())
        self.stack = stack
        self.workers = {}
        self.results = HttpResults()

    def http_send(self):
        self._turns("Nobody listens", listen=False, target=1.3)

    def http_stream(self):
        title = "The supervisor streams"
        samples = self._turns(title, listen=True, target=2)
        self.results.conditions.append(conditions.tokens_come_alone(title, samples))

    def http_crowd(self):
        title = f"{CROWD} chats at {CROWD_PACE} tokens a second"
        run = partial(self._run, listen=True, count=CROWD, gap=1 / CROWD_PACE, at_once=True)
        samples = {}
        for api, api_name in APIS.items():
            trials = [Trial(system, api) for system in SYSTEMS]
            repeated = {trial: partial(run, trial) for trial in trials if trial.system not in PEERS}
            samples |= alternate(repeated, 3)
            samples |= {trial: [run(trial)] for trial in trials if trial.system in PEERS}

            cells = _cells(samples, api, "async")
            cpu = {system: {"ms": cell["cpu"]} for system, cell in cells.items()}
            self.results.crowd += [
                Row(f"{title}, {api_name}: CPU a turn", cpu, note=_against_best(cells)),
                Row("Delay of a token, median", _delays(samples, api, "p50")),
                Row("Delay of a token, p99", _delays(samples, api, "p99")),
            ]
        self.results.conditions += [
            conditions.streams_what_is_heard(title, samples, listen=True),
            conditions.all_at_once(title, samples, CROWD),
            conditions.server_keeps_pace(title, samples, CROWD_PACE),
        ]

    def _turns(self, title, listen, target):
        """Adds the rows of one job, for both APIs and every setup, and returns their samples."""
        samples = {}
        for api, api_name in APIS.items():
            trials = [Trial(system, api, setup) for setup in SETUPS for system in SETUPS[setup]]
            samples |= alternate({trial: self._round(trial, listen) for trial in trials}, ROUNDS)

            name = f"{title}, {api_name}"
            headline = _cells(samples, api, "async")
            headline |= {peer: _cheapest(samples, api, peer) for peer in PEERS}
            self.results.headline.append(Row(name, headline, [faster(headline, PEERS, target)]))
            for setup, setup_name in SETUP_NAMES.items():
                # Ours has one transport, so its async figure stands beside the peers' on aiohttp.
                cells = {"ours": headline["ours"], **_cells(samples, api, setup)}
                row = Row(f"{name}, {setup_name}", cells, note=_against_best(cells))
                self.results.by_setup.append(row)
        self.results.conditions.append(conditions.streams_what_is_heard(title, samples, listen))
        return samples

    def _round(self, trial, listen):
        """Warms a trial up, and returns a round of it that lasts about as long as the others'."""
        run = partial(self._run, trial, listen=listen, gap=GAP)
        seconds_a_turn = run(count=2)["wall"] / 1000
        return partial(run, count=max(1, round(ROUND_SECONDS / seconds_a_turn)))

    def _run(self, trial, **arguments):
        if trial.system not in self.workers:
            process = worker(trial.system, "http_worker.py")
            self.workers[trial.system] = self.stack.enter_context(process)
        if trial.setup == "aiohttp":
            arguments["aiohttp"] = True
        job = "sync_turn" if trial.setup == "sync" else "turn"
        return self.workers[trial.system](job, url=self.url, api=trial.api, **arguments)


def _cells(samples, api, setup):
    return {system: middle(samples[Trial(system, api, setup)]) for system in SETUPS[setup]}


def _cheapest(samples, api, peer):
    setups = [setup for setup in ORDINARY_SETUPS if peer in SETUPS[setup]]
    cells = [middle(samples[Trial(peer, api, setup)]) for setup in setups]
    return min(cells, key=lambda cell: cell["cpu"])


def _delays(samples, api, percentile):
    """The floor's delay, and what each other system adds to it."""
    delays = {
        system: median(run[percentile] for run in samples[Trial(system, api)]) for system in SYSTEMS
    }
    floor = delays.pop("bare")
    added = {system: {"added": delay - floor} for system, delay in delays.items()}
    return {**added, "bare": {"ms": floor}}


def _against_best(cells):
    _, words = compare(cells, [peer for peer in PEERS if peer in cells])
    return words
