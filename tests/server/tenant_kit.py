"""A desk for two tenants. A token is a name and then a tenant, as in `ann acme`."""

from handoffgraph import Agent, Identity, Staff, Supervisor, tool
from handoffgraph.testing import FunctionModel, call

FEATURES = {"acme": ["refunds", "claims"], "globex": []}


def identify(request):
    name, _, tenant = request.headers["authorization"].removeprefix("Bearer ").partition(" ")
    role = "operator" if name == "ops" else "user"
    roles = ["finance", "billing"] if name in ("ops", "fay") else []
    return Identity(name, role, FEATURES, roles, tenant=tenant or None)


def has(feature):
    return lambda ctx: feature in ctx.context[ctx.metadata["tenant"]]


@tool(enabled=has("refunds"), approval=True, approver="finance")
def refund(ctx) -> str:
    """Pay."""
    return f"Paid for {ctx.metadata['tenant']}"


def step(request):
    """Call the tool that the customer names, list the tools, or else echo."""
    last = request.messages[-1].text
    if last in ("refund", "transfer_to_billing"):
        return call(last)
    return " ".join(spec.name for spec in request.tools) if last == "tools" else last


def team():
    return Supervisor(
        model=FunctionModel(step),
        tools=(refund,),
        agents=(Agent(name="claims", enabled=has("claims")),),
        handoffs=("claims", Staff("billing")),
    )
