"""A desk with deadlines, signals, two approvers and staff. Its model obeys the last message."""

from datetime import timedelta
from typing import TypedDict

from remote_kit import Quote, hold

from handoffgraph import Agent, Staff, ToolContext, tool, wait_for
from handoffgraph.testing import FunctionModel, call

THREE_DAYS = timedelta(days=3)


@tool(approval=True, approver="finance", approvals=2, expires=THREE_DAYS)
def refund(ctx: ToolContext) -> str:
    """Refund."""
    return "refunded"


@tool(read_only=True)
def track(ctx: ToolContext, seconds: float) -> str:
    """Wait for a parcel."""
    return f"{wait_for('hush-parcel', timeout=seconds)!r} {ctx.context}"


def obey(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"Result: {last.text}"
    word, _, rest = last.text.partition(" ")
    if word == "track":
        return call("track", seconds=float(rest))
    calls = {"refund": call("refund"), "hold": call("hold", folder=rest)}
    calls["human"] = call("transfer_to_billing", reason="Asked for.")
    return calls.get(word, f"You said {last.text}")


class Depot(Agent):
    model = FunctionModel(obey)
    tools = (refund, track, hold)
    handoffs = (Staff("billing", description="People."),)

    class Shared(TypedDict, total=False):
        quote: Quote
