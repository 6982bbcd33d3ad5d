"""Private servers on loopback, for the tests marked `service` and for the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

TEMPORAL_HOME = Path(__file__).resolve().parents[1] / ".temporal"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    """A throwaway PostgreSQL server. Use it with `with`.

    Turn `fsync` off for one that is restarted in a test. Its recovery would first wait for the disk
    to take each of its files, and a crash of the server alone loses nothing either way.
    """

    def __init__(self, fsync=True):
        self._fsync = fsync
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = shutil.which("initdb") or (installed and installed[-1])
        if not initdb:
            raise RuntimeError("PostgreSQL's initdb is not on PATH. Install the server.")
        self._programs = Path(initdb).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        self.port = free_port()

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="handoffgraph-postgres-")
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self._fsync}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        """As a crash would: clients get no warning, and the next start recovers from the WAL."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def new_database(self):
        """The URL of an empty database."""
        name = f"db_{uuid.uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "test", name)
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def dump(self, url):
        """All that a database holds, as `pg_dump` writes it."""
        return self._run("pg_dump", url).encode()

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(
            command, cwd=self._folder, user=self._user, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
        return done.stdout


class PgBouncer:
    """A throwaway PgBouncer in transaction mode before a `Postgres`. Use it with `with`.

    Its other settings are the defaults, unless they are given.
    """

    def __init__(self, postgres, **settings):
        self._program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        if not self._program:
            raise RuntimeError("pgbouncer is not on PATH. Install PgBouncer.")
        self._postgres = postgres
        self._settings = settings
        self.port = free_port()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="handoffgraph-pgbouncer-"))
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(self._folder, user)
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": "transaction",
        } | self._settings
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={self._postgres.port} user=test",
            "[pgbouncer]",
            *(f"{name} = {value}" for name, value in settings.items()),
        ]
        (self._folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        with (self._folder / "log").open("w") as log:
            command = [self._program, "pgbouncer.ini"]
            self._server = subprocess.Popen(command, cwd=self._folder, user=user, stderr=log)
        deadline = time.monotonic() + 60
        while not self._is_ready():
            if self._server.poll() is not None or time.monotonic() > deadline:
                said = (self._folder / "log").read_text()
                self.__exit__()
                raise RuntimeError(f"PgBouncer did not start: {said}")
            time.sleep(0.02)
        return self

    def __exit__(self, *_):
        self._server.kill()
        self._server.wait()
        shutil.rmtree(self._folder)

    def _is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def before(self, url):
        """The URL that reaches one of the server's databases through this pool."""
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")


def temporal_program():
    """Temporal's CLI: from PATH, or else installed once into the checkout."""
    installed = TEMPORAL_HOME / "bin" / "temporal"
    if found := shutil.which("temporal") or shutil.which(installed):
        return found
    if not shutil.which("micromamba"):
        raise RuntimeError(
            "Temporal's CLI is not on PATH. Install `temporal`, or install `micromamba`, "
            "which is then used to fetch it from conda-forge."
        )
    create = ["micromamba", "create", "-y", "-p", TEMPORAL_HOME, "-c", "conda-forge"]
    done = subprocess.run([*create, "temporalio-cli"], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"micromamba could not install Temporal's CLI: {done.stderr}")
    return installed


class Temporal:
    """A throwaway Temporal dev server at `address`. Use it with `with`."""

    def __init__(self):
        self._program = temporal_program()
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="handoffgraph-temporal-"))
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = (
            f"--headless --ip 127.0.0.1 --port {self.port} --db-filename state.db "
            "--sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=NORMAL "
            "--dynamic-config-value frontend.enableServerVersionCheck=false"
        )
        with (self._folder / "log").open("a") as log:
            self._server = subprocess.Popen(
                [self._program, "server", "start-dev", *options.split()],
                cwd=self._folder,
                env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 60
        while not self._is_ready():
            if self._server.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"Temporal did not start: {(self._folder / 'log').read_text()}")
            time.sleep(0.1)

    def stop(self):
        """As a crash would. The next start finds every workflow as it was."""
        self._server.kill()
        self._server.wait()

    def _is_ready(self):
        # The user's own settings could name another server, or a key.
        alone = ["--disable-config-env", "--disable-config-file", "--command-timeout", "2s"]
        command = [self._program, "workflow", "count", "--address", self.address, *alone]
        return subprocess.run(command, capture_output=True).returncode == 0
