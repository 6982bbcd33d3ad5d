"""Fixtures that run one test on every store, and under both sync and async callers."""

import asyncio
import os
import signal
from contextlib import ExitStack

import pytest
from services import PgBouncer, Postgres, Temporal

from handoffgraph import InMemorySaver, Saver, SqliteSaver, open_saver


@pytest.fixture(scope="session")
def postgres():
    """For tests marked `service`, which `make test-all` runs."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    """For tests marked `service`: a pool in transaction mode before `postgres`."""
    with PgBouncer(postgres) as pool:
        yield pool


@pytest.fixture(scope="session")
def temporal():
    """For tests marked `service`. They share it, so each takes a task queue of its own."""
    with Temporal() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.service)])
def database(request, tmp_path):
    """Where an empty database is, for `open_saver`: a path, and then a PostgreSQL URL."""
    if request.param == "sqlite":
        return str(tmp_path / "threads.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(params=["memory", "sqlite"])
def saver(request, tmp_path):
    in_memory = request.param == "memory"
    with InMemorySaver() if in_memory else SqliteSaver(tmp_path / "threads.db") as opened:
        yield opened


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.service)])
def fresh(request, tmp_path):
    """Each call gives a saver on the same threads, with nothing cached."""
    where, memory = tmp_path / "threads.db", InMemorySaver().store
    if request.param == "postgres":
        where = request.getfixturevalue("postgres").new_database()

    def open_one(**options):
        if request.param == "memory":
            return Saver(memory, **options)
        return stack.enter_context(open_saver(where, **options))

    with ExitStack() as stack:
        yield open_one


@pytest.fixture
def reopen(tmp_path):
    """Each call opens the same SQLite file with nothing cached, as a new process would."""
    opened = []

    def open_again(**options):
        opened.append(SqliteSaver(tmp_path / "reopened.db", **options))
        return opened[-1]

    yield open_again
    for each in opened:
        each.close()


class Caller:
    """`run(graph, ...)` invokes; `run.stream(graph, ...)` lists a stream's chunks."""

    def __init__(self, is_async):
        self.is_async = is_async

    def __call__(self, graph, *args, **options):
        if self.is_async:
            return asyncio.run(graph.ainvoke(*args, **options))
        return graph.invoke(*args, **options)

    def stream(self, source, *args, **options):
        async def collect():
            return [chunk async for chunk in source.astream(*args, **options)]

        return asyncio.run(collect()) if self.is_async else list(source.stream(*args, **options))


@pytest.fixture(params=["sync", "async"])
def run(request):
    return Caller(request.param == "async")


@pytest.fixture(autouse=bool(os.environ.get("HANDOFFGRAPH_TEST_SNAPSHOTS")))
def many_snapshots(monkeypatch):
    """Makes a snapshot wherever one can be made, and has each run begin from the last one."""
    monkeypatch.setattr("handoffgraph.core.journal.view.STRETCH", 1)
    monkeypatch.setattr("handoffgraph.core.journal.loading.MOST_FOLDED", 0)


@pytest.fixture
def ctrl_c():
    """Lets SIGINT interrupt. A shell starts its background jobs with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
