"""A server in a process of its own: its token, and how it stops."""

import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from bank_kit import Bank
from server_kit import Desk, Shop, eventually, parsed

from handoffgraph import InvalidInputError, SqliteSaver
from handoffgraph.server import serve
from handoffgraph.testing import Clock

SETUP = """
import socket, sys, threading, uvicorn
from handoffgraph import SqliteSaver
from handoffgraph.server import serve
from server_kit import Shop, mounted
shop, saver = Shop(), SqliteSaver(sys.argv[1])
threading.Thread(target=lambda: (sys.stdin.readline(), shop.release.set()), daemon=True).start()
"""
ALONE = "serve(shop, saver, port=0)"
MOUNTED = """
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/desk/#token=ann")
uvicorn.Server(uvicorn.Config(mounted(shop, saver))).run([listener])
"""


@contextmanager
def started(code, database):
    command, pipe = [sys.executable, "-u", "-c", SETUP + code, database], subprocess.PIPE
    here = Path(__file__).parent
    with subprocess.Popen(command, cwd=here, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            url, token = process.stdout.readline().decode().strip().split("#token=")
            with Desk(url) as desk:
                yield process, desk, token
        finally:
            process.kill()


@pytest.mark.parametrize("code", [ALONE, MOUNTED], ids=["alone", "mounted"])
def test_shutdown_ends_streams_and_lets_a_tool_finish(code, tmp_path):
    with started(code, tmp_path / "db") as (process, desk, token):
        with desk.open_run(token, "slow") as run:
            next(event for event in parsed(run.iter_lines()) if event.get("name") == "progress")
        with desk.follow(token) as stream:
            process.send_signal(signal.SIGTERM)
            stream.read()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.7)
        process.communicate(b"go on\n", timeout=20)
    with SqliteSaver(tmp_path / "db") as saver:
        assert Shop().chat("t", saver).history()[-1].text == "All done."


def test_serve_takes_only_its_token_and_stops_quietly(tmp_path):
    with started(ALONE, tmp_path / "db") as (process, desk, token):
        assert desk.base_url.host == "127.0.0.1"
        assert desk.call(token, "api/me").json()["role"] == "operator"
        for wrong in (b"", b"Bearer", b"Bearer \xe9", f"Bearer {token[:-1]}".encode()):
            assert desk.get("api/me", headers={"Authorization": wrong}).status_code == 401
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=20), process.returncode) == ((b"", b""), 0)


def test_each_person_has_a_link_that_a_secret_makes_last(tmp_path):
    people = {"ann": [], "fay": ["finance"], "olga": ["operator"]}
    code = f"serve(shop, saver, port=0, people={people}, secret='s' * 32)"
    tokens = []
    for _ in range(2):
        with started(code, tmp_path / "db") as (process, desk, first):
            links = [process.stdout.readline().decode().strip() for _ in people]
            tokens.append([first, *(link.split("#token=")[1] for link in links)])
            callers = [desk.call(token, "api/me").json() for token in tokens[0]]
        assert [(me["id"], me["role"], me["roles"]) for me in callers] == [
            ("operator", "operator", []),
            ("ann", "user", []),
            ("fay", "user", ["finance"]),
            ("olga", "operator", []),
        ]
    assert tokens[0] == tokens[1]


@pytest.mark.parametrize(
    "options", [{"secret": "short"}, {"people": {"operator": []}}, {"people": {"fay": "finance"}}]
)
def test_loose_people_and_secrets_are_refused(options):
    with pytest.raises(InvalidInputError):
        serve(Shop(), port=0, **options)


@pytest.mark.parametrize("code", [ALONE, MOUNTED], ids=["alone", "mounted"])
def test_a_deadline_fires_at_start_up_and_a_shutdown_lets_its_turn_end(code, tmp_path):
    long_ago = Clock(datetime.now(UTC) - timedelta(days=1))
    with SqliteSaver(tmp_path / "db", clock=long_ago) as saver:
        chat = Bank().chat("t", saver, metadata={"owner": "ann"})
        chat.send("timed")
        held = "from bank_kit import Bank; shop = Bank(); shop.release.clear()\n"
        with started(held + code, tmp_path / "db") as (process, _, _):
            eventually(lambda: not chat.pending())  # with no request
            process.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.7)
            process.communicate(b"go on\n", timeout=20)
        assert chat.history()[-1].text == "All done."


def test_a_taken_port_is_named():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InvalidInputError, match="another port"),
    ):
        serve(Shop(), port=taken.getsockname()[1])


def test_a_response_is_not_held_back_for_an_acknowledgement(monkeypatch):
    sends_at_once = []

    def accept_one(server, sockets):
        [listener] = sockets
        with socket.create_connection(listener.getsockname()), listener.accept()[0] as connection:
            sends_at_once.append(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) != 0)

    monkeypatch.setattr("uvicorn.Server.run", accept_one)
    serve(Shop(), port=0)
    assert sends_at_once == [True]
