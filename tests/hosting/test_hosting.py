"""What `handoffgraph.hosting` promises to a front end that a user writes."""

import ast
import asyncio
import logging
import math
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypedDict

import pytest

import handoffgraph as hg
from handoffgraph import hosting, testing
from handoffgraph.hosting import ChatHost, ChatInput, ForwardingChat, StoredThread
from handoffgraph.testing import ScriptedModel, call, say

PACKAGE = Path(hg.__file__).parent
FRONT_ENDS = ("cli", "server", "temporal")


def desk(*script, tools=()):
    return hg.Agent(name="desk", tools=list(tools), model=ScriptedModel(*script))


def paused_at_refund(pay):
    @hg.tool(approval=True)
    def refund(order: str) -> str:
        """Refund an order."""
        return pay(order)

    chat = desk(call("refund", order="17"), say("Done."), tools=[refund]).chat()
    assert chat.send("Refund 17.").status == "paused"
    return chat, chat.pending()[0]


def test_answers_with_an_id_are_taken_once():
    paid = []
    chat, request = paused_at_refund(lambda order: paid.append(order) or "Paid.")
    answers = ChatInput.from_answers({request.id: hg.Approve()}, "ops", "operator", id="a1")
    replies = [asyncio.run(ChatHost(chat).deliver(answers)) for _ in range(2)]
    assert [reply.text for reply in replies] == ["Done.", "Done."]
    assert paid == ["17"]


@pytest.mark.parametrize("bad", [{"id": ""}, {"actor": "a\0"}, {"role": ""}])
def test_an_input_of_answers_is_checked_when_it_is_made(bad):
    with pytest.raises(hg.InvalidInputError):
        ChatInput.from_answers(None, **bad)


@pytest.mark.parametrize("passes", [0, 1])
def test_an_input_that_either_check_refuses_is_not_stored(passes):
    checks = []

    async def check():
        checks.append(None)
        if len(checks) > passes:
            raise hg.RunCancelledError("Called off.")

    chat = desk(say("Hello.")).chat()
    with pytest.raises(hg.RunCancelledError, match="Called off"):
        asyncio.run(ChatHost(chat, check=check).deliver(ChatInput.from_message("Hi")))
    assert chat.checkpointer.audit(chat.thread_id) == []


def test_an_abandoned_message_shows_as_a_failed_turn():
    chat = desk().chat()
    asyncio.run(ChatHost(chat).abandon(ChatInput.from_message("Hi", "m1"), KeyError("x")))
    assert [(event.type, event.status) for event in chat.events()] == [("done", "failed")]


def test_messages_on_their_way_show_as_queued_until_the_thread_has_them():
    chat = desk(say("Hello.")).chat()
    chat.send("Hi", message_id="m1")
    waiting = [
        ChatInput.from_message("Hi", "m1"),
        ChatInput.from_answers(None, id="a1"),
        ChatInput.from_message("More", "m2"),
    ]
    view = asyncio.run(ChatHost(chat).read_view(waiting))
    assert [message.text for message in view.messages] == ["Hi", "Hello.", "More"]
    assert view.queued == 1


def test_a_forwarding_chat_gives_its_function_a_loop_whoever_calls():
    local = desk(say("One."), say("Two."), say("Three.")).chat(metadata={"owner": "ann"})
    subscribers = []

    async def forward(chat_input, subscriber):
        await asyncio.sleep(0.001)
        subscribers.append(subscriber)
        reply = await ChatHost(local).deliver(chat_input, subscriber)
        return await ChatHost(local).read_reply(reply.seq)

    chat = ForwardingChat(local, forward)
    assert chat.send("1").text == "One."
    assert asyncio.run(chat.asend("2")).text == "Two."
    assert list(chat.stream("3", depth=2))[-1].text == "Three."
    assert subscribers[:2] == [None, None]
    assert (subscribers[2].depth, subscribers[2].detail) == (2, False)
    assert len(chat.history()) == 6
    assert ChatHost(chat).metadata == {"owner": "ann"}


