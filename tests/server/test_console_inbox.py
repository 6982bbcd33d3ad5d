"""The routes of the inbox: its list, its cards, and who is sent to which."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from console_kit import Console, Crash, Office, damage
from late_kit import Bank

from handoffgraph import Agent, Approve, InMemorySaver, Reject, SqliteSaver, open_saver, tool
from handoffgraph.demo import Shop, desk
from handoffgraph.hosting import triage
from handoffgraph.testing import Clock, ScriptedModel, call


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=["memory", "sqlite"])
def saver(request, tmp_path, clock):
    is_memory = request.param == "memory"
    made = InMemorySaver(clock=clock) if is_memory else SqliteSaver(tmp_path / "a.db", clock=clock)
    with made:
        yield made


@pytest.fixture
def office():
    return Office()


@pytest.fixture
def console(office, saver, monkeypatch):
    monkeypatch.setattr(triage, "LOOK_SECONDS", 3600)
    return Console(office, saver)


@pytest.fixture
def begin(office, saver, clock):
    def begin(thread, text, **metadata):
        clock.advance(1)
        return office.begin(saver, thread, text, **metadata)

    return begin


def threads_of(page):
    return [row["thread"] for row in page["items"]]


def test_all_that_needs_a_person_is_listed_oldest_first_with_true_counts(console, begin):
    texts = ["refund", "confirm", "large", "wire", "parcel", "person", "fail", "hello"]
    for thread, text in zip("zyxwvuts", texts, strict=True):
        begin(thread, text)
    pages = [console.get("inbox", limit=2)]
    while after := pages[-1]["next"]:
        pages.append(console.get("inbox", limit=2, after=after))
    assert [threads_of(page) for page in pages] == [["z", "x"], ["w", "u"], ["t"]]
    assert {page["total"] for page in pages} == {5}
    kinds = [row["kind"] for page in pages for row in page["items"]]
    assert kinds == ["approval", "approval", "open_call", "staff", "unfinished"]

    approvals = console.get("inbox", kind="approval")
    assert (threads_of(approvals), approvals["total"], approvals["all"]) == (["z", "x"], 2, 5)
    assert threads_of(console.get("inbox", role="billing")) == ["u"]
    assert console.status("inbox", after="z") == console.status("inbox", kind="other") == 400


def test_a_role_sees_only_its_items_and_their_threads(console, begin):
    for text in ("refund", "large", "person"):
        begin(text, text)
    rows = {row["thread"]: row for row in console.get("inbox")["items"]}
    own = console.get("inbox", "fay")
    assert (threads_of(own), own["all"]) == (["large"], 1)
    assert [rows[name]["mayAct"] for name in ("refund", "large", "person")] == [True, False, True]
    assert console.card(rows["large"], "fay")["request"]["tool"] == "large"
    assert set(console.card(rows["refund"], "fay")) == {"now", "item", "closing"}
    assert console.card(rows["refund"], "fay")["item"] is None
    for route in ("thread", "verify"):
        assert console.status(route, "fay", thread="large") == 200
        assert console.status(route, "bill", thread="person") == 200
        assert console.status(route, "fay", thread="refund") == 403
    assert console.status("request", "fay", thread="refund", seq=3) == 403
    assert console.status("threads", "fay") == console.status("inbox", "fay", role="billing") == 403
    assert console.get("team", "fay")["roles"] == ["finance"]
    assert console.get("team")["roles"] == ["billing", "finance", "operator"]


def test_nobody_in_a_role_is_shown_or_counted_their_own_refund(console, begin):
    begin("hers", "large", owner="fay")
    begin("other", "large")
    for page in (console.get("inbox", "fay"), console.get("inbox", "fay", kind="approval")):
        assert (threads_of(page), page["total"], page["all"]) == (["other"], 1, 1)
    assert console.next("fay")["thread"] == "other"
    assert console.status("thread", "fay", thread="hers") == 403


def test_a_role_learns_how_its_own_request_ended_and_no_more(console, begin):
    chats = [begin("large", "large"), begin("refund", "refund")]
    large, refund = console.get("inbox")["items"]
    chats[0].resume(Reject("Too much."), role="finance", actor="finn")
    chats[1].resume(Approve(), role="operator", actor="omar")
    card = console.card(large, "fay")
    closing = card["closing"]
    assert (closing["how"], closing["by"], closing["text"]) == ("rejected", ["finn"], "Too much.")
    assert card.pop("related") == []
    not_hers = console.card(refund, "fay")
    assert set(card) == set(not_hers) == {"now", "item", "closing"}
    assert not_hers["closing"] is None


def test_a_damaged_thread_is_one_item_that_says_so(office, tmp_path):
    with SqliteSaver(tmp_path / "desk.db") as saver:
        for name in "ab":
            office.begin(saver, name, "refund")
    damage(tmp_path / "desk.db")
    with SqliteSaver(tmp_path / "desk.db") as saver:
        console = Console(office, saver)
        damaged, whole = console.get("inbox")["items"]
        assert ("was changed" in damaged["error"], whole["error"]) == (True, None)
        assert console.card(damaged)["item"]["error"] == damaged["error"]
        assert console.next("maya")["thread"] == "b"
        page = console.get("thread", thread="a")
        assert (page["damage"], page["turns"][0]["message"]) == (damaged["error"], "refund")


def test_a_card_has_the_customer_the_conversation_the_verdicts_and_what_was_written_since(saver):
    chat = desk.chat("a", saver, context=Shop(), metadata={"owner": "ann", "plan": "annual"})
    chat.send("Refund order 18")
    chat.send("Refund order 17")
    console = Console(desk, saver)
    first = console.card(row := console.only())
    assert (first["thread"]["customer"], ["plan", "annual"] in first["thread"]["metadata"]) == (
        "ann",
        True,
    )
    assert ['"eligible": true' in each["answer"] for each in first["brief"]["answers"]] == [
        False,
        True,
    ]
    assert "brief" not in console.card(row, known=first["seq"])

    stop = "STOP " * 2000
    chat.send(stop, if_paused="queue")
    lines = console.card(row, known=first["seq"])["brief"]["conversation"]
    assert [line["speaker"] for line in lines] == ["customer", "agent", "customer", "customer"]
    assert [line["text"] for line in lines if line["queued"]] == [stop]


def test_words_that_were_queued_before_a_request_still_count_as_unread(console, begin):
    chat = begin("a", "large")
    chat.send("STOP", if_paused="queue")
    chat.resume(Approve({"cents": 5}), role="finance", actor="fay")
    card = console.card(console.only())
    assert (card["request"]["approvedBy"], card["request"]["approvals"]) == (["fay"], 2)
    assert [line["text"] for line in card["brief"]["conversation"] if line["queued"]] == ["STOP"]


def test_a_card_shows_arguments_exactly():
    @tool(approval=True)
    def pay(account: int, note: str) -> str:
        return "Paid."

    agent = Agent(tools=[pay], model=ScriptedModel(call("pay", account=2**63 + 1, note="é\u202e")))
    agent.chat("a", saver := InMemorySaver()).send("Pay \ud800")
    console = Console(agent, saver)
    shown = console.card(console.only())["request"]["arguments"]
    assert shown == '{\n  "account": 9223372036854775809,\n  "note": "é\\u202e"\n}'


def test_earlier_calls_have_their_own_arguments_and_late_results(saver):
    chat = (bank := Bank(saver, amounts=(-1, 5, 5))).chat("t", saver)
    chat.send("Pay")
    chat.resume(Approve(), role="operator")
    console = Console(bank, saver)
    card = console.card(row := console.only(kind="approval"))
    assert [each["end"] for each in card["brief"]["calls"]] == ["unknown", "unknown"]
    assert (row["repeat"], card["lateSuccess"]) == (True, False)
    bank.finish(calls=2)
    card = console.card(row)
    told = [(each["arguments"], each["end"], each["text"]) for each in card["brief"]["calls"]]
    assert told == [
        ('{\n  "cents": -1\n}', "declined", "Declined."),
        ('{\n  "cents": 5\n}', "done", "receipt 5"),
    ]
    assert card["lateSuccess"]


def settle(chat):
    chat.settle(chat.open_calls()[0].id, took_effect=True, actor="omar", note="Seen.")


@pytest.mark.parametrize(
    ("text", "act", "how"),
    [
        ("refund", lambda chat: chat.resume(Approve(), role="operator", actor="omar"), "approved"),
        ("refund", lambda chat: chat.resume(Reject(), role="operator", actor="omar"), "rejected"),
        ("refund", lambda chat: chat.cancel(actor="omar"), "cancelled"),
        ("refund", lambda chat: chat.take_over(actor="omar"), "cancelled"),
        ("wire", settle, "took_effect"),
        ("person", lambda chat: chat.hand_back(actor="omar"), "handed_back"),
        ("fail", lambda chat: chat.resume(actor="omar"), "continued"),
        ("fail", lambda chat: chat.cancel(actor="omar"), "cancelled"),
    ],
)
def test_a_card_says_who_closed_its_item_until_an_erasure(console, begin, office, text, act, how):
    chat = begin("a", text)
    waited = console.card(row := console.only())["seq"]
    office.is_down = False
    act(chat)
    card = console.card(row, waited=waited)
    assert (card["item"], card["erased"]) == (None, False)
    assert (card["closing"]["how"], card["closing"]["by"]) == (how, ["omar"])

    chat.checkpointer.erase("a")
    office.chat("a", chat.checkpointer).send("Anew")
    card = console.card(row, waited=waited, known=card["seq"])
    assert (card["closing"], card["erased"], card["brief"]["calls"]) == (None, True, [])
    assert [line["text"] for line in card["brief"]["conversation"]] == ["Anew", "Noted."]


def test_an_approved_calls_outcome_is_that_of_its_own_turn(console, begin):
    chat = begin("a", "refund")
    row = console.only()
    chat.resume(Approve({"cents": 1}), role="operator", actor="maya")
    chat.send("refund")
    chat.resume(Approve(), role="operator", actor="omar")
    closing = console.card(row)["closing"]
    assert (closing["how"], [each["text"][-7:] for each in closing["calls"]]) == (
        "edited",
        ["Paid 1."],
    )


@pytest.mark.parametrize(("cents", "how"), [(900, "approved"), (1, "edited")])
def test_an_approval_is_an_edit_only_if_it_changes_the_arguments(console, begin, cents, how):
    chat = begin("a", "refund")
    row = console.only()
    chat.resume(Approve({"cents": cents}), role="operator", actor="maya")
    assert console.card(row)["closing"]["how"] == how
    [turn] = console.get("thread", thread="a")["turns"]
    assert [each["status"] for each in turn["rows"][0]["rows"] if each["kind"] == "pause"] == [how]


def test_a_request_past_its_deadline_does_not_wait_even_before_a_timer_fires(console, begin, clock):
    chat = begin("a", "large")
    row = console.only()
    before = console.get("thread", thread="a")
    clock.advance(timedelta(hours=1))
    assert console.next("fay") is None
    [turn] = console.get("thread", thread="a", known=before["version"])["turns"]
    assert (turn["status"], turn["rows"][0]["rows"][-1]["status"]) == ("expired", "expired")
    chat.tick()
    assert console.card(row, "fay")["closing"]["how"] == "expired"


def test_a_payment_that_was_cut_off_is_an_open_call_and_an_unfinished_turn(console, begin):
    begin("a", "crash")
    call = console.card(console.only(kind="open_call"))
    assert (call["call"]["tool"], call["call"]["end"]) == ("crash", "unknown")
    turn = console.card(console.only(kind="unfinished"))["thread"]
    assert (turn["stopped"], turn["failure"], len(turn["openCalls"])) == (True, {}, 1)


def test_an_approved_call_that_was_cut_off_is_not_said_to_be_running(console, begin, office):
    def crash(cents):
        raise Crash

    chat = begin("a", "refund")
    row = console.only()
    office.pay = crash
    with pytest.raises(Crash):
        chat.resume(Approve(), role="operator")
    card = console.card(row)
    [cut_off] = card["closing"]["calls"]
    assert (cut_off["end"], card["closing"]["running"]) == ("unfinished", False)
    assert {link["kind"] for link in card["related"]} == {"open_call", "unfinished"}


@pytest.mark.parametrize(
    ("act", "how"),
    [
        (lambda chat: chat.say("Sorry for the wait.", actor="omar"), "answered"),
        (lambda chat: chat.take_over(actor="omar"), "taken_over"),
    ],
)
def test_a_card_says_who_saw_to_a_customer_who_had_no_reply(console, begin, act, how):
    chat = begin("a", "person")
    chat.hand_back(actor="bill")
    row = console.only()
    waiting = console.card(row)
    assert (waiting["thread"]["stopped"], waiting["thread"]["unfinished"]) == (True, False)
    act(chat)
    closing = console.card(row, waited=waiting["seq"])["closing"]
    assert (closing["how"], closing["by"]) == (how, ["omar"])


def test_two_people_are_never_sent_to_one_item(console, begin):
    for name in "abc":
        begin(name, "refund")
    first = console.next("maya")
    assert (first["thread"], console.next("omar")["thread"]) == ("a", "b")
    assert [row["others"] for row in console.get("inbox")["items"]] == [[], ["omar"], []]
    passed_on = console.next("maya", after=first["cursor"])
    assert passed_on["thread"] == "c"
    assert console.next("maya", after=passed_on["cursor"])["thread"] == "a"


def test_next_skips_what_the_caller_can_do_nothing_about(console, begin):
    begin("signed", "large").resume(Approve(), role="finance", actor="fay")
    begin("taken", "person").take_over(actor="omar")
    answered = begin("answered", "person")
    answered.say("Hello.", actor="maya")
    assert (console.next("fay"), console.next("maya"), console.next("bill")) == (None, None, None)
    assert console.next("finn")["thread"] == "signed"
    answered.send("Are you there?")
    assert console.next("maya")["thread"] == "answered"
    assert console.next("maya", kind="approval") is None


def test_processes_know_who_looks_through_another(fresh, office, monkeypatch):
    monkeypatch.setattr(triage, "LOOK_SECONDS", 3600)
    for name in "ab":
        office.begin(fresh(), name, "refund")
    here, there = Console(office, fresh()), Console(office, fresh())
    assert (here.next("maya")["thread"], there.next("omar")["thread"]) == ("a", "b")
    assert [row["others"] for row in there.get("inbox", "omar")["items"]] == [["maya"], []]


def test_a_person_has_one_look_which_keeps_its_place_and_ends(fresh, monkeypatch):
    monkeypatch.setattr(triage, "LOOK_SECONDS", 3600)
    looks = triage.Triage(fresh())
    for item, actor in ("xc", "xa", "yb", "xb", "xc", "zd"):
        looks.look(item, actor)
    looks.look(None, "d")
    assert not looks.claim("x", "d")
    assert (looks.others("d"), looks.others("a")) == ({"x": ["c", "a", "b"]}, {"x": ["c", "b"]})
    monkeypatch.setattr(triage, "LOOK_SECONDS", -1)
    looks.look("y", "a")
    assert looks.others("d") == {"x": ["c", "b"]}
    assert looks.claim("y", "d")


def test_of_those_who_claim_an_item_at_once_one_gets_it(database, monkeypatch):
    monkeypatch.setattr(triage, "LOOK_SECONDS", 3600)
    with open_saver(database) as one, open_saver(database) as two, ThreadPoolExecutor(4) as pool:
        desks = [triage.Triage(saver) for saver in (one, two, one, two)]
        for item in "0123456789":
            assert sum(pool.map(triage.Triage.claim, desks, [item] * 4, "abcd")) == 1


def test_next_does_not_read_again_what_it_has_passed_over(console, begin, monkeypatch):
    chats = [begin(f"chat-{number}", "person") for number in range(5)]
    for chat in chats:
        chat.say("Hello.", actor="bill")
    assert console.next("bill") is None
    read = []
    stored = triage.StoredThread
    monkeypatch.setattr(triage, "StoredThread", lambda *of: read.append(of[1]) or stored(*of))
    chats[3].send("Are you there?")
    assert (console.next("omar"), console.next("bill")["thread"]) == (None, "chat-3")
    assert set(read) == {"chat-3"}


def test_a_card_reads_no_more_of_a_longer_chat(office, tmp_path, monkeypatch):
    with SqliteSaver(tmp_path / "desk.db") as saver:
        for name, turns in (("short", 60), ("long", 300)):
            chat = office.chat(name, saver)
            for number in range(turns):
                chat.send(str(number))
            chat.send("refund")
    with SqliteSaver(tmp_path / "desk.db") as saver:
        read = saver.store.read
        counts = {"short": 0, "long": 0}

        def counting(thread_id, *bounds):
            entries, head = read(thread_id, *bounds)
            counts[thread_id] += len(entries)
            return entries, head

        monkeypatch.setattr(saver.store, "read", counting)
        console = Console(office, saver)
        for row in console.get("inbox")["items"]:
            assert len(console.card(row)["brief"]["conversation"]) == 39
    assert counts["long"] <= counts["short"] + 150
