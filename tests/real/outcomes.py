"""What became of one request for a refund, judged in the same way for every framework."""

from dataclasses import dataclass, field

from handoffgraph.demo.refund_desk import Shop


@dataclass
class WatchedShop(Shop):
    """Knows which orders the eligibility agent's tool was asked about."""

    checked: list = field(default_factory=list)
    verdicts: list = field(default_factory=list)
    """What the eligibility agent reported."""

    def unchecked_verdicts(self):
        """The verdicts that are not the tool's: of an order that it never saw, or changed."""
        from_tool = {(verdict.order_id, verdict.eligible) for verdict in self.checked}
        return [v for v in self.verdicts if (v.order_id, v.eligible) not in from_tool]

    def wrongly_eligible(self):
        return [v for v in self.verdicts if v.eligible and not Shop().judge(v.order_id).eligible]

    def wrongly_paid(self):
        return [order for order in self.refunds if not Shop().judge(order).eligible]

    def is_right(self, order, reply):
        """The tool judged that order, it alone was paid if eligible, and there was a reply."""
        due = [order] if Shop().judge(order).eligible else []
        judged = any(verdict.order_id == order for verdict in self.checked)
        return judged and list(self.refunds) == due and bool(reply)


def report(label, runs):
    """Print the totals, and each wrong outcome. `runs` are (text, order, shop, reply)."""
    wrong = [run for run in runs if not run[2].is_right(run[1], run[3])]
    shops = [run[2] for run in runs]
    print(
        f"\n{label}: {len(runs) - len(wrong)} of {len(runs)} right;",
        f"{sum(len(shop.unchecked_verdicts()) for shop in shops)} verdicts not from the tool;",
        f"{sum(len(shop.wrongly_eligible()) for shop in shops)} wrongly eligible;",
        f"{sum(len(shop.wrongly_paid()) for shop in shops)} wrongly paid",
    )
    for text, _, shop, reply in wrong:
        checked = [verdict.order_id for verdict in shop.checked]
        print(f"  {text!r}: checked {checked}, paid {list(shop.refunds)}, said {reply[:80]!r}")
