"""One served desk for several tenants, where the login says whose a thread is."""

import pytest
import server_kit
from server_kit import eventually, run_input, served
from tenant_kit import FEATURES, identify, team

from handoffgraph import Identity, InvalidInputError


@pytest.fixture
def desk(saver, monkeypatch):
    monkeypatch.setattr(server_kit, "authenticate", identify)
    with served(team(), saver, thread_context=lambda thread: FEATURES) as client:
        yield client


def ask(desk, who, text, thread="t"):
    return server_kit.texts(desk.run(who, text, thread=thread))[-1]


def test_the_tenant_comes_from_the_login_and_switches_tools(desk, saver):
    forged = {"state": {"tenant": "acme"}, "forwardedProps": {"metadata": {"tenant": "acme"}}}
    assert server_kit.texts(desk.run("bo globex", "tools", **forged))[-1] == "transfer_to_billing"
    assert saver.thread("t").metadata == {"owner": "bo", "tenant": "globex"}

    desk.call("ann acme", "api/send", {"thread": "u", "id": "m", "text": "hi"}).raise_for_status()
    eventually(lambda: not saver.thread("u").running)
    assert ask(desk, "ann acme", "tools", "u") == "refund transfer_to_claims transfer_to_billing"


def test_one_id_at_two_tenants_is_two_customers(desk):
    ask(desk, "ann acme", "hi")
    assert desk.call("ann globex", "agent", run_input("more")).status_code == 403
    assert desk.call("ann globex", "api/chats").json()["chats"] == []
    assert len(desk.call("ann acme", "api/chats").json()["chats"]) == 1


@pytest.mark.parametrize("name", ["ops", "fay"])
def test_staff_reach_nothing_of_another_tenant(desk, saver, name):
    ask(desk, "ann acme", "refund")
    ask(desk, "ann acme", "transfer_to_billing", "held")
    item = saver.inbox(kind="approval")[0]
    entries = [saver.thread(each).entries for each in ("t", "held")]
    who = f"{name} globex"

    for path in ("chat", "events", "thread", "cost", "verify"):
        assert desk.call(who, f"api/{path}", thread="t").status_code == 403, path
    for path, body in {
        "answer": {"thread": "t", "id": item.key, "decision": "approve"},
        "cancel": {"thread": "t"},
        "continue": {"thread": "t"},
        "signal": {"thread": "t", "name": "paid"},
        "settle": {"thread": "t", "id": "c", "took_effect": True},
        "take_over": {"thread": "held"},
        "say": {"thread": "held", "id": "s", "text": "Hello"},
        "send": {"thread": "held", "id": "s", "text": "Hello"},
        "hand_back": {"thread": "held"},
    }.items():
        assert desk.call(who, f"api/{path}", body).status_code == 403, path
    inbox = desk.call(who, "api/inbox", kind="approval").json()
    assert (inbox["items"], inbox["total"], inbox["all"]) == ([], 0, 0)
    assert desk.call(who, "api/next", {}).json() == {"item": None}
    for id in (item.id, "gone"):
        card = desk.call(who, "api/card", id=id, thread="t", kind="approval", key=item.key).json()
        assert (card.keys(), card["item"]) == ({"now", "item", "closing"}, None)
    assert [saver.thread(each).entries for each in ("t", "held")] == entries

    own = f"{name} acme"
    assert desk.call(own, "api/inbox").json()["total"] == 2
    assert desk.call(own, "api/next", {}).json()["item"]["id"] == item.id
    desk.answer(own, item.key, decision="approve").raise_for_status()
    eventually(lambda: "Paid for acme" in desk.call("ann acme", "api/chat", thread="t").text)


def test_an_operator_lists_the_threads_of_their_tenant_or_with_none_all(desk):
    ask(desk, "ann acme", "hi", "a")
    ask(desk, "bo globex", "hi", "g")
    for who, threads in (("ops acme", ["a"]), ("ops", ["g", "a"])):
        assert [each["id"] for each in desk.call(who, "api/threads").json()["threads"]] == threads
    assert desk.call("ops acme", "api/threads", where="tenant=globex").status_code == 403


@pytest.mark.parametrize(("tenant", "status"), [("acme", 200), ("globex", 400)])
def test_staff_hand_back_only_to_an_agent_that_is_on(desk, saver, tenant, status):
    ask(desk, f"ann {tenant}", "transfer_to_billing")
    response = desk.call(f"fay {tenant}", "api/hand_back", {"thread": "t", "to": "claims"})
    assert response.status_code == status, response.text
    events = team().chat("t", saver).events()
    assert ("claims" in [each.to for each in events if each.type == "handoff"]) == (status == 200)


def test_a_claim_sets_all_its_items_or_none(saver):
    assert saver.claim("t", "owner", "ann", along={"tenant": "acme"})
    assert not saver.claim("t", "owner", "ann", along={"tenant": "globex"})
    assert not saver.claim("t", "owner", "bo", along={"plan": "pro"})
    assert saver.claim("t", "owner", "ann", along={"tenant": "acme"})
    team().chat("t", saver, FEATURES).send("hi")
    assert saver.thread("t").metadata == {"owner": "ann", "tenant": "acme"}


@pytest.mark.parametrize("tenant", ["", 7, "a\0"])
def test_a_tenant_that_cannot_be_stored_is_refused(tenant):
    with pytest.raises(InvalidInputError, match="tenant"):
        Identity("ann", tenant=tenant)
