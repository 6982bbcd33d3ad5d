"""Sequences that the random test reaches about once in 10,000."""

import pytest

from . import machine
from .scripts import FORMS, Arguments, Call, Fate, Kind, Reply, Script
from .strategies import Dice, Setup

ARGUMENTS = Arguments("a", 1)
ANY = Dice(0, 0, True, ARGUMENTS)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def begin(request, monkeypatch):
    monkeypatch.setattr(machine, "note", print)

    def begin(form_name, *calls):
        [form] = [form for form in FORMS if form.name == form_name]
        script = Script(replies=(Reply(calls, ()),))
        chat = machine.ChatMachine()
        chat.begin(Setup(form, request.param, (script,)))
        return chat

    return begin


def test_the_question_of_a_call_that_was_cut_off_is_withdrawn(begin):
    asks = Call(Kind.QUESTION, ARGUMENTS, Fate.RETURNS)
    chat = begin("chat", asks, asks)
    chat.send(ANY)
    chat.world.store.doom(2, stored=True)
    chat.resume(ANY)
    chat.resume(ANY)

    assert [request.reason for request in chat.request_ids] == ["repeat"]
    chat.teardown()


@pytest.mark.parametrize("commit", range(1, 8))
def test_nobody_is_asked_for_an_approval_once_a_cancel_has_come(begin, commit):
    cancels = Call(Kind.UNIQUE, ARGUMENTS, Fate.OUTLASTS_CANCEL)
    chat = begin("Send", cancels, cancels, Call(Kind.APPROVAL, ARGUMENTS, Fate.RETURNS))
    chat.world.store.doom(commit, stored=True)
    chat.send(ANY)

    assert chat.request_ids == {}
    chat.teardown()
