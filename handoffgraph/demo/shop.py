"""The shop behind the desk: its orders, its refund policy and its payments."""

import threading
import time
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import BaseModel

from .ledger import Ledger

REFUND_DAYS = {"annual": 30, "monthly": 7}
TRAFFIC_LIMIT_GB = 100
LARGE_CENTS = 50_000

_paying = threading.Lock()


class Order(BaseModel):
    """A customer's purchase of a plan, and how much of it has been used."""

    plan: Literal["annual", "monthly"]
    days_since_purchase: int
    traffic_gb: float
    cents: int
    has_router: bool = False
    """Whether it came with a router, which must be sent back."""
    bank_seconds: float = 0
    """How long the bank takes to answer, after it has paid a refund."""


# Whether an order may be refunded, and why. A docstring would be sent to models, in the schema.
class Verdict(BaseModel):  # noqa: D101
    order_id: str
    eligible: bool
    reason: str


def sample_orders() -> dict[str, Order]:
    """Return the demo's orders. All but 18 and 19 meet the policy."""
    annual = Order(plan="annual", days_since_purchase=12, traffic_gb=42, cents=9900)
    return {
        "17": annual,
        "18": Order(plan="monthly", days_since_purchase=3, traffic_gb=250, cents=1200),
        "19": Order(plan="monthly", days_since_purchase=20, traffic_gb=5, cents=1200),
        "20": annual.model_copy(update={"cents": 89_000}),
        "21": annual.model_copy(update={"cents": 149_000}),
        "22": annual.model_copy(update={"cents": 17_900, "has_router": True}),
        "23": annual.model_copy(update={"bank_seconds": 20}),
    }


@dataclass
class Shop:
    """The run's context. Tools reach it as `ctx.context`, and no thread stores it."""

    orders: dict[str, Order] = field(default_factory=sample_orders)
    refunds: dict[str, int] | Ledger = field(default_factory=dict)

    @classmethod
    def beside_threads(cls, db: str) -> Self:
        """Return a shop whose refunds outlast the process. The command line passes its `--db`."""
        return cls(refunds=Ledger(db))

    def judge(self, order_id: str) -> Verdict:
        """Apply the refund policy to an order."""
        order = self.orders.get(order_id)
        if order is None:
            fault = "There is no such order."
        elif order_id in self.refunds:
            fault = "It has been refunded already."
        elif order.days_since_purchase > REFUND_DAYS[order.plan]:
            days = REFUND_DAYS[order.plan]
            fault = f"The {order.plan} plan can be refunded for {days} days."
        elif order.traffic_gb >= TRAFFIC_LIMIT_GB:
            fault = f"It used {order.traffic_gb:g} GB, and must be under {TRAFFIC_LIMIT_GB} GB."
        else:
            return Verdict(order_id=order_id, eligible=True, reason="It meets the policy.")
        return Verdict(order_id=order_id, eligible=False, reason=fault)

    def price(self, order_id: str) -> str:
        """Return what an order cost, in words for a person."""
        return f"${self.orders[order_id].cents / 100:.2f}"

    def is_large(self, order_id: str) -> bool:
        """Return whether a refund of this order is a matter for finance."""
        return order_id in self.orders and self.orders[order_id].cents >= LARGE_CENTS

    def pay(self, order_id: str, key: str) -> bool:
        """Pay an order back in full. Return False if another payment has done so."""
        order = self.orders[order_id]
        if isinstance(self.refunds, Ledger):
            is_paid = self.refunds.add(order_id, order.cents, key)
        else:
            with _paying:
                is_paid = order_id not in self.refunds
                if is_paid:
                    self.refunds[order_id] = order.cents
        time.sleep(order.bank_seconds)
        return is_paid
