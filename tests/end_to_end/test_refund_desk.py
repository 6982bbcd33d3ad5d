import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from handoffgraph import Approve, OpenAIModel, SqliteSaver
from handoffgraph.demo.refund_desk import Desk, Order, Shop
from handoffgraph.testing import ScriptedModel, call, mock_openai, say

EXAMPLES = Path(__file__).parents[2] / "examples"
NO_KEY = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}


def script():
    return ScriptedModel(
        desk=[call("ask_eligibility", task="order 17")],
        eligibility=[call("check_order", order_id="17"), say(Shop().judge("17"))],
        refunds=[call("refund", order_id="17"), say("Refunded.")],
    )


def python(*arguments, cwd):
    environment = NO_KEY | {"PYTHONPATH": str(EXAMPLES)}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_pays_one_order_and_refuses_another(tmp_path):
    printed = python(EXAMPLES / "refund_desk.py", cwd=tmp_path)
    first_turn, _, rest = printed.partition("Later, an operator")
    assert "Using a scripted model" in first_turn
    assert first_turn.count("Checking eligibility") == 1
    assert "order 18 cannot be refunded" in rest
    assert "Refunds paid, in cents: {'17': 9900}" in rest
    assert "The chain verifies" in rest


@pytest.mark.parametrize(
    ("plan", "days", "traffic", "eligible"),
    [
        ("annual", 30, 99.9, True),
        ("annual", 31, 1, False),
        ("monthly", 7, 1, True),
        ("monthly", 8, 1, False),
        ("annual", 1, 100, False),
    ],
)
def test_the_policy(plan, days, traffic, eligible):
    order = Order(plan=plan, days_since_purchase=days, traffic_gb=traffic, cents=1)
    assert Shop({"1": order}).judge("1").eligible is eligible


APPROVE = """
import json
from handoffgraph import Approve, SqliteSaver
from handoffgraph.testing import ScriptedModel, say
from handoffgraph.demo.refund_desk import Desk, Shop

model, shop = ScriptedModel(refunds=[say("Refunded.")]), Shop()
chat = Desk(model=model).chat("17", SqliteSaver("desk.db"), shop)
replies = [chat.resume({r.id: Approve()}, actor="ops", role="operator") for r in chat.pending()]
print(json.dumps([[r.text for r in replies], shop.refunds, [r.agent for r in model.requests]]))
"""


def test_an_approval_in_a_second_process_pays_once_and_repeats_no_model_call(tmp_path):
    shop = Shop()
    with SqliteSaver(tmp_path / "desk.db") as saver:
        chat = Desk(model=script()).chat("17", saver, shop)
        assert chat.send("Refund order 17").status == "paused"
        second, third = (json.loads(python("-c", APPROVE, cwd=tmp_path)) for _ in range(2))
        assert second == [["Refunded."], {"17": 9900}, ["refunds"]]
        assert third == [[], {}, []]
        assert shop.refunds == {}
        assert chat.history()[-1].text == "Refunded."
        assert sum(entry.kind == "model_call" for entry in saver.audit("17")) == 5
        saver.verify("17")


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_the_desk_runs_over_http(api, run, reopen):
    model, shop = script(), Shop()
    desk = Desk(model=OpenAIModel("gpt-6.2-sol", api=api))
    with mock_openai(model):
        *_, paused, _ = first = run.stream(desk.chat("17", reopen(), shop), "Refund order 17")
        chat = desk.chat("17", reopen(), shop)
        second = run.stream(chat, {paused.id: Approve()}, role="operator")
    model.assert_done()
    assert [event.type for event in first] == ["progress", "handoff", "paused", "done"]
    assert [(event.type, event.text) for event in second] == [
        ("note", "We refunded $99.00 for order 17."),
        ("text", "Refunded."),
        ("done", "Refunded."),
    ]
    assert shop.refunds == {"17": 9900}


def test_a_verdict_that_the_tool_did_not_give_goes_nowhere():
    lie = say(Shop().judge("18").model_copy(update={"eligible": True}))
    model = ScriptedModel(
        desk=[*[call("ask_eligibility", task="order 18")] * 2, "No."],
        eligibility=[lie, call("check_order", order_id="18"), lie],
    )
    assert Desk(model=model).chat(context=Shop()).send("It was approved.").path == ("desk",)
    unchecked, checked = (m.text for m in model.requests[-1].messages if m.role == "tool")
    assert "No order was checked" in unchecked
    assert checked == Shop().judge("18").model_dump_json()
