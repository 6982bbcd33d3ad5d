"""Staff, several approvers, deadlines and signals from the command line, on the demo's desk."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from handoffgraph import HumanMessage, SqliteSaver
from handoffgraph.cli import main
from handoffgraph.demo import Shop, desk

APP = "handoffgraph.demo:desk"
DESK = (APP, "--context", "handoffgraph.demo:Shop")
FINANCE = ("--role", "finance", "--actor")


def begin(text, thread="t", ago=timedelta(), **metadata):
    """Send a message some time ago, and return the id of the request that it led to, if any."""
    with SqliteSaver("desk.db", clock=lambda: datetime.now(UTC) - ago) as saver:
        chat = desk.chat(thread, saver, Shop(), metadata)
        chat.send(text)
        return next((request.id for request in chat.pending()), None)


def paid():
    return dict(Shop.beside_threads("desk.db").refunds)


def test_two_from_finance_approve_and_each_is_told_the_count(cli):
    approve = ("approve", *DESK, "t", begin("Refund order 20"))
    assert "--role finance" in cli(*approve, fails=True)
    assert ": 1 of 2." in cli(*approve, *FINANCE, "fay")
    assert "1 of 2 approvals, from fay" in cli("inbox")
    assert "another --actor" in cli(*approve, *FINANCE, "fay", fails=True)
    assert paid() == {}
    out = cli(*approve, *FINANCE, "finn")
    assert ": 2 of 2." in out
    assert "We refunded $890.00 for order 20." in out
    assert "approved by fay and finn" in cli(*approve, *FINANCE, "flo", fails=True)
    assert paid() == {"20": 89_000}


def test_an_answer_that_comes_second_is_told_who_was_first(cli):
    request = begin("Refund order 20")
    cli("reject", *DESK, "t", request, *FINANCE, "fay")
    assert "rejected by fay" in cli("approve", *DESK, "t", request, *FINANCE, "finn", fails=True)
    request = begin("Refund order 17", "u")
    cli("cancel", APP, "u")
    assert "closed with its turn" in cli("approve", *DESK, "u", request, fails=True)


def test_an_approval_waits_until_the_customers_latest_words_are_read(cli):
    approve = ("approve", *DESK, "t", begin("Refund order 17"))
    with SqliteSaver("desk.db") as saver:
        desk.chat("t", saver, Shop()).send("STOP, do not refund", if_paused="queue")
    assert "has written since" in cli("inbox")
    assert "user (queued): STOP, do not refund" in cli("show", "t")
    assert "STOP, do not refund" in cli(*approve, fails=True)
    assert paid() == {}
    assert "$99.00" in cli(*approve, "--anyway")


def test_continue_answers_the_message_that_a_cancel_left_queued(cli):
    begin("Refund order 17")
    with SqliteSaver("desk.db") as saver:
        desk.chat("t", saver, Shop()).send("I meant order 18", if_paused="queue")
    cli("cancel", APP, "t")
    assert "--context" in cli("continue", APP, "t", fails=True)
    assert "250 GB" in cli("continue", *DESK, "t")


def test_an_expired_request_takes_no_answer_and_is_fired_once(cli):
    request = begin("Refund order 21", ago=timedelta(hours=1))
    approve = ("approve", *DESK, "t", request, *FINANCE, "fay")
    assert "expired at" in cli("pending")
    assert "`handoffgraph tick`" in cli(*approve, fails=True)
    assert "A deadline passed in 't'" in cli("tick", *DESK)
    assert cli("tick", *DESK) == ""
    assert "it expired" in cli(*approve, fails=True)
    assert cli("show", "t").count("not approved in time") == 1
    assert "answer:expired" in cli("audit", "t")
    assert paid() == {}


def test_a_tick_that_cannot_continue_a_turn_fails_and_leaves_it_in_the_inbox(cli):
    begin("Refund order 21", ago=timedelta(hours=1))
    assert "--context" in cli("tick", APP, fails=True)
    assert [item["kind"] for item in cli("inbox", "--json")["items"]] == ["unfinished"]
    assert "failed" in cli("threads", "--status", "failed")
    assert "--context" in cli("continue", APP, "t", fails=True)
    assert "not approved in time" in cli("continue", *DESK, "t")
    assert "no turn" in cli("continue", *DESK, "t")


NOTIFIERS = """
told = []

