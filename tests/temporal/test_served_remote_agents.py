"""The server in front of workers: staff's actions, deadlines and live tokens."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
import server_kit
from bank_kit import HOUR, Bank, at_rest, page_of, post, said, view
from server_kit import eventually, served
from tenant_kit import FEATURES, identify, team

from handoffgraph.temporal import remote

pytestmark = pytest.mark.service


@contextmanager
def served_remotely(depot):
    far = remote(Bank(), depot.saver, depot.address, task_queue=depot.queue, timeout=60)
    with served(far, depot.saver) as desk:
        yield desk


def test_approvals_signals_and_staff_reach_a_page_through_workers(depot):
    depot.work(bank := Bank())
    with served_remotely(depot) as desk, page_of(desk) as page:
        post(desk, "ann", "send", id="1", text="large")
        page.until_view(status="paused", running=False)
        id = desk.pause()
        assert desk.answer("fay", id, decision="approve").json()["waiting"]["approved_by"] == [
            "fay"
        ]
        bank.release.clear()
        assert desk.answer("fred", id, decision="approve").json() == {"answered": id}
        page.until_draft("All ")
        assert desk.answer("flo", id, decision="reject").json()["by"] == ["fay", "fred"]
        bank.release.set()

        desk.run("ann", "parcel")
        assert post(desk, "ops", "signal", name="parcel:17", id="s").is_success
        desk.run("ann", "person")
        for route, body in (
            ("take_over", {}),
            ("say", {"id": "w", "text": "Hi"}),
            ("hand_back", {}),
        ):
            assert post(desk, "bill", route, **body).is_success
        assert said(at_rest(desk)) == ["large", "All done.", "parcel", "All done.", "person", "Hi"]
    assert [paid for paid, _ in bank.paid] == [900, True]


def test_a_deadline_that_the_server_and_a_worker_both_watch_fires_once(depot, clock):
    depot.work(bank := Bank())
    with served_remotely(depot) as desk:
        desk.run("ann", "timed")
        clock.advance(HOUR)
        eventually(lambda: view(desk)["status"] == "idle")
        assert (said(at_rest(desk)), bank.paid) == (["timed", "All done."], [])
    assert [entry.kind for entry in depot.saver.audit("t")].count("answer") == 1


def test_a_message_that_waits_for_a_worker_is_shown_and_can_be_cancelled_by_name(depot):
    with served_remotely(depot) as desk, page_of(desk) as page:
        for text in ("one", "two"):
            assert post(desk, "ann", "send", id=text, text=text).json() == {"sent": text}
        assert post(desk, "ann", "send", id="one", text="one").json()["repeat"]
        page.until_view(queued=2, running=True, turn="one")
        assert post(desk, "ann", "cancel", turn="one").json() == {"cancelled": True}
        depot.work(Bank())
        assert said(at_rest(desk)) == ["two", "You said two"]


def test_workers_read_the_tenant_of_the_login_and_a_switch_that_has_changed(depot, monkeypatch):
    monkeypatch.setattr(
        server_kit, "authenticate", lambda request: replace(identify(request), context=None)
    )
    features = dict(FEATURES)
    depot.work(team(), context=lambda thread: features)
    far = remote(team(), depot.saver, depot.address, task_queue=depot.queue, timeout=60)
    with served(far, depot.saver, thread_context=None) as desk:
        assert server_kit.texts(desk.run("bo globex", "tools", "g"))[-1] == "transfer_to_billing"
        desk.run("ann acme", "refund")
        assert desk.call("fay globex", "api/inbox").json()["total"] == 0
        assert desk.call("fay globex", "api/next", {}).json() == {"item": None}
        item = desk.call("fay acme", "api/next", {}).json()["item"]
        features["acme"] = []
        assert desk.answer("fay acme", item["key"], decision="approve").is_success
        eventually(lambda: "no tool 'refund'" in desk.call("ann acme", "api/chat", thread="t").text)
    assert "tool_start" not in [entry.kind for entry in depot.saver.audit("t")]
