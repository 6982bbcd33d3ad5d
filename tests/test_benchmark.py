"""The benchmark's own instruments, and its jobs on handoffgraph at tiny sizes."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"


def test_the_jobs_prove_their_work_on_the_public_interfaces(tmp_path):
    chat = {"path": str(tmp_path / "chat.db")}
    graph = {"path": str(tmp_path / "graph.db")}
    inbox = {"path": str(tmp_path / "inbox.db")}
    desk = {"path": str(tmp_path / "desk.db")}
    jobs = {
        "turns.first": {"sync": False, "count": 1},
        "turns.with_new_instances": {"count": 1},
        "crowds.at_once": {"count": 2, "delay": 0},
        "long_chats.grow": chat | {"sync": True, "turns": 20},
        "long_chats.reopen_warm": chat | {"sync": False, "turns": 20, "count": 1},
        "served.runs": chat | {"turns": 20, "count": 1},
        "served.run_with_history": chat | {"turns": 20},
        "served.thread_page": chat | {"turns": 20, "count": 1},
        "served.fill_inbox": inbox | {"threads": 4, "waiting": 2},
        "served.inbox": inbox | {"waiting": 2, "count": 1},
        "large_stores.fill": desk | {"threads": 40, "waiting": 20},
        "large_stores.inbox": desk | {"threads": 40, "waiting": 20, "count": 1},
        "large_stores.thread_list": desk | {"threads": 40, "count": 1},
        "large_stores.poll": desk | {"count": 1},
        "graphs.chat_history": chat | {"turns": 20, "count": 1},
        "graphs.fill": graph | {"steps": 20, "rows": 3},
        "graphs.history": graph | {"count": 1},
        "graphs.step_beside_rows": graph | {"rows": 3, "count": 1},
        "teams.approve_one_by_one": {"calls": 2},
        "teams.build_peers": {"count": 3},
        "guarded.switches": {"tools": 4, "switched": True, "count": 1},
        "guarded.guards": {"passing": 1, "redact": True, "count": 1},
        "guarded.redacted_result": {"rows": 2, "redact": True, "count": 1},
        "guarded.simulation": {"trials": 2, "turns": 2},
        "programs.run": {"program": "react", "count": 1},
    }

    done = subprocess.run(
        [sys.executable, BENCHMARKS / "worker.py", "ours"],
        input="".join(json.dumps(job) + "\n" for job in jobs.items()),
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    answers = dict(zip(jobs, map(json.loads, done.stdout.splitlines()), strict=True))
    assert answers["served.run_with_history"]["status"] == 200


@pytest.mark.service
def test_the_relay_counts_one_round_trip_for_each_statement():
    import psycopg
    from services import Postgres

    relay_class = runpy.run_path(str(BENCHMARKS / "wire.py"))["Relay"]
    with (
        Postgres() as server,
        relay_class(server.new_database()) as relay,
        psycopg.connect(relay.url, autocommit=True, prepare_threshold=None) as connection,
    ):
        before = relay.round_trips
        for number in range(7):
            assert connection.execute("SELECT %s::int", [number]).fetchone() == (number,)

        assert relay.round_trips - before == 7
