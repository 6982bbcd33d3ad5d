"""The agents and graphs of the stored threads in `format_1/`.

Release 0.1.0 ran this code to write them, so it uses nothing that came later.
"""

import operator
from typing import Annotated, TypedDict

from pydantic import BaseModel

from handoffgraph import (
    START,
    Agent,
    Command,
    MessagesState,
    StateGraph,
    Supervisor,
    ToolNode,
    interrupt,
    once,
    tool,
)


class World:
    """What has been done outside the journal, and the idempotency key of each effect."""

    def __init__(self, effects=(), keys=()):
        self.effects = list(effects)
        self.keys = list(keys)

    def do(self, effect, key=""):
        self.effects.append(effect)
        self.keys.append(key)


def pay_out(ctx, order):
    ctx.context.do(order, ctx.idempotency_key)
    return Command(update={"paid": [order]})


@tool
def pay(ctx, order: str):
    return pay_out(ctx, order)


@tool(approval=True)
def refund(ctx, order: str):
    return pay_out(ctx, order)


@tool(idempotent=True)
def pay_by_key(ctx, order: str):
    return pay_out(ctx, order)


@tool(timeout=0.5)
def pay_slowly(ctx, order: str):
    return pay_out(ctx, order)


@tool
def note(ctx, text: str):
    ctx.scratch.notes.append(text)


@tool
def send_back(ctx, order: str):
    once("label", ctx.context.do, "label")
    card = interrupt("Which card?")
    day = interrupt("Which day?")
    return pay_out(ctx, f"{order} to {card} on {day}")


class Paid(BaseModel):
    paid: Annotated[list[str], operator.add] = []


class Clerk(Agent):
    """Pays orders back."""

    Shared = Paid
    tools = (pay, refund, pay_by_key, pay_slowly, note, send_back)

    class Scratch(BaseModel):
        notes: list[str] = []

    def instructions(self, ctx):
        return f"paid={ctx.shared.paid} notes={ctx.scratch.notes}"


class Desk(Supervisor):
    Shared = Paid
    agents = (Clerk(name="first"), Clerk(name="second"))

    def instructions(self, ctx):
        return f"paid={ctx.shared.paid}"


class Totals(TypedDict):
    log: Annotated[list[str], operator.add]
    total: Annotated[int, operator.add]


def chain(*nodes, state=Totals):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)


def steps(world):
    """Return three nodes. Each has one effect, and `confirm` pauses after its own."""

    def reserve(state):
        once("reserve", world.do, "reserve")
        return {"log": ["reserve"], "total": 20}

    def confirm(state):
        once("confirm", world.do, "confirm")
        return {"log": [interrupt("Ship?")], "total": 3}

    def ship(state):
        once("ship", world.do, "ship")
        return {"log": ["ship"], "total": 100}

    return reserve, confirm, ship


def flat_graph(saver, world):
    return chain(*steps(world)).compile(saver)


def wrapper_graph(saver, world):
    """A wrapper whose child pauses."""
    child = chain(*steps(world)).compile()

    def wrapper(state):
        return child.invoke(state)

    return chain(wrapper).compile(saver)


def finished_child_graph(saver, world):
    """A wrapper that pauses after its child has finished."""
    reserve, _, ship = steps(world)
    child = chain(reserve, ship).compile()

    def wrapper(state):
        output = child.invoke(state)
        interrupt("Keep it?")
        return output

    return chain(wrapper).compile(saver)


def once_graph(saver, world):
    """A wrapper that pauses while a `once` holds its child's output."""
    reserve, _, ship = steps(world)
    child = chain(reserve, ship).compile()

    def wrapper(state):
        output = once("child", child.invoke, state)
        interrupt("Keep it?")
        return output

    return chain(wrapper).compile(saver)


class Payments(MessagesState):
    paid: Annotated[list[str], operator.add]


def tool_graph(saver):
    """A ToolNode that runs if the input ends with calls."""

    def route(state):
        return "tools" if getattr(state["messages"][-1], "tool_calls", ()) else "idle"

    builder = StateGraph(Payments)
    builder.add_node("tools", ToolNode([pay, refund]))
    builder.add_node("idle", lambda state: None)
    return builder.add_conditional_edges(START, route, ["tools", "idle"]).compile(saver)


def config(thread_id):
    return {"configurable": {"thread_id": thread_id}}
