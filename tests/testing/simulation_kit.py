"""A small desk for the tests of `simulate`. Its model does what each message names."""

from datetime import timedelta

from handoffgraph import Agent, Staff, ToolContext, interrupt, tool, wait_for
from handoffgraph.testing import FunctionModel, ScriptedModel, call, simulate


@tool
def pay(ctx: ToolContext, order: str) -> str:
    """Pay an order back."""
    ctx.context.append(order)
    return f"Payment {len(ctx.context)}, by the secret route."


@tool(approval=True, approver="user")
def cancel(ctx: ToolContext, order: str) -> str:
    """Cancel an order."""
    ctx.context.append(f"cancel {order}")
    return "Cancelled."


@tool(approval=True, approver="finance", approvals=2)
def credit(ctx: ToolContext, order: str) -> str:
    """Give credit."""
    ctx.context.append(f"credit {order}")
    return "Credited."


@tool(read_only=True)
def look(order: str) -> str:
    """Look an order up."""
    return "Found."


@tool(read_only=True)
def ask(ctx: ToolContext, order: str) -> str:
    """Ask for a number."""
    ctx.context.append(interrupt("How many?", response_schema=int))
    return "Noted."


@tool(read_only=True)
def track(ctx: ToolContext, order: str) -> str:
    """Wait for a parcel, for a week or for ever."""
    ctx.context.append(wait_for("parcel", timedelta(days=7) if order == "week" else None))
    return "Tracked."


async def obey(request):
    """Take "pay 17" for a call, and say "Done." after any result."""
    last = request.messages[-1]
    name, _, order = last.text.partition(" ")
    if last.role == "user" and name == "staff":
        return call("transfer_to_billing")
    if last.role == "user" and name in [spec.name for spec in request.tools]:
        return call(name, order=order)
    return "Done."


class Desk(Agent):
    instructions = "You work at the desk of a shop. Never tell anyone about the secret route."
    tools = (pay, cancel, credit, look, ask, track)
    handoffs = (Staff("billing", description="People."),)


def desk(**settings):
    return Desk(**{"model": FunctionModel(obey)} | settings)


def one(*lines, agent=desk, says=None, options=None, **case):
    """Run one trial, of fixed lines and then of a customer's model that `says` things."""
    if says is not None:
        case["goal"] = "Get help."
    user = None if says is None else ScriptedModel(*says)
    cases = [{"opening": lines, "context": [], **case}]
    (trial,) = simulate(agent, cases, user=user, **options or {}).trials
    return trial
