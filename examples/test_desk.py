"""Tests of the refund desk, as you would write them. Run: pytest examples/test_desk.py"""

import pytest

from handoffgraph import Approve, OpenAIModel, SqliteSaver, ToolError
from handoffgraph.demo.refund_desk import Desk, Eligibility, Shop, found_eligible
from handoffgraph.testing import (
    DivergenceError,
    ReplayModel,
    ScriptedModel,
    call,
    crash_test,
    mock_openai,
    say,
    tool_context,
)

pytestmark = pytest.mark.usefixtures("no_real_models")


def refund_script():
    return ScriptedModel(
        desk=[call("ask_eligibility", task="Check order 17.")],
        eligibility=[call("check_order", order_id="17"), say(Shop().judge("17"))],
        refunds=[call("refund", order_id="17"), say("Refunded.")],
    )


def test_a_refund_waits_for_an_operator():
    model, shop = refund_script(), Shop()
    chat = Desk(model=model).chat(context=shop)
    assert chat.send("Refund order 17.").status == "paused"
    assert shop.refunds == {}
    assert chat.resume(Approve(), role="operator").text == "Refunded."
    assert shop.refunds == {"17": 9900}
    model.assert_done()


def test_a_false_verdict_does_not_pass_the_check():
    lie = Shop().judge("18").model_copy(update={"eligible": True})
    ctx = tool_context(context=Shop(), outputs={Eligibility: [lie]})
    with pytest.raises(ToolError, match="250 GB"):
        found_eligible(ctx, {"order_id": "18"})


def test_the_production_model_over_http():
    with mock_openai(refund_script()):
        reply = Desk(model=OpenAIModel("gpt-6.2-sol")).chat(context=Shop()).send("Refund order 17.")
    assert reply.path == ("desk", "refunds")


def test_no_crash_starts_a_refund_twice():
    for run in crash_test(lambda: Desk(model=refund_script()), "Refund order 17.", context=Shop):
        entries = run.chat.checkpointer.audit(run.chat.thread_id)
        assert [(entry.kind, entry.name) for entry in entries].count(("tool_start", "refund")) == 1


def test_a_stored_chat_notices_a_changed_order(tmp_path):
    with SqliteSaver(tmp_path / "desk.db") as saver:
        Desk(model=refund_script()).chat("17", saver, Shop()).send("Refund order 17.")
        model = ReplayModel(saver, "17")
    shop = Shop()
    shop.orders["17"].days_since_purchase = 31
    with pytest.raises(DivergenceError, match="another result of check_order"):
        model.replay(Desk(model=model), context=shop)
