"""A process that has run graphs may fork, as a server that preloads its application does."""

import subprocess
import sys

import pytest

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


@pytest.mark.skipif(sys.platform != "linux", reason="forking with threads is safe only on Linux")
def test_parent_and_child_both_run_graphs_after_a_fork():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=30)
    assert done.stdout.split() == [b"2", b"3"], done.stderr
