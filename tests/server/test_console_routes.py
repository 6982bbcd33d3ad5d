"""What the console's routes serve, and to whom."""

import sqlite3
from contextlib import closing
from math import ceil
from typing import TypedDict

import pytest
from console_kit import Console, Office
from starlette.testclient import TestClient

from handoffgraph import (
    END,
    START,
    Agent,
    Approve,
    Image,
    InMemorySaver,
    SqliteSaver,
    StateGraph,
    Supervisor,
    tool,
)
from handoffgraph.demo import Shop, desk
from handoffgraph.server import Identity, create_app, thread_pages
from handoffgraph.testing import Clock, FunctionModel, ScriptedModel, call


def client(agent, saver, role="operator"):
    app = create_app(agent, saver, authenticate=lambda _: role and Identity("me", role))
    return TestClient(app, base_url="http://127.0.0.1")


def outline(row):
    if row["kind"] not in ("turn", "agent"):
        return row["kind"]
    return {row["name"]: [outline(each) for each in row["rows"]]}


@pytest.mark.parametrize(
    "route",
    [
        "inbox",
        "card?id=a",
        "team",
        "threads",
        "thread?thread=a",
        "verify?thread=a",
        "request?thread=a",
    ],
)
@pytest.mark.parametrize(("role", "status"), [(None, 401), ("user", 403)])
def test_only_staff_read(route, role, status):
    assert client(desk, InMemorySaver(), role).get(f"/api/{route}").status_code == status


def test_the_page_needs_no_credentials_and_may_load_only_its_own_files():
    anyone = client(desk, InMemorySaver(), None)
    assert "default-src 'none'" in anyone.get("/").headers["content-security-policy"]
    assert anyone.get("/static/main.js").headers["content-type"].startswith("text/javascript")
    assert anyone.get("/static/console.py").status_code == 404
    known = {"If-None-Match": anyone.get("/static/main.js").headers["etag"]}
    assert anyone.get("/static/main.js", headers=known).status_code == 304
    assert anyone.get("/static/dom.js", headers=known).status_code == 200


@pytest.mark.parametrize(("query", "status"), [("thread=b", 404), ("thread=a&turns=x", 400)])
def test_a_bad_query_is_refused(query, status):
    desk.chat("a", saver := InMemorySaver()).send("Hi")
    assert client(desk, saver).get(f"/api/thread?{query}").status_code == status


def test_threads_come_latest_first():
    saver = InMemorySaver()
    for name in ("b1", "c", "a1"):
        desk.chat(name, saver).send("Hi")
    found = client(desk, saver).get("/api/threads?find=1&limit=1").json()
    assert ([each["id"] for each in found["threads"]], bool(found["next"])) == (["a1"], True)


def test_a_nested_team_nests_and_its_tokens_add_up():
    model = ScriptedModel(call("ask_team", task="x"), call("ask_ann", task="y"), "1", "2", "3")
    team = Supervisor(name="team", agents=[Agent(name="ann")])
    top = Supervisor(name="top", agents=[team], model=model)
    reply = top.chat("a", saver := InMemorySaver()).send("Hi \ud800")
    thread = client(top, saver).get("/api/thread?thread=a").json()
    inner = {"team": ["model", "delegate", {"ann": ["model"]}, "model"]}
    assert outline(thread["turns"][0]) == {"": [{"top": ["model", "delegate", inner, "model"]}]}
    assert thread["moves"] == [["top", "team", "delegate", 1], ["team", "ann", "delegate", 1]]
    assert thread["tokens"] == reply.usage.total_tokens


def test_peers_stand_beside_the_agent_that_starts():
    hotels = Supervisor(name="hotels", agents=[Agent(name="ann")])
    model = ScriptedModel(call("transfer_to_hotels"), "Hello")
    flights = Agent(name="flights", handoffs=[hotels], model=model)
    flights.chat("a", saver := InMemorySaver()).send("Hi")
    console = client(flights, saver)
    team = console.get("/api/team").json()
    [peer] = team["peers"]
    assert (team["members"], peer["name"], peer["members"][0]["name"]) == ([], "hotels", "ann")
    assert team["holders"] == ["flights", "hotels"]
    moves = console.get("/api/thread?thread=a").json()["moves"]
    assert moves == [["flights", "hotels", "transfer", 1]]


def test_a_changed_entry_shows_as_a_chain_that_does_not_verify(tmp_path):
    with SqliteSaver(tmp_path / "desk.db") as saver:
        desk.chat("a", saver, context=Shop()).send("Refund order 18")
        console = client(desk, saver)
        assert console.get("/api/thread?thread=a").json()["chain"]["head"] == saver.verify("a")
        with closing(sqlite3.connect(tmp_path / "desk.db")) as db, db:
            db.execute("UPDATE hg_entries SET actor = 'other' WHERE seq = 5")
        assert "5" in console.get("/api/thread?thread=a").json()["chain"]["error"]


