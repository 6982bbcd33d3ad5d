"""One inbox lists all that needs a person, on every store."""

import asyncio
import datetime as dt
import runpy
from pathlib import Path
from typing import TypedDict

import pytest
from format_1_stores import execute, restore
from hypothesis import given, settings
from hypothesis import strategies as st
from inbox_kit import (
    HOUR,
    chat_on,
    crashed,
    failed,
    inside_a_payment,
    kinds,
    paused,
    paying,
    refund_tool,
    timed_out,
)

import handoffgraph as hg
from handoffgraph.hosting import Database
from handoffgraph.testing import Clock, call


def ids(threads):
    return [thread.thread_id for thread in threads]


def test_each_kind_is_listed_oldest_first_with_what_a_decision_needs(fresh):
    clock = Clock()
    saver = fresh(clock=clock)
    began = saver.now()
    chat = paused(saver, "z", "finance", {"owner": "ann"}, expires=24 * HOUR)
    clock.advance(HOUR)
    timed_out(saver, "y")
    clock.advance(HOUR)
    failed(saver, "x")
    paused(saver, "own", "user")
    chat_on(saver, "idle", "Hello.").send("Hi")

    inbox = fresh().inbox()
    approval, unsure, turn = inbox
    assert inbox.total == 3
    assert kinds(inbox) == [("z", "approval"), ("y", "open_call"), ("x", "unfinished")]
    assert [(item.since - began) // HOUR for item in inbox] == [0, 1, 2]
    assert [(item.role, item.name) for item in inbox] == [
        ("finance", "refund"),
        ("operator", "pay"),
        ("operator", "desk"),
    ]
    assert [approval.request] == chat.pending()
    assert (approval.key, approval.expires) == (approval.request.id, began + 24 * HOUR)
    assert approval.metadata == {"owner": "ann"}
    assert (unsure.key, unsure.call.end) == (unsure.call.id, "unknown")
    assert (turn.key, turn.request, turn.call, turn.error) == (None, None, None, None)
    assert [saver.inbox_item(item.id) for item in inbox] == inbox
    for thread in saver.threads():
        fresh().verify(thread.thread_id)


def test_an_item_goes_once_it_is_dealt_with(fresh):
    saver = fresh()
    asked, unsure, broken = paused(saver, "a"), timed_out(saver, "b"), failed(saver, "c")
    paused(saver, "d").cancel()
    paused(saver, "e")
    saver.erase("e")
    first, second, _ = saver.inbox()
    asked.resume(hg.Approve(), actor="olga", role="operator")
    unsure.settle(second.key, took_effect=True, actor="olga")
    broken.resume()
    assert (fresh().inbox(), saver.inbox().total, saver.inbox_item(first.id)) == ([], 0, None)
    for thread_id in "abcde":
        saver.verify(thread_id)


def test_filters_narrow_the_page_and_the_count(fresh):
    saver = fresh()
    paused(saver, "a", "finance", {"shop": 1, "owner": "ann"})
    paused(saver, "b", "operator", {"shop": 1})
    timed_out(saver, "c", {"shop": 2})

    def found(*where, **filters):
        page = saver.inbox(*where, **filters)
        assert page.total == len(page) == saver.inbox(*where, **filters, limit=0).total
        return "".join(ids(page))

    assert (found(kind="approval"), found(kind={"open_call", "staff"})) == ("ab", "c")
    assert (found(role="operator"), found(role=["finance", "legal"])) == ("bc", "a")
    assert (found(role=()), found(kind=[]), found(thread_id="b")) == ("", "", "b")
    assert (found({"shop": 1}), found({"shop": 1, "owner": "ann"})) == ("ab", "a")
    before = saver.inbox()
    saver.update_metadata("c", {"shop": 1}, actor="olga")
    saver.update_metadata("a", remove=["shop"], actor="olga")
    assert (found({"shop": 1}), found({"shop": 1}, kind="approval")) == ("bc", "b")
    assert [item.cursor for item in saver.inbox()] == [item.cursor for item in before]


def test_paging_misses_nothing_while_items_come_and_go(fresh):
    saver = fresh()
    chats = {name: paused(saver, name) for name in ("a", "b", "c é/", "d", "e")}
    first = saver.inbox(limit=2)
    chats["b"].cancel()
    chats["d"].cancel()
    paused(saver, "f")
    second = saver.inbox(after=first[-1], limit=1)
    third = saver.inbox(after=second[-1].cursor, limit=5)
    assert (ids(first), ids(second), ids(third)) == (["a", "b"], ["c é/"], ["e", "f"])
    assert (first.total, second.total, saver.inbox(after=third[-1])) == (5, 4, [])


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"kind": "deadline"}, "no kind of item 'deadline'.*'approval'"),
        ({"role": 5}, "must be text"),
        ({"after": "t"}, "page before"),
        ({"after": 5}, "page before"),
        ({"after": f"{10**30}.1.YQ"}, "page before"),
        ({"after": "1.1.AA"}, "page before"),
        ({"limit": -1}, "0 or more"),
    ],
)
def test_a_mistaken_filter_is_refused(filters, message):
    with pytest.raises(hg.InvalidInputError, match=message):
        hg.InMemorySaver().inbox(**filters)


