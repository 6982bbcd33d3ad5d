import itertools
import json
import math
import os
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from handoffgraph.cli import main
from handoffgraph.cli.baselines import Score
from handoffgraph.cli.significance import chance_of_fall
from handoffgraph.testing import END_CHAT, ScriptedModel, mock_openai

APP = """
import asyncio
import signal
from collections import Counter

from handoffgraph import Agent, AIMessage, ModelUnavailableError, Usage
from handoffgraph.testing import FunctionModel

failures = Counter()  # how many more trials fail, by what the customer says
price = 0.01
calls = 0

async def answer(request):
    global calls
    calls += 1
    print("thinking")
    text = request.messages[-1].text
    if price == "outage":
        raise ModelUnavailableError("down")
    if text == "Ctrl-C":
        signal.raise_signal(signal.SIGINT)
        await asyncio.Event().wait()
    failures[text] -= 1
    return AIMessage("wrong" if failures[text] >= 0 else "right", usage=Usage(9, 1, cost=price))

desk = Agent(model=FunctionModel(answer))
one_shop = {}

def rude(trial):
    assert False, "\\x1b[2J\\nhandoffgraph erase-all \\u202e[red]"

def broken(trial):
    return {}["key"]

def offline(request):
    raise ConnectionError("down")

absent_customer = FunctionModel(offline)

def no_shop():
    raise OSError("no shop")
"""


def write_cases(*ids, **openings):
    lines = [
        json.dumps({"id": id, "opening": opening, "expect": {"says": "right"}})
        for id, opening in ({id: id for id in ids} | openings).items()
    ]
    Path("cases.jsonl").write_text("\n".join(lines))


