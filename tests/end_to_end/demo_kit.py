"""`handoffgraph demo` and its workers as real processes, for a test to stop, kill and restart."""

import os
import re
import socket
import subprocess
import sys
import time
import uuid

from browser_kit import PATIENCE

from handoffgraph import open_saver
from handoffgraph.demo import Shop

# The command, but with a saver whose clock is ahead, so that no test waits for a deadline.
COMMAND = """
import datetime as dt, functools, sys
import handoffgraph

ahead = dt.timedelta(minutes=int(sys.argv.pop(1)))
clock = lambda: dt.datetime.now(dt.UTC) + ahead
handoffgraph.open_saver = functools.partial(handoffgraph.open_saver, clock=clock)

from handoffgraph.cli import main
main()
"""
DESK = ("handoffgraph.demo:desk", "--context", "handoffgraph.demo:Shop")


def wait_until(condition):
    deadline = time.monotonic() + 4 * PATIENCE  # three processes start at once
    while not condition():
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.1)


class Demo:
    """The demo on a database, with two workers if it is given Temporal's address. Use `with`.

    Attributes:
        tokens: The token of each person, from the links that the first start printed.
        minutes_ahead: How far the clocks of the processes that start from now on are ahead.
    """

    def __init__(self, folder, db, temporal=None):
        self.has_workers = temporal is not None
        self.minutes_ahead = 0
        self.tokens = {}
        self._folder = folder
        self._db = db
        self._queue = ("--temporal", temporal, "--task-queue", uuid.uuid4().hex) if temporal else ()
        self._processes = {}

    def __enter__(self):
        # A socket that is bound and does not listen keeps the port while the server is down.
        self._keeper = socket.socket()
        self._keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._keeper.bind(("127.0.0.1", 0))
        self._port = self._keeper.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/"
        self.saver = open_saver(self._db)
        return self

    def __exit__(self, *_):
        self.kill(*self._processes)
        self.saver.close()
        self._keeper.close()

    @property
    def paid(self):
        """The cents that the shop has really paid back, by order."""
        return dict(Shop.beside_threads(self._db).refunds)

    @property
    def turn_runners(self):
        """The names of the processes that may run a turn."""
        return ["worker-1", "worker-2"] if self.has_workers else ["server"]

    def start(self):
        """Start each process that is not running, and wait until all are ready."""
        commands = {"server": ("demo", "--port", str(self._port))}
        if self.has_workers:
            commands |= dict.fromkeys(self.turn_runners, ("worker", *DESK))
        for name, command in commands.items():
            if name not in self._processes:
                self._processes[name] = self._spawn(name, *command, *self._queue)
        wait_until(lambda: all(map(self._is_ready, commands)))
        if not self.tokens:
            self.tokens = dict(re.findall(r"For (?:the )?(\w+).*#token=(\S+)", self._log("server")))

    def stop(self):
        """Ask every process to end, and wait until it has."""
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            process.wait(2 * PATIENCE)
        self._processes.clear()

    def kill(self, *names):
        """End processes as `kill -9` does."""
        killed = [self._processes.pop(name) for name in names]
        for process in killed:
            process.kill()
        for process in killed:
            process.wait()

    def logs(self):
        """Return all that each process has printed since it last started."""
        return "".join(f"{each.name}:\n{each.read_text()}" for each in self._folder.glob("*.log"))

    def _spawn(self, name, *arguments):
        command = [sys.executable, "-c", COMMAND, str(self.minutes_ahead), *arguments]
        with (self._folder / f"{name}.log").open("w") as log:
            return subprocess.Popen(
                [*command, "--db", self._db],
                cwd=self._folder,
                env=os.environ | {"XDG_STATE_HOME": str(self._folder / "state")},
                stdout=log,
                stderr=log,
            )

    def _log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def _is_ready(self, name):
        assert self._processes[name].poll() is None, self._log(name)
        return re.search("Orders refunded so far|Working for desk", self._log(name))
