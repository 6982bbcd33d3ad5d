"""Runs each system in a process of its own, in rounds that alternate between them."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from worker import OFFLINE

HERE = Path(__file__).resolve().parent
ENV = {**os.environ, **OFFLINE, "PYTHONDONTWRITEBYTECODE": "", "PYTHONOPTIMIZE": ""}


@contextmanager
def worker(system, program="worker.py"):
    """Starts a process for a system, and gives a function that runs a job there."""

    def ask(job, **arguments):
        print(json.dumps([job, arguments]), file=process.stdin, flush=True)
        line = process.stdout.readline()
        if not line:
            sys.exit(f"{system} failed in {job}: see the error above.")
        return json.loads(line)

    command = [sys.executable, HERE / program, system]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=ENV) as process:
        yield ask


def cold(system, job, **arguments):
    with worker(system) as ask:
        return ask(job, **arguments)


def alternate(trials, rounds):
    """Runs each trial once a round, in an order that flips, and returns the samples of each."""
    samples = {name: [] for name in trials}
    for number in range(rounds):
        for name in reversed(trials) if number % 2 else trials:
            samples[name].append(trials[name]())
    return samples


def middle(samples):
    return {clock: median(sample[clock] for sample in samples) for clock in ("cpu", "wall")}


def medians(samples):
    return {name: middle(values) for name, values in samples.items()}
