"""Signals, approvers, staff and the inbox, when turns run on workers."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from depot_kit import THREE_DAYS, Depot, obey
from remote_kit import Quote, Site, owner, until

from handoffgraph import (
    Approve,
    HandoffgraphError,
    NotAllowedError,
    PostgresSaver,
    RequestExpiredError,
    RunCancelledError,
    ThreadBusyError,
)
from handoffgraph.hosting import ChatHost, ChatInput
from handoffgraph.temporal import StillWaitingError, TurnFailedError, relay, workflow
from handoffgraph.testing import FunctionModel

pytestmark = pytest.mark.service


def texts(chat):
    return [message.text for message in chat.history()]


def leave(call, *given, **options):
    with pytest.raises(StillWaitingError):
        call(*given, **options)


def wait_until_done(site, chat):
    until(lambda: not any(content for (content,) in site.inbox(chat)))


def play(chat, clock):
    def outcome(call, *given, **options):
        try:
            return call(*given, **options)
        except HandoffgraphError as error:
            return type(error)

    yield "no deadline", chat.tick()
    yield "early", chat.signal("hush-parcel", Quote(cents=7), signal_id="s", actor="depot")
    yield "repeated", chat.signal("hush-parcel", Quote(cents=7), signal_id="s", actor="depot")
    yield "kept", chat.send("track 60")
    yield "waiting", chat.send("track 60")
    yield "not a signal", outcome(chat.resume, "here", role="operator")
    yield "signalled", chat.signal("hush-parcel", "here")
    yield "asked", chat.send("refund")
    yield "not finance", outcome(chat.resume, Approve(), actor="ops", role="operator")
    yield "first", chat.resume(Approve(), actor="fay", role={"finance", "legal"})
    yield "first again", outcome(chat.resume, Approve(), actor="fay", role="finance")
    yield "second", chat.resume(Approve(), actor="gus", role="finance")
    chat.send("refund")
    [request] = chat.pending()
    clock.advance(THREE_DAYS)
    yield "late", outcome(chat.resume, {request.id: Approve()}, actor="fay", role="finance")
    chat.tick()
    yield "to staff", chat.send("human")
    yield "held", chat.send("hello?")
    chat.say("Bo here.", actor="bo")
    chat.hand_back(actor="bo")
    yield "back", chat.send("thanks")
    yield "history", texts(chat)


def test_it_gives_what_a_local_chat_gives(depot, clock):
    depot.work(Depot(), context=owner)
    far = dict(play(depot.chat(Depot(), metadata={"owner": "ann"}), clock))
    local = Depot(name="local").chat(None, depot.saver, context="for ann")
    for (step, there), (_, here) in zip(far.items(), play(local, clock), strict=True):
        if hasattr(here, "status"):
            assert (there.status, there.text) == (here.status, here.text), step
        else:
            assert there == here, step
    assert far["kept"].text == "Result: Quote(cents=7) for ann"
    assert far["not finance"] is far["first again"] is NotAllowedError
    assert (far["second"].text, far["late"]) == ("Result: refunded", RequestExpiredError)
    assert (far["early"], far["held"].status) == (None, "staff")


@pytest.mark.parametrize("lossy", [False, True], ids=["live", "from the journal"])
def test_a_signals_turn_is_streamed(depot, monkeypatch, lossy):
    if lossy:
        monkeypatch.setattr(relay.Line, "notice", lambda *_: None)
    depot.work(Depot())
    chat = depot.chat(Depot())
    chat.send("track 60")
    assert list(chat.stream(ChatInput.for_tick())) == []
    events = list(chat.stream(ChatInput.from_signal("hush-parcel", "here")))
    assert "".join(each.text for each in events if each.type == "text") == "Result: 'here' None"
    assert (events[-1].type, events[-1].status) == ("done", "done")


def test_a_signal_that_waits_outlives_a_cancel_and_a_worker_without_context(depot):
    hasty = depot.chat(Depot(), timeout=0)
    leave(hasty.send, "never")
    leave(hasty.signal, "hush-parcel", "first")
    assert hasty.cancel()
    local = Depot().chat(hasty.thread_id, depot.saver, context="a shop")
    depot.work(Depot(), context=lambda thread: 1 / 0)
    wait_until_done(depot, hasty)
    assert local.send("track 60").text == "Result: 'first' a shop"
    local.send("track 60")
    with pytest.raises(TurnFailedError):
        depot.chat(Depot(), thread_id=hasty.thread_id).signal("hush-parcel", "second")
    assert local.resume().text == "Result: 'second' a shop"


def test_a_signals_turn_that_fails_once_is_continued(depot):
    failures = [RuntimeError("cut off")]

    def model(request):
        return failures.pop() if failures and request.messages[-1].role == "tool" else obey(request)

    depot.work(Depot(model=FunctionModel(model)))
    chat = depot.chat(Depot())
    chat.send("track 60")
    assert (chat.signal("hush-parcel", "here").text, failures) == ("Result: 'here' None", [])
    assert chat.send("track 60").status == "paused"  # the retry stored no second signal


def test_a_signal_that_the_workers_give_up_is_stored_once(depot, monkeypatch):
    async def busy(*_):
        raise ThreadBusyError("Another run holds the thread.")

    local = Depot().chat("17", depot.saver)
    local.send("track 60")
    monkeypatch.setattr(workflow, "MAX_ATTEMPTS", 1)
    monkeypatch.setattr(ChatHost, "deliver", busy)
    depot.work(Depot())
    for _ in range(2):
        with pytest.raises(TurnFailedError):
            depot.chat(Depot(), thread_id="17").signal("hush-parcel", "here", signal_id="s")
    assert [item.kind for item in depot.saver.inbox()] == ["unfinished"]
    assert local.resume().text == "Result: 'here' None"
    assert local.send("track 60").status == "paused"


def test_an_answer_that_names_no_request_never_meets_a_later_one(depot, clock):
    local = Depot().chat("17", depot.saver)
    local.send("refund")
    hasty = depot.chat(Depot(), thread_id="17", timeout=0)
    leave(hasty.resume, Approve(), actor="fay", role="finance")
    clock.advance(THREE_DAYS)
    local.send("refund")
    depot.work(Depot())
    wait_until_done(depot, hasty)
    assert [request.approved_by for request in local.pending()] == [()]


def test_a_cancel_that_names_its_turn_calls_off_no_other_message(depot):
    Depot().chat("17", depot.saver).send("refund", message_id="open")
    hasty = depot.chat(Depot(), thread_id="17", timeout=0)
    leave(hasty.resume, Approve(), actor="fay", role="finance")
    for text in "abc":
        leave(hasty.send, text, message_id=text)
    assert [hasty.cancel(turn=turn) for turn in ("b", "open", "other")] == [True, True, False]
    assert sum(bool(content) for (content,) in depot.inbox(hasty)) == 2
    depot.work(Depot())
    wait_until_done(depot, hasty)
    assert texts(hasty) == ["refund", "a", "You said a", "c", "You said c"]


def test_messages_that_wait_for_a_worker_go_to_staff_in_order(depot):
    model = FunctionModel(obey)
    hasty = depot.chat(Depot(), timeout=0, metadata={"owner": "ann"})
    leave(hasty.send, "one")
    hasty.take_over(actor="bo")
    assert depot.saver.thread(hasty.thread_id).metadata == {"owner": "ann"}
    leave(hasty.send, "two")
    hasty.say("Bo here.", actor="bo")
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(depot.chat(Depot(), thread_id=hasty.thread_id).send, "three")
        until(lambda: hasty.view().queued)
        hasty.hand_back(actor="bo")
        leave(hasty.send, "four")
        depot.work(Depot(model=model))
        assert sending.result().status == "staff"
    wait_until_done(depot, hasty)
    assert texts(hasty) == ["one", "two", "Bo here.", "three", "four", "You said four"]
    assert len(model.requests) == 1


def test_a_takeover_stops_the_running_turn_and_no_model_answers_those_behind_it(depot):
    async def silent(request):
        await asyncio.Event().wait()

    depot.work(Depot(model=(model := FunctionModel(silent))))
    chat = depot.chat(Depot())
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(chat.send, "running")
        until(lambda: model.requests)
        leave(depot.chat(Depot(), thread_id=chat.thread_id, timeout=0).send, "behind")
        assert chat.take_over(actor="bo").holder == "bo"
        assert isinstance(sending.exception(), RunCancelledError)
    wait_until_done(depot, chat)
    assert (texts(chat), len(model.requests)) == (["running", "behind"], 1)


def test_a_payment_whose_worker_is_killed_is_in_the_inbox_until_it_is_settled(
    postgres, temporal, tmp_path
):
    url, told = postgres.new_database(), []
    with PostgresSaver(url) as saver, Site(saver, temporal.address) as site:
        chat = site.chat(Depot(), timeout=0)
        leave(chat.send, f"hold {tmp_path}")
        command = [sys.executable, "-m", "handoffgraph", "worker", "depot_kit:Depot", "--db", url]
        command += ["--temporal", site.address, "--task-queue", site.queue]
        with subprocess.Popen(command, cwd=Path(__file__).parent) as worker:
            try:
                until((tmp_path / "began").exists)
                assert not saver.inbox()
            finally:
                worker.kill()
        [item] = until(saver.inbox)  # with no worker left, and the turn is still a worker's to end
        assert (item.kind, item.name) == ("open_call", "hold")

        site.work(Depot(), notify=told.append)
        wait_until_done(site, chat)
        until(lambda: told)
        assert {each.id for each in (*told, *saver.inbox())} == {item.id}
        chat.settle(item.key, took_effect=True, actor="ops")
        assert (saver.inbox().total, (tmp_path / "began").read_text()) == (0, "x")
