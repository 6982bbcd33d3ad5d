import json
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

START = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "from handoffgraph.cli import main; main()"
)


@contextmanager
def running(folder, *arguments):
    """Run a command that serves, and yield a function that reads its next line."""
    command = [sys.executable, "-c", START, *arguments, "--port", "0"]
    environment = os.environ | {"XDG_STATE_HOME": str(folder / "state")}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            yield child.stdout.readline
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 0
        finally:
            child.kill()


def link_in(line):
    return urlsplit(line.split()[-1])


def who_has(link, at=None):
    bearer = {"Authorization": f"Bearer {link.fragment.removeprefix('token=')}"}
    with closing(HTTPConnection((at or link).netloc, timeout=60)) as connection:
        connection.request("GET", "/api/me", headers=bearer)
        return json.load(connection.getresponse())


def test_the_demo_prints_a_link_for_each_person(tmp_path):
    with running(tmp_path, "demo") as read:
        assert "not a real model" in read()
        operator, *others = (who_has(link_in(read())) for _ in range(4))
    assert (operator["role"], operator["agent"]) == ("operator", "desk")
    assert [(each["id"], each["role"], each["roles"]) for each in others] == [
        ("ann", "user", []),
        ("fay", "user", ["finance"]),
        ("finn", "user", ["finance"]),
    ]
    assert list(tmp_path.iterdir()) == []


def test_the_demos_links_outlast_a_restart_while_their_secret_is_private(tmp_path):
    def start(earlier=None):
        with running(tmp_path, "demo", "--db", "desk.db") as read:
            read()
            link = link_in(read())
            return link, who_has(earlier or link, at=link).get("role")

    first, _ = start()
    assert start(first)[1] == "operator"
    secret = tmp_path / "state/handoffgraph/demo-secret"
    assert secret.stat().st_mode & 0o777 == 0o600
    secret.chmod(0o644)
    assert start(first)[1] is None


NOTIFIER = """
def tell(item):
    print("Told of", item.kind, flush=True)
"""


def test_serve_makes_peoples_links_and_notifies(cli, tmp_path):
    (tmp_path / "app.py").write_text(NOTIFIER)
    cli("chat", "handoffgraph.demo:desk", typed="I want a person\n")
    options = ("--person", "fay:finance,support", "--notify", "app:tell")
    with running(tmp_path, "serve", "handoffgraph.demo:desk", *options) as read:
        assert who_has(link_in(read()))["role"] == "operator"
        read()
        assert who_has(link_in(read()))["roles"] == ["finance", "support"]
        assert read() == "Told of staff\n"