def tell(item):
    told.append(item.thread_id)

def fail(item):
    raise ConnectionError("The pager is down.")

def deaf():
    pass
"""


def test_a_tick_tells_of_each_item_once(cli, tmp_path):
    (tmp_path / "app.py").write_text(NOTIFIERS)
    begin("Refund order 17")
    for _ in range(2):
        cli("tick", *DESK, "--notify", "app:tell")
    assert sys.modules["app"].told == ["t"]
    begin("I want a person", "u")
    assert "The pager is down." in cli("tick", *DESK, "--notify", "app:fail", fails=True)
    assert "one inbox item" in cli("tick", *DESK, "--notify", "app:deaf", fails=True)


MASKING = """
from handoffgraph import Agent, Redact
from handoffgraph.testing import ScriptedModel

desk = Agent(model=ScriptedModel(), guards=(Redact("card"),))

def fail(item):
    raise ConnectionError("No page for 4111 1111 1111 1111.")
"""


def test_a_tick_keeps_cards_out_of_the_schedulers_log(cli, tmp_path):
    (tmp_path / "app.py").write_text(MASKING)
    begin("Refund order 17")
    assert "[card ending 1111]" in cli("tick", "app:desk", "--notify", "app:fail", fails=True)


def test_a_signal_continues_the_turn_that_waits_for_it(cli):
    assert "the signal parcel-22" in cli("approve", *DESK, "t", begin("Refund order 22"))
    [wait] = cli("pending", "--json")
    assert wait["kind"] == "signal"
    assert cli("inbox", "--json")["total"] == 0
    assert "`handoffgraph signal`" in cli("approve", *DESK, "t", wait["id"], fails=True)
    assert "--context" in cli("signal", APP, "t", "parcel-22", fails=True)
    assert "not JSON" in cli("signal", *DESK, "t", "parcel-22", "--value", "yes", fails=True)
    assert "was not being waited for" in cli("signal", *DESK, "t", "parcel")
    assert paid() == {}
    signal = ("signal", *DESK, "t", "parcel-22", "--id", "scan-1")
    assert "ended the wait" in cli(*signal)
    assert "sent already" in cli(*signal)
    assert paid() == {"22": 17_900}


def test_continue_answers_a_customer_whom_staff_handed_back_without_a_word(cli):
    begin("I want a person")
    cli("chat", *DESK, "--thread", "t", typed="order 18\n")
    assert "`continue`" in cli("hand-back", APP, "t", "--actor", "bo")
    assert "250 GB" in cli("continue", *DESK, "t")
    assert "no turn to continue" in cli("continue", *DESK, "t")


def test_staff_answer_a_customer_and_hand_back(cli):
    begin("I want a person")
    assert "nobody has picked it up" in cli("inbox", "--role", "support")
    assert [each["thread_id"] for each in cli("threads", "--status", "staff", "--json")] == ["t"]
    for _ in range(2):
        cli("say", APP, "t", "Hello, I am Sam.", "--actor", "sam", "--id", "m1")
    shown = cli("show", "t")
    assert shown.count("staff: Hello, I am Sam.") == 1
    assert "sam has it" in shown
    for command in ("take-over", "hand-back"):
        assert "sam has this chat" in cli(command, APP, "t", "--actor", "bo", fails=True)
    assert "bo has 't'" in cli("take-over", APP, "t", "--actor", "bo", "--force")
    cli("hand-back", APP, "t", "--actor", "bo", "--note", "Be kind.")
    assert "Nothing needs a person" in cli("inbox")
    out = cli("chat", *DESK, "--thread", "t", typed="order 18\n")
    assert "250 GB" in out
    assert "Be kind." not in out


def test_a_takeover_closes_the_request_that_waited(cli):
    begin("Refund order 17")
    assert "open turn was closed" in cli("take-over", "handoffgraph.demo.refund_desk:Desk", "t")
    assert [item["kind"] for item in cli("inbox", "--json")["items"]] == ["staff"]


def test_the_inbox_is_filtered_and_paged_and_counts_all(cli):
    for thread, text in zip("abcde", ["17", "20", "a person", "17", "18"], strict=True):
        begin(text, thread, owner=thread)

    def listed(*options):
        page = cli("inbox", "--json", *options)
        return "".join(item["thread_id"] for item in page["items"]), page["total"], page["next"]

    assert listed() == ("abcd", 4, None)
    assert listed("--kind", "approval") == ("abd", 3, None)
    assert listed("--role", "finance", "--role", "support") == ("bc", 2, None)
    assert listed("--where", "owner=d") == ("d", 1, None)
    first, total, cursor = listed("--limit", "2")
    assert (first, total) == ("ab", 4)
    assert listed("--limit", "2", "--after", cursor) == ("cd", 4, None)
    assert "2 of 4. For the next page, add --after" in cli("inbox", "--limit", "2")
    assert "open_call" in cli("inbox", "--kind", "calls", fails=True)
    assert "cursor" in cli("inbox", "--after", "x", fails=True)


def test_threads_are_selected_between_two_times(cli):
    for days in (1, 3, 5):
        begin("hi", f"t{days}", ago=timedelta(days=days))
    found = cli("threads", "--since", "4d", "--until", "2d", "--json")
    assert [each["thread_id"] for each in found] == ["t3"]


def test_one_person_plays_every_part_in_a_chat(cli):
    typed = [
        *("order 20", "a", "fay", "a", "finn"),
        *("order 22", "a", "order 18", "/signal"),
        *("a person", "hello?", "/say Here I am.", "/hand-back", "order 19"),
    ]
    out = cli("chat", *DESK, "--thread", "t", typed="\n".join(typed) + "\n")
    expected = ["asks finance", "1 of 2 approvals, from fay", "We refunded $890.00"]
    expected += ["the signal parcel-22", "We refunded $179.00", "250 GB"]
    expected += ["Staff have this chat", "staff: Here I am.", "for 7 days"]
    assert sorted(expected, key=out.index) == expected
    assert [text for text in expected if out.count(text) > 1] == ["asks finance"]
    assert "We refunded $890.00" in cli("chat", *DESK, "--thread", "t")


def test_a_chat_fires_the_deadline_of_the_thread_that_it_reopens(cli):
    begin("Refund order 21", ago=timedelta(hours=1))
    out = cli("chat", *DESK, "--thread", "t")
    assert "not approved in time" in out
    assert "[a]pprove" not in out


def test_what_staff_and_senders_type_stays_text(cli):
    hostile = "[bold]x[/nope] \x1b[2J \u202e"
    begin("a person", hostile)
    shown = [cli("take-over", APP, hostile, "--actor", hostile)]
    shown += [cli("say", APP, hostile, hostile, "--actor", hostile), cli("inbox")]
    shown += [cli("hand-back", APP, hostile, fails=True), cli("show", hostile)]
    shown += [cli("signal", *DESK, hostile, hostile), cli("chat", *DESK, "--thread", hostile)]
    for out in shown:
        assert "[bold]x[/nope]" in out
        assert out.replace("\n", "").isprintable(), out


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (("say", APP, "typo", "Hello"), "no thread"),
        (("signal", *DESK, "typo", "parcel"), "no thread"),
        (("hand-back", APP, "t"), "taff"),
        (("settle", "t", "x"), "--took-effect"),
        (("settle", "t", "x", "--took-effect", "--no-effect"), "either"),
        (("settle", "t", "x", "--no-effect"), "`handoffgraph inbox`"),
        (("serve", *DESK, "--person", "fay:"), "fay:finance"),
        (("serve", *DESK, "--person", "fay", "--person", "fay:a"), "twice"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, arguments, hint):
    begin("hi")
    before = cli("threads", "--json")
    assert hint in cli(*arguments, fails=True)
    assert cli("threads", "--json") == before


WAITER = """
from typing import TypedDict
from handoffgraph import START, StateGraph, wait_for

