import sys

import pytest
from late_kit import Bank

from handoffgraph import Agent, SqliteSaver, tool
from handoffgraph.demo import Shop, desk
from handoffgraph.testing import ScriptedModel, call, mock_openai, say

DESK = ("handoffgraph.demo:desk", "--context", "handoffgraph.demo:Shop")
BARE = "handoffgraph.demo.refund_desk:Desk"
HOSTILE = "[bold]x[/nope] \x1b]0;t\x07\x1b[2J \x9b \u202e \u2066 \r :smile:"


@pytest.fixture
def paused(cli):
    cli("chat", *DESK, "--thread", "t", typed="Refund order 17\n")
    [request] = cli("pending", "--json")
    assert request["arguments"] == {"order_id": "17"}
    return request["id"]


def test_chat_shows_progress_asks_for_approval_and_takes_any_order(cli):
    out = cli("chat", *DESK, typed="hi\norder 17\n?\na\nand 18?\norder X-9\n17\n")
    expected = ["not a real model", "Checking eligibility", 'refund {"order_id": "17"}', "$99.00"]
    expected += ["250 GB", "order X-9 cannot be refunded", "refunded already"]
    assert sorted(expected, key=out.index) == expected


def test_the_demos_shop_does_not_pay_again_after_a_restart(cli, paused):
    assert "$99.00" in cli("approve", *DESK, "t", paused)
    assert "refunded already" in cli("chat", *DESK, typed="Refund order 17\n")


def test_chat_reopens_a_pause_and_asks_again_after_a_bad_edit(cli, paused):
    out = cli("chat", *DESK, "--thread", "t", typed="e\nnot json\nr\nNo.\n17\na\n")
    assert out.index("user: Refund order 17") < out.index("nothing was paid") < out.index("$99")


PAY = """
from handoffgraph import *
from handoffgraph.testing import *

@tool(approval=True)
def pay(cents: int) -> str:
    return f"paid {cents}"

def rule(request):
    last = request.messages[-1]
    return say(last.text) if last.role == "tool" else call("pay", cents=900)

payer = Agent(model=FunctionModel(rule), tools=(pay,))
broken = Agent(model=ScriptedModel(ModelError("It is down.")), tools=(pay,))
builder = StateGraph(MessagesState)
builder.add_node("payer", payer.compile())
builder.add_edge(START, "payer")
graph = builder.compile(SqliteSaver("desk.db"))
"""


@pytest.mark.parametrize("app", ["app:payer", "app:graph"])
def test_chat_runs_an_edited_call(cli, tmp_path, app):
    (tmp_path / "app.py").write_text(PAY)
    assert "paid 7\n" in cli("chat", app, typed='go\ne\n{"cents": 7}\n')


def test_chat_continues_an_unfinished_turn(cli, tmp_path):
    (tmp_path / "app.py").write_text(PAY)
    assert "It is down." in cli("chat", "app:broken", "--thread", "t", typed="go\n", fails=True)
    assert "paid 900" in cli("chat", "app:payer", "--thread", "t", typed="a\n")


def test_approve_continues_a_graphs_own_thread(cli, tmp_path):
    (tmp_path / "app.py").write_text(PAY)
    __import__("app").graph.invoke({"messages": ["go"]}, {"configurable": {"thread_id": "t"}})
    [request] = cli("pending", "--json")
    cli("approve", "app:graph", "t", request["id"], "--arguments", '{"cents": 5}')
    told = cli("show", "t", "--json")["messages"][-1]["text"]
    assert told == '[The approver changed arguments: {"cents": 5}]\npaid 5'


@pytest.mark.parametrize(("verb", "told"), [("approve", "$99.00"), ("reject", "nothing was paid")])
def test_an_answer_records_its_actor_and_continues_the_turn(cli, paused, verb, told):
    assert paused in cli("show", "t")
    assert told in cli(verb, *DESK, "t", paused, "--actor", "ana")
    assert told in cli("show", "t")
    assert [e["actor"] for e in cli("audit", "t", "--json") if e["kind"] == "answer"] == ["ana"]
    assert "No request" in cli(verb, *DESK, "t", paused, fails=True)


def test_a_forgotten_context_does_not_use_up_an_approval(cli, paused):
    assert "--context" in cli("approve", DESK[0], "t", paused, fails=True)
    assert "--context" in cli("chat", DESK[0], "--thread", "t", typed="a\n", fails=True)
    assert "$99.00" in cli("approve", DESK[0], "t", paused, *DESK[1:])


def test_approve_fails_if_the_call_is_then_refused(cli, paused):
    edit = ("--arguments", '{"order_id": "18"}')
    assert "did not succeed" in cli("approve", DESK[0], "t", paused, *DESK[1:], *edit, fails=True)


def test_a_mistyped_head_is_not_taken_for_tampering(cli, paused):
    assert "64 hex digits" in cli("verify", "t", "--head", "abc", fails=True)


