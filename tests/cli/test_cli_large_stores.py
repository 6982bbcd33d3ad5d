"""Listing, paging and retention from the command line."""

import datetime as dt
import sys

import pytest

from handoffgraph import Agent, SqliteSaver, tool
from handoffgraph.testing import FunctionModel, call


@tool(approval=True)
def pay() -> str:
    return "Paid."


def step(request):
    text = request.messages[-1].text
    return call("pay") if text == "pay" else f"re {text}"


agent = Agent(tools=[pay], model=FunctionModel(step), instructions="Be brief.")


@pytest.fixture
def saver(cli):
    with SqliteSaver("desk.db") as saver:
        for thread, text, tier in [
            ("c", "pay", 1),
            ("a", "hi", 2),
            ("b", "pay", 1),
            ("d", "hi", 2),
        ]:
            agent.chat(thread, saver, metadata={"owner": thread, "tier": tier}).send(text)
        yield saver


def ids(found):
    return "".join(each["thread_id"] for each in found)


def test_threads_are_listed_latest_first_and_selected(cli, saver):
    since = saver.thread("b").updated.isoformat()
    for options, expected in [
        ((), "dbac"),
        (("--limit", "2"), "db"),
        (("--status", "paused"), "bc"),
        (("--since", since), "db"),
        (("--since", "60min", "--where", "tier:=2"), "da"),
        (("--where", "owner=a"), "a"),
    ]:
        assert ids(cli("threads", "--json", *options)) == expected
    assert "No thread matches" in cli("threads", "--where", "tier=2")


def test_requests_are_listed_longest_wait_first(cli, saver):
    assert ids(cli("pending", "--json")) == "cb"
    assert ids(cli("pending", "--json", "--limit", "1")) == "c"
    assert ids(cli("pending", "--json", "--where", "owner=b")) == "b"


def test_a_terminal_gets_the_first_rows_and_is_told_so(cli, saver, monkeypatch):
    monkeypatch.setattr("handoffgraph.cli.reading.AT_A_TERMINAL", 1)
    assert len(cli("threads").splitlines()) == 5
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "The latest 1 of 4." in cli("threads")
    assert "The latest 1 of 2." in cli("threads", "--where", "tier:=2")
    assert "the first 1." in cli("pending")
    assert "--limit" not in cli("threads", "--limit", "3")
    assert ids(cli("threads", "--json")) == "dbac"


def test_a_thread_that_is_written_to_during_a_listing_is_listed_once(cli, saver, monkeypatch):
    read_page = SqliteSaver.threads
    unwritten = ["a"]

    def read_and_write(self, *args, **selection):
        page = read_page(self, *args, **selection)
        if unwritten:
            agent.chat(unwritten.pop(), saver).send("hi")
        return page

    monkeypatch.setattr("handoffgraph.cli.reading.PAGE", 2)
    monkeypatch.setattr(SqliteSaver, "threads", read_and_write)
    assert sorted(ids(cli("threads", "--json"))) == ["a", "b", "c", "d"]


def test_a_long_thread_is_read_in_part(cli, saver):
    for number in range(30):
        agent.chat("a", saver).send(f"n{number}")
    assert cli("show", "a", "--last", "2") == "user: n29\nagent: re n29\n"
    last = saver.thread("a").entries
    for options, expected in [
        (("--limit", "2"), [last - 1, last]),
        (("--limit", "2", "--before", "6"), [4, 5]),
        (("--limit", "2", "--after", "6", "--content"), [7, 8]),
    ]:
        assert [each["seq"] for each in cli("audit", "a", "--json", *options)] == expected
    reopened = cli("chat", f"{__name__}:agent", "--thread", "a")
    assert ("user: n4\n" in reopened, "user: n5\n" in reopened) == (False, True)


def test_old_threads_are_erased_and_say_so(cli, saver):
    before = saver.thread("b").updated.astimezone(dt.timezone(dt.timedelta(hours=5))).isoformat()
    assert "Nothing was erased" in cli("erase-all", "--before", before, typed="n\n", fails=True)
    assert "Erased 0 threads" in cli("erase-all", "--before", "90d", "--yes")
    assert "Erased 2 threads" in cli("erase-all", "--before", before, typed="y\n")
    assert "Erased 1 thread." in cli("erase-all", "--where", "owner=d", "--yes", "--actor", "maya")
    assert sorted(ids(cli("threads", "--json", "--status", "erased"))) == ["a", "c", "d"]
    assert "erased" in cli("threads") and "was erased" in cli("show", "a")
    assert saver.audit("d")[-1].actor == "maya"


def test_a_models_request_is_printed(cli, saver):
    [seq] = [str(entry.seq) for entry in saver.audit("a") if entry.kind == "model_call"]
    assert cli("request", "a", seq).startswith(
        'system: Be brief.\nuser: hi\noffered: {"name": "pay"'
    )
    sent = cli("request", "a", seq, "--json")
    assert [(each["role"], each["content"]) for each in sent["messages"]][1] == ("user", "hi")
    assert "model" in cli("request", "a", "1", fails=True)


def test_a_change_of_metadata_is_recorded(cli, saver):
    cli("metadata", "a", "--set", "owner=bob", "--remove", "tier", "--actor", "maya")
    assert cli("metadata", "a") == '{\n  "owner": "bob"\n}\n'
    assert (saver.audit("a")[-1].kind, saver.audit("a")[-1].actor) == ("metadata", "maya")
    assert "today's format" in cli("upgrade")
    assert "verifies" in cli("verify", "a")


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("threads --status waiting", "paused"),
        ("threads --since yesterday", "90d"),
        ("threads --since 99999999999d", "90d"),
        ("threads --where owner", "KEY=TEXT"),
        ("threads --where tier:=x", "not JSON"),
        ("threads --limit 0", "--limit"),
        ("audit a --limit 0", "limit"),
        ("erase-all --yes", "--before"),
        ("erase-all --yes --before 0m", "30min"),
        ("erase-all --yes --before 2962-03-01", "future"),
        ("erase-all --yes --where owner=a --where owner=b", "twice"),
        ("metadata nobody --set a=b", "no thread"),
    ],
)
def test_a_mistake_is_named(cli, saver, command, hint):
    assert hint in cli(*command.split(), fails=True)
    assert saver.count(status="erased") == 0


def test_an_audit_shows_the_writes_of_steps_that_have_no_entry(cli, saver):
    config = {"configurable": {"thread_id": "g"}}
    agent.compile(saver).invoke({"messages": [("user", "Good morning")]}, config)
    lines = cli("audit", "g", "--content").splitlines()
    assert any("+input" in line and "Good morning" in line for line in lines)
