import asyncio

from pydantic import BaseModel

from handoffgraph import Agent, tool
from handoffgraph.testing import ScriptedModel, call, crash_test


class Tally(Agent):
    class Scratch(BaseModel):
        calls: int = 0
        notes: list[str] = []
        seen: set[str] = set()
        by_kind: dict[str, int] = {}

    @tool(idempotent=True)
    async def note(self, ctx, text: str, seconds: float):
        scratch = ctx.scratch
        scratch.calls += 1
        scratch.notes.append(text)
        scratch.seen.add(text)
        scratch.by_kind["note"] = scratch.by_kind.get("note", 0) + 1
        await asyncio.sleep(seconds)

    @tool(idempotent=True)
    def report(self, ctx):
        s = ctx.scratch
        ctx.context.append((s.calls, sorted(s.notes), s.seen, s.by_kind))


def test_parallel_calls_each_change_scratch_once_wherever_a_crash_falls():
    def agent():
        both = [call("note", text="slow", seconds=0.02), call("note", text="quick", seconds=0)]
        return Tally(model=ScriptedModel(both, call("report"), "Done."))

    for run in crash_test(agent, "Go", context=list):
        assert run.context[-1] == (2, ["quick", "slow"], {"quick", "slow"}, {"note": 2}), run
