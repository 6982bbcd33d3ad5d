"""Snapshots: a long thread opens from them, says what a full fold says, and stays verifiable."""

import asyncio
import json
import operator
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Any, TypedDict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    AuditError,
    Command,
    HumanMessage,
    Image,
    MessagesState,
    Overwrite,
    Reject,
    RepeatedEffectError,
    SqliteSaver,
    StateGraph,
    StoreError,
    Supervisor,
    ToolCall,
    interrupt,
    once,
    open_saver,
    tool,
)

CONFIG = {"configurable": {"thread_id": "t"}}


class Clerk:
    """A model for a desk: "pay" goes to the worker, which calls `pay`. It keeps its requests."""

    def __init__(self):
        self.requests = []

    async def complete(self, request, listener):
        self.requests.append(request)
        last = request.messages[-1]
        if last.type == "human" and last.text.startswith("pay"):
            name = "ask_worker" if request.agent == "desk" else "pay"
            call = ToolCall(f"c{len(request.messages)}", name, json.dumps({"task": last.text}))
            return AIMessage(tool_calls=(call,))
        return AIMessage(
            f"Seen {len(request.messages)} messages, of which the last says {last.text}"
        )


def new_desk(paid=None):
    class Worker(Agent):
        """Pays."""

        @tool
        def pay(self, task: str) -> str:
            """Pay."""
            if paid is not None:
                paid.append(task)
            if "fails" in task:
                raise RuntimeError("The bank hung up.")
            return "Paid."

    class Desk(Supervisor):
        agents = (Worker,)

        class Shared(TypedDict):
            plan: str

    return Desk(model=Clerk())


def talk(saver, turns, thread="t"):
    chat = new_desk().chat(thread, saver)
    for number in range(turns):
        chat.send(f"pay {number} for the order that I made, on the day before yesterday")
    return chat


def snapshots_in(saver, thread="t"):
    return [event.seq for event in saver.audit(thread) if event.kind == "snapshot"]


def watch_reads(saver):
    """Return a list that gets each entry that is read, with the thread that read it."""
    seen = []

    def watched(read):
        def call(*args, **options):
            entries, head = read(*args, **options)
            seen.extend((entry, threading.current_thread()) for entry in entries)
            return entries, head

        return call

    saver.store.read = watched(saver.store.read)
    saver.store.read_snapshots = watched(saver.store.read_snapshots)
    return seen


def others(seen):
    return [entry for entry, _ in seen if entry.kind != "snapshot"]


