"""Switches, guards and simulations. These are for handoffgraph alone."""

import random

from clock import timed
from script import Script, text

WARM_UP = 3
CARD = "4111 1111 1111 1111"


class Looker:
    """A model that calls `tool_0` and then answers. It keeps its last request."""

    def __init__(self, api):
        self.call = api.AIMessage(tool_calls=(api.ToolCall("call_1", "tool_0", "{}"),))
        self.answer = api.AIMessage("Done.")

    async def complete(self, request, listener):
        self.request = request
        return self.call if request.messages[-1].text == "Look." else self.answer


class Passing:
    """A guard that has every method, and changes nothing."""

    calls = 0

    def before_turn(self, ctx, message):
        self.calls += 1

    def before_model(self, ctx, request):
        self.calls += 1

    def after_model(self, ctx, message):
        self.calls += 1

    def before_tool(self, ctx, name, args):
        self.calls += 1

    def after_tool(self, ctx, name, args, result):
        self.calls += 1


def switches(system, tools, switched, count):
    """First turns of an agent whose tools each have a function that leaves every other one on.

    Unless `switched`, the agent has only the half that would be on, and no function.
    """
    api = system.api

    def make(number):
        def look() -> str:
            """Look something up."""
            return "Found."

        options = {"enabled": lambda ctx: ctx.metadata["half"] == number % 2} if switched else {}
        return api.tool(look, name=f"tool_{number}", read_only=True, **options)

    model = Looker(api)
    numbers = range(0, tools, 1 if switched else 2)
    desk = api.Agent(name="desk", model=model, tools=[make(number) for number in numbers])
    took, replies = _first_turns(desk, lambda: "Look.", count, metadata={"half": 0})
    assert set(replies) == {"Done."}, replies
    assert len(model.request.tools) == tools // 2
    assert model.request.messages[-1].text == "Found."
    return took


def guards(system, passing, redact, count):
    """The standard turn, under `passing` guards that change nothing, and perhaps `Redact`."""
    script = Script()
    idle = [Passing() for _ in range(passing)]
    listed = [system.api.Redact("card", "email"), *idle] if redact else idle
    desk = system.desk_class(script)(model=system.Model(script), guards=listed)
    took, replies = _first_turns(desk, lambda: text("question"), count)
    script.check(replies)
    assert all(guard.calls >= 15 * len(replies) for guard in idle)
    return took


def redacted_result(system, rows, redact, count):
    """First turns in which a tool returns `rows` payments, of which one in ten has a card."""
    api = system.api
    chance = random.Random(rows)
    payments = [
        {
            "id": f"pay_{chance.getrandbits(64):x}",
            "cents": chance.randrange(100_000),
            "at": f"2026-03-{chance.randrange(1, 29):02} 12:30",
            "note": f"Paid by card {CARD}" if row % 10 == 0 else "Paid by bank transfer",
        }
        for row in range(rows)
    ]
    tool = api.tool(lambda: payments, name="tool_0", description="List payments.", read_only=True)
    model = Looker(api)
    listed = [api.Redact("card", "email")] if redact else []
    desk = api.Agent(name="desk", model=model, tools=[tool], guards=listed)
    took, _ = _first_turns(desk, lambda: "Look.", count)
    result = model.request.messages[-1].text
    assert payments[0]["id"] in result
    assert (CARD in result) != redact
    return took


def simulation(system, trials, turns):
    """One simulation of the standard team, whose customer asks `turns` questions in each trial."""
    from handoffgraph.testing import END_CHAT, simulate

    api = system.api

    class Customer:
        async def complete(self, request, listener):
            asked = sum(isinstance(message, api.AIMessage) for message in request.messages)
            return api.AIMessage(text("question") if asked < turns else END_CHAT)

    script = Script()
    desk_class = system.desk_class(script)
    with timed(trials * turns) as took:
        report = simulate(
            lambda: desk_class(model=system.Model(script)),
            [f"Ask about order {number}." for number in range(trials // 2)],
            user=Customer(),
            check=lambda trial: len(trial.calls) == 2 * turns,
            trials=2,
            max_turns=turns + 1,
        )
    assert report.pass_k[2] == 1, report
    assert script.counts["look"] == 2 * trials * turns
    return took


def _first_turns(desk, message, count, **options):
    """Returns the time of a first turn in memory, and the texts of all the replies."""
    replies = [desk.chat(**options).send(message()).text for _ in range(WARM_UP)]
    with timed(count) as took:
        replies += [desk.chat(**options).send(message()).text for _ in range(count)]
    return took, replies
