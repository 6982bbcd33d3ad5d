"""Logs go to the standard `logging` tree, name things, and carry no content."""

import logging
import subprocess
import sys
from contextlib import suppress

import pytest
from team_kit import desk

from handoffgraph import Approve, InMemorySaver, tool
from handoffgraph.testing import ScriptedModel, call


@tool(approval=True)
def explode(text: str) -> str:
    raise KeyError("MARKER in an error")


@pytest.mark.parametrize(
    ("steps", "agent", "error"),
    [
        ([call("explode", text="MARKER"), call("MARKER"), "MARKER", "MARKER"], "ann", "KeyError"),
        ([OSError("MARKER"), "MARKER"], "ann", "OSError"),
        (["MARKER", OSError("MARKER")], "desk", "OSError"),
    ],
)
def test_a_failure_is_logged_once_with_its_place_and_no_content(caplog, steps, agent, error):
    caplog.set_level(logging.DEBUG, "handoffgraph")
    model, saver = ScriptedModel(call("ask_ann", task="MARKER"), *steps), InMemorySaver()
    chat = desk(model, {"tools": [explode]}).chat("t", saver, "MARKER", {"note": "MARKER"})
    with suppress(OSError):
        if chat.send("MARKER").status == "paused":
            chat.resume(Approve(), role="operator")
    (failure,) = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert (failure.thread_id, failure.agent, failure.error) == ("t", agent, error)
    assert failure.run_id
    assert any(" in explode" in frame or " in complete" in frame for frame in failure.frames)
    (entry,) = [entry for entry in saver.audit("t", content=True) if entry.seq == failure.seq]
    assert error in str(entry.content)
    assert len(caplog.records) > 1
    for record in caplog.records:
        assert (record.thread_id, record.exc_info) == ("t", None)
        assert "MARKER" not in repr(vars(record))


QUIET = """
import logging, structlog
from handoffgraph import Agent
from handoffgraph.testing import ScriptedModel, call

def explode() -> str:
    raise KeyError

Agent(model=ScriptedModel(call("explode"), "Done."), tools=[explode]).chat().send("hi")
assert not logging.root.handlers and not structlog.is_configured()
assert logging.getLogger("handoffgraph").level == logging.NOTSET
"""


def test_the_library_neither_prints_nor_configures_logging():
    done = subprocess.run([sys.executable, "-c", QUIET], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
