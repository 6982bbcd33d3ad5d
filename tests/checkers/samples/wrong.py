"""Planted mistakes. Each line that ends in `# wrong: ...` has one, and no other line does."""

from typing import Any

from right import Checker, Deps, Desk, Notes, Plain, Verdict, checker, ctx, model, refund, total

from handoffgraph import Agent, StateGraph, Supervisor, ToolContext, tool

Checker(model=model).chat(context={"customer": "Ann"})  # wrong: context
Desk(model=model).chat(context="Ann")  # wrong: context
Agent[Deps](model=model).chat(context=17)  # wrong: context


class Counter(Agent[int]):
    pass


class Mixed(Supervisor[Deps]):
    agents = (Checker, Counter)  # wrong: context


class Peer(Agent[Deps]):
    handoffs = (Counter,)  # wrong: context


class Careless(Agent[Deps, Verdict]):
    def before_tool(self, ctx: ToolContext[int], name: str, args: Any) -> None:  # wrong: context
        pass

    @tool
    def note(self, ctx: ToolContext[Deps, Notes], text: str) -> None:
        print(ctx.context.custmer)  # wrong: typo in context
        ctx.scratch.sen.append(text)  # wrong: typo in scratch
        ctx.scratch.seen = text  # wrong: type in scratch
        ctx.metadata["tenant"] = text  # wrong: metadata is read-only


reply = Checker(model=model).chat().send("Hi")
print(reply.output.eligible)  # wrong: the output may be None
if reply.output:
    print(reply.output.eligble)  # wrong: typo in output

Checker(modle=model)  # wrong: typo in constructor
Agent(modle=model)  # wrong: typo in constructor
Desk(agnets=[Checker])  # wrong: typo in constructor
Checker(most_cent=1)  # wrong: typo in constructor
Checker(model="gpt-5")  # wrong: type in constructor
Checker(sees="everything")  # wrong: type in constructor
Checker(most_cents="many")  # wrong: type in constructor
Plain()  # wrong: a keyword is missing

print(StateGraph(dict).compile().invoke({}).writes)  # wrong: only a child's result has them

total(ctx, 17)  # wrong: tool arguments
total(ctx)  # wrong: tool arguments
total(ctx, order="17")  # wrong: tool arguments
total(ctx, "17").upper()  # wrong: tool result
checker.note(ctx, 17)  # wrong: tool arguments


async def main() -> None:
    await refund("17", cents="5")  # wrong: tool arguments
    await checker.stock(ctx, 17)  # wrong: tool arguments
    later = await Checker(model=model).chat().asend("Hi")
    if later.output:
        print(later.output.eligble)  # wrong: typo in output
