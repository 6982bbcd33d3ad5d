"""Remote chats through a pool in transaction mode, where nobody can LISTEN."""

import sys

import psycopg
import pytest
from remote_kit import Site, until
from services import PgBouncer

from handoffgraph import Approve, PostgresSaver
from handoffgraph.temporal import inbox

pytestmark = pytest.mark.service


@pytest.fixture
def pooled_url(postgres):
    """With one session, whatever a client leaves in it is seen by the next."""
    with PgBouncer(postgres, default_pool_size=1) as pool:
        yield pool.before(postgres.new_database())


@pytest.fixture
def site(pooled_url, temporal, monkeypatch):
    """Its callers learn of a turn's end only through the relay."""
    monkeypatch.setattr(sys.modules["handoffgraph.temporal.remote_chat"], "POLL_SECONDS", 3600)
    with PostgresSaver(pooled_url) as saver, Site(saver, temporal.address) as made:
        made.work()
        yield made


def test_a_chat_gets_its_replies_and_leaves_the_session_alone(site, pooled_url, run, monkeypatch):
    monkeypatch.setattr(inbox, "_MAX_NOTICES", 2**30)  # so that a slow caller misses none
    chat = site.chat(timeout=600)
    long = "é\n\r\x1c\u2028" * 3000
    events = run.stream(chat, long)
    assert "".join(event.text for event in events if event.type == "text") == f"You said {long}"
    assert chat.send("pay").status == "paused"
    assert chat.resume(Approve(), role="operator").text == "Result: paid 5"
    until(lambda: site.inbox(chat) == [])
    with psycopg.connect(pooled_url, autocommit=True) as other:
        assert other.execute("SELECT pg_listening_channels()").fetchall() == []


def test_a_caller_whose_row_was_full_hears_of_the_end_and_catches_up(site, monkeypatch):
    monkeypatch.setattr(inbox, "_MAX_NOTICES", 0)
    events = list(site.chat(timeout=600).stream("hello there"))
    assert "".join(event.text for event in events if event.type == "text") == "You said hello there"
    assert (events[-1].type, events[-1].status) == ("done", "done")


def test_events_arrive_while_the_turn_runs(site, tmp_path):
    heard = []
    for event in site.chat(timeout=60).stream(f"hold {tmp_path}", detail=True):
        heard.append(event)
        (tmp_path / "go").touch()  # the turn cannot end before this
    assert (heard[-1].type, heard[-1].status) == ("done", "done")


def test_a_worker_that_connects_directly_reaches_a_caller_behind_the_pool(
    postgres, pgbouncer, temporal, tmp_path
):
    url = postgres.new_database()
    with (
        PostgresSaver(url) as direct,
        PostgresSaver(pgbouncer.before(url)) as pooled,
        Site(direct, temporal.address) as workers,
    ):
        workers.work()
        callers = Site(pooled, temporal.address)
        callers.queue = workers.queue
        chat = callers.chat(timeout=60)
        for _ in chat.stream(f"hold {tmp_path}", detail=True):
            (tmp_path / "go").touch()
        assert chat.history()[-1].text == "Result: held"
