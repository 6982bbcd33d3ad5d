"""The app's background task: deadlines and `notify`, with no caller."""

import asyncio
import threading

import pytest
from bank_kit import HOUR, Bank, actors, page_of, said
from fastapi import FastAPI
from server_kit import authenticate, bearer, eventually, mounted, served
from starlette.testclient import TestClient

from handoffgraph import InMemorySaver, InvalidInputError, StoreError, create_app
from handoffgraph.testing import Clock


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("handoffgraph.server.watch.WATCH_SECONDS", 0.02)


@pytest.fixture
def clock():
    return Clock()


def waiting(saver, text="timed"):
    chat = Bank().chat("t", saver, "context", metadata={"owner": "ann"})
    chat.send(text)
    return chat


def has_ended(chat):
    return not chat.view().unfinished


def test_the_turn_that_a_deadline_continues_streams_to_its_customer(clock):
    waiting(saver := InMemorySaver(clock=clock))
    (bank := Bank()).release.clear()
    with served(bank, saver) as desk, page_of(desk) as page:
        clock.advance(HOUR)
        page.until_draft("All ")
        bank.release.set()
        page.until_view(running=False, status="idle")
    assert (said(page.view), bank.paid) == (["timed", "All done."], [])
    assert page.view["notes"][-1]["status"] == "expired"


def test_mounted_apps_that_get_no_request_fire_a_deadline_once(clock, reopen):
    chat = waiting(saver := reopen(clock=clock))
    clock.advance(HOUR)
    with served(Bank(), reopen(clock=clock)), served(Bank(), reopen(clock=clock)):
        eventually(lambda: has_ended(chat))
    assert actors(saver, "answer") == [None]
    assert [message.text for message in chat.history()] == ["timed", "All done."]


def test_an_app_that_nothing_serves_does_nothing_and_one_that_has_stopped_no_more():
    unserved, stopped, last = [], [], []
    saver = InMemorySaver()
    app = mounted(Bank(), saver, notify=unserved.append)
    with served(Bank(), saver, notify=stopped.append) as desk:
        desk.call("ann", "api/me")
    waiting(saver)
    with served(Bank(), saver, notify=last.append):
        eventually(lambda: last)
    assert (unserved, stopped, app is not None) == ([], [], True)


def test_under_another_server_a_mounted_app_begins_with_its_first_request(clock):
    chat = waiting(saver := InMemorySaver(clock=clock))
    clock.advance(HOUR)
    with TestClient(mounted(Bank(), saver), base_url="http://127.0.0.1") as client:
        client.get("/desk/api/me", headers=bearer("ann"))
        eventually(lambda: has_ended(chat))


def test_or_at_start_up_if_its_host_enters_its_lifespan(clock):
    chat = waiting(saver := InMemorySaver(clock=clock))
    clock.advance(HOUR)
    desk = create_app(Bank(), saver, authenticate=authenticate, thread_context=lambda _: "context")
    with TestClient(FastAPI(lifespan=lambda _: desk.router.lifespan_context(desk))):
        eventually(lambda: has_ended(chat))


def test_notify_runs_on_the_loop_of_the_app_for_each_item():
    waiting(saver := InMemorySaver(), "large")
    heard = []

    async def notify(item):
        heard.append((item.kind, item.role, asyncio.get_running_loop()))

    app = create_app(Bank(), saver, authenticate=authenticate, notify=notify)
    with TestClient(app) as client:
        Bank().chat("u", saver).send("person")
        eventually(lambda: len(heard) == 2)
        loop = client.portal.call(asyncio.get_running_loop)
    assert set(heard) == {("approval", "finance", loop), ("staff", "billing", loop)}


def test_it_outlasts_an_outage_of_the_store(clock, monkeypatch):
    chat = waiting(saver := InMemorySaver(clock=clock))
    clock.advance(HOUR)
    failures = threading.Semaphore(0)

    def down(*args, **options):
        failures.release()
        raise StoreError("The store is down.")

    monkeypatch.setattr(saver, "due", down)
    with served(Bank(), saver):
        assert failures.acquire(timeout=20) and failures.acquire(timeout=20)
        monkeypatch.undo()
        eventually(lambda: has_ended(chat))


def test_with_no_thread_context_a_deadline_fires_and_its_turn_goes_to_the_inbox(clock):
    waiting(saver := InMemorySaver(clock=clock))
    clock.advance(HOUR)
    with served(Bank(), saver, thread_context=None):
        eventually(lambda: [item.kind for item in saver.inbox()] == ["unfinished"])


def test_notify_must_be_a_function():
    with pytest.raises(InvalidInputError, match="notify"):
        create_app(Bank(), authenticate=authenticate, notify="ops@example.com")
