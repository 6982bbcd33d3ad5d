"""The inbox follows holders that die, and takes nothing from those that only stall."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from inbox_kit import chat_on, crashed, inside_a_payment, kinds, refund_tool, run_out

import handoffgraph as hg
from handoffgraph.core import journals_of
from handoffgraph.core.journal import lapses
from handoffgraph.testing import ScriptedModel, call

BOTH = [("t", "unfinished"), ("t", "open_call")]
KILLED = """
import os, sys, handoffgraph, inbox_kit
saver = handoffgraph.open_saver(sys.argv[1])
inbox_kit.paying(saver, "t", lambda: os.kill(os.getpid(), 9)).send("Pay")
"""


def test_a_kill_inside_a_payment_leaves_two_items(database):
    code = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n{KILLED}"
    assert subprocess.run([sys.executable, "-c", code, database]).returncode == -9
    with hg.open_saver(database) as saver:
        run_out(saver)
        assert kinds(saver.inbox()) == BOTH
        saver.verify("t")


def stall_and_go_on(where, monkeypatch):
    with hg.open_saver(where) as holder, hg.open_saver(where) as reader:
        monkeypatch.setattr(holder.store, "renew", lambda *_: None)
        with inside_a_payment(holder, "t"):
            run_out(reader)
            assert kinds(reader.inbox()) == BOTH
            reader.verify("t")
        assert (reader.inbox(limit=0).total, reader.thread("t").status) == (0, "idle")
        reader.verify("t")


def test_a_holder_that_stalled_goes_on_and_its_items_go(database, monkeypatch):
    stall_and_go_on(database, monkeypatch)


@pytest.mark.service
def test_it_does_so_behind_a_pool_too(postgres, pgbouncer, monkeypatch):
    stall_and_go_on(pgbouncer.before(postgres.new_database()), monkeypatch)


def test_a_renewal_takes_the_items_back_while_the_call_still_runs(database):
    with hg.open_saver(database) as holder, hg.open_saver(database) as reader:
        holder.store.renew = lambda *_: None
        with inside_a_payment(holder, "t"):
            run_out(reader)
            assert kinds(reader.inbox()) == BOTH
            del holder.store.renew
            deadline = time.monotonic() + 60
            while reader.inbox():
                assert time.monotonic() < deadline
                time.sleep(0.05)
            reader.verify("t")


def test_a_crash_beside_a_pause_keeps_the_pause_and_adds_the_turn_and_the_call(fresh, monkeypatch):
    def refuse(*_):
        raise hg.StoreError("The process is dead.")

    saver = fresh()

    @hg.tool(approval=True)
    def pay() -> str:
        """Pay."""
        monkeypatch.setattr(saver.store, "transact", refuse)
        return "Paid."

    tools = (pay, refund_tool(approval=True, approver="finance"))
    model = ScriptedModel([call("pay"), call("refund", order=1)])
    chat = hg.Agent(model=model, tools=tools).chat("t", saver)
    chat.send("Do both")
    with pytest.raises(hg.StoreError):
        chat.resume({chat.pending()[0].id: hg.Approve()}, role="operator")
    monkeypatch.undo()
    run_out(saver)

    reader = fresh()
    assert reader.count(status="paused") == reader.count(for_operator=True) == 1
    assert kinds(reader.inbox()) == [("t", "approval"), *BOTH]
    reader.verify("t")


def test_readers_share_a_large_crash_and_one_thread_waits_for_no_other(database, monkeypatch):
    monkeypatch.setattr(lapses, "_PER_TRANSACTION", 2)
    with hg.open_saver(database) as first, hg.open_saver(database) as second:
        for name in "abcdefg":
            crashed(first, name)
        assert first.inbox(thread_id="a", limit=0).total == 2
        assert len(first.store.lapsed()) == 6
        index_lapsed, pages = first.store.index_lapsed, []

        def be_overtaken(threads):
            pages.append(threads)
            assert second.inbox(limit=0).total == 14
            index_lapsed(threads)

        monkeypatch.setattr(first.store, "index_lapsed", be_overtaken)
        assert (first.inbox(limit=0).total, len(pages)) == (14, 1)
        for name in "abcdefg":
            first.verify(name)


@pytest.mark.parametrize("meanwhile", ["cancel", "erase"])
def test_a_sweep_that_a_new_holder_overtakes_adds_nothing(fresh, monkeypatch, meanwhile):
    crashed(fresh(), "t")
    reader, other = fresh(), fresh()
    index_lapsed = reader.store.index_lapsed

    def be_overtaken(threads):
        other.erase("t") if meanwhile == "erase" else chat_on(other, "t").cancel()
        index_lapsed(threads)

    monkeypatch.setattr(reader.store, "index_lapsed", be_overtaken)
    assert kinds(reader.inbox()) == ([] if meanwhile == "erase" else [("t", "open_call")])
    reader.verify("t")


def test_a_store_that_cannot_be_written_to_still_shows_a_crash(tmp_path):
    with hg.SqliteSaver(tmp_path / "threads.db") as saver:
        crashed(saver, "t", {"shop": 1})
    with hg.SqliteSaver(tmp_path / "threads.db") as saver:
        saver.store.write("PRAGMA query_only = ON")
        first = saver.inbox({"shop": 1}, limit=1)
        assert (first.total, saver.inbox({"shop": 2}).total) == (2, 0)
        assert kinds(first + saver.inbox(after=first[-1])) == BOTH


def test_code_that_does_not_fit_a_thread_has_let_go_of_it_when_it_raises(database, monkeypatch):
    def graph_with(node, saver):
        builder = hg.StateGraph(hg.MessagesState).add_node(node, lambda _: hg.interrupt("Go?"))
        return builder.add_edge(hg.START, node).compile(saver)

    config = {"configurable": {"thread_id": "t"}}
    with hg.open_saver(database) as saver:
        graph_with("old", saver).invoke({"messages": []}, config)
        monkeypatch.setattr(journals_of(saver).committer, "kick", lambda: None)
        with pytest.raises(hg.IncompatibleThreadError):
            graph_with("new", saver).invoke(None, config)
        assert not saver.thread("t").running
