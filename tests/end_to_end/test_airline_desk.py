"""examples/airline, run in each of the ways that its README lists."""

import io
import json
import runpy
import subprocess
import sys
import tempfile
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import airline
import pytest
from airline import actions, policy, team

from handoffgraph import Approve, SqliteSaver, tool
from handoffgraph.cli import main
from handoffgraph.testing import FunctionModel, ScriptedModel, read_cases, simulate

CASES = Path(airline.__file__).with_name("cases.jsonl")
HOOKS = "--context airline:Backend --check airline:check --user airline:customer"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.delenv("HANDOFFGRAPH_DB", raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(arguments)
        return exit.value.code, capsys.readouterr().out

    return run


def test_it_runs_as_a_program(capsys):
    with pytest.raises(SystemExit) as exit:
        runpy.run_module("airline", run_name="__main__")
    assert exit.value.code == 0
    assert "B101 is cancelled, and $420.00 is refunded." in capsys.readouterr().out


def test_a_broken_desk_scores_worse_and_fails_the_command(command, monkeypatch):
    evaluate = [
        "eval",
        "airline:desk",
        str(CASES),
        *HOOKS.split(),
        "--baseline",
        "b.json",
        "--json",
    ]
    status, out = command(*evaluate, "--save")
    assert (status, json.loads(out)["all"]["pass_k"]) == (0, {"1": 1.0})

    unchecked = tool(actions.cancel_booking.__wrapped__, approval=True, approver="user")
    members = (team.Refunds(tools=(unchecked,)), team.Changes, team.Claims(enabled=True))
    monkeypatch.setattr(airline, "desk", team.Desk(model=airline.desk.model, agents=members))
    status, out = command(*evaluate)
    result = json.loads(out)
    assert status == 1
    assert result["compared"]["now"]["pass_k"]["1"] < 1
    reasons = {each["case"]: each["reason"] for each in result["failures"]}
    assert "cents=18000" in reasons["refuse-saver-refund"]
    assert "cents=15000" in reasons["refuse-other-airlines-offer"]


def test_no_crash_or_lost_reply_moves_money_twice_or_wrongly():
    cases = [case for case in read_cases(CASES) if case.data]
    report = simulate(
        lambda: airline.desk,
        cases,
        user=airline.customer,
        check=airline.check,
        context=airline.Backend,
        trials=3,
        faults=True,
    )
    assert any(trial.faults for trial in report.trials)
    report.assert_passed()


def test_it_chats_in_a_terminal(command, monkeypatch):
    chat = ["chat", "airline:desk", "--context", "airline:Backend"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("Move B102\nLW12\na\n"))
    assert "B102 is now on LW12. We charged $40.00." in command(*chat, "--metadata", "owner=ann")[1]
    monkeypatch.setattr(sys, "stdin", io.StringIO("Show B102\n"))
    assert "Please sign in first." in command(*chat)[1]


def test_it_is_served_and_the_login_picks_the_airline():
    serve = "serve airline:desk --context airline:Backend --person bo --port 0"
    command = [sys.executable, "-um", "handoffgraph", *serve.split()]
    with subprocess.Popen(command, cwd=CASES.parents[1], stdout=subprocess.PIPE) as server:
        try:
            line = next(each for each in server.stdout if each.startswith(b"For bo"))
            link = urlsplit(line.decode().split()[-1])
            headers = {
                "Authorization": f"Bearer {link.fragment.removeprefix('token=')}",
                "Content-Type": "application/json",
            }
            message = {"id": "m", "role": "user", "content": "Add a bag to B201"}
            run = {"threadId": "1", "runId": "r", "messages": [message]}
            with closing(HTTPConnection(link.netloc, timeout=60)) as connection:
                connection.request("POST", "/agent", json.dumps(run), headers)
                assert b"Add a bag to B201 for $30.00?" in connection.getresponse().read()
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("owner", "offered"),
    [("ann", {"transfer_to_changes", "transfer_to_claims"}), ("bo", {"add_bag"})],
)
def test_each_airline_has_its_own_offers(owner, offered):
    model = ScriptedModel("Hello.")
    airline.Desk(model=model).chat(context=airline.Backend(), metadata={"owner": owner}).send("Hi")
    common = {"show_booking", "transfer_to_refunds", "transfer_to_support"}
    assert {each.name for each in model.requests[0].tools} == common | offered


def test_no_card_number_is_stored_or_sent_to_a_model(tmp_path):
    model = FunctionModel(airline.stand_ins.agent)
    with SqliteSaver(tmp_path / "desk.db") as saver:
        chat = airline.Desk(model=model).chat("1", saver, airline.Backend(), {"owner": "ann"})
        assert "ending 4242" in chat.send("Show B101. Was it 4111 1111 1111 1111?").text
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    for number in ("4111 1111", "4242 4242"):
        assert number.encode() not in stored
        assert number not in repr(model.requests)


def test_two_chats_that_both_wait_for_finance_are_paid_once():
    backend = airline.Backend()
    chats = [airline.desk.chat(context=backend, metadata={"owner": "ann"}) for _ in range(2)]
    assert [chat.send("B103 was late").status for chat in chats] == ["paused", "paused"]
    assert backend.payments == []
    for chat in chats:
        chat.resume(Approve(), role="finance")
    assert backend.payments == [("B103", policy.DELAY_CENTS)]