def test_cancel_closes_a_paused_turn(cli, paused):
    assert "Cancelled" in cli("cancel", DESK[0], "t")
    assert cli("pending", "--json") == []
    assert "no turn" in cli("cancel", DESK[0], "t")


def test_cancel_needs_no_model(cli, paused):
    assert "Cancelled" in cli("cancel", BARE, "t")
    assert cli("pending", "--json") == []


FACTORIES = """
from handoffgraph.demo import Shop

seen = []

def plain(thread):
    seen.append((thread.thread_id, thread.metadata, shop := Shop()))
    return shop

async def awaited(thread):
    return plain(thread)
"""


@pytest.mark.parametrize("factory", ["app:plain", "app:awaited"])
def test_approve_makes_its_context_from_the_thread(cli, tmp_path, factory):
    (tmp_path / "app.py").write_text(FACTORIES)
    with SqliteSaver("desk.db") as saver:
        (chat := desk.chat("t", saver, Shop(), {"owner": "ann"})).send("Refund order 17")
        [request] = chat.pending()
    assert "$99.00" in cli("approve", DESK[0], "t", request.id, "--context", factory)
    [(thread, metadata, shop)] = sys.modules["app"].seen
    assert (thread, metadata, list(shop.refunds)) == ("t", {"owner": "ann"}, ["17"])


def test_chat_says_which_commands_take_a_function_of_the_thread(cli, tmp_path):
    (tmp_path / "app.py").write_text(FACTORIES)
    assert "Only `worker`" in cli("chat", DESK[0], "--context", "app:plain", fails=True)
    assert not (tmp_path / "desk.db").exists()
    assert "Ctrl-D" in cli("chat", DESK[0], "--context", "builtins:dict")


def test_a_team_without_a_model_is_drawn_and_checked_but_not_run(cli, tmp_path):
    assert 'desk -.->|"transfer_to_refunds"| refunds' in cli("draw", BARE)
    assert "no definition errors" in cli("check", BARE)
    rows = {row["child"]: row for row in cli("check", BARE, "--json")}
    assert "scratch" in rows["eligibility"]["private"]
    assert "--model" in cli("chat", BARE, fails=True)
    assert list(tmp_path.iterdir()) == []


def test_model_names_an_openai_model(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with mock_openai(ScriptedModel("Hello there.")):
        assert "desk: Hello there." in cli("chat", BARE, "--model", "some-model", typed="hi\n")


def test_listings_go_past_the_first_page(cli):
    with SqliteSaver("desk.db") as saver:
        for number in range(103):
            desk.chat(f"t{number}", saver, Shop()).send("17")
    assert len(cli("threads", "--json")) == len(cli("pending", "--json")) == 103


def test_verify_checks_a_key_a_head_and_an_export(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HANDOFFGRAPH_AUDIT_KEY", "secret")
    cli("chat", *DESK, "--thread", "t", typed="18\n")
    head = cli("verify", "t", "--json")["head"]
    assert "does not contain" in cli("verify", "t", "--head", "0" * 64, fails=True)
    (file := tmp_path / "t.json").write_text(cli("export", "t"))
    assert head in cli("verify", "--file", "t.json", "--head", head)
    file.write_text(file.read_text().replace('"eligibility"', '"other"'))
    assert "ntry" in cli("verify", "--file", "t.json", fails=True)
    monkeypatch.delenv("HANDOFFGRAPH_AUDIT_KEY")
    assert "audit_key" in cli("verify", "t", fails=True)


def test_erase_asks_first(cli, paused):
    cli("erase", "t", typed="n\n", fails=True)
    cli("erase", "t", fails=True)
    assert "order 17" in cli("show", "t")
    cli("erase", "t", typed="y\n")
    assert cli("show", "t", "--json")["messages"] == []
    cli("erase", "t", "--yes")
    assert "no thread" in cli("erase", "typo", "--yes", fails=True)


@pytest.mark.parametrize(
    "command",
    [
        "threads",
        "pending",
        "show t",
        "audit t",
        "verify t",
        "export t",
        "erase t",
        "reject a:B t r",
    ],
)
def test_a_mistyped_database_is_not_created(cli, tmp_path, command):
    assert "typo.db" in cli(*command.split(), "--db", "typo.db", fails=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("\n1 / 0", "app.py:2: ZeroDivisionError"),
        ("\n\ndef (", "app.py:3: SyntaxError"),
        ("import not_installed", "app.py:1: ModuleNotFoundError"),
        ("import handoffgraph as h\nDesk = h.Agent(sees='x')", "app.py:2: Agent 'agent' has sees"),
        ("import handoffgraph as h\nclass Desk(h.Agent): handoffs = ('x',)", "hands off to 'x'"),
        ("Desk = 3", "is not an agent"),
        ("", "has no 'Desk'"),
    ],
)
def test_a_mistake_in_the_users_module_is_one_line(cli, tmp_path, source, line):
    (tmp_path / "app.py").write_text(source)
    assert line in cli("check", "app:Desk", fails=True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("threads", "postgresql://me:hunter2@127.0.0.1/db"),
        ("threads", "--db", "postgresql://me:hunter2@x@127.0.0.1/db"),
        ("threads", "--db", "mysql://me:hunter2@127.0.0.1/db"),
        ("chat", *DESK, "--db", "postgresql:/me:hunter2@127.0.0.1"),
        ("chat", *DESK, "--db", "host=127.0.0.1 password=hunter2"),
    ],
)
def test_a_password_is_never_printed(cli, tmp_path, arguments):
    assert "hunter2" not in cli(*arguments, fails=True)
    assert list(tmp_path.iterdir()) == []