def change(path, sql, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        assert connection.execute(sql, parameters).rowcount


def rehash(path):
    """Mend the chain after a change, as whoever can write to a store with no audit key can."""
    previous = sha256(b"handoffgraph\0" + b"1\0t").digest()
    columns = "seq, time, kind, path, name, actor, salt, content"
    with closing(sqlite3.connect(path)) as connection, connection:
        rows = connection.execute(f"SELECT {columns} FROM hg_entries ORDER BY seq").fetchall()
        for *header, salt, content in rows:
            text = "\0".join(map(str, header)).encode()
            previous = sha256(previous + sha256(salt + content).digest() + text).digest()
            connection.execute(
                "UPDATE hg_entries SET hash = ? WHERE seq = ?", (previous, header[0])
            )
        connection.execute("UPDATE hg_threads SET hash = ?", (previous,))


# Reading no more than is needed


def test_a_long_chat_goes_on_from_its_snapshots_with_its_whole_conversation(database):
    with open_saver(database) as saver:
        said = talk(saver, 60).history()
        length = saver.thread("t").entries
    with open_saver(database) as saver:
        seen = watch_reads(saver)
        chat = new_desk().chat("t", saver)
        reply = chat.send("Thanks")
        assert len(others(seen)) < 160 < length / 3
        assert chat.history()[:-2] == said
        assert reply.text.startswith(f"Seen {4 * 60 + 1} ")
        saver.verify("t")


def test_snapshots_grow_as_the_chat_does(reopen):
    saver = reopen()
    talk(saver, 150)
    entries, _ = saver.store.read("t", 0)
    sizes = [len(entry.content) for entry in entries if entry.kind == "snapshot"]
    assert len(sizes) > 8
    assert sizes[-1] < 1.3 * sizes[1]


def test_a_process_that_is_behind_reads_only_what_it_lacks(reopen):
    one, other = reopen(), reopen()
    talk(one, 30)
    chats = [new_desk().chat("t", saver) for saver in (one, other)]
    chats[1].send("Hello")
    seen = watch_reads(other)
    start = other.thread("t").entries
    for number in range(40):
        chats[number % 2].send(f"pay {number}")
    read = [entry.seq for entry, _ in seen]
    assert min(read) >= start
    assert len(read) < 0.6 * (other.thread("t").entries - start)
    assert chats[0].history() == chats[1].history()
    assert len(chats[0].history()) == 2 * 71


def test_old_facts_hold_in_a_new_process_and_are_read_off_its_loop(reopen):
    paid = []
    chat = new_desk(paid).chat("t", reopen(), shared={"plan": "gold"})
    first = chat.send("pay the first", message_id="m1")
    chat.send("pay one that fails")
    talk(chat.checkpointer, 40)

    async def later():
        saver = reopen()
        seen = watch_reads(saver)
        chat = new_desk(paid).chat("t", saver, shared={"plan": "gold"})
        assert (await chat.asend("pay the first", message_id="m1")).text == first.text
        assert [call.arguments for call in await chat.aopen_calls()] == [
            {"task": "pay one that fails"}
        ]
        assert (await chat.asend("pay one that fails")).status == "paused"
        assert threading.current_thread() not in {thread for _, thread in seen}
        with pytest.raises(ValueError, match="began with another value"):
            await new_desk().chat("t", saver, shared={"plan": "tin"}).asend("Hello")

    asyncio.run(later())
    assert paid == ["pay the first", "pay one that fails"]


def test_open_calls_and_an_old_queue_cost_a_new_process_no_read_on_its_loop(reopen):
    chat = new_desk().chat("t", reopen())
    chat.send("pay one that fails")
    assert chat.send("pay one that fails").status == "paused"
    chat.send("Are you there?", if_paused="queue")
    chat.resume(Reject(), role="operator")
    for number in range(12):
        chat.send(f"pay {number}, which fails")
        talk(chat.checkpointer, 5)
    saver = reopen()
    seen = watch_reads(saver)
    chat = new_desk().chat("t", saver)
    assert asyncio.run(chat.asend("pay a new one")).status == "done"
    assert len(asyncio.run(chat.aopen_calls())) == 13
    assert threading.current_thread() not in {thread for _, thread in seen}
    assert len(others(seen)) < saver.thread("t").entries / 2  # each stretch has open calls


def test_a_photo_is_stored_once_and_pushes_no_other_thread_out_of_the_cache(reopen, monkeypatch):
    monkeypatch.setattr("handoffgraph.core.journal.cache.MAX_BYTES", 2**20)
    saver = reopen()
    talk(saver, 2, "plain")
    photo = Image.from_bytes(bytes(range(256)) * 2**13, "image/png")
    for thread in "abc":
        new_desk().chat(thread, saver).send(["Look", photo])
    seen = watch_reads(saver)
    for thread in ("plain", *"abc"):
        talk(saver, 1, thread)
    assert not seen

    talk(saver, 30, "a")
    entries, _ = saver.store.read("a", 0)
    assert snapshots_in(saver, "a")
    assert sum(len(entry.content) for entry in entries) < 1.2 * len(photo.url)
    assert new_desk().chat("a", reopen()).history()[0].content == ("Look", photo)


# Graphs


class Count(TypedDict):
    n: int
    log: Annotated[list[int], operator.add]


def counter(saver, step, last):
    builder = StateGraph(Count).add_node("count", step).add_edge(START, "count")
    builder.add_conditional_edges(
        "count", lambda state: "count" if state["n"] < last else "__end__"
    )
    return builder.compile(saver)


def count(state):
    return {"n": state["n"] + 1, "log": [state["n"]]}


def test_history_reads_back_only_as_far_as_it_is_asked(reopen):
    graph = counter(reopen(), count, 900)
    graph.invoke({"n": 0}, CONFIG)
    saver = reopen()
    seen = watch_reads(saver)
    cold = counter(saver, count, 900)
    latest = list(cold.get_state_history(CONFIG, limit=10))
    assert [each.values["n"] for each in latest] == list(range(900, 890, -1))
    assert len(others(seen)) < 300
    assert list(cold.get_state_history(CONFIG)) == list(graph.get_state_history(CONFIG))


def test_a_run_that_pauses_for_ever_has_snapshots_too(reopen):
    def ask(state):
        return {"n": state["n"] + 1, "log": [interrupt(state["n"])]}

    graph = counter(reopen(), ask, 10**6)
    graph.invoke({"n": 0}, CONFIG)
    for number in range(200):
        graph.invoke(Command(resume=number), CONFIG)
    saver = reopen()
    seen = watch_reads(saver)
    assert counter(saver, ask, 201).invoke(Command(resume=200), CONFIG)["log"] == list(range(201))
    assert len(others(seen)) < 300
    saver.verify("t")


def test_a_fork_behind_a_snapshot_knows_the_effects_since(reopen):
    def pay(state):
        if state["n"] == 20:
            once("pay", lambda: "paid")
        return count(state)

    counter(reopen(), pay, 700).invoke({"n": 0}, CONFIG)
    history = counter(reopen(), pay, 700).get_state_history(CONFIG)
    at = {each.values.get("n"): each.config for each in history}
    with pytest.raises(RepeatedEffectError):
        counter(reopen(), pay, 40).invoke(None, at[10])
    assert counter(reopen(), pay, 40).invoke(None, at[30])["log"] == list(range(40))
    assert counter(reopen(), pay, 41).invoke({"n": 40}, CONFIG)["log"] == list(range(41))
    reopen().verify("t")


def test_a_thread_that_has_forked_is_not_read_again_and_again(reopen):
    counter(reopen(), count, 1500).invoke({"n": 0}, CONFIG | {"recursion_limit": 2000})
    graph = counter(reopen(), count, 1500)
    graph.invoke(None, list(graph.get_state_history(CONFIG, limit=3))[-1].config)
    seen = watch_reads(graph.checkpointer)
    assert graph.get_state(CONFIG).values["n"] == 1500
    graph.invoke({"n": 1500}, CONFIG)
    assert len(seen) < 5


def test_a_new_process_sees_each_branch_of_a_child_with_memory(reopen, many_snapshots):
    def parent(saver):
        child = StateGraph(Count).add_node(count).add_edge(START, "count").compile(True)
        return StateGraph(Count).add_node("kid", child).add_edge(START, "kid").compile(saver)

    def logs(graph):
        config = {"configurable": {"thread_id": "t", "checkpoint_ns": "kid"}}
        return [each.values["log"] for each in graph.get_state_history(config)]

    graph = parent(reopen())
    graph.invoke({"n": 1}, CONFIG)
    first = graph.get_state(CONFIG).config
    graph.invoke({"n": 2}, CONFIG)
    graph.update_state(first, {"n": 7})
    graph.invoke(None, graph.update_state(CONFIG, None, as_node="kid"))
    graph.invoke({"n": 3}, CONFIG)
    assert logs(parent(reopen())) == [[1, 3], [1], [1], [1, 2], [1], [1], [1], [], []]


@dataclass
class Order:
    lines: dict[str, Any]


class Anything(TypedDict):
    items: Annotated[list[Any], operator.add]
    table: dict[str, Any]
    order: Order
    text: str


ITEMS = st.sampled_from([1, 1.0, True, None, "a", "b" * 60, "c" * 20_000, (1, "d" * 50), {"$": 3}])
ACTS = st.lists(
    st.tuples(
        st.sampled_from(["add", "add", "drop", "set", "order", "extend", "fork", "edit", "reopen"]),
        ITEMS,
        st.integers(0, 30),
    ),
    max_size=25,
)


@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(ACTS)
def test_a_thread_with_snapshots_has_the_history_of_one_without(tmp_path_factory, acts):
    def history(stretch):
        path = tmp_path_factory.mktemp("history") / "threads.db"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("handoffgraph.core.journal.view.STRETCH", stretch)
            play(path, acts)
        with SqliteSaver(path) as saver:
            saver.verify("t")
            states = anything(saver).get_state_history(CONFIG)
            return repr([(each.values, each.next, each.metadata["step"]) for each in states])

    assert history(1) == history(6) == history(10**6)


def anything(saver):
    def write(state, runtime):
        return update(state, *runtime.context) if runtime.context else None

    return StateGraph(Anything).add_node(write).add_edge(START, "write").compile(saver)


def update(state, act, item, number):
    return {
        "add": {"items": [item, number]},
        "drop": {"items": Overwrite(state["items"][1:])},
        "set": {"table": state["table"] | {str(number % 4): item}},
        "order": {"order": Order(state["order"].lines | {str(number): [item]})},
        "extend": {"text": state["text"] + "e" * number},
    }[act]


def play(path, acts):
    graph = anything(SqliteSaver(path))
    graph.invoke({"table": {"k": "f" * 99}, "order": Order({"k": 0}), "text": "g" * 50}, CONFIG)
    for act, item, number in acts:
        if act == "reopen":
            graph.checkpointer.close()
            graph = anything(SqliteSaver(path))
        elif act == "edit":
            graph.update_state(CONFIG, {"items": [item]})
        elif act == "fork":
            states = [each for each in graph.get_state_history(CONFIG) if "text" in each.values]
            graph.invoke(None, states[number % len(states)].config)
        else:
            graph.invoke({}, CONFIG, context=(act, item, number))
    graph.checkpointer.close()


# Trust


@pytest.fixture
def path(tmp_path):
    """A file with a chat that has several snapshots."""
    with SqliteSaver(tmp_path / "long.db") as saver:
        talk(saver, 40)
        assert len(snapshots_in(saver)) >= 3
    return tmp_path / "long.db"


REWORD = "UPDATE hg_entries SET content = CAST(replace(CAST(content AS TEXT), ?, ?) AS BLOB) "


@pytest.mark.parametrize("which", [0, 1, -1])
def test_a_changed_snapshot_is_found_by_verify_and_by_a_new_process(path, which):
    with SqliteSaver(path) as saver:
        seq = snapshots_in(saver)[which]
    change(path, REWORD + "WHERE seq = ?", "yesterday", "Christmas", seq)
    with SqliteSaver(path) as saver:
        for use in (saver.verify, lambda thread: new_desk().chat(thread, saver).send("Hello")):
            with pytest.raises(AuditError) as caught:
                use("t")
            assert caught.value.seq == seq


def test_a_missing_snapshot_is_found_by_a_new_process(path):
    with SqliteSaver(path) as saver:
        seq = snapshots_in(saver)[1]
    change(path, "DELETE FROM hg_entries WHERE seq = ?", seq)
    with SqliteSaver(path) as saver, pytest.raises(AuditError, match=f"Entry {seq} .* is missing"):
        new_desk().chat("t", saver).send("Hello")


def test_a_forged_snapshot_in_a_mended_chain_is_found_by_verify(path):
    rehash(path)
    with SqliteSaver(path) as saver:
        saver.verify("t")  # so the forger's chain is a good one
        seq = snapshots_in(saver)[-1]
    change(path, REWORD + "WHERE seq = ?", "yesterday", "Christmas", seq)
    rehash(path)
    with SqliteSaver(path) as saver, pytest.raises(AuditError, match=f"Entry {seq} .* snapshot"):
        saver.verify("t")


def test_a_changed_entry_behind_a_snapshot_is_found_by_verify_and_when_it_is_read(path):
    with SqliteSaver(path) as saver:
        seq = next(event.seq for event in saver.audit("t") if event.kind == "message")
    change(path, REWORD + "WHERE seq = ?", "yesterday", "Christmas", seq)
    with SqliteSaver(path) as saver:
        chat = new_desk().chat("t", saver)
        assert "yesterday" in chat.history()[0].text
        first_call = next(event.seq for event in saver.audit("t") if event.kind == "model_call")
        for use in (saver.verify, lambda thread: saver.request(thread, first_call)):
            with pytest.raises(AuditError) as caught:
                use("t")
            assert caught.value.seq == seq


def test_an_erasure_takes_the_snapshots_and_the_thread_goes_on_with_new_ones(path):
    with SqliteSaver(path) as saver, SqliteSaver(path) as behind:
        old = new_desk().chat("t", behind)
        assert old.history()
        saver.erase("t")
        assert not any(b"yesterday" in file.read_bytes() for file in path.parent.iterdir())
        chat = new_desk().chat("t", saver)
        for number in range(30):
            chat.send(f"pay {number}")
        assert old.history() == chat.history()
        assert len(old.history()) == 60
        saver.verify("t")


def test_history_that_is_erased_while_it_is_read_says_so(reopen):
    counter(reopen(), count, 700).invoke({"n": 0}, CONFIG)
    history = counter(reopen(), count, 700).get_state_history(CONFIG)
    next(history)
    reopen().erase("t")
    with pytest.raises(StoreError, match="erased meanwhile"):
        list(history)


def test_a_process_forgets_snapshots_that_a_restored_backup_lacks(path, tmp_path):
    with SqliteSaver(path) as saver, closing(sqlite3.connect(path)) as live:
        with closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
            live.backup(backup)
            chat = talk(saver, 30)
            backup.backup(live)
        with SqliteSaver(path) as other:
            for number in range(45):
                new_desk().chat("t", other).send(f"pay {number} again")
            assert chat.history() == new_desk().chat("t", other).history()
        chat.send("Hello")
        saver.verify("t")


def test_a_message_that_another_process_added_is_replaced_by_its_id(reopen):
    def writer():
        builder = StateGraph(MessagesState).add_node("idle", lambda state: None)
        return builder.add_edge(START, "idle").compile(reopen())

    def say(graph, id, text):
        said = graph.invoke({"messages": [HumanMessage(text, id=id)]}, CONFIG)["messages"]
        return [message.text for message in said]

    one, other = writer(), writer()
    for number in range(60):
        say(one, f"a{number}", "mine")
        say(other, f"b{number}", "draft")
        assert say(one, f"b{number}", "final") == ["mine", "final"] * (number + 1)


def test_two_readers_at_once_both_see_the_fork_of_another_process(reopen):
    other = counter(reopen(), count, 400)
    other.invoke({"n": 0}, CONFIG)
    graph = counter(reopen(), count, 400)
    earlier = list(graph.get_state_history(CONFIG, limit=3))[-1]
    other.update_state(earlier.config, {"log": [-1]})

    store = graph.checkpointer.store
    read = store.read_snapshots
    seen = []

    def let_another_go_first(*args):
        found = read(*args)
        store.read_snapshots = read
        seen.append(graph.get_state(CONFIG).values["log"][-2:])
        return found

    store.read_snapshots = let_another_go_first
    seen.append(graph.get_state(CONFIG).values["log"][-2:])
    assert seen == [[397, -1], [397, -1]]


def test_a_checkpoint_keeps_its_tasks_while_history_is_read_across_a_fork(reopen):
    graph = counter(reopen(), count, 600)
    graph.invoke({"n": 0}, CONFIG)
    states = list(graph.get_state_history(CONFIG))
    counter(reopen(), count, 900).invoke(None, states[1].config)
    cold = counter(reopen(), count, 900)
    unread = cold.get_state_history(states[-10].config)
    list(cold.get_state_history(CONFIG))
    assert [each.next for each in unread] == [("count",)]
