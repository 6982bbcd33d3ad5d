"""A remote chat behaves as a local one."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import pytest
from remote_kit import Desk, Quote, owner, until
from starlette.testclient import TestClient

from handoffgraph import (
    Approve,
    HandoffgraphError,
    Identity,
    Image,
    InvalidInputError,
    NotAllowedError,
    Reject,
    RunCancelledError,
    create_app,
)
from handoffgraph.temporal import StillWaitingError, TurnFailedError, remote
from handoffgraph.testing import FunctionModel

pytestmark = pytest.mark.service
OPERATOR = {"role": "operator", "actor": "ops"}
SCRIPT = [
    ("resume", None, {}),
    ("send", "hi", {"message_id": "one"}),
    ("send", "hi", {"message_id": "one"}),
    ("send", "other", {"message_id": "one"}),
    ("send", "é😀" * 5000 + " end \x00 \ud83d ?%s", {}),
    ("send", ["see", Image("data:image/png;base64,AAAA")], {}),
    ("send", "look", {}),
    ("send", "pay", {}),
    ("send", "well?", {}),
    ("send", "later", {"if_paused": "queue"}),
    ("resume", Approve(), {}),
    ("resume", {"0" * 32: Approve()}, OPERATOR),
    ("resume", Approve(arguments={"cents": "lots"}), OPERATOR),
    ("resume", Approve(arguments={"cents": 3}), OPERATOR),
    ("send", "pay", {}),
    ("resume", Reject("no"), OPERATOR),
    ("send", "pay", {}),
    ("send", "quote", {"if_paused": "cancel"}),
]


def plain(event):
    """Without what differs between two threads."""
    if event.type == "detail":
        return event.kind, event.name, event.content if event.seq is None else None
    return event.model_dump(exclude={"seq", "id", "message_id", "task_id"})


def calls_of(reply):
    """Without their ids, which a model makes up."""
    return [replace(each, id="") for each in reply.calls]


def play(chat, run, streams):
    for method, given, options in SCRIPT:
        try:
            if streams:
                yield [plain(event) for event in run.stream(chat, given, detail=True, **options)]
            elif run.is_async:
                yield (
                    (reply := asyncio.run(getattr(chat, f"a{method}")(given, **options))),
                    reply.usage,
                    calls_of(reply),
                )
            else:
                yield (
                    (reply := getattr(chat, method)(given, **options)),
                    reply.usage,
                    calls_of(reply),
                )
        except HandoffgraphError as error:
            yield type(error)
    yield [plain(event) for event in chat.events(detail=True)]
    yield [message.content for message in chat.history()]


@pytest.mark.parametrize("streams", [False, True], ids=["replies", "events"])
def test_it_gives_what_a_local_chat_gives(site, run, streams):
    site.work(context=owner)
    options = {"metadata": {"owner": "ann"}, "shared": {"tier": "gold"}}
    chat = site.chat(**options)
    far = list(play(chat, run, streams))
    assert far == list(play(Desk().chat(context="for ann", **options), run, streams))
    assert far[10] is NotAllowedError
    assert "for ann" in str(far[6]) and "gold" in str(far[6])
    assert site.saver.thread(chat.thread_id).metadata == {"owner": "ann"}
    if not streams:
        edited = 'Result: [The approver changed arguments: {"cents": 3}]\npaid 3'
        assert [each.text for each in far[13][0].earlier] == [edited]
        assert [each.status for each in far[15][2]] == ["rejected"]
        assert far[17][0].output == Quote(cents=7)
    site.saver.verify(chat.thread_id)


def test_an_async_factory_sees_the_stored_metadata_and_may_refuse(site):
    class BannedError(NotAllowedError):
        pass

    async def context(thread):
        if not thread.metadata:
            raise BannedError("Who are you?")
        return owner(thread)

    site.work(context=context)
    with pytest.raises(NotAllowedError, match="Who are you"):
        site.chat().send("hi")
    (first := site.chat(metadata={"owner": "bob"})).send("hi")
    assert "for bob" in site.chat(thread_id=first.thread_id).send("look").text
    with pytest.raises(InvalidInputError):
        site.chat(checkpointer="threads.db")


def test_a_failure_before_the_turn_begins_shows_in_the_events(site):
    site.work(context=lambda thread: 1 / 0)
    chat = site.chat()
    with pytest.raises(TurnFailedError, match="ZeroDivisionError"):
        chat.send("hi")
    assert [(event.type, event.status) for event in chat.events()] == [("done", "failed")]


def accept(chat, *texts):
    for text in texts:
        with pytest.raises(StillWaitingError, match="worker"):
            chat.send(text)


def said(chat):
    return [message.text for message in chat.history() if message.role == "assistant"]


def test_messages_wait_for_a_worker_and_run_in_order(site):
    accept(chat := site.chat(timeout=0.01), *"abcde")
    site.work()
    site.work()
    site.chat(thread_id=chat.thread_id).send("f")
    assert said(chat) == [f"You said {each}" for each in "abcdef"]


def test_cancel_stops_a_running_turn(site):
    async def slow(request):
        await asyncio.sleep(20 if request.messages[-1].text == "slow" else 0)
        return "Done."

    site.work(Desk(model=(model := FunctionModel(slow))))
    chat = site.chat()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(chat.send, "slow")
        until(lambda: model.requests)
        assert chat.cancel()
        assert isinstance(sending.exception(), RunCancelledError)
    assert (chat.events()[-1].status, chat.cancel()) == ("cancelled", False)
    assert chat.send("hi").status == "done"


@pytest.mark.parametrize("taken", [False, True], ids=["waiting", "taken"])
@pytest.mark.parametrize("how", ["cancel", "erase"])
def test_a_message_that_has_not_begun_can_be_called_off(site, how, taken):
    building, go = Event(), Event()
    chat = site.chat(metadata={"owner": "ann"})
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(list, chat.stream("secret"))
        until(lambda: site.inbox(chat))
        if taken:
            site.work(context=lambda thread: (building.set(), go.wait(20)))
            assert building.wait(20)
        if how == "cancel":
            assert chat.cancel()
        else:
            site.saver.erase(chat.thread_id)
            assert site.inbox(chat) == []
        go.set()
        assert isinstance(sending.exception(), RunCancelledError)
    if not taken:
        site.work()
    site.chat(thread_id=chat.thread_id).send("hi")
    assert [message.text for message in chat.history()] == ["hi", "You said hi"]
    assert site.saver.thread(chat.thread_id).metadata == {}


def test_a_paused_chat_holds_no_worker(site):
    site.work(max_turns=1)
    assert (paused := site.chat()).send("pay").status == "paused"
    assert site.chat().send("hi").status == "done"
    assert paused.resume(Approve(), **OPERATOR).text == "Result: paid 5"


def test_an_accepted_message_shows_as_queued_until_a_worker_takes_it(site):
    far = remote(Desk(), site.saver, site.address, task_queue=site.queue, timeout=0.2)
    app = create_app(far, site.saver, authenticate=lambda r: Identity(r.headers["who"]))
    client, chat = TestClient(app, "http://localhost", headers={"who": "ann"}), site.chat()
    messages = [{"id": "m", "role": "user", "content": "hi"}]
    run = client.post(
        "agent", json={"threadId": chat.thread_id, "runId": "r", "messages": messages}
    )
    *_, snapshot, error = (json.loads(line[6:]) for line in run.text.split("\n\n") if line)
    assert (snapshot["messages"], error["code"]) == (messages, "waiting")
    query = {"thread": chat.thread_id}
    assert client.get("api/chat", params=query).json()["queued"] == 1
    assert client.get("api/chat", params=query, headers={"who": "bob"}).status_code == 403
    assert client.post("api/cancel", json=query).json() == {"cancelled": True}
    assert chat.view().messages == ()
    with pytest.raises(StillWaitingError):
        far.chat(chat.thread_id).send("again")
    site.work()
    until(chat.history)
    until(lambda: not chat.view().unfinished)
    assert [message.text for message in chat.view().messages] == ["again", "You said again"]


def test_a_waiting_message_belongs_to_the_owner_that_it_names(site):
    chat = site.chat(timeout=0.1, metadata={"owner": "ann"})
    with pytest.raises(StillWaitingError):
        chat.send("hi")
    assert site.saver.thread(chat.thread_id).metadata == {"owner": "ann"}


def test_a_message_that_names_another_owner_is_refused_at_once(site):
    owners = []
    site.work(context=lambda thread: owners.append(thread.metadata["owner"]))
    chat = site.chat(metadata={"owner": "ann"})
    assert site.saver.claim(chat.thread_id, "owner", "bob")
    with pytest.raises(InvalidInputError, match="owner"):
        chat.send("hi")
    assert (owners, chat.history()) == (["bob"], [])
    assert site.saver.claim(chat.thread_id, "owner", "bob")
