"""A refund desk: a supervisor, an agent that checks eligibility, and one that pays."""

from pydantic import BaseModel

from handoffgraph import (
    Agent,
    AIMessage,
    Command,
    EndTurn,
    Handoff,
    ModelRequest,
    Supervisor,
    ToolContext,
    ToolError,
    ToolMessage,
    tool,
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


class Refunds(Agent):
    """Pays refunds for orders that were found eligible."""

    instructions = "Refund the order. For any other order or matter, transfer to desk."

    @tool(approval=True, check=found_eligible, prompt="An operator is reviewing your refund.")
    def refund(self, ctx: ToolContext[Shop], order_id: str) -> str:
        """Pay an order back in full."""
        shop = ctx.context
        if not shop.pay(order_id, ctx.idempotency_key):  # another chat paid it since the check
            raise ToolError("It has been refunded already.")
        return f"Paid ${shop.orders[order_id].cents / 100:.2f}."


class Desk(Supervisor):
    """The front desk."""

    instructions = "For a refund, ask eligibility about the order. If it is not eligible, say why."
    agents = (Eligibility, Refunds)
    handoffs = (Handoff("refunds", payload=Verdict, offered=False),)

    def after_delegate(
        self, ctx: ToolContext[Shop], name: str, result: Verdict
    ) -> Command[str] | None:
        """Move the customer to refunds after an eligible verdict. No model has a say in that."""
        return Command(goto="refunds") if result.eligible else None
