"""What a customer's page needs: its chats, a live stream, and actions that are safe to repeat."""

from contextlib import ExitStack, closing

import pytest
from bank_kit import HOUR, Bank, actors, at_rest, page_of, post, said, view
from server_kit import RECEIPT, bearer, eventually, parsed, run_input, served, texts

from handoffgraph import InMemorySaver, SqliteSaver
from handoffgraph.testing import Clock


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def desk(bank, saver):
    with served(bank, saver) as client:
        yield client


def send(desk, text, id=None):
    return post(desk, "ann", "send", id=id or text, text=text)


def resume(id, payload=None, status="resolved"):
    return [{"interruptId": id, "status": status, "payload": payload}]


def test_customers_list_their_own_chats_a_page_at_a_time(desk, saver):
    for thread, text in (("a/1", "first\n one"), ("b", "x" * 200), ("c", "confirm"), ("d", "gone")):
        desk.run("ann", text, thread)
    desk.run("ann", "more", "a/1")
    desk.run("bob", "private", "e")
    saver.erase("d")
    first = desk.call("ann", "api/chats", limit=2).json()
    rest = desk.call("ann", "api/chats", limit=2, after=first["next"]).json()
    chats = [(c["thread"], c["title"], c["status"]) for c in first["chats"] + rest["chats"]]
    assert chats == [
        ("a/1", "first one", "idle"),
        ("c", "confirm", "paused"),
        ("b", "x" * 79 + "…", "idle"),
    ]
    assert (rest["next"], desk.call("ops", "api/chats").json()["chats"]) == (None, [])
    assert desk.call("ann", "api/chats", after="nonsense").status_code == 400


def test_a_message_is_acknowledged_once_stored_and_is_safe_to_repeat(desk, bank, saver):
    bank.release.clear()
    assert send(desk, "hi").json() == {"sent": "hi"}
    assert actors(saver, "message") == ["ann"]
    assert send(desk, "hi").json() == {"sent": "hi", "repeat": True}
    assert send(desk, "other", "hi").json()["code"] == "id_used"
    assert send(desk, " ", "m").status_code == 400
    bank.release.set()
    assert said(at_rest(desk)) == ["hi", "You said hi"]


def test_tokens_reach_a_page_that_was_open_and_one_that_joins_late(desk, bank):
    bank.release.clear()
    with page_of(desk) as early:
        send(desk, "hi")
        early.until_draft("You said ")
        with page_of(desk) as late:
            late.until_draft("You said ")
            assert (late.view["running"], late.view["turn"]) == (True, "hi")
            bank.release.set()
            for page in (early, late):
                page.until_view(running=False)
                assert (said(page.view), page.drafts) == (["hi", "You said hi"], {})


@pytest.mark.parametrize(("text", "who"), [("confirm", "ann"), ("timed", "ops")])
def test_the_reply_after_an_answer_streams_and_names_no_actor(desk, bank, text, who):
    desk.run("ann", text)
    bank.release.clear()
    with page_of(desk) as page:
        desk.answer(who, desk.pause(), decision="approve")
        page.until_draft("All ")
        bank.release.set()
        page.until_view(running=False)
    assert "detail" not in {event["type"] for event in page.heard}
    assert "ops" not in str(page.heard)


def test_a_stream_that_is_not_live_has_each_message_once_and_whole(desk, bank):
    with desk.follow("ann") as stream:
        send(desk, "hi")
        events = parsed(stream.iter_lines())
        heard = [next(events), next(events)]
    assert [(each["type"], each["text"]) for each in heard] == [
        ("text", "You said hi"),
        ("done", "You said hi"),
    ]


def test_no_token_reaches_one_who_follows_an_id_that_another_then_takes(desk, bank):
    bank.release.clear()
    with page_of(desk, "bob") as page:
        send(desk, "hi")
        with pytest.raises(StopIteration):
            page.until(lambda _: False)
    assert [event["messages"] for event in page.heard] == [[]]


def test_a_page_learns_of_each_change_that_another_process_makes(bank, reopen):
    elsewhere = bank.chat("t", reopen(), "context", metadata={"owner": "ann"})
    with served(bank, reopen()) as desk, page_of(desk) as page:
        elsewhere.send("wire")
        page.until(lambda _: [note["status"] for note in page.view["notes"]] == ["checking"])
        elsewhere.settle(elsewhere.open_calls()[0].id, took_effect=False)
        page.until(lambda _: [note["status"] for note in page.view["notes"]] == ["not_done"])
        elsewhere.take_over(actor="ops")
        page.until_view(status="staff")
        elsewhere.say("Hello.", actor="ops")
        page.until(lambda _: said(page.view)[-1] == "Hello.")
        elsewhere.hand_back(actor="ops")
        page.until_view(status="idle")