def test_any_roles_pause_counts_as_an_operators(fresh):
    saver = fresh()
    paused(saver, "a", "finance")
    paused(saver, "b", "user")
    assert ids(saver.threads(for_operator=True)) == ids(saver.pending(for_operator=True)) == ["a"]
    assert ids(saver.threads(status="paused")) == ["a", "b"]


def test_a_running_call_and_its_turn_are_no_items(fresh):
    with inside_a_payment(fresh(), "t"):
        other = fresh()
        assert other.inbox().total == 0
        assert len(paying(other, "t", lambda: None).open_calls()) == 1  # its process may be dead
        assert other.thread("t").running
        assert ids(other.threads(status="running")) == ["t"]
        assert (other.count(status="unfinished"), other.count(status="failed")) == (1, 0)
        other.verify("t")
    assert (other.inbox().total, other.count(status="running")) == (0, 0)
    assert not other.thread("t").running


def test_a_crash_inside_a_payment_shows_with_nobody_touching_the_thread(fresh):
    crashed(fresh(), "t", {"shop": 1})
    saver = fresh()
    head = saver.verify("t")
    assert ids(saver.threads({"shop": 1}, status="failed")) == ["t"]
    assert saver.inbox(kind="open_call", limit=0).total == 1
    before = saver.inbox({"shop": 1})
    assert sorted(kinds(before)) == [("t", "open_call"), ("t", "unfinished")]
    assert saver.verify("t") == head
    assert ids(saver.threads({"shop": 1}, status="unfinished")) == ["t"]

    saver.update_metadata("t", {"seen": True})
    assert [item.cursor for item in saver.inbox()] == [item.cursor for item in before]
    chat = chat_on(saver, "t", "Hello.")
    chat.send("Anyone there?")
    [item] = saver.inbox()
    assert [item.call] == chat.open_calls()
    saver.verify("t")
    chat.settle(item.key, took_effect=False)
    assert saver.inbox() == []
    saver.verify("t")


def test_until_bounds_a_listing(fresh):
    clock = Clock()
    saver = fresh(clock=clock)
    began = saver.now()
    for name in "abc":
        failed(saver, name, {"shop": 1})
        clock.advance(HOUR)
    times = {"since": began + HOUR, "until": began + 2 * HOUR}
    for where in (None, {"shop": 1}):
        for order in ("id", "newest", "oldest"):
            assert ids(saver.threads(where, status="failed", order=order, **times)) == ["b"]
        assert saver.count(where, until=times["until"]) == 2


def test_deadlines_are_found_by_the_savers_clock(fresh):
    clock = Clock()
    saver = fresh(clock=clock)
    began = saver.now()
    paused(saver, "late", expires=3 * HOUR)
    chat = paused(saver, "soon", "user", expires=HOUR)
    paused(saver, "other", name="shop", expires=2 * HOUR)
    paused(saver, "never")
    assert (saver.due(), saver.next_deadline()) == ([], began + HOUR)
    assert (saver.next_deadline("late"), saver.next_deadline("never")) == (began + 3 * HOUR, None)
    assert saver.next_deadline(graph="desk", after=began + HOUR) == began + 3 * HOUR
    clock.advance(3 * HOUR)
    assert ids(saver.due()) == ["soon", "other", "late"]
    assert (ids(saver.due("desk")), ids(saver.due(limit=1))) == (["soon", "late"], ["soon"])
    chat.resume()
    saver.erase("other")
    assert ids(saver.due()) == ["late"]
    for thread in saver.threads():
        saver.verify(thread.thread_id)


