"""Whatever a model asks for, and whenever switches change, nothing runs while it is off."""

from hypothesis import given, settings
from hypothesis import strategies as st

from handoffgraph import (
    Agent,
    Approve,
    Command,
    Handoff,
    InMemorySaver,
    Supervisor,
    ToolContext,
    tool,
)
from handoffgraph.testing import FunctionModel, call

ABOVE = {"desk": [], "team": ["team"], "ann": ["ann", "team"], "bob": ["bob", "team"]}
SWITCHES = ["team", "ann", "bob", "pay", "route"]
NAMES = ["pay", "pay", "escalate", "made_up"]
NAMES += [f"{verb}_{name}" for verb in ("ask", "transfer_to") for name in ABOVE]

replies = st.lists(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3), max_size=12)
changes = st.lists(st.sets(st.sampled_from(SWITCHES), max_size=2), min_size=4, max_size=8)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(replies, changes, st.booleans())
def test_nothing_is_offered_or_run_while_it_is_off(script, offs, starts_inside):
    off = set()
    faults = []
    if starts_inside:
        script = [["transfer_to_team"], ["transfer_to_ann", "ask_bob"], ["pay"], *script]

    def note(agent, *switches):
        faults.extend(off.intersection([*ABOVE[agent], *switches]))

    def agent_on(ctx):
        return ctx.agent not in off

    @tool(approval=True, enabled=lambda ctx: "pay" not in off)
    def pay(ctx: ToolContext) -> str:
        """Pay."""
        note(ctx.agent, "pay")
        return "paid"

    @tool
    def escalate(ctx: ToolContext) -> Command:
        """Escalate."""
        note(ctx.agent)
        return Command(goto="team")

    def answer(request):  # the test model also checks that each call has one result
        offered = [spec.name.rpartition("_")[2] for spec in request.tools]
        note(request.agent, *offered)
        if request.agent == "ann" and "bob" in offered:
            note("ann", "route")
        if not script:
            return "Done."
        return [call(name, task="Go.") if "_" in name else call(name) for name in script.pop(0)]

    to_bob = Handoff("bob", enabled=lambda ctx: "route" not in off)
    ann = Agent(name="ann", tools=(pay, escalate), handoffs=(to_bob,), enabled=agent_on)
    bob = Agent(name="bob", tools=(pay,), enabled=agent_on)
    both = {"handoffs": ("ann",), "delegates": ("ann", "bob")}
    team = Supervisor(name="team", agents=(ann, bob), enabled=agent_on, **both)
    model = FunctionModel(answer)
    both = {"handoffs": ("team",), "delegates": ("team",)}
    desk = Supervisor(name="desk", model=model, agents=(team,), tools=(pay,), **both)
    saver = InMemorySaver()
    chat = desk.chat("t", saver)
    reply = chat.send("Hi")
    for now_off in offs:
        off = now_off
        if pending := chat.pending():
            reply = chat.resume({pending[0].id: Approve()}, role="operator")
        else:
            reply = chat.send("More")
        assert (reply.status == "paused") == bool(chat.pending())
    assert not faults
    assert not chat.open_calls()
    saver.verify("t")