@pytest.mark.parametrize("key", [None, "other"])
def test_a_missing_or_wrong_key_is_no_broken_chain(tmp_path, key):
    with SqliteSaver(tmp_path / "desk.db", audit_key="key") as saver:
        desk.chat("a", saver).send("Hi")
    with SqliteSaver(tmp_path / "desk.db", audit_key=key, clock=Clock()) as saver:
        chain = client(desk, saver).get("/api/thread?thread=a").json()["chain"]
        assert (set(chain), chain["time"]) == ({"unchecked", "time"}, saver.now().timestamp())


def pages(console, **query):
    found = [console.get("/api/thread", params=query).json()]
    while before := found[-1]["earlier"]:
        found.append(console.get("/api/thread", params=query | {"before": before}).json())
    return found


def long_chat(saver, thread, turns):
    agent = Agent(model=FunctionModel(lambda request: "Noted."))
    chat = agent.chat(thread, saver, metadata={"owner": "ann"})
    for number in range(turns):
        chat.send(str(number))
    return client(agent, saver)


def test_a_long_thread_comes_in_pages_and_is_verified_apart(saver):
    console = long_chat(saver, "a", 45)
    found = pages(console, thread="a", turns=15)
    said = [[turn["message"] for turn in page["turns"]] for page in found]
    assert said == [[str(last - n) for n in range(15)] for last in (44, 29, 14)]
    assert not any("chain" in page for page in found)
    whole = console.get("/api/verify?thread=a").json()
    assert (whole["chain"]["head"], whole["count"]) == (saver.verify("a"), 45)


def test_a_page_reads_no_more_of_a_longer_thread(monkeypatch):
    saver = InMemorySaver()
    consoles = {name: long_chat(saver, name, turns) for name, turns in (("a", 60), ("b", 240))}
    read = saver.store.read
    counts = dict.fromkeys(consoles, 0)

    def counting(thread_id, *bounds):
        entries, head = read(thread_id, *bounds)
        counts[thread_id] += len(entries)
        return entries, head

    monkeypatch.setattr(saver.store, "read", counting)
    for name, console in consoles.items():
        assert len(console.get(f"/api/thread?thread={name}").json()["turns"]) == 20
    assert 0 < counts["b"] < 2 * counts["a"]


def test_a_run_with_no_messages_is_paged_too(monkeypatch):
    class State(TypedDict):
        count: int

    builder = StateGraph(State)
    builder.add_node("add", lambda state: {"count": state["count"] + 1})
    builder.add_edge(START, "add")
    builder.add_conditional_edges("add", lambda state: END if state["count"] == 150 else "add")
    config = {"configurable": {"thread_id": "a"}, "recursion_limit": 200}
    builder.compile(saver := InMemorySaver()).invoke({"count": 0}, config)
    monkeypatch.setattr("handoffgraph.server.thread_pages.MOST_ENTRIES", 60)
    found = pages(client(desk, saver), thread="a")
    size = thread_pages.ENTRIES_AT_ONCE
    assert [len(page["turns"]) for page in found] == [1] * ceil(saver.thread("a").entries / size)
    assert len(found) >= 3
    assert found[0]["turns"][0]["status"] == "done"


@tool(approval=True)
def refund() -> str:
    return "Paid."


@tool(approval=True, approver="user")
def confirm() -> str:
    return "Done."


caller = Agent(
    tools=[refund, confirm], model=FunctionModel(lambda request: call(request.messages[-1].text))
)


def listed(console, route, field, **query):
    pages = [console.get(f"/api/{route}", params=query).json()]
    while after := pages[-1]["next"]:
        pages.append(console.get(f"/api/{route}", params=query | {"after": after}).json())
    return [[each.get("thread", each["id"]) for each in page[field]] for page in pages]


def test_threads_are_paged_and_selected_by_status(saver):
    for name in "cab":
        caller.chat(name, saver).send("refund")
    saver.erase("c")
    console = client(caller, saver)
    assert listed(console, "threads", "threads", limit=2) == [["c", "b"], ["a"]]
    assert listed(console, "threads", "threads", status="erased") == [["c"]]
    assert console.get("/api/threads?status=gone").status_code == 400


def test_threads_are_found_by_status_time_and_metadata():
    saver = InMemorySaver(clock=(clock := Clock()))
    office = Office()
    times = []
    for order, text in enumerate(["fail", "crash", "person", "refund", "hello"]):
        clock.advance(60)
        times.append(saver.now().isoformat())
        office.begin(saver, text, text, order=order, label=f"{order}, 0")
    console = Console(office, saver)

    def found(**query):
        return [(each["id"], each["status"]) for each in console.get("threads", **query)["threads"]]

    assert found(status="failed") == [("crash", "failed"), ("fail", "failed")]
    assert (found(status="staff"), found(status="running")) == ([("person", "staff")], [])
    assert found(since=times[2], until=times[4]) == [("refund", "paused"), ("person", "staff")]
    assert found(where="owner=ann, order=4") == found(where='label="4, 0"') == [("hello", "idle")]
    assert found(where='order="4"') == []
    for wrong in ({"where": "ann"}, {"since": "May"}, {"until": "2026-05-01"}, {"where": "a=NaN"}):
        assert console.status("threads", **wrong) == 400


