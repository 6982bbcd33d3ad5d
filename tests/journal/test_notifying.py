"""`notify_new` tells of each item at least once, and of most only once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from format_1_stores import execute, restore
from inbox_kit import chat_on, crashed, failed, kinds, paused, timed_out

import handoffgraph as hg
from handoffgraph.core import Notices
from handoffgraph.hosting import notify_new
from handoffgraph.testing import Clock


def told(saver):
    items = []
    assert asyncio.run(notify_new(saver, items.append)) == len(items)
    return items


def test_each_item_is_told_once_oldest_first(fresh):
    saver = fresh()
    paused(saver, "z")
    chat = timed_out(saver, "y")
    crashed(saver, "x")
    assert told(fresh()) == saver.inbox()
    assert saver.inbox().total == 4
    chat.send("Any news?")
    saver.update_metadata("z", {"shop": 1})
    saver.update_metadata("x", {"shop": 1})
    failed(saver, "w")
    assert kinds(told(fresh())) == [("w", "unfinished")]
    assert told(saver) == []


def test_a_chat_is_new_each_time_that_it_begins_to_wait_for_staff(fresh):
    saver = fresh()
    chat = chat_on(saver, "t", "Hello.")
    chat.send("Hi")
    chat.take_over(actor="bo", desk="billing")
    [first] = told(saver)
    assert (first.kind, first.role, saver.thread("t").status) == ("staff", "billing", "staff")
    chat.send("Hello?")
    chat.say("I am here.", actor="bo")
    assert (told(saver), fresh().inbox()) == ([], [first])

    chat.send("Good.")
    chat.send("So?")
    [second] = told(saver)
    assert (second.id, second.since > first.since) == (first.id, True)
    assert (saver.count(status="staff"), saver.count(status="idle")) == (1, 0)
    fresh().verify("t")
    chat.hand_back(actor="bo")
    chat.say("It is corrected.", actor="maya")
    assert (saver.inbox(), saver.count(status="idle")) == ([], 1)
    chat.take_over(actor="bo", desk="billing")
    [third] = told(saver)
    assert third.since > second.since
    fresh().verify("t")


@pytest.mark.parametrize(("delay", "again"), [(0, ["a"]), (300, [])])
def test_a_failure_holds_no_other_up_and_is_tried_again_after_its_delay(
    fresh, monkeypatch, delay, again
):
    monkeypatch.setattr("handoffgraph.core.journal.notices.FIRST_DELAY", delay)
    saver = fresh()
    paused(saver, "a")
    paused(saver, "b")

    async def notify(item):
        if item.thread_id == "a":
            raise ConnectionError

    assert asyncio.run(notify_new(saver, notify)) == 1
    assert [item.thread_id for item in told(fresh())] == again


def test_processes_share_the_items(fresh, monkeypatch):
    monkeypatch.setattr("handoffgraph.core.journal.notices.CLAIM_SECONDS", 300)
    saver = fresh()
    for name in "abcdef":
        paused(saver, name)
    items = []

    async def together():
        return await asyncio.gather(*(notify_new(fresh(), items.append) for _ in range(3)))

    assert sum(asyncio.run(together())) == 6
    assert sorted(item.thread_id for item in items) == list("abcdef")


def test_an_item_whose_process_dies_goes_to_another(fresh, monkeypatch):
    monkeypatch.setattr("handoffgraph.core.journal.notices.CLAIM_SECONDS", 0)
    paused(fresh(), "t")

    async def die(item):
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(notify_new(fresh(), die))
    assert kinds(told(fresh())) == [("t", "approval")]


def test_a_call_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr("handoffgraph.hosting.notifying.TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr("handoffgraph.core.journal.notices.FIRST_DELAY", 0)
    saver = hg.InMemorySaver()
    paused(saver, "t")

    async def hang(item):
        await asyncio.Event().wait()

    assert asyncio.run(notify_new(saver, hang)) == 0
    monkeypatch.undo()
    assert kinds(told(saver)) == [("t", "approval")]


def test_a_pass_with_nothing_new_only_reads(tmp_path):
    with hg.SqliteSaver(tmp_path / "threads.db") as saver:
        paused(saver, "t")
        told(saver)
        statements = []
        saver.store._writer.set_trace_callback(statements.append)
        assert (told(saver), saver.due(), saver.inbox().total) == ([], [], 1)
        assert statements == []


def test_the_items_of_a_format_1_store_are_told(database):
    restore(database)
    with hg.open_saver(database) as saver:
        waiting = saver.inbox()
        assert told(saver) == waiting != []
    assert execute(database, "SELECT version FROM hg_format") == [(2,)]


def test_work_that_is_taken_up_at_once_disturbs_nobody(fresh, monkeypatch):
    saver = fresh(clock=Clock())
    chat = chat_on(saver, "t", "At nine.")
    chat.take_over(actor="maya")
    chat.send("When do you open?")
    chat.hand_back(actor="maya")
    grace_left, waits = Notices.grace_left, []

    def resume_meanwhile(notices, notice):
        waits.append(grace_left(notices, notice))
        with ThreadPoolExecutor(1) as pool:
            pool.submit(chat.resume).result()
        return 0

    monkeypatch.setattr(Notices, "grace_left", resume_meanwhile)
    assert (told(saver), waits) == ([], [1])
