"""A remote agent that was made, and used, before its process forks."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.service,
    pytest.mark.skipif(sys.platform != "linux", reason="forking with threads is safe only there"),
]

PROGRAM = """
import asyncio, os, signal, sys
from remote_kit import Desk
from temporalio.client import Client
from handoffgraph import PostgresSaver
from handoffgraph.temporal import TemporalError, remote

url, address, queue, given = sys.argv[1:]
sys.modules["handoffgraph.temporal.remote_chat"].POLL_SECONDS = 3600  # only the relay tells
temporal = asyncio.run(Client.connect(address)) if given == "client" else address
chat = remote(Desk(), PostgresSaver(url), temporal, task_queue=queue, timeout=None).chat(queue)
chat.send("before")
if os.fork() == 0:
    signal.alarm(60)
    try:
        chat.send("child")
    except TemporalError as error:
        print(error, flush=True)
    os._exit(0)
assert os.wait()[1] == 0
chat.send("after")
"""


def fork_and_send(site, url, given):
    """Return what the child printed, and the messages that the thread got."""
    site.work()
    kit = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
    command = [sys.executable, "-c", kit + PROGRAM, url, site.address, site.queue, given]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    history = site.chat(thread_id=site.queue).history()
    return done.stdout, [message.text for message in history if message.role == "user"]


def test_the_child_connects_and_listens_for_itself(site, url):
    assert fork_and_send(site, url, "address") == ("", ["before", "child", "after"])


def test_the_child_is_told_that_its_parent_s_client_accepted_nothing(site, url):
    said, messages = fork_and_send(site, url, "client")
    assert "fork" in said and "Nothing was accepted" in said
    assert messages == ["before", "after"]
    assert not any(content for (content,) in site.inbox(site.chat(thread_id=site.queue)))
