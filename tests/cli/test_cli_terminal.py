import os
import select
import subprocess
import sys
from contextlib import contextmanager

import pytest

from handoffgraph import SqliteSaver
from handoffgraph.demo import desk

APP = """
import asyncio
from handoffgraph import Agent, ToolContext, tool
from handoffgraph.testing import ScriptedModel, call

@tool(idempotent=True)
async def dig(ctx: ToolContext) -> str:
    ctx.progress("Digging")
    await asyncio.Event().wait()

agent = Agent(model=ScriptedModel(call("dig"), "Still here."), tools=(dig,))
"""
# Opening a terminal makes it a new session's own, so that a typed Ctrl-C becomes a signal.
START = """
import os, signal
os.close(os.open(os.ttyname(0), os.O_RDWR))
signal.signal(signal.SIGINT, signal.default_int_handler)
from handoffgraph.cli import main
from handoffgraph.core import ends
ends.PATIENCE = 0.1  # how long a cancel waits for a call that never ends
main(["chat", "app:agent", "--db", "desk.db", "--thread", "t"])
"""


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux terminal")


@contextmanager
def terminal(folder, app):
    """Run a chat at a terminal. Yield a function that types, and reads until it sees some text."""
    (folder / "app.py").write_text(app)
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    child = subprocess.Popen(
        [sys.executable, "-c", START], cwd=folder, start_new_session=True, **streams
    )

    def enter(keys, until):
        os.write(ours, keys)
        seen = b""
        while until not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)
        return seen

    try:
        enter(b"", b"you: ")
        yield enter
        os.write(ours, b"\x04")
        assert child.wait(60) == 0
    finally:
        child.kill()
        os.close(ours)
        os.close(theirs)


def test_ctrl_c_cancels_the_turn_and_keeps_the_chat(tmp_path):
    with terminal(tmp_path, APP) as enter:
        enter(b"dig\n", b"Digging")
        assert b"Cancelled." in enter(b"\x03", b"you: ")
        assert b"Still here." in enter(b"hello\n", b"you: ")
    with SqliteSaver(tmp_path / "desk.db") as saver:
        replies = [e.content for e in saver.audit("t", content=True) if e.kind == "reply"]
    assert [reply["status"] for reply in replies] == ["cancelled", "done"]


def test_what_staff_say_elsewhere_appears_with_no_key_pressed(tmp_path):
    with terminal(tmp_path, "from handoffgraph.demo import desk as agent") as enter:
        assert b"Staff have this chat" in enter(b"I want a person\n", b"you: ")
        with SqliteSaver(tmp_path / "desk.db") as saver:
            desk.chat("t", saver).say("Sam here.", actor="sam")
        assert enter(b"", b"you: ").count(b"Sam here.") == 1
