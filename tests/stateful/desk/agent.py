"""The desk under test. Its tools are idempotent, so a crash changes nothing that can be seen."""

from dataclasses import dataclass, field

from handoffgraph import (
    Agent,
    AIMessage,
    Staff,
    Supervisor,
    ToolCall,
    ToolContext,
    get_runtime,
    tool,
    wait_for,
)
from handoffgraph.testing import ScriptError, call

from .reference import RULES, STAFF, Message, Paid


@dataclass
class World:
    """What is outside the process, and so survives a crash."""

    messages: dict[str, Message] = field(default_factory=dict)
    paid: dict[str, Paid] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    to_model: set[str] = field(default_factory=set)
    runs: int = 0
    """How often a payment was made, with the repeats that its key made harmless."""

    def pay(self, label: str, key: str, paid: Paid) -> str:
        self.runs += 1
        if (self.keys.setdefault(label, key), self.paid.setdefault(label, paid)) != (key, paid):
            raise ScriptError(f"{label} was paid twice.")
        return "Paid."


def _pay(ctx: ToolContext[World], label: str, cents: int) -> str:
    return ctx.context.pay(label, ctx.idempotency_key, Paid(cents, ctx.approvers))


@tool(read_only=True)  # or a crash before its pause would leave it open
def parcel(ctx: ToolContext[World], label: str, cents: int) -> str:
    value = wait_for("SECRET parcel", RULES["parcel"].seconds)
    if value is None:
        return "It did not come."
    return ctx.context.pay(label, ctx.idempotency_key, Paid(cents, (value,)))


def _approved(name: str):
    approver, approvals, seconds = RULES[name]
    rules = {"approver": approver, "approvals": approvals, "expires": seconds}
    return tool(_pay, name=name, idempotent=True, approval=True, **rules)


TOOLS = (_approved("refund"), _approved("credit"), _approved("confirm"), parcel)


class Obedient:
    """Makes the calls that the message or the task names, and then says that it has."""

    async def complete(self, request, listener):
        world = get_runtime().context
        own = [m for m in request.messages if m.type == "human" and m.origin != "note"]
        asked = own[-1]
        world.to_model.add(asked.text)
        later = request.messages[request.messages.index(asked) :]
        orders = world.messages[asked.text].orders
        if any(message.type == "tool" for message in later) or not orders:
            return AIMessage("Done.")

        if orders == STAFF:
            calls = [call("transfer_to_billing")]
        elif any(spec.name == "ask_clerk" for spec in request.tools):
            calls = [call("ask_clerk", task=asked.text)]
        else:
            calls = [call(order.tool, label=order.label, cents=order.cents) for order in orders]
        numbered = enumerate(calls)
        named = [ToolCall(f"{asked.text}-{n}", c.name, c.arguments) for n, c in numbered]
        return AIMessage("", tool_calls=tuple(named))


_BILLING = (Staff("billing", description="People."),)
_CLERK = Agent(name="clerk", description="Handles orders.", tools=TOOLS)
AGENTS = {
    "alone": Agent(name="desk", model=Obedient(), tools=TOOLS, handoffs=_BILLING),
    "delegating": Supervisor(name="desk", model=Obedient(), agents=(_CLERK,), handoffs=_BILLING),
}
