"""What staff do over HTTP: who may, what is recorded, and what a repeat or a loser is told."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from bank_kit import HOUR, Bank, actors, at_rest, post, said, view
from server_kit import SECRET, served, texts

from handoffgraph import Chat, Identity, InMemorySaver, InvalidInputError
from handoffgraph.hosting import Outcomes
from handoffgraph.testing import Clock

STAFF_ONLY = [
    ("signal", {"name": "parcel:17"}),
    ("settle", {"id": "x", "took_effect": True}),
    ("take_over", {}),
    ("say", {"id": "s", "text": "Hello"}),
    ("hand_back", {}),
]


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def desk(bank, saver):
    with served(bank, saver) as client:
        yield client


def approve(desk, who, id, **more):
    return desk.answer(who, id, decision="approve", **more)


def test_two_people_from_finance_sign_and_a_repeat_counts_once(desk, bank, saver):
    desk.run("ann", "large")
    id = desk.pause()
    assert [approve(desk, who, id).status_code for who in ("ann", "ops", "bill")] == [403] * 3
    waiting = {"id": id, "approvals": 2, "approved_by": ["fay"]}
    assert approve(desk, "fay", id).json() == {"answered": id, "waiting": waiting}
    assert approve(desk, "fay", id).json() == {"answered": id, "waiting": waiting, "repeat": True}
    assert bank.paid == []

    assert approve(desk, "fred", id).json() == {"answered": id}
    assert said(at_rest(desk)) == ["large", "All done."]
    for who in ("fay", "fred"):
        assert approve(desk, who, id).json() == {"answered": id, "repeat": True}
    assert bank.paid == [(900, "context of ann")]
    assert (actors(saver, "approval"), actors(saver, "answer")) == (["fay"], ["fred"])

    late = approve(desk, "flo", id)
    assert (late.status_code, late.json()["by"]) == (409, ["fay", "fred"])
    for response in (approve(desk, "ann", id), desk.call("ann", "api/chat", thread="t")):
        assert not any(word in response.text for word in ("fay", "fred", "finance"))


def test_a_yes_that_repeats_the_arguments_is_no_edit(desk):
    desk.run("ann", "large")
    id = desk.pause()
    approve(desk, "fay", id)
    approve(desk, "fred", id, arguments={"cents": 900})
    at_rest(desk)
    late = approve(desk, "flo", id).json()
    assert (late["how"], late["by"]) == ("approved", ["fay", "fred"])


def test_an_edit_makes_a_request_that_another_must_sign(desk, bank):
    desk.run("ann", "large")
    id = desk.pause()
    waiting = approve(desk, "fay", id, arguments={"cents": "7"}).json()["waiting"]
    assert (waiting["id"], waiting["approved_by"]) == (desk.pause(), ["fay"])
    stale = approve(desk, "fred", id)
    assert (stale.status_code, stale.json()["how"], bank.paid) == (409, "edited", [])
    assert approve(desk, "fred", waiting["id"]).is_success
    at_rest(desk)
    assert bank.paid == [(7, "context of ann")]


def test_the_loser_of_a_race_is_told_who_won_and_how(desk, bank):
    desk.run("ann", "timed")
    id = desk.pause()
    bank.release.clear()  # the loser does not wait for the winner's turn
    decisions = {"ops": "approve", "oli": "reject"}
    with ThreadPoolExecutor(2) as pool:
        sent = pool.map(lambda who: desk.answer(who, id, decision=decisions[who]), decisions)
        by_status = {
            each.status_code: (who, each) for who, each in zip(decisions, sent, strict=True)
        }
    (winner, _), (loser, lost) = by_status[200], by_status[409]
    how = {"ops": "approved", "oli": "rejected"}[winner]
    assert lost.json().items() >= {"code": "answered", "how": how, "by": [winner]}.items()
    assert (lost.json()["mine"], winner in lost.json()["error"]) == (False, True)

    changed = desk.answer(winner, id, decision=decisions[loser]).json()
    assert (changed["mine"], changed["error"]) == (True, f"You already {how} this request.")


def test_a_request_that_expired_or_was_cancelled_says_so(bank):
    clock = Clock()
    with served(bank, InMemorySaver(clock=clock)) as desk:
        desk.run("ann", "timed")
        id = desk.pause()
        post(desk, "ops", "cancel")
        assert approve(desk, "ops", id).json()["code"] == "closed"
        desk.run("ann", "confirm")
        id = desk.pause()
        clock.advance(HOUR)
        for _ in range(2):
            assert approve(desk, "ann", id).json().keys() == {"error", "code"}
            assert approve(desk, "ops", id).json()["code"] == "expired"
    assert bank.paid == []


def test_a_yes_is_refused_if_the_customer_has_written_since(desk, bank):
    desk.run("ann", "timed")
    id, seen = desk.pause(), view(desk)["seq"]
    post(desk, "ann", "send", id="m", text="STOP, do not refund")
    assert approve(desk, "ops", id, seen=seen).json()["code"] == "unread"
    assert desk.answer("ops", id, decision="reject", seen=seen).is_success
    assert bank.paid == []


@pytest.mark.parametrize("who", ["ann", "bob", "pia", "fay"])
def test_no_customer_and_no_other_role_reaches_an_action_of_staff(desk, saver, who):
    desk.run("ann", "parcel")
    before = saver.verify("t")
    for route, body in STAFF_ONLY:
        assert post(desk, who, route, **body).status_code == 403, route
    assert desk.answer(who, desk.pause(), value=True).status_code == 403
    assert saver.verify("t") == before


def test_a_role_gives_only_its_own_request(desk, saver):
    desk.run("ann", "large")
    desk.run("bob", "confirm", "b")
    before = [saver.verify(thread) for thread in "tb"]
    for route, body in (*STAFF_ONLY, ("cancel", {}), ("continue", {})):
        assert post(desk, "fay", route, **body).status_code == 403, route
    assert post(desk, "fay", "send", id="m", text="Hi").status_code == 403
    [pause] = view(desk, "bob", "b")["pauses"]
    for who in ("fay", "pia"):
        assert post(desk, who, "answer", "b", id=pause["id"], decision="approve").status_code == 403
    assert [saver.verify(thread) for thread in "tb"] == before
    assert [desk.call(who, "api/me").json()["staff"] for who in ("fay", "pia")] == [True, False]


def test_nobody_from_finance_signs_their_own_refund(desk):
    desk.run("fay", "large")
    assert approve(desk, "fay", desk.pause()).status_code == 403
    assert approve(desk, "fred", desk.pause()).status_code == 200


def test_a_signal_continues_a_turn_once(desk, bank, saver):
    assert texts(desk.run("ann", "parcel")) == ["parcel", "We await your parcel."]
    assert desk.answer("ops", desk.pause(), value=True).status_code == 403
    signal = {"name": "parcel:17", "value": "intact", "id": "s1"}
    assert post(desk, "ops", "signal", **signal).json() == {"signalled": "parcel:17"}
    assert post(desk, "ops", "signal", **signal).json()["repeat"]
    assert post(desk, "ops", "signal", name="other", id="s1").status_code == 409
    assert post(desk, "ops", "signal", name="other", value=None).status_code == 400
    assert post(desk, "ops", "signal", "missing", name="other").status_code == 404
    assert said(at_rest(desk)) == ["parcel", "All done."]
    assert (bank.paid, actors(saver, "signal")) == ([("intact", "context of ann")], ["ops"])


def test_an_open_call_is_settled_once(desk, bank, saver):
    desk.run("ann", "wire")
    [call] = bank.chat("t", saver).open_calls()

    def settle(who, took_effect, id=call.id):
        return post(desk, who, "settle", id=id, took_effect=took_effect).json()

    assert "cannot be used" in settle("ops", "no")["error"]
    assert settle("ops", True) == {"settled": call.id}
    assert settle("ops", True) == {"settled": call.id, "repeat": True}
    assert settle("oli", False).items() >= {"by": ["ops"], "how": "took_effect"}.items()
    assert (settle("ops", False)["mine"], settle("ops", True, "x")["code"]) == (True, "closed")
    assert actors(saver, "settled") == ["ops"]


def test_a_desk_picks_a_chat_up_replies_and_hands_it_back(desk, saver):
    assert desk.run("ann", "person")[-1]["result"]["status"] == "staff"
    assert post(desk, "fay", "take_over").status_code == 403
    assert post(desk, "bill", "take_over").json() == {"holder": "bill", "desk": "billing"}
    assert post(desk, "bill", "take_over").json()["repeat"]
    for route in ("take_over", "hand_back"):
        assert post(desk, "bea", route).json().items() >= {"code": "held", "by": ["bill"]}.items()

    words = {"id": "s", "text": "Hello, Ann."}
    assert post(desk, "bill", "say", **words).json() == {"said": "s"}
    assert post(desk, "bill", "say", **words).json()["repeat"]
    assert post(desk, "bill", "say", id="s", text="Other").json()["code"] == "id_used"
    assert post(desk, "ann", "send", id="m", text="Thanks").is_success
    assert post(desk, "bill", "hand_back", to="nobody").status_code == 400
    assert post(desk, "bill", "hand_back", note=SECRET).json() == {"handed_back": True}
    assert post(desk, "bill", "hand_back", note=SECRET).json()["repeat"]
    assert post(desk, "bea", "hand_back").json()["by"] == ["bill"]
    assert post(desk, "bill", "say", **words).json()["repeat"]
    assert post(desk, "bill", "say", id="s2", text="More").status_code == 403

    assert said(at_rest(desk))[-1] == "You said Thanks"
    assert "bill" not in str(desk.run("ann", "hi"))
    assert said(view(desk)) == [
        "person",
        "Hello, Ann.",
        "Thanks",
        "You said Thanks",
        "hi",
        "You said hi",
    ]
    assert actors(saver, "staff_said") == actors(saver, "handed_back") == ["bill"]


@pytest.mark.parametrize(
    ("route", "body"),
    [("take_over", {"force": True}), ("say", {"id": "s", "text": "Hi"}), ("hand_back", {})],
)
@pytest.mark.parametrize("goes_to", ["agents", "legal"])
def test_a_desk_does_nothing_in_a_chat_that_leaves_it_just_after_the_check(
    desk, bank, saver, monkeypatch, route, body, goes_to
):
    desk.run("ann", "person")
    chat = bank.chat("t", saver)
    act = getattr(Chat, f"a{route}")
    heads = []

    async def overtaken(self, *args, **options):
        monkeypatch.undo()
        await chat.ahand_back(actor="ops")
        if goes_to == "legal":
            await chat.atake_over(actor="lena", desk="legal")
        else:
            await chat.asend("confirm")
        heads.append(saver.verify("t"))
        return await act(self, *args, **options)

    monkeypatch.setattr(Chat, f"a{route}", overtaken)
    refused = post(desk, "bill", route, **body)
    assert (refused.status_code, "lena" in refused.text) == (409, False)
    assert [saver.verify("t")] == heads


def test_nobody_speaks_in_an_erased_thread(desk, saver):
    desk.run("ann", "hi")
    saver.erase("t")
    for route in ("say", "send"):
        assert post(desk, "ops", route, id="m", text="Hello").status_code == 404
    assert saver.thread("t").status == "erased"


def test_of_two_operators_one_takes_a_chat_over_unless_the_other_insists(desk):
    desk.run("ann", "hi")
    with ThreadPoolExecutor(2) as pool:
        sent = pool.map(lambda who: post(desk, who, "take_over"), ("ops", "oli"))
        won, lost = sorted(sent, key=lambda each: each.status_code)
    assert (lost.status_code, lost.json()["by"]) == (409, [won.json()["holder"]])
    loser = "oli" if won.json()["holder"] == "ops" else "ops"
    assert post(desk, loser, "take_over", force=True).json()["holder"] == loser


def test_a_repeated_hand_back_leaves_a_later_hold_alone(desk, bank, saver):
    desk.run("ann", "person")
    since = bank.chat("t", saver).staff().since.timestamp()
    post(desk, "ops", "say", id="s", text="Hello")
    post(desk, "ops", "hand_back", since=since)
    desk.run("ann", "person", id="again")
    assert post(desk, "ops", "hand_back", since=since).json()["repeat"]
    assert view(desk)["status"] == "staff"


def test_an_operators_message_on_anothers_thread_is_from_staff(desk, saver):
    desk.run("ann", "hi")
    for _ in range(2):
        desk.run("ops", "pay")
        post(desk, "ops", "send", id="m", text="Hello")
    shown = [(each["role"], each["staff"], each["text"]) for each in view(desk)["messages"]]
    assert shown[2:] == [("assistant", True, "pay"), ("assistant", True, "Hello")]
    assert (actors(saver, "message"), actors(saver, "staff_said")) == (["ann"], ["ops", "ops"])


def test_staff_see_who_else_looks_at_an_item_and_no_journal_does(desk, saver):
    desk.run("ann", "large")
    [item] = saver.inbox()
    before = saver.verify("t")

    def others(who, id=item.id):
        return desk.call(who, "api/looking", {"item": id}).json().get("others")

    assert [others(who) for who in ("fay", "ops", "fay")] == [[], ["fay"], ["ops"]]
    assert (others("pia"), others("ann"), others("fay", None)) == ([], None, [])
    assert (others("fred"), saver.verify("t")) == (["ops"], before)


@pytest.mark.parametrize("roles", ["finance", ["operator"], [""], 3])
def test_loose_roles_are_refused(roles):
    with pytest.raises(InvalidInputError, match="role"):
        Identity("ann", roles=roles)


@pytest.mark.parametrize("left_by", ["cancel", "hand back"])
def test_an_operator_continues_a_chat_that_is_owed_a_turn(desk, bank, saver, left_by):
    desk.run("ann", "large")
    chat = bank.chat("t", saver)
    chat.send("hello", if_paused="queue")
    if left_by == "cancel":
        chat.cancel()
    else:
        chat.take_over(actor="bill")
        chat.hand_back(actor="bill")
    assert [item.kind for item in saver.inbox()] == ["unfinished"]
    turn = Outcomes(saver, "t").latest_turn()
    assert post(desk, "ops", "continue", turn=turn).json() == {"continued": True}
    assert said(at_rest(desk))[-1] == "You said hello"
    assert post(desk, "ops", "continue", turn=turn).json() == {"continued": False}
    assert saver.inbox() == []