@tool(approval=True, prompt=HOSTILE)
def echo(text: str) -> str:
    return text + "\ud800"


def test_markup_and_controls_stay_text(cli, monkeypatch):
    agent = Agent(model=ScriptedModel(call("echo", text=HOSTILE), say(HOSTILE)), tools=(echo,))
    monkeypatch.setitem(sys.modules, "app", type(sys)("app"))
    sys.modules["app"].agent = agent
    shown = [cli("chat", "app:agent", "--thread", HOSTILE, typed=f"{HOSTILE}\n")]
    shown += [cli("pending"), cli("threads")]
    [request] = cli("pending", "--json")
    assert request["thread_id"] == request["arguments"]["text"] == HOSTILE
    shown += [cli("approve", "app:agent", HOSTILE, request["id"], "--actor", HOSTILE)]
    shown += [cli("show", HOSTILE), cli("audit", HOSTILE, "--content")]
    shown += [cli("show", HOSTILE + "?", fails=True)]
    for command in (["threads"], ["show", HOSTILE], ["audit", HOSTILE, "--content"]):
        shown += [cli(*command, "--json", parse=False)]
    shown += [cli("export", HOSTILE), cli("erase", HOSTILE, typed="y\n")]
    for out in shown:
        assert "[bold]x[/nope]" in out and ":smile:" in out
        assert out.replace("\n", "").isprintable(), out


def test_chat_leaves_a_graphs_own_run_alone(cli, tmp_path):
    (tmp_path / "app.py").write_text(PAY)
    __import__("app").graph.invoke({"messages": ["go"]}, {"configurable": {"thread_id": "t"}})
    before = cli("verify", "t")
    assert "no chat began" in cli("chat", "app:graph", "--thread", "t", typed="a\n", fails=True)
    assert cli("verify", "t") == before


def test_approve_continues_a_compiled_agents_thread(cli, tmp_path):
    (tmp_path / "app.py").write_text(PAY)
    with SqliteSaver("desk.db") as saver:
        graph = __import__("app").payer.compile(saver)
        graph.invoke({"messages": ["go"]}, {"configurable": {"thread_id": "t"}})
    [request] = cli("pending", "--json")
    cli("approve", "app:payer", "t", request["id"])
    assert cli("show", "t", "--json")["messages"][-1]["text"] == "paid 900"


def test_a_graph_without_messages_cannot_chat(cli, tmp_path):
    counter = "StateGraph(TypedDict('S', {'n': int})).add_node('n', dict).add_edge(START, 'n')"
    (tmp_path / "app.py").write_text(
        f"from typing import TypedDict\nfrom handoffgraph import *\ncounter = {counter}"
    )
    assert "no `messages`" in cli("chat", "app:counter", typed="hi\n", fails=True)
    assert not (tmp_path / "desk.db").exists()


def test_a_request_to_repeat_a_call_shows_its_late_result(cli):
    with SqliteSaver("desk.db") as saver:
        (bank := Bank(saver)).chat("t", saver).send("Pay")
        assert "receipt 5" not in cli("pending")
        bank.finish()
    for command in (["pending"], ["show", "t"]):
        assert 'after its timeout, pay {"cents": 5} returned: receipt 5' in cli(*command)
    late = [{"arguments": {"cents": 5}, "status": "ok", "text": "receipt 5"}]
    assert cli("pending", "--json")[0]["late"] == late
    assert cli("show", "t", "--json")["pending"][0]["late"] == late


def test_chat_pays_nothing_if_a_late_result_came_while_it_was_asking(cli, monkeypatch):
    keys = ["a"]

    def type_slowly(prompt):
        bank.finish()
        if not keys:
            raise EOFError
        return keys.pop(0)

    with SqliteSaver("desk.db") as saver:
        monkeypatch.setitem(sys.modules, "app", type(sys)("app"))
        sys.modules["app"].bank = bank = Bank(saver)
        bank.chat("t", saver).send("Pay")
        monkeypatch.setattr("builtins.input", type_slowly)
        out = cli("chat", "app:bank", "--thread", "t")
    assert out.index("may have taken effect") < out.index("Done.")
    assert bank.paid == [5]
