"""What fails on a worker, or on the way to one, and what Temporal is told."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from remote_kit import Desk, Site, obey, until
from services import Postgres, Temporal

from handoffgraph import AIMessage, Approve, ModelError, PostgresSaver, StoreError
from handoffgraph.temporal import (
    StillWaitingError,
    TemporalError,
    TurnFailedError,
    inbox,
    relay,
    workflow,
)
from handoffgraph.testing import FunctionModel

pytestmark = pytest.mark.service


def kinds(site, chat):
    return [entry.kind for entry in site.saver.audit(chat.thread_id)]


def shown(events):
    """The texts that a screen ends with."""
    texts = {}
    for event in events:
        if event.type == "text":
            texts[event.message_id] = texts.get(event.message_id, "") + event.text
        elif event.type == "text_reset":
            texts.pop(event.message_id, None)
    return list(texts.values())


def test_a_turn_that_keeps_failing_is_recorded_and_temporal_learns_nothing(site):
    site.work()
    chat = site.chat(thread_id="hush-thread", metadata={"owner": "hush"}, shared={"tier": "hush"})
    with pytest.raises(TurnFailedError, match="3 times, last with RuntimeError"):
        chat.send("fail hush", message_id="hush", actor="hush")
    assert (chat.events()[-1].status, kinds(site, chat).count("abandoned")) == ("failed", 1)
    assert chat.send("hush").text == "You said hush"
    [(_, history)] = until(site.runs)
    raw = b"".join(event.SerializeToString() for event in history.events)
    assert b"RuntimeError" in raw and b"hush" not in raw and b"broken" not in raw


def test_a_models_error_keeps_its_class(site):
    site.work(Desk(model=FunctionModel(lambda request: ModelError("No key.", status=401))))
    with pytest.raises(ModelError, match="No key"):
        site.chat().send("hi")


@pytest.mark.parametrize(
    ("error", "times"), [(KeyError, 3), (StoreError, 2)], ids=["factory", "attempts"]
)
def test_a_turn_that_cannot_begin_is_a_recorded_failure(site, monkeypatch, error, times):
    monkeypatch.setattr(workflow, "MAX_ATTEMPTS", times)
    calls = itertools.count()

    def context(thread):
        if next(calls) < times:
            raise error("down")

    site.work(context=context)
    chat = site.chat()
    with pytest.raises(TurnFailedError, match=r"send it again|lost the database"):
        list(chat.stream("hi"))
    assert kinds(site, chat) == ["abandoned"]
    assert chat.send("again").text == "You said again"


def test_attempts_that_never_reach_the_database_do_not_use_a_job_up(site, monkeypatch):
    monkeypatch.setattr(workflow, "MAX_ATTEMPTS", 2)
    take, outages = inbox.Inbox.take, [StoreError("down")] * 3

    def flaky(jobs, id):
        if outages:
            raise outages.pop()
        return take(jobs, id)

    monkeypatch.setattr(inbox.Inbox, "take", flaky)
    site.work()
    assert (site.chat().send("hi").text, outages) == ("You said hi", [])


def test_a_retried_stream_shows_its_text_once(site, run):
    class Stumbling:
        name, calls = "stumbling", itertools.count()

        async def complete(self, request, listener):
            listener.text("Half ")
            if not next(self.calls):
                raise RuntimeError("cut off")
            listener.text("and whole.")
            return AIMessage("Half and whole.")

    site.work(Desk(model=Stumbling()))
    events = run.stream(site.chat(), "hi")
    assert shown(events) == ["Half and whole."]
    assert [event.status for event in events if event.type == "done"] == ["done"]


def test_a_retry_still_gives_the_reply_that_its_first_attempt_made(site):
    failures = [RuntimeError("cut off")]

    def model(request):
        return failures.pop() if failures and request.messages[-1].text == "next" else obey(request)

    site.work(Desk(model=FunctionModel(model)))
    chat = site.chat()
    chat.send("pay")
    chat.send("next", if_paused="queue")
    reply = chat.resume(Approve(), role="operator")
    assert [each.text for each in (*reply.earlier, reply)] == ["Result: paid 5", "You said next"]
    assert not failures


@pytest.mark.parametrize("lost", [{1}, {3}, range(99)], ids=str)
def test_a_stream_that_loses_notices_ends_the_same(site, monkeypatch, lost):
    notice = relay.Line.notice

    def lossy(line, number, piece):
        if int(number.partition(".")[2]) not in lost:
            notice(line, number, piece)

    monkeypatch.setattr(relay.Line, "notice", lossy)
    site.work(Desk(model=FunctionModel(obey)))
    chat = site.chat()
    for given, options, texts, ends in [
        ("pay", {}, ["One moment. "], ["paused", "done"]),
        ("hi", {"if_paused": "queue"}, [], ["paused", "done"]),
        (Approve(), {"role": "operator"}, ["Result: paid 5", "You said hi"], ["done", "done"]),
    ]:
        events = list(chat.stream(given, **options))
        assert shown(events) == texts
        assert [event.type for event in events if event.type in ("paused", "done")] == ends


def test_a_workflow_continues_as_new_and_ends_when_idle(site, monkeypatch):
    monkeypatch.setattr(workflow, "JOBS_PER_RUN", 2)
    monkeypatch.setattr(workflow, "IDLE", timedelta(seconds=1))
    chat = site.chat(timeout=0)
    for text in "abc":
        with pytest.raises(TimeoutError):
            chat.send(text)
    site.work()
    until(lambda: sorted(status for status, _ in site.runs()) == ["COMPLETED", "CONTINUED_AS_NEW"])
    site.chat(thread_id=chat.thread_id).send("d")
    assert [message.text for message in chat.history()[::2]] == list("abcd")


def test_an_unreachable_temporal_accepts_nothing(site, monkeypatch):
    with Temporal() as own:
        chat = Site(site.saver, own.address).chat(timeout=0)
        with pytest.raises(TimeoutError):
            chat.send("accepted")
    monkeypatch.setattr(sys.modules["handoffgraph.temporal.remote_chat"], "SIGNAL_SECONDS", 1)
    never = Site(site.saver, f"127.0.0.1:{own.port}").chat()
    for each, left in [(chat, 1), (never, 0)]:
        with pytest.raises(TemporalError, match="Nothing was accepted"):
            each.send("hi")
        assert len(site.inbox(each)) == left


def test_an_unreachable_postgres_is_named_and_loses_nothing(temporal):
    with (
        Postgres(fsync=False) as own,
        PostgresSaver(own.new_database(), reconnect_timeout=0) as saver,
        Site(saver, temporal.address) as site,
    ):
        chat = site.chat(timeout=0)
        with pytest.raises(TimeoutError):
            chat.send("accepted")
        own.stop()
        with pytest.raises(StoreError, match="Cannot use PostgreSQL"):
            chat.send("refused")
        site.work()
        own.start()
        until(lambda: answered(chat))
        assert [message.text for message in chat.history()] == ["accepted", "You said accepted"]


def answered(chat):
    try:
        return chat.events()
    except StoreError:
        return None


def test_a_turn_that_outlasts_the_drain_moves_on_without_repeating_its_tool(site, tmp_path):
    with ThreadPoolExecutor() as pool:
        site.work(drain_seconds=0)
        sending = pool.submit(list, site.chat().stream(f"hold {tmp_path}"))
        until((tmp_path / "began").exists)
        stopping = pool.submit(site.close)
        with pytest.raises(TimeoutError):
            stopping.result(0.5)
        (tmp_path / "go").touch()
        stopping.result()
        site.work()
        assert shown(sending.result()) == ["Result: held"]
    assert (tmp_path / "began").read_text() == "x"


class Died(BaseException):
    """Nothing handles it, as with a kill."""


def die_before_signalling(chat, monkeypatch):
    async def connect(temporal):
        raise Died

    with monkeypatch.context() as patch, pytest.raises(Died):
        patch.setattr(workflow, "connect", connect)
        chat.send("lost")


def a_day_passes(site):
    site.saver.store.query("UPDATE hg_inbox SET finished = finished - interval '25 hours'")


def test_the_message_of_a_caller_that_died_unaccepted_never_runs_and_expires(site, monkeypatch):
    die_before_signalling(chat := site.chat(), monkeypatch)
    assert chat.view().queued == 0
    site.work()
    chat.send("next")
    until(lambda: len(site.inbox(chat)) == 1)
    a_day_passes(site)
    site.chat().send("another thread's")
    assert site.inbox(chat) == []
    assert [message.text for message in chat.history()] == ["next", "You said next"]


def test_erase_removes_the_message_of_a_caller_that_died_unaccepted(site, monkeypatch):
    die_before_signalling(chat := site.chat(metadata={"owner": "ann"}), monkeypatch)
    assert len(site.inbox(chat)) == 1
    site.saver.erase(chat.thread_id)
    assert (site.inbox(chat), site.saver.thread(chat.thread_id)) == ([], None)


def fail_to_accept(monkeypatch, outages):
    accept, calls = inbox.Inbox.accept, itertools.count()

    def flaky(self, id):
        if next(calls) < outages:
            raise StoreError("down")
        accept(self, id)

    monkeypatch.setattr(inbox.Inbox, "accept", flaky)


def test_a_message_that_could_expire_is_not_called_accepted_and_is_safe_to_repeat(
    site, monkeypatch
):
    fail_to_accept(monkeypatch, 1)
    with pytest.raises(StoreError, match="may or may not run"):
        (chat := site.chat(timeout=0)).send("hi", message_id="m")
    site.work()
    site.chat(thread_id=chat.thread_id).send("hi", message_id="m")
    assert [message.text for message in chat.history()] == ["hi", "You said hi"]


@pytest.mark.parametrize("outages", [0, 1])
def test_an_accepted_message_does_not_expire(site, monkeypatch, outages):
    fail_to_accept(monkeypatch, outages)
    with pytest.raises(StillWaitingError):
        (chat := site.chat(timeout=0.5)).send("kept")
    a_day_passes(site)
    with Site(site.saver, site.address) as other:
        other.work()
        other.chat().send("another queue's")
    assert chat.view().queued == 1
    site.work()
    until(lambda: [message.text for message in chat.history()] == ["kept", "You said kept"])
