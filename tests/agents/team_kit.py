"""A small team, and ways to read what its models were sent."""

from handoffgraph import Agent, Supervisor, ToolContext, tool


@tool
def add(ctx: ToolContext, a: int, b: int) -> int:
    """Add two numbers."""
    if ctx.context is not None:
        ctx.context.append((a, b))
    return a + b


@tool(approval=True)
def pay(ctx: ToolContext, cents: int) -> str:
    """Pay."""
    ctx.context.append(cents)
    return "paid"


def desk(model, ann=None, bob=None, **settings):
    """A supervisor over ann and bob, whose own settings are the dicts of those names."""
    members = [
        Agent(name=name, **{"tools": (add, pay), **(own or {})})
        for name, own in (("ann", ann), ("bob", bob))
    ]
    return Supervisor(name="desk", model=model, agents=members, tools=(add,), **settings)


def sent(model, agent):
    return [request for request in model.requests if request.agent == agent]


def texts(messages):
    return [message.text for message in messages]


def results(request):
    return [message.text for message in request.messages if message.role == "tool"]
