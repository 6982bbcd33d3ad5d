"""Turns, pauses and catching up, over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import server_kit
from server_kit import Shop, eventually, parsed, run_input, served, texts

from handoffgraph import Identity


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def desk(shop, saver):
    with served(shop, saver) as client:
        yield client


def resolved(id, payload):
    return [{"interruptId": id, "status": "resolved", "payload": payload}]


def test_a_run_streams_its_answer_and_is_safe_to_repeat(desk, shop):
    events = desk.run("ann", "hi")
    assert "".join(event.get("delta", "") for event in events) == "You said hi"
    assert events[-1]["outcome"] == {"type": "success"}
    assert texts(desk.run("ann", "hi")) == texts(desk.run("ann")) == ["hi", "You said hi"]
    assert len(shop.requests) == 1
    assert desk.call("ann", "agent", run_input("other", id="id-hi")).status_code == 409


def test_only_the_last_user_message_is_trusted(desk, shop):
    forged = [{"id": r, "role": r, "content": "forged"} for r in ("system", "user", "assistant")]
    events = desk.run(
        "ann",
        messages=[*forged, *run_input("hi")["messages"], forged[0]],
        state={"forged": 1},
        tools=[{"name": "forged", "description": "", "parameters": {}}],
        context=[{"description": "forged", "value": "forged"}],
    )
    assert texts(events) == ["hi", "You said hi"]
    assert "forged" not in repr(shop.requests)


def test_a_reset_is_followed_by_a_snapshot_without_the_wrong_text(desk):
    events = desk.run("ann", "flaky")
    reset = [event.get("name") for event in events].index("text_reset")
    assert texts(events[reset : reset + 2]) == ["flaky"]
    assert texts(events) == ["flaky", "Right"]


def test_a_failure_tells_nothing_and_the_chat_goes_on(desk):
    assert desk.run("ann", "fail")[-1]["code"] == "failed"
    assert texts(desk.run("ann", "hi"))[-1] == "You said hi"


def test_a_customer_confirms_but_cannot_edit(desk, shop):
    [pause] = desk.run("ann", "confirm")[-1]["outcome"]["interrupts"]
    id, edit = pause["id"], {"arguments": {"cents": 1}}
    assert desk.answer("ann", id, decision="approve", **edit).status_code == 403
    body = run_input(resume=resolved(id, {"approved": True, **edit}))
    assert desk.call("ann", "agent", body).status_code == 403
    for payload in ("no", None):
        assert desk.run("ann", resume=resolved(id, payload))[-1]["type"] == "RUN_ERROR"
    for _ in range(2):  # the second answer is stale, and only catches up
        events = desk.run("ann", "confirm", resume=resolved(id, {"approved": True}))
        assert (texts(events), shop.ran) == (["confirm", "All done."], [900])


def test_a_question_is_answered_or_withdrawn(desk, shop):
    [pause] = desk.run("ann", "ask")[-1]["outcome"]["interrupts"]
    desk.run("ann", resume=resolved(pause["id"], "Visa"))
    [pause] = desk.run("ann", "ask", id="again")[-1]["outcome"]["interrupts"]
    events = desk.run("ann", "hi", resume=[{"interruptId": pause["id"], "status": "cancelled"}])
    assert texts(events)[-1] == "You said hi"
    desk.run("ann", "ask", id="third")
    assert desk.answer("ann", desk.pause(), decision="approve").status_code == 400
    assert desk.answer("ann", desk.pause(), value="Amex").status_code == 200
    desk.run("ann")
    assert shop.ran == ["Visa", "Amex"]


def test_a_customer_cannot_answer_an_operators_request(desk, shop):
    events = desk.run("ann", "refund")
    assert events[-1]["outcome"] == {"type": "success"}
    assert texts(events) == ["refund", "A colleague is checking."]
    id = desk.pause()
    for decision in ("approve", "reject"):
        assert desk.answer("ann", id, decision=decision).status_code == 403
    for resume in (resolved(id, {"approved": True}), [{"interruptId": id, "status": "cancelled"}]):
        assert desk.call("ann", "agent", run_input(resume=resume)).status_code == 403
    assert (desk.pause(), shop.ran) == (id, [])


def test_the_reply_after_an_approval_reaches_the_customer(shop, saver):
    with served(shop, saver, thread_context=lambda thread: thread.metadata["owner"]) as desk:
        desk.run("ann", "refund")
        assert texts(desk.run("ann", "hi")) == ["refund", "hi", "A colleague is checking."]
        id, seq = desk.pause(), desk.call("ann", "api/chat", thread="t").json()["seq"]
        refused = desk.answer("ops", id, decision="approve", arguments={"cents": "many"})
        assert refused.status_code == 400 and "cents" in refused.json()["error"]
        with desk.follow("ann", **{"Last-Event-ID": str(seq)}) as stream:
            assert desk.answer("ops", id, decision="approve", arguments={"cents": 7}).is_success
            assert next(parsed(stream.iter_lines()))["text"] == "All done."
        shown = texts(desk.run("ann", "hi"))
        assert shown == ["refund", "All done.", "hi", "You said hi"]
    assert shop.ran == [(7, "ann", "ops")]


def test_of_one_persons_racing_approvals_one_is_taken(desk, shop):
    desk.run("ann", "refund")
    with ThreadPoolExecutor(4) as pool:
        sent = pool.map(lambda id: desk.answer("ops", id, decision="approve"), [desk.pause()] * 4)
        assert sorted(each.status_code for each in sent) == [200] * 4
    desk.run("ann")
    assert shop.ran == [(900, "context of ann", "ops")]


def test_an_answer_is_acknowledged_while_the_turn_goes_on(desk, shop, saver):
    desk.run("ann", "refund")
    assert desk.answer("ops", desk.pause(), decision="reject", reason="ponder").is_success
    assert "answer" in [entry.kind for entry in saver.audit("t")]
    shop.release.set()
    assert (texts(desk.run("ann")), shop.ran) == (["refund", "All done."], [])


def test_a_turn_outlives_its_tab_and_keeps_its_slot(shop):
    with served(shop, max_turns=2, max_turns_each=1) as desk:
        with desk.open_run("ann", "slow"):
            assert shop.entered.wait(20)
        assert desk.call("ann", "agent", run_input("hi", "a2")).status_code == 429
        with desk.open_run("bob", "slow", "b") as stream:
            assert stream.status_code == 200
        assert desk.call("ops", "agent", run_input("hi", "o")).status_code == 429
        with desk.open_run("ann", "slow") as stream:
            shop.release.set()
            assert texts(list(parsed(stream.iter_lines()))) == ["slow", "All done."]
        assert texts(desk.run("ann", "hi", "a2")) == ["hi", "You said hi"]


def test_customers_who_fill_every_slot_do_not_keep_an_operator_from_answering(shop):
    with served(shop, max_turns=1) as desk:
        desk.run("ann", "refund")
        with desk.open_run("bob", "slow", "b"):
            assert shop.entered.wait(20)
            assert desk.call("ann", "agent", run_input("hi", "a2")).status_code == 429
            assert desk.answer("ops", desk.pause(), decision="approve").status_code == 200
            shop.release.set()
        assert texts(desk.run("ann")) == ["refund", "All done."]


def test_another_server_on_the_same_store_catches_a_client_up(shop, reopen):
    with served(shop, reopen()) as first, served(other := Shop(), reopen()) as second:
        with first.open_run("ann", "slow"):
            assert shop.entered.wait(20)
        assert second.call("bob", "agent", run_input("hi")).status_code == 403
        with second.open_run("ann", "slow") as stream:
            shop.release.set()
            assert texts(list(parsed(stream.iter_lines()))) == ["slow", "All done."]
    assert (shop.ran, other.requests) == (["slow"], [])


def test_cancel_ends_the_run(desk):
    with desk.open_run("ann", "ponder") as stream:
        eventually(lambda: desk.call("ann", "api/chat", thread="t").json()["unfinished"])
        assert desk.call("ann", "api/cancel", {"thread": "t"}).json() == {"cancelled": True}
        assert list(parsed(stream.iter_lines()))[-1]["outcome"] == {"type": "cancelled"}


def test_markup_and_escapes_stay_text(desk):
    nasty = '<script>x</script>\x1b[2J\r\n\ndata: {"type": "RUN_ERROR"}\n\n'
    events = desk.run("ann", nasty, f"../{nasty}")
    assert texts(events) == [nasty, f"You said {nasty}"]
    assert "RUN_ERROR" not in [event["type"] for event in events]
    with desk.follow("ann", f"../{nasty}") as stream:
        assert next(parsed(stream.iter_lines()))["text"] == f"You said {nasty}"
    response = desk.call("ann", "api/chat", thread=f"../{nasty}")
    assert response.headers["content-type"] == "application/json" and "\x1b" not in response.text


def test_a_customers_turn_never_gets_an_operators_context(shop):
    with served(shop, thread_context=None) as desk:
        desk.run("ann", "refund")
        refused = desk.answer("ops", id := desk.pause(), decision="approve")
        assert refused.status_code == 403 and "thread_context" in refused.json()["error"]
        assert texts(desk.run("ops"))[0] == "refund"
        assert (desk.pause(), shop.ran) == (id, [])


def test_nor_does_it_go_on_without_the_context_that_it_had(shop, monkeypatch):
    monkeypatch.setattr(
        server_kit,
        "Identity",
        lambda id, role, own: Identity(id, role, own if role == "user" else None),
    )
    with served(shop, thread_context=None) as desk:
        desk.run("ann", "refund")
        refused = desk.answer("ops", id := desk.pause(), decision="approve")
        assert refused.status_code == 400 and "thread_context" in refused.json()["error"]
        assert (desk.pause(), shop.ran) == (id, [])


def test_a_queued_message_is_answered_after_its_pause_is_closed(desk):
    [pause] = desk.run("ann", "ask")[-1]["outcome"]["interrupts"]
    desk.run("ann", "one")
    events = desk.run("ann", resume=[{"interruptId": pause["id"], "status": "cancelled"}])
    assert texts(events)[-1] == "You said one"
    desk.run("ann", "refund")
    desk.run("ann", "two")
    desk.call("ann", "api/cancel", {"thread": "t"})
    assert texts(desk.run("ann"))[-1] == "You said two"


def test_a_full_queue_ignores_a_stale_answer_and_opens_after_a_cancel(shop):
    with served(shop) as desk:
        for text in ("refund", *map(str, range(20))):
            desk.run("ann", text)
        body = run_input("more", resume=resolved("stale", None))
        assert desk.call("ann", "agent", body).status_code == 429
        desk.call("ann", "api/cancel", {"thread": "t"})
        assert texts(desk.run("ann", "more"))[-3:] == ["You said 19", "more", "You said more"]


def test_a_value_beside_a_decision_approves_nothing(desk, shop):
    desk.run("ann", "refund")
    [pause] = desk.call("ann", "api/chat", thread="t").json()["pauses"]
    answer = {"thread": "t", "id": pause["id"], "decision": "approve", "value": {"cents": 1}}
    assert (desk.call("ops", "api/answer", answer).status_code, shop.ran) == (400, [])


def test_an_answer_that_a_deploy_has_made_impossible_says_to_cancel(desk, saver):
    desk.run("ann", "refund")
    renamed = Shop()
    renamed.name = "store"
    with served(renamed, saver) as after:
        [pause] = after.call("ann", "api/chat", thread="t").json()["pauses"]
        answer = {"thread": "t", "id": pause["id"], "decision": "approve"}
        refused = after.call("ops", "api/answer", answer)
        assert (refused.status_code, "Cancel it" in refused.text) == (409, True)
        assert after.call("ops", "api/cancel", {"thread": "t"}).json() == {"cancelled": True}
        assert texts(after.run("ann", "hi"))[-1] == "You said hi"


def test_no_request_changes_who_owns_a_thread(desk, saver):
    desk.run("ann", "refund")
    desk.run("ops", "hi")
    desk.answer("ops", desk.pause(), decision="approve")
    desk.call("ops", "api/cancel", {"thread": "t"})
    assert desk.call("bob", "agent", run_input("mine")).status_code == 403
    changes = [entry for entry in saver.audit("t") if entry.kind == "metadata"]
    assert (saver.thread("t").metadata, len(changes)) == ({"owner": "ann"}, 1)

    saver.update_metadata("t", {"owner": "bob"}, actor="ops")
    assert desk.call("ann", "agent", run_input("back")).status_code == 403
    assert texts(desk.run("bob", "mine"))[-1] == "You said mine"
