import os
import select
import subprocess
import sys

import pytest

from handoffgraph import SqliteSaver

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
main(["chat", "app:agent", "--db", "desk.db", "--thread", "t"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux terminal")
def test_ctrl_c_cancels_the_turn_and_keeps_the_chat(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    child = subprocess.Popen(
        [sys.executable, "-c", START], cwd=tmp_path, start_new_session=True, **streams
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
        enter(b"dig\n", b"Digging")
        assert b"Cancelled." in enter(b"\x03", b"you: ")
        assert b"Still here." in enter(b"hello\n", b"you: ")
        os.write(ours, b"\x04")
        assert child.wait(60) == 0
    finally:
        child.kill()
        os.close(ours)
        os.close(theirs)
    with SqliteSaver(tmp_path / "desk.db") as saver:
        replies = [e.content for e in saver.audit("t", content=True) if e.kind == "reply"]
    assert [reply["status"] for reply in replies] == ["cancelled", "done"]