def test_a_stored_thread_tells_of_an_approved_call_that_is_open():
    def lose(order):
        raise TimeoutError

    chat, request = paused_at_refund(lose)
    before = StoredThread(chat.checkpointer, chat.thread_id)
    assert (before.unfinished, before.was_invoked, before.had_context) == (True, False, False)
    assert (before.is_answered(request), before.call_end(request)) == (False, None)
    assert hosting.read_repeat(chat.checkpointer, request) is None

    chat.resume(hg.Approve(), role="operator")
    after = StoredThread(chat.checkpointer, chat.thread_id)
    end = after.call_end(request)
    assert (after.is_answered(request), end.succeeded, end.is_open) == (True, False, True)


@dataclass
class Note:
    text: str


class Notes(TypedDict):
    messages: list[Note]


def test_a_stored_thread_is_read_without_the_classes_of_its_graph():
    builder = hg.StateGraph(Notes)
    builder.add_node("write", lambda state: {"messages": [Note("hi")]})
    builder.add_edge(hg.START, "write")
    saver = hg.InMemorySaver()
    builder.compile(saver).invoke({"messages": []}, {"configurable": {"thread_id": "t"}})
    stored = StoredThread(saver, "t")
    assert stored.was_invoked
    assert stored.history() == [{"text": "hi"}]
    assert StoredThread(saver, "unknown").history() == []


def test_unpaged_reads_every_page():
    saver = hg.InMemorySaver()
    for name in "abcde":
        desk(say("Hello.")).chat(name, saver).send("Hi")
    listed = hosting.unpaged(partial(saver.threads, limit=2))
    assert [info.thread_id for info in listed] == list("abcde")


def test_an_event_comes_back_exactly():
    text = hg.TextEvent(agent="desk", text="é\ud800", message_id="m")
    detail = hg.DetailEvent(seq=3, kind="k", name="n", path=("a",), content={"x": math.inf})
    for event in (text, detail):
        encoded = hosting.encode_event(event)
        assert encoded.isascii()
        assert hosting.decode_event(encoded) == event
    with pytest.raises(ValueError):
        hosting.decode_event('{"type": "unknown"}')


def test_a_callback_may_be_sync_or_async_and_never_blocks_the_loop():
    async def doubled(number):
        await asyncio.sleep(0)
        return 2 * number

    assert hosting.run_callback(doubled, 2) == 4
    assert asyncio.run(hosting.arun_callback(doubled, 2)) == 4
    assert hosting.run_callback(threading.get_ident) == threading.get_ident()
    assert asyncio.run(hosting.arun_callback(threading.get_ident)) != threading.get_ident()


def test_a_failure_is_logged_without_its_text(caplog):
    with caplog.at_level(logging.WARNING, "handoffgraph"):
        hosting.log_failure("job_failed", KeyError("card 4242"), thread="t")
    assert "job_failed" in caplog.text
    assert "KeyError" in caplog.text
    assert "4242" not in caplog.text


def names_from_outside(file):
    """Yield the module and the name of each import from outside a front end's own package."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == 2:
            for alias in node.names:
                yield node.module, alias.name


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_our_own_front_ends_import_only_public_names(front_end):
    for file in (PACKAGE / front_end).glob("*.py"):
        for module, name in names_from_outside(file):
            if module is None:
                assert name in (*hg.__all__, *FRONT_ENDS), file
            elif module == "hosting":
                assert name in hosting.__all__, file
            elif module == "testing":
                assert name in testing.__all__, file
            else:
                assert module in (*FRONT_ENDS, "demo"), file


def test_an_input_that_is_masked_for_a_queue_keeps_its_ids_and_its_actor():
    host = ChatHost(hg.Agent(model=ScriptedModel(), guards=(hg.Redact("email"),)).chat())
    address = "fay@example.com"
    given = ChatInput.from_answers({address: hg.Reject(f"Ask {address}")}, address, id=address)

    masked = host.masked(given)

    assert masked.answers == {address: hg.Reject("Ask [email]")}
    assert (masked.actor, masked.id) == (address, address)
