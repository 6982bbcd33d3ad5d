"""The agents under test, with one tool of each kind. The world does the tools' work."""

import json
import operator
from functools import cache
from typing import Annotated

from pydantic import BaseModel

from handoffgraph import Agent, Command, Supervisor, ToolContext, get_runtime, interrupt, tool

from . import observations as seen
from .scripts import MEMBERS, TOP, Arguments, Fate, Form, Kind, tool_name

TIMEOUT = 0.001
"""The tools that have it are async, and await nothing unless their script says to time out. So a
busy machine cannot make one late."""


async def _async_effect(ctx: ToolContext, order: str, cents: int) -> Command:
    fate = ctx.context.begin(ctx, Arguments(order, cents))
    if fate is Fate.TIMES_OUT:
        fate = await ctx.context.hang(ctx)
    return ctx.context.end(ctx, cents, fate)


def _ask_first(ctx: ToolContext, order: str, cents: int) -> Command:
    fate = ctx.context.begin(ctx, Arguments(order, cents))
    interrupt({"call": ctx.tool_call_id, "order": order, "cents": cents})
    return ctx.context.end(ctx, cents, fate)


async def _look(ctx: ToolContext, order: str, cents: int) -> str:
    ctx.context.events.append(seen.Looked(ctx.tool_call_id, ctx.context.view(ctx)))
    return f"receipt<{ctx.tool_call_id}>"


def _name_call(ctx: ToolContext, arguments: dict) -> str:
    """As the prompt, tell apart the requests of calls that are alike."""
    return ctx.tool_call_id


_TOOLS = {
    Kind.DEFAULT: (_async_effect, {"timeout": TIMEOUT}),
    Kind.IDEMPOTENT: (_async_effect, {"timeout": TIMEOUT, "idempotent": True}),
    Kind.APPROVAL: (_async_effect, {"timeout": TIMEOUT}),
    Kind.UNIQUE: (_async_effect, {"timeout": TIMEOUT, "unique": ("order",)}),
    Kind.QUESTION: (_ask_first, {}),
    Kind.READ_ONLY: (_look, {"read_only": True}),
}


def _tools(form: Form, agent: str) -> tuple:
    tools = []
    for kind, (function, options) in _TOOLS.items():
        name = tool_name(form, agent, kind)
        approval = kind is Kind.APPROVAL
        tools.append(tool(function, name=name, approval=approval, prompt=_name_call, **options))
    return tuple(tools)


class Clerk(Agent):
    """Handles orders."""

    class Scratch(BaseModel):
        calls: list[str] = []

    def instructions(self, ctx):
        return json.dumps(ctx.context.view(ctx))


class Cashier(Clerk):
    """Handles orders, and keeps the books."""

    class Shared(BaseModel):
        balance: int = seen.OPENING_BALANCE
        ledger: Annotated[list[str], operator.add] = []


class HeadClerk(Clerk, Supervisor):
    """Leads clerks."""


class HeadCashier(Cashier, Supervisor):
    """Leads cashiers."""


class WorldModel:
    """Lets the run's world answer."""

    async def complete(self, request, listener):
        return await get_runtime().context.answer(request)


@cache
def agent_for(form: Form, instance: int) -> Agent:
    """Return one of the form's agents. Making one costs as much as running several turns."""
    if not form.has_members:
        return Cashier(name=TOP, model=WorldModel(), tools=_tools(form, TOP))

    member = Cashier if form.has_shared else Clerk
    head = HeadCashier if form.has_shared else HeadClerk
    members = tuple(member(name=name, tools=_tools(form, name)) for name in MEMBERS)
    return head(name=TOP, model=WorldModel(), tools=_tools(form, TOP), agents=members)
