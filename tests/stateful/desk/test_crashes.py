"""A message fires a deadline, which lets the queue go on. It crashes, and is sent again."""

from contextlib import suppress

import pytest

from handoffgraph import Saver
from handoffgraph.testing import Clock

from ..store import Crash, MortalStore
from .agent import AGENTS, World
from .reference import Message, Order


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("commit", [1, 2, 3, 4, 5])
def test_a_message_that_is_sent_again_closes_no_turn_that_it_let_go_on(commit, stored):
    store = MortalStore()
    clock = Clock()
    tools = {"first": "credit", "second": "confirm", "third": "refund"}
    world = World({text: Message(text, (Order(tool, text),)) for text, tool in tools.items()})

    def send(text):
        chat = AGENTS["alone"].chat("t", Saver(store, clock=clock), context=world)
        chat.send(text, message_id=text, if_paused="queue")
        return chat

    send("first")
    send("second")
    clock.advance(50)
    store.doom(commit, stored)
    with suppress(Crash):
        send("third")
    store = store.reconnect()

    chat = send("third")
    assert [request.tool for request in chat.pending()] == ["confirm"]
    assert [note for note in chat.view().notes if note.kind == "ending"] == []
