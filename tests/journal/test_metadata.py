"""A thread's metadata is in its journal, and `verify` holds the store's index to that."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
from format_1_stores import execute, restore
from test_stores import graph, on, send

import handoffgraph as hg
from handoffgraph.testing import FunctionModel


def say(saver, thread_id="t", **metadata):
    agent = hg.Agent(model=FunctionModel(lambda request: "Hi."))
    return agent.chat(thread_id, saver, metadata=metadata).send("Hello")


def changes(saver, thread_id="t"):
    events = saver.audit(thread_id, content=True)
    return [(event.actor, event.content) for event in events if event.kind == "metadata"]


def test_a_chat_adds_keys_and_never_changes_one(fresh):
    saver = fresh()
    say(saver, owner="ann")
    say(fresh(), owner="ann")
    say(saver, plan="free")
    head = saver.verify("t")
    with pytest.raises(hg.InvalidInputError, match=r"'owner'.*update_metadata") as refused:
        say(fresh(), owner="bob", extra=1)
    assert "ann" not in str(refused.value)
    assert saver.verify("t") == head
    assert changes(saver) == [(None, {"owner": "ann"}), (None, {"owner": "ann", "plan": "free"})]
    assert say(saver).text == "Hi."


def test_update_metadata_records_who_changed_what(fresh):
    saver = fresh()
    say(saver, owner="ann", plan="free", n=1)
    for _ in range(2):
        fresh().update_metadata("t", {"owner": "bob"}, remove=["plan", "unset"], actor="maria")
    assert changes(saver)[1:] == [("maria", {"owner": "bob", "n": 1})]
    assert (saver.count({"owner": "ann"}), saver.count({"owner": "bob"})) == (0, 1)
    say(saver, owner="bob")
    saver.verify("t")


def test_update_metadata_refuses_mistakes(saver):
    with pytest.raises(hg.InvalidInputError, match="no thread 'misspelt'"):
        saver.update_metadata("misspelt", {"owner": "bob"})
    say(saver, owner="ann")
    with pytest.raises(hg.InvalidInputError, match="list of keys"):
        saver.update_metadata("t", remove="owner")
    assert not saver.exists("misspelt")


def test_a_change_leaves_a_paused_thread_as_it_stood(fresh):
    saver = fresh()
    send(saver, "t", "ask", owner="ann")
    saver.update_metadata("t", {"owner": "bob"})
    assert [request.value for request in fresh().pending({"owner": "bob"})] == ["Sure?"]
    assert graph(fresh()).invoke(hg.Command(resume="yes"), on("t"))["log"] == ["ask", "yes"]
    saver.verify("t")


def test_a_graph_may_give_other_values_in_each_run_and_each_is_recorded(fresh):
    saver = fresh()
    for request in (1, 1, 2):
        send(saver, "t", request=request)
    assert changes(saver) == [(None, {"request": 1}), (None, {"request": 2})]
    saver.verify("t")


def test_a_claim_is_an_entry_and_does_not_begin_the_thread(fresh):
    saver = fresh()
    assert saver.claim("t", "owner", "ann")
    assert fresh().claim("t", "tenant", "acme")
    assert not fresh().claim("t", "owner", "bob")
    assert (saver.thread("t"), saver.threads(), saver.exists("t")) == (None, [], True)
    assert changes(saver)[0] == (None, {"owner": "ann"})
    saver.verify("t")
    with pytest.raises(hg.InvalidInputError, match="update_metadata"):
        say(saver, owner="bob")
    say(saver)
    assert not saver.claim("t", "plan", "free")
    assert saver.thread("t").metadata == {"owner": "ann", "tenant": "acme"}


def test_neither_a_claim_nor_verify_waits_for_a_run(fresh):
    saver, inside, leave = fresh(busy_timeout=0.05), threading.Event(), threading.Event()

    def hold(state):
        inside.set()
        leave.wait(30)

    with ThreadPoolExecutor() as pool:
        held = pool.submit(graph(saver, hold).invoke, {"log": ["held"]}, on("t", owner="ann"))
        assert inside.wait(30)
        try:
            assert [saver.claim("t", "owner", who) for who in ("ann", "bob")] == [True, False]
            assert saver.thread("t").status == "unfinished"
            saver.verify("t")
        finally:
            leave.set()
        held.result()


@pytest.mark.parametrize("meanwhile", ["change", "erase"])
def test_a_write_during_verify_is_not_taken_for_tampering(saver, monkeypatch, meanwhile):
    send(saver, "t", owner="ann")
    read = saver.store.read

    def write_first(*arguments):
        monkeypatch.undo()
        if meanwhile == "erase":
            saver.erase("t")
        send(saver, "t", "ask", owner="bob")
        return read(*arguments)

    monkeypatch.setattr(saver.store, "read", write_first)
    assert saver.verify("t") == saver.audit("t")[-1].hash


def test_metadata_outlasts_the_entries_that_a_snapshot_stands_for(fresh):
    saver = fresh()
    say(saver, owner="ann")
    while sum(event.kind == "snapshot" for event in saver.audit("t")) < 2:
        say(saver)
    with pytest.raises(hg.InvalidInputError, match="update_metadata"):
        say(fresh(), owner="bob")
    say(fresh(), owner="ann")
    assert len(changes(saver)) == 1
    saver.verify("t")


def plant(thread_id):
    return (
        "INSERT INTO hg_metadata SELECT id, 'planted', '1', status, listed "
        f"FROM hg_threads WHERE id = '{thread_id}'"
    )


def test_each_change_to_the_index_is_found(database):
    tampering = {
        "changed": ("metadata", "UPDATE hg_metadata SET value = '\"bob\"' WHERE id = 'changed'"),
        "removed": ("metadata", "DELETE FROM hg_metadata WHERE id = 'removed'"),
        "added": ("metadata", plant("added")),
        "bare": ("metadata", plant("bare")),
        "erased": ("metadata", plant("erased")),
        "hidden": ("status", "UPDATE hg_threads SET status = 'idle' WHERE id = 'hidden'"),
        "copy": ("status", "UPDATE hg_metadata SET status = 'idle' WHERE id = 'copy'"),
        "aged": ("time", "UPDATE hg_threads SET updated = 1 WHERE id = 'aged'"),
    }
    with hg.open_saver(database, audit_key="key") as saver:
        for name in tampering:
            send(saver, name, "ask", **({} if name == "bare" else {"owner": "ann"}))
        saver.erase("erased")
        # Nor does it help to pass a thread off as one of format 1.
        execute(database, "UPDATE hg_threads SET inherited = 1")
        for name, (fact, statement) in tampering.items():
            head = saver.verify(name)
            execute(database, statement)
            with pytest.raises(hg.AuditError, match=f"The {fact} of thread '{name}'"):
                saver.verify(name, head)
        graph(saver).invoke(hg.Command(resume="yes"), on("bare"))
        with pytest.raises(hg.AuditError, match="metadata"):
            saver.verify("bare")


def test_a_format_1_thread_is_covered_from_its_next_write(database):
    facts = restore(database)
    for name in ("fork", "claimed"):
        execute(database, f"INSERT INTO hg_metadata VALUES ('{name}', 'owner', '\"ann\"')")
    with hg.open_saver(database) as saver:
        assert not saver.claim("claimed", "owner", "bob")
        saver.upgrade()
        assert saver.verify("fork") == facts["fork"]["head"]
        assert saver.thread("claimed") is None
        with pytest.raises(hg.InvalidInputError, match="update_metadata"):
            say(saver, "claimed", owner="bob")
        saver.update_metadata("fork", {"plan": "free"})
        assert changes(saver, "fork")[0] == (None, {"owner": "ann"})
        saver.verify("fork", facts["fork"]["head"])

        execute(database, "UPDATE hg_metadata SET value = '\"bob\"' WHERE key = 'owner'")
        execute(database, plant("late"))
        for name in ("fork", "claimed", "late"):
            with pytest.raises(hg.AuditError, match="metadata"):
                saver.verify(name)


def test_a_format_1_thread_may_get_its_first_write_during_verify(database, monkeypatch):
    restore(database)
    with hg.open_saver(database) as auditor, hg.open_saver(database) as writer:
        look_up = auditor.store.indexed

        def look_up_and_write(thread_id):
            monkeypatch.undo()
            found = look_up(thread_id)
            writer.update_metadata(thread_id, {"owner": "ann"})
            return found

        monkeypatch.setattr(auditor.store, "indexed", look_up_and_write)
        assert auditor.verify("paused") == writer.verify("paused")


def test_what_late_work_leaves_behind_does_not_shift_the_values_after_a_change(reopen):
    class State(TypedDict, total=False):
        payee: str
        note: str

    began, go, done = threading.Event(), threading.Event(), threading.Event()

    def work(state):
        if state["note"] != "slow":
            return
        began.set()
        go.wait()
        try:
            hg.interrupt("May I go on with the transfer to the account that you named earlier?")
        finally:
            done.set()

    builder = hg.StateGraph(State).add_node(work).add_edge(hg.START, "work")
    live = builder.compile(reopen())

    async def give_up():
        run = asyncio.create_task(live.ainvoke({"note": "slow"}, on("t")))
        await asyncio.to_thread(began.wait)
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(give_up())
    go.set()
    done.wait()
    written = {"payee": "alice", "note": "mallory"}
    live.invoke(written, on("t") | {"metadata": {"request": 2}})
    assert builder.compile(reopen()).get_state(on("t")).values == written