def test_a_turn_in_another_process_counts_as_running(bank, reopen):
    bank.release.clear()
    with served(bank, reopen()) as first, served(Bank(), reopen()) as second:
        send(first, "hi")
        with page_of(second) as page:
            page.until_view(running=True, turn="hi")
            assert post(second, "ann", "continue").json() == {"continued": False}
            assert second.call("ann", "api/chats").json()["chats"][0]["running"]
            bank.release.set()
            page.until_view(running=False, status="idle")


def test_a_tab_whose_user_has_changed_does_nothing(desk, saver):
    stale = bearer("bob") | {"Handoffgraph-User": "ann"}
    for path, body in (
        ("agent", run_input("hi")),
        ("api/send", {"thread": "t", "id": "m", "text": "hi"}),
    ):
        refused = desk.post(path, json=body, headers=stale)
        assert (refused.status_code, refused.json()["code"]) == (412, "user_changed")
    assert not saver.exists("t")
    assert desk.get("api/me", headers=stale | {"Handoffgraph-User": "%62ob"}).is_success


def test_a_cancel_that_names_its_turn_stops_no_later_one(desk, bank):
    desk.run("ann", "one", id="one")
    bank.release.clear()
    send(desk, "two")
    assert post(desk, "ann", "cancel", turn="one").json() == {"cancelled": False}
    assert view(desk)["running"]
    assert post(desk, "ann", "cancel", turn="two").json() == {"cancelled": True}
    assert post(desk, "ann", "cancel", turn="two").json() == {"cancelled": False}
    assert at_rest(desk)["notes"][-1]["status"] == "cancelled"


@pytest.mark.parametrize("who", ["ann", "ops"])
def test_continuing_after_a_failure_sends_nothing_and_pays_nothing_again(desk, bank, saver, who):
    bank.fails = True
    send(desk, "pay")
    assert at_rest(desk)["status"] == "unfinished"
    bank.fails = False
    assert send(desk, "pay").json()["repeat"]
    assert post(desk, who, "continue", turn="other").json() == {"continued": False}
    assert post(desk, who, "continue", turn="pay").json() == {"continued": True}
    assert post(desk, who, "continue", turn="pay").json() == {"continued": False}
    assert (said(at_rest(desk)), bank.paid) == (["pay", "All done."], [900])
    assert (actors(saver, "message"), actors(saver, "run")[-1]) == (["ann"], who)


def test_an_ag_ui_client_is_told_of_a_payment_when_the_turn_then_fails(desk, bank):
    bank.fails = True
    events = desk.run("ann", "pay")
    assert texts(events)[:2] == ["pay", "You were paid 9.00."]
    assert events[-1]["type"] == "RUN_ERROR"
    assert "again" not in events[-1]["message"]


def test_an_ag_ui_client_is_told_of_a_payment_when_the_turn_is_then_stopped(desk, bank):
    bank.release.clear()
    with desk.open_run("ann", "pay") as stream:
        eventually(lambda: bank.paid)
        post(desk, "ann", "cancel")
        shown = texts(list(parsed(stream.iter_lines())))
    assert (shown[1], shown[-1]) == ("You were paid 9.00.", "The reply was stopped.")


@pytest.mark.parametrize("text", ["large", "timed", "parcel", "person"])
def test_only_the_customers_own_pauses_are_interrupts(desk, text):
    events = desk.run("ann", text)
    assert (events[-1]["outcome"], len(texts(events))) == ({"type": "success"}, 2)


def test_a_bad_resume_is_a_run_error_and_stores_nothing(bank):
    saver = InMemorySaver(clock=(clock := Clock()))
    with served(bank, saver) as desk:
        [pause] = desk.run("ann", "confirm")[-1]["outcome"]["interrupts"]
        before = saver.verify("t")
        for bad in (resume(pause["id"], True), resume("unknown", {"approved": True})):
            events = desk.run("ann", "hi", resume=bad)
            assert (events[0]["type"], events[-1]["code"]) == ("RUN_STARTED", "invalid_resume")
            assert texts(events) == ["confirm"]
        assert saver.verify("t") == before

        clock.advance(HOUR)
        assert pause["expiresAt"] == clock().isoformat()
        assert (
            desk.run("ann", resume=resume(pause["id"], {"approved": True}))[-1]["code"] == "expired"
        )
        events = desk.run("ann", resume=resume(pause["id"], status="cancelled"))
        assert (events[-1]["type"], bank.paid) == ("RUN_FINISHED", [])
        assert "This was not approved in time." in texts(events)


