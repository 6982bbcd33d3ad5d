"""An accepted message gets its turn, once and in order, whatever becomes of its workflow."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psycopg
import pytest
from remote_kit import Desk, Site, until

from handoffgraph import HumanMessage, PostgresSaver
from handoffgraph.hosting import ChatInput
from handoffgraph.temporal import StillWaitingError, inbox, recovery
from handoffgraph.temporal.jobs import Job

pytestmark = pytest.mark.service
FORMAT_1 = Path(__file__).parents[1] / "journal" / "format_1"


@pytest.fixture(autouse=True)
def frequent_looks(monkeypatch):
    monkeypatch.setattr(recovery, "CHECK_SECONDS", 0.2)


def leave(chat, *texts):
    for text in texts:
        with pytest.raises(StillWaitingError):
            chat.send(text)


def texts(chat):
    return [message.text for message in chat.history()]


def answered(*messages):
    return [text for message in messages for text in (message, f"You said {message}")]


def wait_until_done(site, chat):
    until(lambda: not any(content for (content,) in site.inbox(chat)))


@pytest.mark.parametrize("how", ["terminate", "cancel"])
def test_messages_run_though_no_other_follows(site, how):
    chat = site.chat(timeout=0)
    leave(chat, *"abc")
    site.end_workflow(chat, how)
    site.work()
    site.work()
    wait_until_done(site, chat)
    assert texts(chat) == answered(*"abc")


def test_a_later_message_waits_for_those_of_the_workflow_before(site, monkeypatch):
    monkeypatch.setattr(recovery, "CHECK_SECONDS", 3600)
    chat = site.chat(timeout=0)
    leave(chat, "a", "b")
    site.end_workflow(chat)
    leave(chat, "c")
    site.end_workflow(chat)
    site.work()
    assert site.chat(thread_id=chat.thread_id).send("d").text == "You said d"
    assert texts(chat) == answered(*"abcd")


@pytest.mark.parametrize("how", ["terminate", "cancel"])
def test_a_running_turn_ends_once_and_its_caller_gets_the_reply(site, tmp_path, how):
    site.work()
    chat = site.chat(timeout=60)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(chat.send, f"hold {tmp_path}")
        until((tmp_path / "began").exists)
        leave(site.chat(thread_id=chat.thread_id, timeout=0), "next")
        site.end_workflow(chat, how)
        until(lambda: len(site.runs()) == 2)
        (tmp_path / "go").touch()
        assert sending.result().text == "Result: held"
    wait_until_done(site, chat)
    assert texts(chat) == [f"hold {tmp_path}", "Result: held", *answered("next")]
    assert (tmp_path / "began").read_text() == "x"
    site.saver.verify(chat.thread_id)


def test_every_thread_is_reached_when_one_look_cannot_take_them_all(site, monkeypatch, tmp_path):
    monkeypatch.setattr(recovery, "THREADS_AT_ONCE", 1)
    busy, lost = (site.chat(thread_id=f"{site.queue} {n}", timeout=0) for n in (1, 2))
    leave(busy, f"hold {tmp_path}")
    leave(lost, "a")
    site.end_workflow(lost)
    site.work()
    try:
        until(lambda: texts(lost) == answered("a"))
    finally:
        (tmp_path / "go").touch()


@pytest.fixture
def looks(monkeypatch):
    """What each look of a worker has found, with no job too young to count."""
    found, overdue = [], inbox.Inbox.overdue

    def noted(jobs, seconds, *page):
        found.append(overdue(jobs, 0, *page))
        return found[-1]

    monkeypatch.setattr(inbox.Inbox, "overdue", noted)
    return found


def test_a_worker_takes_up_no_message_of_another_task_queue(site, looks):
    chat = site.chat(timeout=0)
    leave(chat, "a")
    site.end_workflow(chat)
    with Site(site.saver, site.address) as other:
        other.work()
        until(lambda: looks)
    assert looks[0] == {}
    site.work()
    until(lambda: texts(chat) == answered("a"))


@pytest.mark.parametrize("how", ["cancel", "erase"])
def test_a_message_that_was_called_off_is_not_brought_back(site, looks, tmp_path, how):
    site.work()
    chat = site.chat(timeout=0)
    leave(chat, f"hold {tmp_path}", "waiting")
    until((tmp_path / "began").exists)
    site.end_workflow(chat)
    with ThreadPoolExecutor() as pool:
        work = chat.cancel if how == "cancel" else partial(site.saver.erase, chat.thread_id)
        calling_off = pool.submit(work)
        if how == "cancel":
            wait_until_done(site, chat)
        (tmp_path / "go").touch()
        calling_off.result()
    left = texts(chat)
    assert "waiting" not in left
    looks.clear()
    until(lambda: {} in looks)
    assert site.chat(thread_id=chat.thread_id).send("last").text == "You said last"
    assert texts(chat) == left + answered("last")
    assert (tmp_path / "began").read_text() == "x"


def test_an_idle_worker_leaves_an_older_store_as_it_is(postgres, temporal, looks):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute((FORMAT_1 / "threads.sql").read_text())
        connection.execute("UPDATE hg_threads SET expires = 0")
    with PostgresSaver(url) as saver, Site(saver, temporal.address) as site:
        site.work()
        until(lambda: looks)
        assert saver.store.query("SELECT version FROM hg_format") == [(1,)]

        with PostgresSaver(url) as upgrading:  # the worker learns of it only by looking
            jobs = inbox.Inbox(upgrading, site.queue)
            chat = Desk().chat("lost", upgrading)
            message = ChatInput(id="job", message=HumanMessage("a", id="job"))
            jobs.put("job", "lost", Job(message, {}, {}, "", None).encode(chat), {})
            jobs.accept("job")
            until(lambda: texts(chat) == answered("a"))