def test_a_wait_for_a_signal_has_a_deadline_and_is_no_item(fresh):
    saver = fresh(clock=Clock())
    chat = paying(saver, "t", lambda: hg.wait_for("parcel", timeout=HOUR))
    chat.send("Pay")
    assert (saver.inbox(), saver.count(for_operator=True)) == ([], 0)
    assert saver.next_deadline("t") == saver.now() + HOUR
    chat.signal("parcel")
    assert (saver.inbox(), saver.next_deadline()) == ([], None)
    fresh().verify("t")


def test_a_graphs_open_once_follows_its_branch(fresh):
    class State(TypedDict):
        step: str

    def pay():
        raise TimeoutError

    builder = hg.StateGraph(State).add_edge(hg.START, "pay")
    builder.add_node("pay", lambda state: hg.once("bank", pay) if state["step"] == "pay" else {})
    saver = fresh()
    graph = builder.compile(saver)
    config = {"configurable": {"thread_id": "t"}}
    graph.invoke({"step": "look"}, config)
    before = graph.get_state(config).config
    with pytest.raises(TimeoutError):
        graph.invoke({"step": "pay"}, config)
    unsure, turn = fresh().inbox()
    assert ([unsure.call], turn.name) == (graph.open_calls(config), "pay")
    fresh().verify("t")
    graph.invoke({"step": "look"}, before, repeat_effects=True)
    assert [item.call for item in saver.inbox()] == graph.open_calls(config) == []
    fresh().verify("t")


def test_chats_that_share_commits_each_get_their_own_rows(database):
    tools = (refund_tool(approval=True, expires=HOUR),)

    async def converse(saver, number):
        steps = [call("refund", order=number), "Done."] if number % 3 else ["Hello."]
        chat = chat_on(saver, f"t{number:02}", *steps, tools=tools)
        await chat.asend("Hi")
        if number % 3 == 1:
            await chat.aresume(hg.Approve(), role="operator")

    async def crowd(saver):
        await asyncio.gather(*(converse(saver, number) for number in range(12)))

    with hg.open_saver(database) as saver:
        asyncio.run(crowd(saver))
        assert sorted(ids(saver.inbox())) == ["t02", "t05", "t08", "t11"]
        for thread in saver.threads():
            saver.verify(thread.thread_id)


@pytest.mark.service
def test_a_turn_that_a_worker_will_try_again_is_no_item(postgres):
    with hg.open_saver(postgres.new_database()) as saver:
        crashed(saver, "t")
        jobs = Database(saver)
        jobs.attach("jobs", "n INTEGER")
        jobs.write("INSERT INTO jobs (thread_id, metadata, accepted) VALUES ('t', '{}', now())")
        assert (kinds(saver.inbox()), saver.inbox().total) == ([("t", "open_call")], 1)
        jobs.write("UPDATE jobs SET metadata = NULL")
        assert saver.inbox().total == 2


def test_a_damaged_thread_fails_no_page(database):
    with hg.open_saver(database) as saver:
        paused(saver, "bad")
        paused(saver, "good")
        crashed(saver, "worse")
    damaged = "thread IN (SELECT n FROM hg_threads WHERE id <> 'good')"
    execute(database, f"UPDATE hg_entries SET actor = 'eve' WHERE seq = 1 AND {damaged}")
    with hg.open_saver(database) as saver:
        bad, good, worse = saver.inbox()
        assert ("Entry 1" in bad.error, "Entry 1" in worse.error) == (True, True)
        assert (bad.request, worse.kind, good.error) == (None, "unfinished", None)
        assert saver.pending(limit=1) == [good.request]


@pytest.mark.parametrize("key", [None, "wrong"])
def test_a_saver_without_the_audit_key_lists_every_item(database, key):
    with hg.open_saver(database, audit_key="secret") as saver:
        paused(saver, "a")
        crashed(saver, "b")
        with hg.open_saver(database, audit_key=key) as other:
            found = other.inbox()
        assert [item.error is None for item in found] == [key is None] * 3
        assert ids(found) == ["a", "b", "b"]
        assert kinds(found) == kinds(saver.inbox())
        saver.verify("b")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM hg_waiting WHERE kind = 'approval'",
        "UPDATE hg_waiting SET role = 'intern'",
        "UPDATE hg_waiting SET since = since + 1 WHERE kind = 'deadline'",
    ],
)
def test_verify_finds_a_changed_row(database, statement):
    with hg.open_saver(database) as saver:
        paused(saver, "t", expires=HOUR)
        execute(database, statement)
        with pytest.raises(hg.AuditError, match="The inbox of thread 't' was changed"):
            saver.verify("t")


