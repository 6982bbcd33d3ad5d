"""A refund desk: a supervisor, an agent that checks eligibility, and one that pays.

With OPENAI_API_KEY or OPENAI_BASE_URL set it talks to that model (OPENAI_MODEL names it).
With neither it uses a scripted one.
"""

import os
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from handoffgraph import (
    Agent,
    Approve,
    Chat,
    Model,
    ModelError,
    OpenAIModel,
    SqliteSaver,
    Supervisor,
    ToolContext,
    ToolError,
    tool,
)
from handoffgraph.testing import ScriptedModel, call, say

REFUND_DAYS = {"annual": 30, "monthly": 7}
TRAFFIC_LIMIT_GB = 100


class Order(BaseModel):
    plan: Literal["annual", "monthly"]
    days_since_purchase: int
    traffic_gb: float
    cents: int


class Verdict(BaseModel):
    order_id: str
    eligible: bool
    reason: str


def sample_orders() -> dict[str, Order]:
    return {
        "17": Order(plan="annual", days_since_purchase=12, traffic_gb=42, cents=9900),
        "18": Order(plan="monthly", days_since_purchase=3, traffic_gb=250, cents=1200),
        "19": Order(plan="monthly", days_since_purchase=20, traffic_gb=5, cents=1200),
    }


@dataclass
class Shop:
    """The run's context. Tools reach it as `ctx.context`, and it is never stored."""

    orders: dict[str, Order] = field(default_factory=sample_orders)
    refunds: dict[str, int] = field(default_factory=dict)

    def judge(self, order_id: str) -> Verdict:
        order = self.orders.get(order_id)
        if order is None:
            fault = "There is no such order."
        elif order_id in self.refunds:
            fault = "It has been refunded already."
        elif order.days_since_purchase > (days := REFUND_DAYS[order.plan]):
            fault = f"The {order.plan} plan can be refunded for {days} days."
        elif order.traffic_gb >= TRAFFIC_LIMIT_GB:
            fault = f"It used {order.traffic_gb:g} GB, and must be under {TRAFFIC_LIMIT_GB} GB."
        else:
            return Verdict(order_id=order_id, eligible=True, reason="It meets the policy.")
        return Verdict(order_id=order_id, eligible=False, reason=fault)


class Eligibility(Agent):
    """Decides whether an order may be refunded."""

    instructions = "Check the order with your tool, and report its verdict unchanged."
    progress = "Checking eligibility"
    output = Verdict

    @tool(idempotent=True)
    def check_order(self, ctx: ToolContext[Shop], order_id: str) -> Verdict:
        """Apply the refund policy to an order."""
        return ctx.context.judge(order_id)


def found_eligible(ctx: ToolContext[Shop], args: dict[str, str]) -> None:
    order_id = args["order_id"]
    if not any(v.eligible and v.order_id == order_id for v in ctx.outputs(Eligibility)):
        raise ToolError("This order has not been found eligible.")
    # A model wrote that verdict, perhaps days ago, so the policy has the last word.
    if not (verdict := ctx.context.judge(order_id)).eligible:
        raise ToolError(verdict.reason)


class Refunds(Agent):
    """Pays refunds for orders that were found eligible."""

    instructions = "Refund the order. For any other order or matter, transfer to desk."

    @tool(approval=True, check=found_eligible, prompt="An operator is reviewing your refund.")
    async def refund(self, ctx: ToolContext[Shop], order_id: str) -> str:
        """Pay an order back in full."""
        shop = ctx.context
        if order_id in shop.refunds:  # two approved calls for one order may run side by side
            raise ToolError("It has been refunded already.")
        shop.refunds[order_id] = cents = shop.orders[order_id].cents
        return f"Paid ${cents / 100:.2f}."


class Desk(Supervisor):
    """The front desk."""

    instructions = (
        "For a refund, ask eligibility about the order. If it is eligible, transfer to refunds. "
        "If not, tell the customer why."
    )
    agents = (Eligibility, Refunds)
    handoffs = ("refunds",)


def choose_model() -> Model:
    if os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL"):
        name = os.environ.get("OPENAI_MODEL", "gpt-6.2-sol")
        print(f"Using the model {name}.")
        return OpenAIModel(name)
    print("Using a scripted model. Set OPENAI_API_KEY or OPENAI_BASE_URL for a real one.")
    shop = Shop()
    return ScriptedModel(
        desk=[
            call("ask_eligibility", task="Check order 17."),
            call("transfer_to_refunds", reason="Order 17 is eligible."),
            call("ask_eligibility", task="Check order 18."),
            say("Sorry, order 18 cannot be refunded: it used 250 GB, and the limit is 100 GB."),
        ],
        eligibility=[
            *(call("check_order", order_id="17"), say(shop.judge("17"))),
            *(call("check_order", order_id="18"), say(shop.judge("18"))),
        ],
        refunds=[
            call("refund", order_id="17"),
            say("Order 17 is refunded: $99.00 is on its way."),
            call("transfer_to_desk", reason="The customer asks about order 18."),
        ],
    )


def printable(text: str) -> str:
    """A model's text must not drive the terminal."""
    return "".join(char for char in text if char.isprintable() or char == "\n")


def show(chat: Chat, given: object, **options: Any) -> None:
    """Print what the customer sees."""
    speaking = None
    for event in chat.stream(given, **options):
        if speaking and (event.type != "text" or event.message_id != speaking):
            print()
            speaking = None
        if event.type == "text":
            print("" if speaking else f"{event.agent}: ", printable(event.text), sep="", end="")
            speaking = event.message_id
        elif event.type == "progress":
            print(f"  [{event.text}]")
        elif event.type == "handoff":
            print(f"  [{event.agent} -> {event.to}]")
        elif event.type == "paused":
            print(f"  [{event.prompt}]")


def main(database: Path) -> None:
    desk, shop = Desk(model=choose_model()), Shop()

    with SqliteSaver(database) as saver:
        print("\ncustomer: Please refund order 17.")
        show(desk.chat("customer-17", saver, context=shop), "Please refund order 17.")

    print("\nLater, an operator reopens the chat from SQLite.")
    with SqliteSaver(database) as saver:
        chat = desk.chat("customer-17", saver, context=shop)
        for request in chat.pending():
            print(f"operator: approves {request.tool}({request.arguments})")
            show(chat, {request.id: Approve()}, actor="ops@example.com", role="operator")

        print("\ncustomer: And order 18?")
        show(chat, "And order 18?", if_paused="cancel")

        print(f"\nRefunds paid, in cents: {shop.refunds}\n\nAudit trail, less its steps:")
        for entry in saver.audit("customer-17"):
            if entry.kind not in ("run", "input", "step", "handoff", "end", "progress"):
                by = f"by {entry.actor}" if entry.actor else ""
                print(f"{entry.seq:4}  {entry.kind:11} {entry.name:12} {by}".rstrip())
        print(f"The chain verifies. Its head is {saver.verify('customer-17')[:16]}...")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            main(Path(folder) / "desk.db")
        except ModelError as error:
            sys.exit(f"The model failed: {error}")
