"""Measures handoffgraph beside its peers, and prints each target as met or missed."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from statistics import median

import report
from http_rows import HttpBench
from report import Row, faster, growth
from server import serving
from trials import ENV, HERE, alternate, cold, medians, middle, worker

PEERS = ("langgraph", "openai_agents", "pydantic_ai")
SYSTEMS = ("ours", *PEERS, "bare")
ROUNDS, COLD_ROUNDS = 11, 5
ROUND_SECONDS = 0.3


class Bench:
    """A method for each name in ROWS, which yields rows of the table."""

    def __init__(self, stack):
        self.stack, self.workers = stack, {}

    def ask(self, system, job, **arguments):
        if system not in self.workers:
            self.workers[system] = self.stack.enter_context(worker(system))
        return self.workers[system](job, **arguments)

    def warm(self, systems, job, count, **arguments):
        """Rounds last alike for all. A very short one would be mostly its start on cold caches."""
        trials = {}
        for system in systems:
            ask = partial(self.ask, system, job, **arguments)
            seconds = min(ask(count=count)["seconds"] for _ in range(2))
            trials[system] = partial(ask, count=max(count, round(count * ROUND_SECONDS / seconds)))
        return medians(alternate(trials, ROUNDS))

    def graph(self, title, target, **arguments):
        cells = self.warm(("ours", "langgraph"), "graph", **arguments)
        return Row(title, cells, [faster(cells, ["langgraph"], target)])

    def step(self):
        yield self.graph("One step of a loop, sync", 5, shape="loop", sync=True, count=3)
        yield self.graph("One step of a loop, async", 8, shape="loop", sync=False, count=3)

    def nested(self):
        yield self.graph("10 nested children, sync", 8, shape="nested", sync=True, count=20)
        yield self.graph("10 nested children, async", 8, shape="nested", sync=False, count=20)

    def send(self):
        yield self.graph("`Send` to 1,000 async tasks", 8, shape="fan_out", sync=False, count=1)

    def turn(self):
        cells = self.warm(SYSTEMS, "turn", stored=False, sync=False, count=15)
        yield Row("Standard turn in memory", cells, [faster(cells, ["langgraph"], 8)])

    def sqlite(self):
        turns = partial(self.warm, job="turn", stored=True, count=10)
        modes = {"sync": turns(("ours", *PEERS), sync=True), "async": turns(SYSTEMS, sync=False)}
        for mode, cells in modes.items():
            yield Row(f"Standard turn on SQLite, {mode}", cells)
        best = {
            system: min(
                (cells[system] for cells in modes.values() if system in cells),
                key=lambda cell: cell["cpu"],
            )
            for system in SYSTEMS
        }
        checks = [faster(best, ["langgraph"], 6), faster(best, PEERS, 3)]
        yield Row("Standard turn on SQLite, best of each", best, checks)

    def long(self):
        with tempfile.TemporaryDirectory() as folder:

            def chat(system, name, turns=200):
                # LangGraph's sync saver is its cheaper one.
                path = os.path.join(folder, f"{name}.db")
                return {"path": path, "sync": system == "langgraph", "turns": turns}

            runs = {system: [] for system in SYSTEMS}
            for other in SYSTEMS[1:]:
                runs["ours"].append(self.ask("ours", "long_chat", **chat("ours", f"ours-{other}")))
                runs[other].append(self.ask(other, "long_chat", **chat(other, other)))
            runs["ours"].append(self.ask("ours", "long_chat", **chat("ours", "ours")))
            longest = chat("ours", "longest", 2000)
            yield from _growth(runs, self.ask("ours", "long_chat", **longest))
            trials = {name: partial(cold, name, "reopen", **chat(name, name)) for name in SYSTEMS}
            trials["longest"] = partial(cold, "ours", "reopen", **longest)
            yield from _reopening(alternate(trials, COLD_ROUNDS))

    def crowd(self):
        run = partial(cold, job="crowd", count=1000, delay=0.05)
        samples = alternate({name: partial(run, name) for name in SYSTEMS[:2]}, 3)
        samples |= {name: [run(name)] for name in SYSTEMS[2:]}
        cells = {
            name: middle(runs) | {"mb": median(each["mb"] for each in runs)}
            for name, runs in samples.items()
        }
        checks = [faster(cells, ["langgraph"], 10, clock) for clock in ("cpu", "wall")]
        yield Row("1,000 chats at once, 50 ms model", cells, checks)
        sizes = {system: {"mb": cell["mb"]} for system, cell in cells.items()}
        yield Row("Peak memory for those chats", sizes, [faster(sizes, ["langgraph"], 1, "mb")])

    def imports(self):
        statements = {
            "ours": "from handoffgraph import Agent, StateGraph",
            "langgraph": "from langgraph.graph import StateGraph",
            "openai_agents": "from agents import Agent",
            "pydantic_ai": "from pydantic_ai import Agent",
            "bare": "import asyncio",
        }
        trials = {system: partial(_import, line) for system, line in statements.items()}
        alternate(trials, 1)  # caches the bytecode
        cells = medians(alternate(trials, COLD_ROUNDS))
        yield Row("Import", cells, [faster(cells, ["langgraph"], 3)])

    def request(self):
        with serving() as url:
            cells = self.warm(("ours", "sdk"), "request", url=url, length=1000, count=5)
        yield Row("One request with 1,000 messages", cells, [faster(cells, ["sdk"], 4)])


def _growth(runs, longest):
    early, late = (
        {system: middle([run["tens"][ten] for run in runs[system]]) for system in runs}
        for ten in (1, 19)
    )
    yield Row("Turn 20 of one chat", early)
    slowdown = late["ours"]["cpu"] / early["ours"]["cpu"]
    yield Row("Turn 200 of one chat", late, [growth(slowdown, "x our turn 20", 1.5)])
    yield Row("Turn 2,000 of one chat", {"ours": longest["tens"][-1]})
    sizes = {system: {"mb": runs[system][-1]["mb"]} for system in runs}
    size = sizes["ours"]["mb"]
    yield Row("File after 200 turns", sizes, [growth(size, " MB", 2)])
    linear = growth(longest["mb"] / size, "x the file of 200", 10.5)
    yield Row("File after 2,000 turns", {"ours": {"mb": longest["mb"]}}, [linear])


def _reopening(samples):
    longest = middle(samples.pop("longest"))
    cells = medians(samples)
    whole = {
        system: middle([{c: run[c] + run["imports"][c] for c in ("cpu", "wall")} for run in runs])
        for system, runs in samples.items()
    }
    yield Row("Reopen 200 turns and make one, with imports", whole, [faster(whole, PEERS, 1)])
    yield Row("Reopen 200 turns and make one, after imports", cells, [faster(cells, PEERS, 1)])
    linear = growth(longest["cpu"] / cells["ours"]["cpu"], "x that of 200", 10)
    yield Row("Reopen 2,000 turns and make one, after imports", {"ours": longest}, [linear])


def _import(statement):
    code = (
        f"import time; c, w = time.process_time(), time.perf_counter(); {statement}; "
        "print(time.process_time() - c, time.perf_counter() - w)"
    )
    # -P keeps this repository's agents/ folder from hiding openai-agents.
    cpu, wall = subprocess.check_output([sys.executable, "-P", "-c", code], env=ENV).split()
    return {"cpu": float(cpu) * 1000, "wall": float(wall) * 1000}


HTTP_ROWS = ("http_send", "http_stream", "http_crowd")
ROWS = ("step", "nested", "send", "turn", "sqlite", "long", "crowd", "imports", "request")
PAGE = HERE.parent / "docs" / "performance.md"


def parse_options():
    known = (*HTTP_ROWS, *ROWS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(known):
        parser.error(f"no row is named {min(unknown)}: choose from {', '.join(known)}")
    if options.write and options.rows:
        parser.error("--write replaces the whole table, so name no rows with it")
    if options.write and (missing := report.missing_markers(PAGE)):
        parser.error(f"--write needs {' and '.join(missing)} in docs/performance.md")
    options.rows = options.rows or known
    return options


def run_http_rows(names, write):
    with ExitStack() as stack:
        bench = HttpBench(stack)
        for name in names:
            print(f"Measuring {name}...", file=sys.stderr)
            getattr(bench, name)()
    tables = report.http_tables(bench.results)
    print(tables, end="\n\n", flush=True)
    if write:
        report.rewrite(PAGE, report.HTTP_MARKERS, tables)


def run_rows(names, write):
    rows = []
    with ExitStack() as stack:
        bench = Bench(stack)
        for name in names:
            print(f"Measuring {name}...", file=sys.stderr)
            rows += getattr(bench, name)()
    table = report.table(rows)
    print(table)
    folder = HERE.parent / ("docs" if write else "build")
    folder.mkdir(exist_ok=True)
    if write:
        report.rewrite(PAGE, report.MARKERS, table)
    report.chart(rows, folder / "performance.svg")
    print(f"\nThe chart is {os.path.relpath(folder / 'performance.svg')}")


def main():
    options = parse_options()
    if names := [name for name in options.rows if name in HTTP_ROWS]:
        run_http_rows(names, options.write)
    if names := [name for name in options.rows if name in ROWS]:
        run_rows(names, options.write)


if __name__ == "__main__":
    main()
