"""The steps of an agent's own graph ride in its records, and are checkpoints all the same."""

import gc
import operator
from typing import Annotated, TypedDict

import pytest

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    Approve,
    Command,
    InMemorySaver,
    InvalidInputError,
    MessagesState,
    RepeatedEffectError,
    StateGraph,
    Supervisor,
    ToolCall,
    tool,
)

THREAD = {"configurable": {"thread_id": "t"}}
GRAPH_KINDS = {"run", "input", "step", "handoff", "end"}


class Model:
    """The desk asks the worker, who calls the tool that the user named."""

    async def complete(self, request, listener):
        last = request.messages[-1]
        if last.role == "tool":
            return AIMessage(f"{request.agent}: {last.text}")
        if request.agent == "desk":
            call = ToolCall("ask", "ask_worker", f'{{"task": "{last.text}"}}')
        else:
            call = ToolCall("call", last.text)
        return AIMessage(tool_calls=(call,))


@tool
def look() -> Command:
    """Look."""
    return Command(update={"log": ["looked"]})


@tool(approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


class Books(TypedDict):
    log: Annotated[list[str], operator.add]


def desk():
    class Worker(Agent):
        """Works."""

        Shared = Books
        tools = (look, pay)

    return Supervisor(name="desk", model=Model(), agents=[Worker])


def kinds(saver):
    return [event.kind for event in saver.audit("t")]


def whole_history(graph, config=THREAD):
    """Each checkpoint, followed by those of the children of its tasks."""
    for snapshot in graph.get_state_history(config):
        yield snapshot
        for task in snapshot.tasks:
            if task.state:
                yield from whole_history(graph, task.state)


def test_a_turn_has_no_entry_that_is_only_for_its_graph(saver):
    chat = desk().chat("t", saver)
    chat.send("look")
    chat.send("look")
    assert not GRAPH_KINDS.intersection(kinds(saver))
    assert kinds(saver).count("tool_end") == 2


def test_the_audit_shows_what_the_moves_wrote(saver):
    desk().chat("t", saver).send("look")
    moves = [move for event in saver.audit("t", content=True) for move in event.moves]
    wrote = [move for move in moves if ("log", ["looked"]) in move["writes"]]
    assert [(move["kind"], len(move["path"])) for move in wrote] == [("step", 1), ("step", 0)]
    assert [move["kind"] for move in moves].count("handoff") == 1
    assert not any(event.moves for event in saver.audit("t"))


def test_a_run_that_pauses_or_is_resumed_says_how_it_ended(saver):
    chat = desk().chat("t", saver)
    chat.send("pay")
    chat.resume(Approve(), role="operator")
    ends = [(event.kind, event.name) for event in saver.audit("t") if event.kind in ("run", "end")]
    assert ends == [("end", "paused"), ("run", ""), ("end", "done")]


def test_a_turn_that_had_a_context_still_needs_it_in_another_process(reopen):
    desk().chat("t", reopen(), context=object()).send("pay")
    with pytest.raises(InvalidInputError, match="began with a context"):
        desk().chat("t", reopen()).resume(Approve(), role="operator")


def test_another_process_reads_the_same_checkpoints(reopen):
    saver = reopen()
    chat = desk().chat("t", saver)
    chat.send("look")
    chat.send("pay")
    chat.resume(Approve(), role="operator")
    live = list(whole_history(desk().compile(saver)))
    graph = desk().compile(reopen())
    assert list(whole_history(graph)) == live

    root = list(graph.get_state_history(THREAD))
    ids = [snapshot.config["configurable"]["checkpoint_id"] for snapshot in root]
    assert ids == sorted(set(ids), reverse=True)
    assert [snapshot.metadata["step"] for snapshot in root] == list(range(len(root) - 2, -2, -1))
    assert [graph.get_state(snapshot.config) for snapshot in root] == root
    assert list(graph.get_state_history(THREAD, before=root[2].config)) == root[3:]


def test_a_fork_from_a_move_leaves_the_later_moves_of_its_entry_behind(reopen):
    chat = desk().chat("t", reopen())
    chat.send("look")
    graph = desk().compile(reopen())
    delegated = next(each for each in graph.get_state_history(THREAD) if each.next == ("worker",))
    with pytest.raises(RepeatedEffectError):
        graph.invoke(None, delegated.config)
    output = graph.invoke(None, delegated.config, repeat_effects=True)
    assert output["log"] == ["looked"]
    assert len(output["messages"]) == 2

    saver = reopen()
    assert desk().chat("t", saver).send("look").status == "done"
    assert desk().compile(saver).get_state(THREAD).values["log"] == ["looked", "looked"]
    saver.verify("t")


def test_a_users_graph_keeps_an_entry_for_each_step_around_an_agent(saver):
    class State(MessagesState, Books):
        pass

    builder = StateGraph(State).add_sequence([("desk", desk().compile()), ("b", lambda s: None)])
    builder.add_edge(START, "desk").compile(saver).invoke({"messages": ["look"]}, THREAD)
    own = [(event.kind, event.name) for event in saver.audit("t") if not event.path]
    assert own == [("run", ""), ("input", ""), ("step", "desk"), ("step", "b"), ("end", "done")]


def test_turns_and_dropped_views_leave_nothing_for_the_garbage_collector(monkeypatch):
    monkeypatch.setattr("handoffgraph.core.journal.cache.MAX_THREADS", 1)
    team = desk()
    saver = InMemorySaver()
    team.chat("first", saver).send("look")

    def count():
        kinds = ("Checkpoint", "TaskLog", "CallLog", "Frame", "Thread")
        ours = (each for each in gc.get_objects() if type(each).__name__ in kinds)
        return sum(type(each).__module__.startswith("handoffgraph") for each in ours)

    gc.collect()
    gc.disable()
    try:
        before = count()
        for thread in "abc":
            team.chat(thread, saver).send("look")
        assert count() <= before
    finally:
        gc.enable()
