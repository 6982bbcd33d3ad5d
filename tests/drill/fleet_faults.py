"""Real worker processes, and what the drill does to them and to their database."""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict

import psycopg
from drill_teams import Ledger

FREEZE_LIMIT = 20
OUTAGE_SECONDS = 2


def wait_until(condition, seconds):
    """The first true value of `condition()`, or None if there is none in time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if value := condition():
            return value
        time.sleep(0.05)
    return None


class Fleet:
    """Three `handoffgraph worker` processes. Each fault returns how many running turns it hit."""

    def __init__(self, postgres, url, address, folder):
        self._postgres, self._url, self._address, self._folder = postgres, url, address, folder
        self._workers = {}
        self.orphans = {}
        """When a turn lost its worker, by its thread and the last entry that it had."""

    def __enter__(self):
        try:
            self._add(3)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for worker in self._workers.values():
            worker.kill()
            worker.wait()

    def kill(self):
        pid, hit = self._strike(signal.SIGKILL)
        self._workers.pop(pid).wait()
        self._add(1)
        return len(hit)

    def freeze(self):
        """It thaws once others work on its turns, which is when it could do the most harm."""
        pid, hit = self._strike(signal.SIGSTOP)
        wait_until(lambda: not hit.intersection(self._held()), FREEZE_LIMIT)
        self._workers[pid].send_signal(signal.SIGCONT)
        return len(hit)

    def restart_postgres(self):
        self._busiest()
        hit = sum(map(len, self._running().values()))
        self._postgres.stop()
        time.sleep(OUTAGE_SECONDS)
        self._postgres.start()
        return hit

    def drain(self):
        """Each worker's exit code after SIGTERM."""
        for worker in self._workers.values():
            worker.terminate()
        return [worker.wait(60) for worker in self._workers.values()]

    def _strike(self, how):
        pid = self._busiest()
        self._workers[pid].send_signal(how)
        when = time.time()
        time.sleep(0.2)  # a commit that was on its way lands
        hit = self._running()[pid]
        self.orphans |= dict.fromkeys(hit, when)
        return pid, hit

    def _busiest(self):
        """Wait for a worker with two turns, since one might end before the fault arrives."""
        wait_until(lambda: any(len(turns) > 1 for turns in self._running().values()), 3)
        running = self._running()
        return max(self._workers, key=lambda pid: len(running[pid]))

    def _running(self):
        running = defaultdict(set)
        for thread, head in self._held() - self.orphans.keys():
            running[int(Ledger(self._folder / thread).read("worker")[-1])].add((thread, head))
        return running

    def _held(self):
        with psycopg.connect(self._url) as connection:
            return set(
                connection.execute("SELECT id, head FROM hg_threads WHERE owner IS NOT NULL")
            )

    def _add(self, count):
        command = [sys.executable, "-m", "handoffgraph", "worker", "fleet_team:team"]
        command += ["--db", self._url, "--temporal", self._address]
        command += ["--context", "fleet_team:context"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        path = self._folder / "workers.log"
        path.touch()
        ready = path.read_text().count("Working for") + count
        with path.open("a") as log:
            for _ in range(count):
                worker = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
                self._workers[worker.pid] = worker
        if not wait_until(lambda: path.read_text().count("Working for") == ready, 60):
            raise RuntimeError(f"A worker did not start: {path.read_text()}")
