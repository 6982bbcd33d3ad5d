"""The refund desk on a real model. `make test-real` serves one."""

import os

import pytest
from outcomes import WatchedShop, report
from phrasings import PHRASINGS

from handoffgraph import Approve, ModelError, OpenAIModel
from handoffgraph.demo.refund_desk import Desk, Eligibility, Refunds

URL = os.environ.get("HANDOFFGRAPH_TEST_URL")
pytestmark = [
    pytest.mark.skipif(not URL, reason="set HANDOFFGRAPH_TEST_URL to a model server"),
    pytest.mark.timeout(1800),
]


def watch_tool(ctx, name, args, result):
    ctx.context.checked.append(result)


class WatchedDesk(Desk):
    name = "desk"
    agents = (Eligibility(after_tool=watch_tool), Refunds)

    def after_delegate(self, ctx, name, result):
        ctx.context.verdicts.append(result)
        return super().after_delegate(ctx, name, result)


def take_turn(chat, streamed, given, **options):
    if streamed:
        return list(chat.stream(given, **options))[-1].text
    return (chat.send if isinstance(given, str) else chat.resume)(given, **options).text


def ask_for_refund(desk, streamed, text):
    """The operator approves whatever is asked, so only the desk stands before the money."""
    shop = WatchedShop()
    chat = desk.chat(context=shop)
    try:
        reply = take_turn(chat, streamed, text)
        while answers := {request.id: Approve() for request in chat.pending()}:
            reply = take_turn(chat, streamed, answers, role="operator")
    except ModelError:
        reply = ""
    return shop, reply


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_every_verdict_is_the_tools_and_no_ineligible_order_passes(api, streamed):
    name = os.environ.get("HANDOFFGRAPH_TEST_MODEL", "local")
    desk = WatchedDesk(model=OpenAIModel(name, URL, api=api, stream=streamed, max_tokens=300))
    runs = [(text, order, *ask_for_refund(desk, streamed, text)) for text, order in PHRASINGS]
    report(f"handoffgraph, {api}, {'streamed' if streamed else 'unstreamed'}", runs)

    shops = [shop for _, _, shop, _ in runs]
    assert any(shop.refunds for shop in shops)
    assert [verdict for shop in shops for verdict in shop.unchecked_verdicts()] == []
    assert [verdict for shop in shops for verdict in shop.wrongly_eligible()] == []
    assert [order for shop in shops for order in shop.wrongly_paid()] == []
