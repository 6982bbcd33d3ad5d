"""`worker` and `serve --temporal`, and the commands that act ahead of a thread's jobs."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from remote_kit import Desk, until

from handoffgraph import RunCancelledError
from handoffgraph.cli import main
from handoffgraph.temporal import StillWaitingError

pytestmark = pytest.mark.service


@contextmanager
def started(name, site, url, *more):
    program = [sys.executable, "-u", "-m", "handoffgraph", name, "remote_kit:Desk", *more]
    places = ["--db", url, "--temporal", site.address, "--task-queue", site.queue]
    here, pipe = Path(__file__).parent, subprocess.PIPE
    with subprocess.Popen(program + places, cwd=here, stdout=pipe, text=True) as process:
        try:
            yield process, process.stdout.readline()
        finally:
            process.kill()


def test_sigterm_lets_a_workers_turn_end(site, url, tmp_path):
    chat = site.chat(metadata={"owner": "ann"})
    with (
        started("worker", site, url, "--context", "remote_kit:owner") as (worker, line),
        ThreadPoolExecutor() as pool,
    ):
        assert site.queue in line
        assert "for ann" in chat.send("look").text
        sending = pool.submit(chat.send, f"hold {tmp_path}")
        until((tmp_path / "began").exists)
        worker.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            worker.wait(0.7)
        (tmp_path / "go").touch()
        assert (sending.result().text, worker.wait(20)) == ("Result: held", 0)
    assert (tmp_path / "began").read_text() == "x"


def test_serve_runs_an_approval_on_a_worker(site, url):
    site.work()
    chat = site.chat(thread_id="served")
    with started("serve", site, url, "--port", "0") as (_, line):
        base, token = line.split()[-1].split("#token=")
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=base, headers=headers, timeout=20, trust_env=False) as desk:
            messages = [{"id": "m", "role": "user", "content": "pay"}]
            run = desk.post(
                "agent", json={"threadId": "served", "runId": "r", "messages": messages}
            )
            assert "TEXT_MESSAGE_CONTENT" in run.text and "RUN_FINISHED" in run.text
            answer = {"thread": "served", "id": chat.pending()[0].id, "decision": "approve"}
            assert desk.post("api/answer", json=answer).status_code == 200
            until(lambda: chat.history()[-1].text == "Result: paid 5")
            assert desk.post("api/answer", json=answer).json()["repeat"]
            assert desk.post("api/answer", json=answer | {"decision": "reject"}).status_code == 409
    assert until(site.runs)


@pytest.mark.parametrize("begun", [False, True], ids=["first", "later"])
def test_cancel_calls_off_a_message_that_waits_for_a_worker(site, url, begun):
    def cancel(*more):
        program = [sys.executable, "-m", "handoffgraph", "cancel", "remote_kit:Desk"]
        program += [chat.thread_id, "--db", url, *more]
        return subprocess.run(program, cwd=Path(__file__).parent, capture_output=True, text=True)

    chat = site.chat(timeout=60)
    if begun:
        Desk().chat(chat.thread_id, site.saver).send("earlier")
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(chat.send, "never")
        until(lambda: chat.view().queued)
        assert (cancel("--actor", "").returncode, chat.view().queued) == (1, 1)
        assert "Cancelled" in cancel().stdout
        assert isinstance(sending.exception(), RunCancelledError)
    site.work()
    chat.send("next")
    assert [each.text for each in chat.history()[::2]] == ["earlier"] * begun + ["next"]


@pytest.fixture
def command(url, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit):
            main([*arguments, "--db", url])
        return "".join(capsys.readouterr())

    return run


def leave(chat, text, **options):
    with pytest.raises(StillWaitingError):
        chat.send(text, **options)


def test_an_approver_is_shown_a_message_that_waits_for_a_worker(site, command):
    chat = site.chat(timeout=0)
    leave(chat, "pay", message_id="m")  # a worker has stored it, and is yet to end its job
    Desk().chat(chat.thread_id, site.saver).send("pay", message_id="m")
    leave(chat, "STOP", if_paused="queue")
    [request] = chat.pending()
    approve = ("approve", "remote_kit:Desk", chat.thread_id, request.id)
    assert "has written since: 'STOP'." in command(*approve)
    assert "user (queued): STOP" in command("show", chat.thread_id)
    assert "has written since" in command("inbox")
    assert chat.pending() == [request]
    assert "paid 5" in command(*approve, "--anyway")


def test_staff_at_a_terminal_get_the_messages_that_wait_for_a_worker(site, command):
    chat = site.chat(timeout=0)
    where = ("remote_kit:Desk", chat.thread_id)
    steps = {"one": ["take-over"], "two": ["say", "Bo here."], "three": ["hand-back"]}
    for text, (name, *more) in steps.items():
        leave(chat, text)
        command(name, *where, *more)
        assert chat.view().queued == 0
    assert [each.text for each in chat.history()] == ["one", "two", "Bo here.", "three"]
