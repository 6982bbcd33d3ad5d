"""Real processes on one thread. Tests that wait for a lease to run out are marked `service`."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from holders import open_chat, send, wait_for

from handoffgraph import ThreadBusyError, open_saver

PROCESSES = multiprocessing.get_context("spawn")
slow = pytest.mark.service


@pytest.fixture
def start(database, tmp_path):
    """Start a process that sends these messages."""
    started = []

    def start_one(*messages, barrier=None):
        process = PROCESSES.Process(target=send, args=(database, tmp_path, messages, barrier))
        process.start()
        started.append(process)
        return process

    yield start_one
    for process in started:
        process.kill()
        process.join()


@pytest.fixture
def payer(start, tmp_path):
    """A process that holds the thread, and stays inside its tool until the file `go` exists."""
    process = start("pay")
    wait_for(tmp_path / "started")
    return process


def outcomes(folder, *processes):
    for process in processes:
        process.join(100)
        assert process.exitcode == 0
    return (folder / "outcome").read_text().splitlines()


def tool_ends(saver):
    return [
        e.content["status"] for e in saver.audit("shared", content=True) if e.kind == "tool_end"
    ]


@slow
def test_eight_processes_leave_200_whole_turns(start, database, tmp_path):
    barrier = PROCESSES.Barrier(8)
    sent = [[f"{sender}:{number}" for number in range(25)] for sender in range(8)]
    senders = [start(*messages, barrier=barrier) for messages in sent]
    assert sorted(outcomes(tmp_path, *senders)) == [f"Heard {each[-1]}" for each in sent]
    with open_saver(database) as saver:
        texts = [message.text for message in open_chat(saver, tmp_path).history()]
        kinds = [e.kind for e in saver.audit("shared") if e.kind in ("message", "reply")]
        saver.verify("shared")
    assert kinds == ["message", "reply"] * 200
    assert texts[1::2] == [f"Heard {text}" for text in texts[::2]]
    assert [[text for text in texts[::2] if text in each] for each in sent] == sent


@slow
@pytest.mark.parametrize("message", ["freeze", "freeze, then pay"])
def test_a_holder_that_wakes_after_a_takeover_does_nothing(start, database, tmp_path, message):
    (tmp_path / "go").touch()
    sleeper = start(message)
    assert os.WIFSTOPPED(os.waitpid(sleeper.pid, os.WUNTRACED)[1])
    with open_saver(database, busy_timeout=10) as saver:
        assert open_chat(saver, tmp_path).send("mine").text == "Heard mine"
        head = saver.verify("shared")
        os.kill(sleeper.pid, signal.SIGCONT)
        assert outcomes(tmp_path, sleeper) == ["LeaseLostError"]
        assert saver.verify("shared") == head
    assert not (tmp_path / "started").exists()


@slow
def test_a_killed_holder_frees_its_thread_within_ten_seconds(payer, database, tmp_path):
    with open_saver(database, busy_timeout=10) as saver:
        payer.kill()
        assert "unknown" in open_chat(saver, tmp_path).send("pay", message_id="pay").text
        assert tool_ends(saver) == ["unknown"]
        saver.verify("shared")


@slow
def test_a_live_holder_keeps_its_lease_through_a_long_tool(payer, database, tmp_path):
    with open_saver(database, busy_timeout=10) as saver:
        with pytest.raises(ThreadBusyError):
            open_chat(saver, tmp_path).send("mine")
        (tmp_path / "go").touch()
        assert outcomes(tmp_path, payer) == ["Paid."]
        assert tool_ends(saver) == ["ok"]


def test_no_busy_timeout_rejects_a_message_and_stores_nothing(payer, database, tmp_path):
    with open_saver(database, busy_timeout=0) as saver:
        chat, head = open_chat(saver, tmp_path), saver.verify("shared")
        with pytest.raises(ThreadBusyError):
            chat.send("mine")
        assert saver.verify("shared") == head
        (tmp_path / "go").touch()
        assert outcomes(tmp_path, payer) == ["Paid."]
        assert chat.send("mine").text == "Heard mine"


def test_a_cancel_from_another_process_lets_the_tool_finish(payer, database, tmp_path):
    with open_saver(database) as saver, ThreadPoolExecutor(1) as pool:
        chat = open_chat(saver, tmp_path)
        cancelling = pool.submit(chat.cancel, actor="ops")
        waited = wait([cancelling], timeout=1.5).not_done  # ample time for the holder to hear
        (tmp_path / "go").touch()
        assert waited and cancelling.result(60)
        assert outcomes(tmp_path, payer) == ["RunCancelledError"]
        assert (tmp_path / "paid").read_text() == "paid\n"
        assert tool_ends(saver) == ["ok"]
        assert chat.send("next").text == "Heard next"
        saver.verify("shared")