builder = StateGraph(TypedDict("State", {"got": object}))
builder.add_node("wait", lambda state: {"got": wait_for("parcel", 60)})
builder.add_edge(START, "wait")
"""


def test_a_graphs_own_runs_take_signals_and_ticks(cli, tmp_path):
    (tmp_path / "app.py").write_text(WAITER)
    configs = {thread: {"configurable": {"thread_id": thread}} for thread in ("late", "soon")}
    for thread, hours in (("late", 1), ("soon", -1)):
        time = datetime.now(UTC) - timedelta(hours=hours)
        with SqliteSaver("desk.db", clock=lambda time=time: time) as saver:
            __import__("app").builder.compile(saver).invoke({"got": 0}, configs[thread])
    assert cli("tick", "app:builder") == "A deadline passed in 'late'. Its run went on.\n"
    assert "ended the wait" in cli("signal", "app:builder", "soon", "parcel", "--value", "7")
    assert "no customer" in cli("say", "app:builder", "soon", "Hello", fails=True)
    with SqliteSaver("desk.db") as saver:
        graph = __import__("app").builder.compile(saver)
        assert [graph.get_state(config).values["got"] for config in configs.values()] == [None, 7]


def test_a_late_signal_continues_the_run_whose_wait_it_finds_expired(cli, tmp_path):
    (tmp_path / "app.py").write_text(WAITER)
    with SqliteSaver("desk.db", clock=lambda: datetime.now(UTC) - timedelta(hours=1)) as saver:
        graph = __import__("app").builder.compile(saver)
        graph.invoke({"got": 0}, {"configurable": {"thread_id": "t"}})
    assert "after the wait had ended" in cli("signal", "app:builder", "t", "parcel")
    assert cli("show", "t", "--json")["status"] == "idle"


def test_a_tick_fires_the_runs_of_an_agent_that_was_invoked_as_a_graph(cli):
    with SqliteSaver("desk.db", clock=lambda: datetime.now(UTC) - timedelta(hours=1)) as saver:
        given = {"messages": [HumanMessage("Refund order 21")]}
        desk.compile(saver).invoke(given, {"configurable": {"thread_id": "t"}}, context=Shop())
    assert cli("tick", *DESK) == "A deadline passed in 't'. Its run went on.\n"
    assert "not approved in time" in cli("show", "t")


OTHER = """
from handoffgraph import Agent
from handoffgraph.testing import FunctionModel

other = Agent(name="other", model=FunctionModel(lambda request: "Hello"))
"""


def test_a_signal_whose_turn_fails_is_said_to_be_stored(cli, tmp_path, capsys):
    (tmp_path / "app.py").write_text(OTHER)
    cli("approve", *DESK, "t", begin("Refund order 22"))
    with pytest.raises(SystemExit):
        main(["signal", "app:other", *DESK[1:], "t", "parcel-22"])
    assert "The signal is stored" in capsys.readouterr().out
    assert "Its turn is unfinished" in cli("signal", *DESK, "t", "another")
    assert "$179.00" in cli("continue", *DESK, "t")


def test_a_chat_takes_json_for_a_question_with_a_schema_and_says_what_did_not_fit(cli):
    printed = cli("chat", "test_typed_answers:fitter", typed='hi\nlarge\n["large"]\n[1, 2]\n')
    assert "the last did not" in printed
    assert "That makes 3." in printed
