"""Workers fire deadlines once, with no caller, whatever was down or has ended meanwhile."""

import asyncio
from datetime import timedelta

import pytest
from depot_kit import THREE_DAYS, Depot
from remote_kit import Site, owner, until
from services import Temporal

from handoffgraph import Approve, RequestExpiredError
from handoffgraph.temporal import StillWaitingError, deadlines, inbox, timer_workflow, workflow

pytestmark = pytest.mark.service


def said(chat):
    return [message.text for message in chat.history() if message.role == "assistant"]


def kinds(site, chat):
    return [entry.kind for entry in site.saver.audit(chat.thread_id)]


def statuses(site, of):
    return sorted(status for status, _ in site.runs(of))


def has_timer(site, event):
    """Whether a run of the timer has an event of this kind: "started" or "fired"."""
    events = [event for _, history in site.runs("timer") for event in history.events]
    return any(each.HasField(f"timer_{event}_event_attributes") for each in events)


def test_temporals_timer_alone_fires_a_deadline_and_learns_nothing(depot, clock, monkeypatch):
    monkeypatch.setattr(deadlines, "CHECK_SECONDS", 3600)
    monkeypatch.setattr(timer_workflow, "WAKINGS_PER_RUN", 2)
    depot.work(Depot(name="hush"), context=owner)
    depot.work(Depot(name="hush"), context=owner)
    chat = depot.chat(Depot(name="hush"), thread_id="hush", metadata={"owner": "ann"})
    assert chat.send("track 0.3").status == "paused"
    until(lambda: has_timer(depot, "fired") and "CONTINUED_AS_NEW" in statuses(depot, "timer"))
    assert chat.pending()  # the saver's clock says what is due

    clock.advance(0.3)
    assert until(lambda: said(chat)) == ["Result: None for ann"]
    until(lambda: "RUNNING" not in statuses(depot, "timer"))
    assert kinds(depot, chat).count("answer") == 1
    for _, history in depot.runs("timer") + depot.runs("thread"):
        assert b"hush" not in b"".join(event.SerializeToString() for event in history.events)


def test_a_timer_of_days_holds_up_no_job_and_keeps_no_workflow(depot, monkeypatch):
    monkeypatch.setattr(workflow, "IDLE", timedelta(seconds=0.5))
    depot.work(Depot())
    chat = depot.chat(Depot())
    chat.send("refund")
    until(lambda: has_timer(depot, "started"))
    until(lambda: set(statuses(depot, "thread")) == {"COMPLETED"})
    assert chat.resume(Approve(), actor="fay", role="finance").status == "paused"
    assert chat.resume(Approve(), actor="gus", role="finance").text == "Result: refunded"
    until(lambda: "RUNNING" not in statuses(depot, "timer") + statuses(depot, "thread"))


def test_a_deadline_from_outside_gets_a_timer_again_after_a_termination(depot, clock):
    depot.work(Depot())
    ours, theirs = (Depot(name=name).chat(name, depot.saver) for name in (Depot().name, "other"))
    theirs.send("track 60")
    ours.send("track 600")
    until(lambda: has_timer(depot, "started"))
    depot.end_workflow(None)
    until(lambda: statuses(depot, "timer") == ["RUNNING", "TERMINATED"])
    clock.advance(600)
    assert until(lambda: said(ours)) == ["Result: None None"]
    assert "answer" not in kinds(depot, theirs)


def test_an_answer_that_waits_out_an_outage_and_its_deadline_is_refused(depot, clock):
    with Temporal() as own, Site(depot.saver, own.address) as site:
        site.work(Depot())
        answered, ignored = (site.chat(Depot(), timeout=60) for _ in range(2))
        for chat in (answered, ignored):
            chat.send("refund")
        [request] = answered.pending()
        answered.resume(Approve(), actor="fay", role="finance")
        site.close()
        with pytest.raises(StillWaitingError):
            hasty = site.chat(Depot(), thread_id=answered.thread_id, timeout=0)
            hasty.resume(Approve(), actor="gus", role="finance")
        own.stop()
        clock.advance(THREE_DAYS)
        own.start()
        site.work(Depot())
        for chat in (answered, ignored):
            [text] = until(lambda chat=chat: said(chat))
            assert "refunded" not in text
            assert (kinds(site, chat).count("answer"), kinds(site, chat).count("tool_start")) == (
                1,
                0,
            )
        with pytest.raises(RequestExpiredError):
            answered.resume({request.id: Approve()}, actor="gus", role="finance")


def test_a_deadline_fires_and_a_person_is_told_if_no_context_can_be_made(depot, clock):
    told = []
    depot.work(Depot(), context=lambda thread: 1 / 0, notify=told.append)
    chat = Depot().chat("17", depot.saver, context="a shop")
    chat.send("track 60")
    clock.advance(60)
    [item] = until(lambda: told)
    assert (item.kind, item.thread_id, chat.pending()) == ("unfinished", "17", [])
    assert kinds(depot, chat).count("abandoned") == 1  # nobody was told while it was retried
    assert chat.resume().text == "Result: None a shop"


def test_a_backlog_is_put_in_line_once_however_often_the_timer_wakes(depot, clock, monkeypatch):
    chats = [Depot().chat(name, depot.saver) for name in "abc"]
    for chat in chats:
        chat.send("track 60")
    clock.advance(60)
    jobs, offered = inbox.Inbox(depot.saver, depot.queue), []
    put_tick = jobs.put_tick
    monkeypatch.setattr(
        jobs, "put_tick", lambda *given: offered.append(given[1]) or put_tick(*given)
    )

    async def wake_twice():
        client = await workflow.connect(depot.address)
        for _ in range(2):
            await deadlines.Deadlines(Depot(), depot.saver, jobs, client, depot.queue).fire()

    asyncio.run(wake_twice())
    assert sorted(offered) == ["a", "b", "c"]
    depot.work(Depot())
    until(lambda: all(map(said, chats)))