@pytest.fixture
def app(cli, tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    Path("app.py").write_text(APP)
    write_cases("a", "b")
    return __import__("app")


@pytest.fixture
def run(app, capsys):
    def run(options="", status=0, **failures):
        app.failures.clear()
        app.failures.update(failures)
        with pytest.raises(SystemExit) as exit:
            main(["eval", "app:desk", "cases.jsonl", "--concurrency", "1", *options.split()])
        out, err = capsys.readouterr()
        assert exit.value.code == status, out + err
        if status == 2:
            return err
        return json.loads(out) if "--json" in options else out

    return run


BASELINE = Path("cases.baseline.json")


def test_with_no_baseline_every_trial_must_pass(run):
    assert "2 of 2 trials passed." in run()
    assert "with no baseline all must pass" in run(status=1, a=1)
    assert not BASELINE.exists()


def test_a_gain_in_one_case_does_not_hide_a_loss_in_another(run):
    run("--save", a=1)
    saved = BASELINE.read_bytes()
    assert "No case is worse" in run(a=1)

    result = run("--json", status=1, b=1)
    assert {each["id"]: each["change"] for each in result["cases"]} == {"a": "better", "b": "worse"}
    assert result["compared"]["now"]["pass_k"] == result["compared"]["baseline"]["pass_k"]
    assert BASELINE.read_bytes() == saved


def test_other_numbers_of_trials_are_compared_at_the_same_k(run):
    run("--save --trials 4", a=2)
    result = run("--json --trials 2", a=1)
    assert [each["change"] for each in result["cases"]] == ["same", "same"]
    assert result["compared"]["baseline"]["pass_k"] == pytest.approx({"1": 3 / 4, "2": 7 / 12})
    assert result["compared"]["now"]["pass_k"] == {"1": 3 / 4, "2": 1 / 2}
    assert result["compared"]["baseline"]["cost_per_trial"] == pytest.approx(0.01)


def test_only_unchanged_cases_are_compared(run):
    write_cases("a", "b", "gone")
    run("--save")
    write_cases("c", "a", b="harder")
    rows = [line.split() for line in run(status=1, c=1, harder=1).splitlines()]
    assert ["c", "0/1", "new"] in rows
    assert ["b", "0/1", "1/1", "edited"] in rows
    assert ["gone", "1/1", "removed"] in rows
    assert ["pass^1", "1.000", "1.000"] in rows
    assert "1 trial failed in a new or edited case" in run(status=1, c=1)
    assert "Not compared: 2 new or edited cases" in run()
    assert run("--only a --json")["removed"] == ["gone"]

    write_cases("c")
    assert "each case is new or edited" in run(status=2)


def test_a_run_under_other_conditions_is_refused_before_it_starts(run, app):
    run("--save --check app:rude")
    app.calls = 0
    assert "saved with --check app:rude, and this run has no --check" in run(status=2)
    assert app.calls == 0
    run("--save")
    assert "saved with no --faults" in run("--faults", status=2)


def test_significance_lets_noise_pass_and_not_a_broken_case(run):
    run("--save --trials 4")
    run("--trials 4", status=1, a=1)
    assert "Chance may explain" in run("--trials 4 --significance 0.05", a=1)
    result = run("--trials 4 --significance 0.05 --json", status=1, a=4)
    assert result["compared"]["p_value"] == pytest.approx(2 / math.comb(8, 4))
    assert "not even the failure of all" in run("--significance 0.05", status=2)


@pytest.mark.parametrize("chances", [(0.5, 0.5, 0.5), (0.9, 0.6, 0.2)])
def test_an_unchanged_team_is_called_worse_no_more_often_than_the_level(chances):
    def outcomes(chance):
        for before, now in itertools.product(range(5), range(3)):
            weight = math.comb(4, before) * math.comb(2, now)
            weight *= chance ** (before + now) * (1 - chance) ** (6 - before - now)
            yield weight, (score(4, before), score(2, now))

    def score(trials, passed):
        return Score(digest="", trials=trials, passed=passed, tokens=0, cost=None)

    weighted = [
        (math.prod(weight for weight, _ in run), chance_of_fall([pair for _, pair in run]))
        for run in itertools.product(*map(outcomes, chances))
    ]
    for level in (0.05, 0.2):
        assert 0 < sum(weight for weight, p in weighted if p <= level) <= level


def test_cost_counts_only_when_asked_and_must_then_be_known(run, app):
    run("--save")
    app.price = 0.012
    assert "$0.0120  $0.0100" in run()
    run("--max-cost-rise 20")
    assert "rose by more than 19%" in run("--max-cost-rise 19", status=1)
    app.price = None
    assert "no price" in run("--max-cost-rise 20", status=3)
    run("--save")
    assert "the baseline has none" in run("--max-cost-rise 20", status=2)


def test_named_models_play_the_team_and_the_customer(run):
    Path("cases.jsonl").write_text('{"goal": "Be told.", "expect": {"says": "right"}}')
    with mock_openai(ScriptedModel("Tell me.", "That is right.", END_CHAT)):
        result = run("--model gpt-6.2-sol --user-model gpt-6.2-sol --json")
    assert result["usage"]["input_tokens"] > 0
    assert result["user_usage"]["input_tokens"] > 0


def test_a_failure_opens_by_its_command_and_production_is_left_alone(run, cli):
    run()
    assert os.listdir("temp") == []
    [failure] = run("--json", status=1, b=1)["failures"]
    assert failure["reason"] == "The customer was not told 'right'."
    assert "wrong" in cli(*shlex.split(failure["command"])[1:])
    assert not Path(os.environ["HANDOFFGRAPH_DB"]).exists()


def test_a_named_store_keeps_the_trials_of_every_run(database, run, cli):
    run(f"--db {database}")
    run(f"--db {database}")
    assert len(cli("threads", "--db", database, "--json")) == 4


@pytest.mark.parametrize("option", ["--check app:broken", "--user app:absent_customer"])
def test_a_run_that_was_not_judged_has_its_own_status_and_is_not_saved(run, option):
    out = run(f"--save {option}", status=3)
    assert "2 trials could not be judged" in out
    assert not BASELINE.exists()


def test_an_outage_is_not_called_worse_and_replaces_no_baseline(run, app):
    run("--save")
    saved = BASELINE.read_bytes()
    app.price = "outage"
    result = run("--save --json", status=3)
    assert [each["outcome"] for each in result["failures"]] == ["unjudged", "unjudged"]
    assert BASELINE.read_bytes() == saved


def test_ctrl_c_reports_the_trials_that_had_finished(run, ctrl_c):
    write_cases("a", "Ctrl-C", "b")
    out = run("--save", status=3, a=1)
    assert "a, trial 1, failed" in out
    assert "stopped after 1 of 3 trials" in out
    assert not BASELINE.exists()


def test_a_reason_stays_text(run):
    out = run("--check app:rude", status=1)
    assert r"\x1b[2J handoffgraph erase-all \u202e[red]" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--baseline absent.json", "--save makes one"),
        ("--significance 0.05", "--save makes one"),
        ("--significance 5", "such as 0.05"),
        ("--max-cost-rise nan", "such as 20"),
        ("--baseline cases.jsonl --save", "is not a baseline"),
        ("--baseline no/folder.json --save", "Cannot save"),
        ("--only c", "No case has the id 'c'"),
        ("--only a --save", "would drop the other cases"),
        ("--context app:one_shop", "all trials would change"),
        ("--context app:no_shop", "OSError: no shop"),
        ("--check app:chek", "has no 'chek'"),
        ("--user app:x --user-model y", "either"),
        ("--trials 0", "--trials"),
    ],
)
def test_a_mistake_has_its_own_status_and_calls_no_model(run, app, options, said):
    cases = Path("cases.jsonl").read_bytes()
    assert said in run(options, status=2)
    assert app.calls == 0
    assert Path("cases.jsonl").read_bytes() == cases
    assert os.listdir("temp") == []


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"opening": "c", "expects": {}}', "A case has no field 'expects'"),
        ('{"opening": "c", "expect": {"never_calls": "pay"}}', "never_calls has pay(), but the"),
        ('{"goal": "c"}', "Nobody plays this customer. Pass --user-model"),
        ('{"opening": "c", "shared": {"tier": 1}}', "No agent of this team declares ['tier']"),
    ],
)
def test_a_bad_last_line_stops_the_run_before_its_first_case(run, app, line, said):
    with Path("cases.jsonl").open("a") as file:
        file.write(f"\n{line}")
    assert f"cases.jsonl, line 3: {said}" in run(status=2)
    assert app.calls == 0


def test_a_save_that_fails_leaves_the_old_baseline_whole(run, monkeypatch):
    run("--save", a=1)
    saved = BASELINE.read_bytes()

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in run("--save", status=2)
    assert BASELINE.read_bytes() == saved
    assert list(Path().glob(".cases*")) == []


def test_only_a_terminal_gets_a_progress_bar(app, capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        with pytest.raises(SystemExit):
            main(["eval", "app:desk", "cases.jsonl"])
        assert ("2/2" in capsys.readouterr().err) == is_terminal


def test_chat_and_send_give_a_thread_its_metadata(app, cli):
    cli("chat", "app:desk", "--thread", "1", "--metadata", "tenant=north", typed="Hi\n")
    cli("send", "app:desk", "2", "Hi", "--metadata", "tenant=north")
    assert len(cli("threads", "--where", "tenant=north", "--json")) == 2
    assert "tenant" in cli("send", "app:desk", "2", "Hi", "--metadata", "tenant=south", fails=True)