def rows_of(console, thread):
    """Return the kind, status and actor of the rows of a thread that people had a part in."""

    def walk(row):
        if row["kind"] not in ("turn", "agent", "model", "metadata"):
            yield row["kind"], row["status"], row.get("actor")
        for each in row["rows"]:
            yield from walk(each)

    turns = console.get("thread", thread=thread)["turns"]
    return [found for turn in reversed(turns) for found in walk(turn)]


def test_the_timeline_knows_what_people_did():
    saver = InMemorySaver()
    office = Office()
    console = Console(office, saver)
    chat = office.begin(saver, "large", "large")
    chat.resume(Approve(), role="finance", actor="fay")
    chat.send("STOP", if_paused="queue")
    chat.cancel(actor="omar")
    assert {
        ("pause", "cancelled", "omar"),
        ("approval", "", "fay"),
        ("queued", "", None),
        ("cancel", "", "omar"),
    } <= set(rows_of(console, "large"))

    chat = office.begin(saver, "person", "person")
    chat.say("Hello.", actor="bill")
    chat.hand_back(actor="bill", note="Sorted.")
    assert {("staff_said", "", "bill"), ("handed_back", "", "bill")} <= set(
        rows_of(console, "person")
    )

    office.begin(saver, "parcel", "parcel").signal("parcel", 5, actor="depot")
    assert rows_of(console, "parcel")[1:] == [
        ("pause", "signalled", "depot"),
        ("signal", "", "depot"),
        ("tool", "ok", None),
    ]

    chat = office.begin(saver, "wire", "wire")
    chat.settle(chat.open_calls()[0].id, took_effect=False, actor="omar")
    assert rows_of(console, "wire") == [
        ("tool", "settled", None),
        ("settled", "had no effect", "omar"),
    ]


def test_a_traceback_is_whole():
    def model(request):
        raise OSError("x" * 6000 + " the end")

    agent = Agent(model=FunctionModel(model))
    with pytest.raises(OSError):
        agent.chat("a", saver := InMemorySaver()).send("Hi")
    page = Console(agent, saver).get("thread", thread="a")
    for details in (page["thread"]["failure"], page["turns"][0]["rows"][0]["rows"][0]["details"]):
        lines = details["Traceback"].splitlines()
        assert (lines[0], lines[-1][-7:]) == ("Traceback (most recent call last):", "the end")


def test_a_models_request_names_its_images():
    agent = Agent(model=ScriptedModel("A cat."))
    images = [Image.from_bytes(b"12345", "image/png"), Image("https://example.com/a.png")]
    agent.chat("a", saver := InMemorySaver()).send(["What is it?", *images])
    [seq] = [entry.seq for entry in saver.audit("a") if entry.kind == "model_call"]
    text = "What is it?\n[image: image/png, 5 bytes]\n[image: https://example.com/a.png]"
    assert Console(agent, saver).get("request", thread="a", seq=seq)["parts"] == [["user", text]]


def test_an_operator_sees_the_start_and_the_end_of_a_models_request():
    console = long_chat(InMemorySaver(), "a", 53)
    [turn] = console.get("/api/thread?thread=a&turns=1").json()["turns"]
    seq = turn["rows"][0]["rows"][0]["seq"]
    first, gap, *latest = console.get(f"/api/request?thread=a&seq={seq}").json()["parts"]
    assert (first, latest[-1], len(latest)) == (["user", "0"], ["user", "52"], 100)
    assert gap[1].startswith("4 more messages")
    assert len(console.get(f"/api/request?thread=a&seq={seq}&whole").json()["parts"]) == 105
    assert console.get("/api/request?thread=a&seq=1").status_code == 400


def test_an_agents_row_spans_its_model_call():
    console = long_chat(InMemorySaver(), "a", 1)
    [agent] = console.get("/api/thread?thread=a").json()["turns"][0]["rows"]
    [model] = agent["rows"]
    assert agent["start"] <= model["start"] <= model["end"] <= agent["end"]


def test_the_head_that_is_shown_is_that_of_the_entries_that_are_counted(monkeypatch):
    saver = InMemorySaver()
    agent = Agent(model=FunctionModel(lambda request: "Hello."))
    agent.chat("a", saver).send("Hi")
    counted = (saver.thread("a").entries, saver.verify("a"))
    verify = InMemorySaver.verify

    def verify_after_a_turn(self, *args):
        agent.chat("a", saver).send("Again")
        return verify(self, *args)

    monkeypatch.setattr(InMemorySaver, "verify", verify_after_a_turn)
    whole = client(agent, saver).get("/api/verify?thread=a").json()
    assert (whole["entries"], whole["chain"]["head"]) == counted