def test_a_no_that_comes_after_a_yes_from_another_tab_is_a_run_error(desk):
    [pause] = desk.run("ann", "confirm")[-1]["outcome"]["interrupts"]
    desk.answer("ann", pause["id"], decision="approve")
    assert desk.run("ann", resume=resume(pause["id"], {"approved": False}))[-1]["code"] == "closed"


def test_a_request_for_suggestions_is_no_message(desk, saver):
    choice = {"toolChoice": {"type": "function", "function": {"name": "copilotkitSuggest"}}}
    desk.run("ann", "confirm")
    before = saver.verify("t")
    for thread in ("t", "new"):
        events = desk.run("ann", "Suggest a reply.", thread, forwardedProps=choice)
        assert [event["type"] for event in events] == ["RUN_STARTED", "RUN_FINISHED"]
    assert (saver.verify("t"), saver.exists("new")) == (before, False)


def test_one_poll_serves_all_followers_and_tells_of_another_process(monkeypatch):
    saver = InMemorySaver()
    chats = [Bank().chat(name, saver, metadata={"owner": "ann"}) for name in "abc"]
    for chat in chats:
        chat.send("hi")
    polls, single_reads = [], []
    poll, read = saver.threads_by_id, saver.thread
    with served(Bank(), saver) as desk, ExitStack() as stack:
        pages = [stack.enter_context(page_of(desk, thread=name)) for name in "abc"]
        monkeypatch.setattr(saver, "threads_by_id", lambda ids: polls.append(ids) or poll(ids))
        eventually(lambda: len(polls) > 1)
        monkeypatch.setattr(saver, "thread", lambda id: single_reads.append(id) or read(id))
        polls.clear()
        eventually(lambda: len(polls) > 2)
        assert (polls[0], single_reads) == (["a", "b", "c"], [])
        chats[1].say("Hello", actor="ops")
        pages[1].until(lambda page: said(page.view)[-1] == "Hello")
    assert set(single_reads) == {"b"}
    assert saver.threads_by_id(["a", "missing"]) == {"a": saver.thread("a")}


def test_a_resume_that_is_out_of_form_or_answers_twice_is_a_run_error(desk, bank):
    desk.run("ann", "confirm")
    yes, no = (resume(desk.pause(), {"approved": given}) for given in (True, False))
    for bad in (no + yes, yes[0], [yes[0] | {"status": "done"}], [None], False):
        last = desk.run("ann", resume=bad)[-1]
        assert (last["type"], last["code"]) == ("RUN_ERROR", "invalid_resume")
    assert bank.paid == []


def test_a_message_cannot_take_the_id_of_a_reply(desk):
    desk.run("ann", "hi")
    post(desk, "ops", "say", id="s", text="Hello")
    for message in view(desk)["messages"][1:]:
        assert send(desk, message["text"], message["id"]).json()["code"] == "id_used"


def test_an_ag_ui_client_gets_a_generic_receipt_only_where_no_answer_follows(desk, bank):
    def confirm(id):
        desk.run("ann", "confirm", id=id)
        return texts(desk.run("ann", resume=resume(desk.pause(), {"approved": True})))

    answered, failed = ["confirm", "All done."], ["confirm", RECEIPT]
    assert confirm("1") == answered
    bank.fails = True
    assert confirm("2")[:-1] == answered + failed
    bank.fails = False
    assert texts(desk.run("ann")) == answered * 2
    bank.fails = True
    ending = confirm("3")[-1]
    bank.fails = False
    assert confirm("4") == [*answered, *answered, *failed, ending, *answered]


def test_staff_are_told_that_the_server_lacks_the_audit_key(bank, tmp_path):
    with closing(SqliteSaver(tmp_path / "desk.db", audit_key=b"k" * 32)) as keyed:
        bank.chat("t", keyed, "context", metadata={"owner": "ann"}).send("confirm")
    with closing(SqliteSaver(tmp_path / "desk.db")) as saver, served(bank, saver) as desk:
        for who in ("ops", "ann"):
            refused = desk.answer(who, desk.pause(), decision="approve")
            assert (refused.status_code, "audit_key" in refused.text) == (500, who == "ops")
