"""A process that has run graphs may fork, as a server that preloads its application does."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="forking with threads is safe only on Linux"
)

PROGRAM = """
import asyncio, os, sys, time
from typing import TypedDict
from handoffgraph import START, StateGraph

class State(TypedDict):
    n: int

async def count(state):
    await asyncio.to_thread(time.sleep, 0.01)  # another thread has to wake the loop
    return {"n": state["n"] + 1}

builder = StateGraph(State)
builder.add_node("count", count)
builder.add_edge(START, "count")
graph = builder.compile()
graph.invoke({"n": 0})
if os.fork() == 0:
    sys.exit(graph.invoke({"n": 1})["n"])
print(os.waitstatus_to_exitcode(os.wait()[1]), graph.invoke({"n": 2})["n"])
"""


def test_parent_and_child_both_run_graphs_after_a_fork():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=30)
    assert done.stdout.split() == [b"2", b"3"], done.stderr


SCENES = ["preloaded", "during_a_run", "during_commits", "inside_a_node", "renewing", "outliving"]


def play(scene, where):
    program = Path(__file__).with_name("forked_savers.py")
    command = [sys.executable, program, scene, where]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("scene", SCENES)
def test_a_saver_made_before_a_fork_works_in_both_processes(database, scene):
    play(scene, database)


@pytest.mark.parametrize("scene", [scene for scene in SCENES if scene != "renewing"])
def test_a_child_has_its_own_copy_of_a_saver_in_memory(scene):
    play(scene, "memory")
