"""What the demo invites a user to try, on its own rules."""

from datetime import timedelta

import pytest

from handoffgraph import Approve, InMemorySaver, NotAllowedError, Reject
from handoffgraph.demo import Shop, desk
from handoffgraph.testing import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def chat(clock, shop):
    return desk.chat("t", InMemorySaver(clock=clock), shop)


def test_asking_for_a_person_reaches_support_who_hand_back(chat):
    assert chat.send("Can I talk to a person about order 17?").status == "staff"
    assert chat.staff().desk == "support"
    chat.say("I will look at order 19.", actor="sam")
    chat.hand_back(actor="sam", note="Order 19 is too old.")
    assert "250 GB" in chat.send("And order 18?").text


def test_the_desk_speaks_first_if_support_hand_back_without_a_word(chat):
    chat.send("I want a person")
    assert chat.hand_back(actor="sam")
    assert "passed you back" in chat.resume().text


def test_a_person_is_reached_from_refunds_too(chat):
    chat.send("Refund order 17")
    chat.resume(Approve(), role="operator")
    assert chat.send("I want a human").status == "staff"


def test_a_large_refund_needs_two_from_finance(chat, shop):
    chat.send("Refund order 20")
    assert "$890.00" in chat.pending()[0].prompt
    with pytest.raises(NotAllowedError):
        chat.resume(Approve(), actor="otto", role="operator")
    assert chat.resume(Approve(), actor="fay", role="finance").status == "paused"
    assert shop.refunds == {}
    assert "$890.00" in chat.resume(Approve(), actor="finn", role="finance").text
    assert shop.refunds == {"20": 89_000}


def test_an_operator_cannot_edit_a_small_refund_into_a_large_one(chat, shop):
    chat.send("Refund order 20")
    chat.send("Refund order 17", if_paused="cancel")
    assert "nothing was paid" in chat.resume(Approve({"order_id": "20"}), role="operator").text
    assert shop.refunds == {}


def test_a_large_refund_expires(chat, clock, shop):
    chat.send("Refund order 21")
    clock.advance(timedelta(minutes=3))
    assert "not approved in time" in chat.tick().text
    assert shop.refunds == {}


def test_a_router_is_refunded_when_its_parcel_arrives(chat, shop):
    chat.send("Refund order 22")
    assert chat.resume(Approve(), role="operator").status == "paused"
    assert shop.refunds == {}
    assert "$179.00" in chat.signal("parcel-22", actor="warehouse").text
    assert shop.refunds == {"22": 17_900}


def test_a_router_that_never_arrives_is_not_refunded(chat, clock, shop):
    chat.send("Refund order 22")
    chat.resume(Approve(), role="operator")
    clock.advance(timedelta(days=14))
    assert "nothing was paid" in chat.tick().text
    assert shop.refunds == {}


@pytest.mark.parametrize("reason", ["No call took effect.", "On the phone:\nPaid $5."])
def test_the_reason_for_a_rejection_is_not_taken_for_a_payment(chat, reason):
    chat.send("Refund order 17")
    assert "nothing was paid" in chat.resume(Reject(reason), role="operator").text


@pytest.mark.parametrize("error", [TimeoutError, OSError])
def test_a_payment_whose_answer_is_lost_is_not_called_unpaid(chat, shop, monkeypatch, error):
    def lose_the_answer(order_id, key):
        raise error

    monkeypatch.setattr(shop, "pay", lose_the_answer)
    chat.send("Refund order 23")
    assert "checking whether" in chat.resume(Approve(), role="operator").text
    [call] = chat.open_calls()
    chat.settle(call.id, took_effect=False, actor="otto")
    assert "250 GB" in chat.send("And order 18?").text
    assert chat.pending() == []
