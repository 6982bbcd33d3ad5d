"""A typed desk with no mistake. It passes both checkers, and runs."""

import asyncio
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, assert_type

from pydantic import BaseModel

from handoffgraph import Agent, Chat, Reply, Supervisor, Tool, ToolContext, tool
from handoffgraph.testing import ScriptedModel, call, say, tool_context


@dataclass
class Deps:
    customer: str


class Verdict(BaseModel):
    eligible: bool


class Notes(BaseModel):
    seen: list[str] = []


@tool(read_only=True)
def total(ctx: ToolContext[Deps], order_id: str) -> int:
    """Give an order's total."""
    assert_type(ctx.context, Deps)
    assert_type(ctx.scratch, Any)
    return 4500


@tool
async def refund(order_id: str, cents: int = 0) -> str:
    """Refund an order."""
    return "refunded"


class Checker(Agent[Deps, Verdict]):
    """Says whether an order may be refunded."""

    Scratch = Notes
    tools = (total, refund)
    most_cents: int = 5000

    def instructions(self, ctx: ToolContext[Deps]) -> str:
        return f"You help {ctx.context.customer}."

    def before_tool(self, ctx: ToolContext[Deps, Notes], name: str, args: dict[str, Any]) -> None:
        assert_type(ctx.scratch.seen, list[str])

    @tool
    def note(self, ctx: ToolContext[Deps, Notes], text: str) -> int:
        """Keep a note."""
        ctx.scratch.seen.append(text)
        return len(ctx.scratch.seen)

    @tool(read_only=True)
    async def stock(self, ctx: ToolContext, item: str) -> bool:
        """Say whether an item is in stock."""
        return True


class Lenient(Checker):
    @tool
    def note(self, ctx: ToolContext[Deps, Notes], text: str) -> int:
        """Keep a note twice."""
        Checker.note(self, ctx, text)
        return super().note(ctx, text)


class Desk(Supervisor[Deps, Verdict | None]):
    agents = (Checker,)
    handoffs = (Checker,)


model = ScriptedModel(
    call("transfer_to_checker", reason="A refund."),
    call("note", text="late"),
    say(Verdict(eligible=True)),
)
chat = Desk(model=model, after_delegate=lambda ctx, name, result: None).chat(context=Deps("Ann"))
reply = chat.send("May I have a refund?")
assert_type(reply.output, Verdict | None)
assert reply.output and reply.output.eligible
assert_type(reply.calls[0].tool, str)

ctx = tool_context(context=Deps("Ann"), scratch=Notes())
checker = Lenient(most_cents=100, retries=1, instructions="Be kind.", before_model=lambda *_: None)
assert_type(total(ctx, "17"), int)
assert_type(asyncio.run(refund("17", cents=5)), str)
assert_type(checker.note(ctx, text="a"), int)
assert_type(asyncio.run(checker.stock(ctx, "tea")), bool)

called = Agent[Deps, Verdict](model=ScriptedModel(say(Verdict(eligible=False))))
assert called.chat().send("And now?").output == Verdict(eligible=False)

Out = TypeVar("Out", bound=BaseModel)


class House(Agent[Deps, Out], Generic[Out]):
    retries = 1


class Judge(House[Verdict]):
    pass


assert Judge.output is Verdict


# Code with no type arguments


class Plain(Agent):
    name: str = "plain"
    region: str
    lookup = total

    class Scratch(BaseModel):
        count: int = 0

    class Shared:
        tier: str = "gold"


class WithDatabase(Agent):
    def __init__(self, url: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.url = url


class Inheriting(WithDatabase, init=False):
    pass


plain = Plain(region="eu", model=ScriptedModel(say(Verdict(eligible=True))), output=Verdict)
assert plain.chat(context=3).send("Hi").output.eligible
assert plain.lookup(ctx, "17") == 4500
agents: set[Agent] = {plain, checker, Inheriting("sqlite://")}
any_chat: Chat = chat
any_reply: Reply = reply
tools: list[Tool] = [total, refund, checker.note]
assert [each.name for each in [total, refund]] == ["total", "refund"]
