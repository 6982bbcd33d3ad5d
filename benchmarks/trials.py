"""Runs each system in a process of its own, in rounds that alternate between them."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from worker import OFFLINE

HERE = Path(__file__).resolve().parent
ENV = {**os.environ, **OFFLINE, "PYTHONDONTWRITEBYTECODE": "", "PYTHONOPTIMIZE": ""}
ROUNDS = 11
FEW_ROUNDS = 5
"""For rounds that each start a process or copy a store."""
ROUND_SECONDS = 0.3


class JobError(Exception):
    """A job ended its process, which has printed why."""


@contextmanager
def process(system):
    """Starts a process for a system, and gives a function that runs a job there."""

    def ask(job, **arguments):
        print(json.dumps([job, arguments]), file=started.stdin, flush=True)
        line = started.stdout.readline()
        if not line:
            raise JobError(f"{system} failed in {job}: see the error above.")
        return json.loads(line)

    command = [sys.executable, HERE / "worker.py", system]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=ENV) as started:
        yield ask


class Bench(ExitStack):
    """What a row measures with. It keeps a process for each system, and a `log` of every job.

    When `quick`, sizes are small and there is one round, which proves only that the rows run.
    """

    def __init__(self, stores, quick):
        super().__init__()
        self.stores = stores
        self.quick = quick
        self.log = []
        self._processes = {}

    def size(self, full, quick):
        return quick if self.quick else full

    def ask(self, system, job, replica=0, **arguments):
        """Runs a job in the system's lasting process. Another `replica` is another such process."""
        if (system, replica) not in self._processes:
            self._processes[system, replica] = self.enter_context(process(system))
        return self._logged(self._processes[system, replica], system, job, arguments)

    def cold(self, system, job, **arguments):
        """Runs a job in a new process."""
        with process(system) as ask:
            return self._logged(ask, system, job, arguments)

    def _logged(self, ask, system, job, arguments):
        answer = ask(job, **arguments)
        self.log.append({"system": system, "job": job, "arguments": arguments, "answer": answer})
        return answer

    def stop_processes(self):
        self._processes.clear()
        self.close()

    def alternate(self, trials, rounds):
        """Runs each trial once a round, in an order that flips, and returns the samples of each."""
        samples = {name: [] for name in trials}
        for number in range(self.size(rounds, 1)):
            for name in reversed(trials) if number % 2 else trials:
                samples[name].append(trials[name]())
        return samples

    def trial(self, system, job, count, **arguments):
        """Warms a job up, and returns a trial whose batch lasts about as long as any other's.

        A very short batch would be mostly its start on cold caches.
        """
        ask = partial(self.ask, system, job, **arguments)
        if not self.quick:
            seconds = min(ask(count=count)["seconds"] for _ in range(2))
            count = max(count, round(count * ROUND_SECONDS / seconds))
        return partial(ask, count=count)

    def medians(self, trials, rounds=ROUNDS):
        return {name: middle(runs) for name, runs in self.alternate(trials, rounds).items()}

    def warm(self, systems, job, count, **arguments):
        """Returns each system's median for one job."""
        return self.medians({name: self.trial(name, job, count, **arguments) for name in systems})


def middle(samples):
    """Returns the median of each figure."""
    figures = [key for key in ("cpu", "wall", "bytes") if key in samples[0]]
    return {key: median(sample[key] for sample in samples) for key in figures}
