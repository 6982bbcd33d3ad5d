"""A refund desk: a supervisor, an agent that checks eligibility, one that pays, and people."""

from dataclasses import replace
from datetime import timedelta

from pydantic import BaseModel

from handoffgraph import (
    Agent,
    AIMessage,
    Command,
    EndTurn,
    Handoff,
    ModelRequest,
    Staff,
    Supervisor,
    ToolContext,
    ToolError,
    ToolMessage,
    tool,
    wait_for,
)

from .shop import Order, Shop, Verdict

__all__ = ["Desk", "Eligibility", "Order", "Refunds", "Shop", "Verdict", "found_eligible"]


class Eligibility(Agent):
    """Decides whether an order may be refunded."""

    instructions = "Check the order with your tool, and report its verdict unchanged."
    progress = "Checking eligibility"
    output = Verdict

    class Scratch(BaseModel):
        verdict: Verdict | None = None

    @tool(read_only=True)
    def check_order(self, ctx: ToolContext[Shop], order_id: str) -> Verdict:
        """Apply the refund policy to an order."""
        return ctx.context.judge(order_id)

    def before_model(self, ctx: ToolContext[Shop], request: ModelRequest) -> None:
        """Keep the tool's latest verdict."""
        for message in request.messages:
            is_result = isinstance(message, ToolMessage) and message.status == "success"
            if is_result and message.name == "check_order":
                ctx.scratch.verdict = Verdict.model_validate_json(message.text)

    def after_model(self, ctx: ToolContext[Shop], message: AIMessage) -> str | None:
        """Pass on only the tool's own verdict, since a customer can talk a model into one."""
        if message.tool_calls:
            return None
        verdict: Verdict | None = ctx.scratch.verdict
        if verdict is None:
            raise EndTurn("No order was checked. Ask again: check order <id>.")
        return verdict.model_dump_json()


def found_eligible(ctx: ToolContext[Shop], args: dict[str, str]) -> None:
    """Refuse a refund unless eligibility passed the order, and it still meets the policy."""
    order_id = args["order_id"]
    verdicts = ctx.outputs(Eligibility)
    if not any(verdict.eligible and verdict.order_id == order_id for verdict in verdicts):
        raise ToolError("This order has not been found eligible. Transfer to desk to check it.")
    # That verdict may be days old, so the policy has the last word.
    verdict = ctx.context.judge(order_id)
    if not verdict.eligible:
        raise ToolError(verdict.reason)


def small_and_eligible(ctx: ToolContext[Shop], args: dict[str, str]) -> None:
    """Keep large refunds for finance, even if an operator edits a call to name one."""
    found_eligible(ctx, args)
    if ctx.context.is_large(args["order_id"]):
        raise ToolError("A refund this large needs finance. Transfer to desk.")


def pay_back(ctx: ToolContext[Shop], order_id: str) -> str:
    """Pay a refund, once any router that came with the order is back at the warehouse."""
    shop = ctx.context
    if shop.orders[order_id].has_router:
        prompt = "Please send the router back. We will pay as soon as it arrives."
        if not wait_for(f"parcel-{order_id}", timedelta(days=14), prompt=prompt):
            raise ToolError("The router did not come back in time.")
    if not shop.pay(order_id, ctx.idempotency_key):  # another chat has paid it since the check
        raise ToolError("It has been refunded already.")
    return f"Paid {shop.price(order_id)}."


def receipt(ctx: ToolContext[Shop], args: dict[str, str], result: str) -> str:
    """Word a payment for the customer, who sees this whatever the model goes on to say."""
    return f"We refunded {ctx.context.price(args['order_id'])} for order {args['order_id']}."


def with_finance(ctx: ToolContext[Shop], args: dict[str, str]) -> str:
    """Word the wait for finance, who see from this what sum they sign for."""
    price = ctx.context.price(args["order_id"])
    return f"Our finance team is reviewing your refund. The sum is {price}."


class Refunds(Agent):
    """Pays refunds for orders that were found eligible."""

    instructions = "Refund the order. For any other order or matter, transfer to desk."

    @tool(
        approval=True,
        check=small_and_eligible,
        prompt="An operator is reviewing your refund.",
        receipt=receipt,
    )
    def refund(self, ctx: ToolContext[Shop], order_id: str) -> str:
        """Pay an order back in full."""
        return pay_back(ctx, order_id)

    @tool(
        approval=True,
        approver="finance",
        approvals=2,
        expires=timedelta(minutes=3),  # so that you can watch it happen
        check=found_eligible,
        prompt=with_finance,
        receipt=receipt,
    )
    def large_refund(self, ctx: ToolContext[Shop], order_id: str) -> str:
        """Pay an order back in full."""
        return pay_back(ctx, order_id)

    def before_model(self, ctx: ToolContext[Shop], request: ModelRequest) -> ModelRequest:
        """Offer only the tool that fits the order, so that the model cannot choose wrongly."""
        verdict: Verdict | None = ctx.input
        is_large = verdict is not None and ctx.context.is_large(verdict.order_id)
        unfit = "refund" if is_large else "large_refund"
        return replace(request, tools=tuple(each for each in request.tools if each.name != unfit))


class Desk(Supervisor):
    """The front desk."""

    instructions = (
        "For a refund, ask eligibility about the order. If it is not eligible, say why. "
        "If the customer asks for a person, call transfer_to_support."
    )
    agents = (Eligibility, Refunds)
    handoffs = (
        Handoff("refunds", payload=Verdict, offered=False),
        Staff("support", description="Only for a customer who asks to talk to a person."),
    )

    def after_delegate(
        self, ctx: ToolContext[Shop], name: str, result: Verdict
    ) -> Command[str] | None:
        """Move the customer to refunds after an eligible verdict. No model has a say in that."""
        return Command(goto="refunds") if result.eligible else None
