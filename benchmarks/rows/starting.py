"""What an import costs a new process."""

import subprocess
import sys
from functools import partial

from targets import Row, faster
from trials import ENV, FEW_ROUNDS

STATEMENTS = {
    "ours": "from handoffgraph import Agent, StateGraph",
    "agent_framework": "from agent_framework import Agent",
    "agno": "from agno.agent import Agent",
    "langgraph": "from langgraph.graph import StateGraph",
    "openai_agents": "from agents import Agent",
    "pydantic_ai": "from pydantic_ai import Agent",
    "bare": "import asyncio",
}


def imports(bench):
    trials = {system: partial(_import, line) for system, line in STATEMENTS.items()}
    if not bench.quick:
        bench.alternate(trials, 1)  # caches the bytecode
    cells = bench.medians(trials, FEW_ROUNDS)
    yield Row("turns", "Import", cells, [faster(cells, ["langgraph"], 3)])


def _import(statement):
    code = (
        f"import time; c, w = time.process_time(), time.perf_counter(); {statement}; "
        "print(time.process_time() - c, time.perf_counter() - w)"
    )
    # -P keeps this repository's agents/ folder from hiding openai-agents.
    cpu, wall = subprocess.check_output([sys.executable, "-P", "-c", code], env=ENV).split()
    return {"cpu": float(cpu) * 1000, "wall": float(wall) * 1000}