def test_a_format_1_store_has_the_same_inbox_before_and_after_its_upgrade(database):
    restore(database)
    with hg.open_saver(database) as reader, hg.open_saver(database) as upgrader:
        before = reader.inbox()
        assert {item.kind for item in before} == {"approval", "open_call", "unfinished"}
        assert {item.error for item in before} == {None}
        assert reader.inbox(after=before[0], limit=1) == before[1:2]
        assert (reader.due(), reader.next_deadline()) == ([], None)
        assert execute(database, "SELECT version FROM hg_format") == [(1,)]
        upgrader.upgrade()
        assert (reader.inbox(), reader.inbox().total) == (before, len(before))
        for thread in reader.threads():
            reader.verify(thread.thread_id)


def test_an_ordinary_turn_never_touches_the_inbox(tmp_path):
    with hg.SqliteSaver(tmp_path / "threads.db") as saver:
        statements = []
        saver.store._writer.set_trace_callback(statements.append)
        paying(saver, "a", lambda: "Paid.").send("Pay")
        paused(saver, "b", "user").resume(hg.Approve())
    assert any("hg_entries" in statement for statement in statements)
    assert [statement for statement in statements if "hg_waiting" in statement] == []


_BEGINNINGS = {"approval": paused, "open_call": timed_out, "unfinished": failed, "crash": crashed}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(sorted(_BEGINNINGS)), max_size=6), st.integers(1, 3), st.data())
def test_pages_add_up_to_the_inbox(beginnings, size, data):
    clock = Clock()
    saver = hg.InMemorySaver(clock=clock)
    expected = []
    for number, beginning in enumerate(beginnings):
        clock.advance(dt.timedelta(seconds=data.draw(st.integers(0, 1))))
        _BEGINNINGS[beginning](saver, f"t{number}")
        made = ["unfinished", "open_call"] if beginning == "crash" else [beginning]
        expected += [(f"t{number}", kind) for kind in made]
    found = []
    while page := saver.inbox(after=found[-1] if found else None, limit=size):
        assert page.total == len(expected)
        found += page
    assert kinds(found) == expected


def test_a_page_that_is_read_again_takes_few_statements(database, monkeypatch):
    with hg.open_saver(database) as saver:
        for number in range(8):
            paused(saver, f"t{number}")
        statements = []
        query = saver.store.query
        monkeypatch.setattr(
            saver.store, "query", lambda *sql: statements.append(sql) or query(*sql)
        )
        assert len(saver.inbox()) == 8
        assert len(statements) == 4


def test_a_page_takes_no_more_work_in_a_large_store(tmp_path, monkeypatch):
    monkeypatch.setattr("handoffgraph.core.journal.view.STRETCH", 128)  # a snapshot is not copied
    fill = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "large_store.py"))["fill"]
    questions = [
        lambda saver: saver.inbox(limit=5),
        lambda saver: saver.inbox(kind="staff", role="billing", limit=5),
        lambda saver: saver.inbox({"owner": "user-0"}, limit=1),
        lambda saver: saver.threads(status="failed", order="newest", limit=2),
        lambda saver: saver.threads(status="staff", limit=2),
        lambda saver: saver.threads(status="running"),
        lambda saver: saver.due("desk"),
    ]
    steps = []
    for threads in (100, 2000):
        with hg.SqliteSaver(tmp_path / f"{threads}.db") as saver:
            fill(saver, threads, 20)
            saver.verify("chat-000001")
            taken = []
            saver.store._reader.set_progress_handler(lambda taken=taken: taken.append(1), 1)
            for question in questions:
                question(saver)
            steps.append(len(taken))
    assert steps[1] < 1.25 * steps[0]


def test_a_thread_at_a_breakpoint_is_unfinished_and_has_not_failed(fresh):
    saver = fresh()
    builder = hg.StateGraph(dict).add_node("divide", lambda state: {"share": 1 / state["parts"]})
    graph = builder.add_edge(hg.START, "divide").compile(saver, interrupt_before=["divide"])
    config = {"configurable": {"thread_id": "t"}}
    graph.invoke({"parts": 0}, config)
    assert (ids(saver.threads(status="unfinished")), saver.count(status="failed")) == (["t"], 0)
    assert not saver.thread("t").failed
    saver.verify("t")
    with pytest.raises(ZeroDivisionError):
        graph.invoke(None, config)
    assert saver.thread("t").failed
    assert ids(saver.threads(status="failed")) == ["t"]
