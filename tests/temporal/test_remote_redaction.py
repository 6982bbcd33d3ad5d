"""A card on its way to a worker: in the inbox, in Temporal's history and in the journal."""

import pytest
from leak_kit import MARK, TYPED, has_card
from remote_kit import Desk, until

from handoffgraph import InvalidInputError, Redact, Reject
from handoffgraph.temporal import StillWaitingError

pytestmark = pytest.mark.service


@pytest.mark.parametrize("guards", [(Redact("card"),), ()], ids=["guarded", "control"])
def test_a_card_is_masked_before_it_waits_for_a_worker(depot, guards):
    waiting = depot.chat(Desk(guards=guards), timeout=0.1)
    with pytest.raises(StillWaitingError):
        waiting.send(TYPED)
    [(job,)] = depot.inbox(waiting)
    assert has_card(bytes(job)) == (not guards)

    depot.work(Desk(guards=guards))
    chat = depot.chat(Desk(guards=guards), thread_id=waiting.thread_id)
    chat.send("pay")
    reply = chat.resume(Reject(TYPED), role="operator")
    assert (MARK in reply.text) == bool(guards)
    assert has_card(repr(list(depot.saver.audit(chat.thread_id, content=True))).encode()) == (
        not guards
    )
    for _, history in until(depot.runs):
        assert not has_card(history.to_json().encode())


def test_an_error_is_masked_before_it_waits_for_its_caller(depot):
    def refuse(ctx):
        raise InvalidInputError(f"Not {TYPED}")

    desk = Desk(guards=[Redact("card")], instructions=refuse)
    depot.work(desk)
    with pytest.raises(InvalidInputError) as raised:
        depot.chat(desk).send("hi")
    assert str(raised.value) == f"Not {MARK}"
