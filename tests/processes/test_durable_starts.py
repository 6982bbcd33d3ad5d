"""What must survive a power loss is flushed, whichever task's commit happens to carry it."""

from typing import TypedDict

from handoffgraph import START, SqliteSaver, StateGraph
from handoffgraph.core import current_runtime


class State(TypedDict):
    n: int


def test_any_commit_that_carries_a_tool_start_is_flushed(tmp_path):
    async def start_a_tool(state):
        runtime = current_runtime()
        runtime.record("tool_start", key="call", now=True, settled=False)
        await runtime.commit()  # as a sibling task's commit would
        [(level,)] = saver.store.write("PRAGMA synchronous")
        return {"n": level}

    builder = StateGraph(State)
    builder.add_node("start_a_tool", start_a_tool)
    builder.add_edge(START, "start_a_tool")
    with SqliteSaver(tmp_path / "threads.db") as saver:
        state = builder.compile(saver).invoke({"n": 0}, {"configurable": {"thread_id": "t"}})
    assert state["n"] == 2  # SQLite's FULL
