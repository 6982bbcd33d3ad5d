"""What the console's routes serve, and to whom."""

import sqlite3
from contextlib import closing
from typing import TypedDict

import pytest
from late_kit import Bank
from starlette.testclient import TestClient

from handoffgraph import (
    END,
    START,
    Agent,
    Approve,
    InMemorySaver,
    SqliteSaver,
    StateGraph,
    Supervisor,
    tool,
)
from handoffgraph.demo import Shop, desk
from handoffgraph.server import Identity, create_app
from handoffgraph.testing import FunctionModel, ScriptedModel, call


def client(agent, saver, role="operator"):
    app = create_app(agent, saver, authenticate=lambda _: role and Identity("me", role))
    return TestClient(app, base_url="http://127.0.0.1")


def outline(row):
    if row["kind"] not in ("turn", "agent"):
        return row["kind"]
    return {row["name"]: [outline(each) for each in row["rows"]]}


@pytest.mark.parametrize(
    "route",
    ["pending", "team", "threads", "thread?thread=a", "verify?thread=a", "request?thread=a"],
)
@pytest.mark.parametrize(("role", "status"), [(None, 401), ("user", 403)])
def test_only_an_operator_reads(route, role, status):
    assert client(desk, InMemorySaver(), role).get(f"/api/{route}").status_code == status


def test_the_page_needs_no_credentials_and_may_load_only_its_own_files():
    anyone = client(desk, InMemorySaver(), None)
    assert "default-src 'none'" in anyone.get("/").headers["content-security-policy"]
    assert anyone.get("/static/main.js").headers["content-type"].startswith("text/javascript")
    assert anyone.get("/static/console.py").status_code == 404


@pytest.mark.parametrize(("query", "status"), [("thread=b", 404), ("thread=a&turns=x", 400)])
def test_a_bad_query_is_refused(query, status):
    desk.chat("a", saver := InMemorySaver()).send("Hi")
    assert client(desk, saver).get(f"/api/thread?{query}").status_code == status


def test_threads_come_latest_first():
    saver = InMemorySaver()
    for name in ("b1", "c", "a1"):
        desk.chat(name, saver).send("Hi")
    found = client(desk, saver).get("/api/threads?find=1&limit=1").json()
    assert ([each["id"] for each in found["threads"]], found["more"]) == (["a1"], True)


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


def test_the_inbox_shows_arguments_exactly():
    @tool(approval=True)
    def pay(account: int, note: str) -> str:
        return "Paid."

    agent = Agent(tools=[pay], model=ScriptedModel(call("pay", account=2**63 + 1, note="é\u202e")))
    agent.chat("a", saver := InMemorySaver()).send("Pay")
    (request,) = client(agent, saver).get("/api/pending").json()["requests"]
    assert request["arguments"] == '{\n  "account": 9223372036854775809,\n  "note": "é\\u202e"\n}'


def test_a_changed_entry_shows_as_a_chain_that_does_not_verify(tmp_path):
    with SqliteSaver(tmp_path / "desk.db") as saver:
        desk.chat("a", saver, context=Shop()).send("Refund order 18")
        console = client(desk, saver)
        assert console.get("/api/thread?thread=a").json()["chain"] == {"head": saver.verify("a")}
        with closing(sqlite3.connect(tmp_path / "desk.db")) as db, db:
            db.execute("UPDATE hg_entries SET actor = 'other' WHERE seq = 5")
        assert "5" in console.get("/api/thread?thread=a").json()["chain"]["error"]


def test_the_inbox_gives_each_late_result_with_the_arguments_of_its_call(saver):
    chat = (bank := Bank(saver, amounts=(-1, 5, 5))).chat("t", saver)
    chat.send("Pay")
    chat.resume(Approve(), role="operator")
    console = client(bank, saver)
    assert console.get("/api/pending").json()["requests"][0]["late"] == []
    bank.finish(calls=2)
    (request,) = console.get("/api/pending").json()["requests"]
    assert sorted(request["late"], key=lambda each: each["status"]) == [
        {"arguments": '{\n  "cents": -1\n}', "status": "error", "text": "Declined."},
        {"arguments": request["arguments"], "status": "ok", "text": "receipt 5"},
    ]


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
    assert (whole["chain"], whole["count"]) == ({"head": saver.verify("a")}, 45)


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
    assert [len(page["turns"]) for page in found] == [1, 1, 1]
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


def test_the_inbox_is_paged_by_time_and_counts_only_what_waits_for_an_operator(saver):
    for name in ("e/1", "d", "c", "b", "a"):
        caller.chat(name, saver).send("confirm" if name == "c" else "refund")
    console = client(caller, saver)
    assert listed(console, "pending", "requests", limit=1) == [["e/1"], ["d"], ["b"], ["a"]]
    first = console.get("/api/pending?limit=1&watch=a").json()
    assert (first["threads"], first["watched"]["requests"][0]["thread"]) == (4, "a")
    assert console.get("/api/pending?after=d").status_code == 400


def test_threads_are_paged_and_selected_by_status(saver):
    for name in "cab":
        caller.chat(name, saver).send("refund")
    saver.erase("c")
    console = client(caller, saver)
    assert listed(console, "threads", "threads", limit=2) == [["c", "b"], ["a"]]
    assert listed(console, "threads", "threads", status="erased") == [["c"]]
    assert console.get("/api/threads?status=gone").status_code == 400


def test_a_damaged_thread_does_not_hide_the_inbox(tmp_path):
    with SqliteSaver(tmp_path / "desk.db") as saver:
        for name in "ab":
            caller.chat(name, saver).send("refund")
    with closing(sqlite3.connect(tmp_path / "desk.db")) as db, db:
        db.execute("UPDATE hg_entries SET actor = 'other' WHERE seq = 2 AND thread = 1")
    with SqliteSaver(tmp_path / "desk.db") as saver:
        console = client(caller, saver)
        inbox = console.get("/api/pending").json()
        assert (inbox["damaged"], inbox["requests"][0]["thread"]) == (["a"], "b")
        assert console.get("/api/thread?thread=a").json()["turns"][0]["message"] == "refund"


def test_an_operator_sees_the_start_and_the_end_of_a_models_request():
    console = long_chat(InMemorySaver(), "a", 53)
    [turn] = console.get("/api/thread?thread=a&turns=1").json()["turns"]
    seq = turn["rows"][0]["rows"][0]["seq"]
    first, gap, *latest = console.get(f"/api/request?thread=a&seq={seq}").json()["parts"]
    assert (first, latest[-1], len(latest)) == (["user", "0"], ["user", "52"], 100)
    assert gap[1].startswith("4 more messages")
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
