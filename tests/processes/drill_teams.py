"""Two teams of the kill drill. Their models answer from the request alone, in any process."""

import json
import re
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, replace

from handoffgraph import Agent, Approve, Reject, Supervisor, ToolContext, tool
from handoffgraph.demo.refund_desk import Desk, Shop
from handoffgraph.testing import FunctionModel, call, say

TOOL_SECONDS = 0.004


def answer_unless_open(request, open_calls):
    """Approve any call but one that is open. These models never reword a call."""
    if (request.tool, request.arguments) in [(call.tool, call.arguments) for call in open_calls]:
        assert request.value["repeat"], request
        return Reject("It may have run.")
    return Approve()


@dataclass
class Script:
    agent: Agent
    context: Callable
    turns: dict[str, str]
    """Each message, and the reply that it must get."""
    effects: set[str]


class Ledger:
    """The outside world for one chat: a file that only grows, and that outlasts a kill."""

    def __init__(self, path):
        self.path = path

    def note(self, event, what):
        with self.path.open("a") as file:
            file.write(f"{event} {what}\n")

    def events(self):
        return [line.split() for line in self.path.read_text().splitlines()]

    def read(self, event):
        return [what for each, what in self.events() if each == event]

    @contextmanager
    def during(self, event, what):
        self.note(event, what)
        yield
        self.note(f"{event}-over", what)

    def is_inside(self, event):
        return len(self.read(event)) > len(self.read(f"{event}-over"))

    def effect(self, what):
        """A kill can land inside the tool on either side of its effect."""
        with self.during("tool", what):
            time.sleep(TOOL_SECONDS)
            self.note("effect", what)
            time.sleep(TOOL_SECONDS)


class Payments(dict):
    """It forgets what it paid, so that the desk's own guard cannot hide a repeat."""

    def __init__(self, ledger):
        self.ledger = ledger

    def __setitem__(self, order_id, cents):
        self.ledger.effect(order_id)


def is_unknown(result):
    """Like careless models, these ask again for a call whose outcome is unknown."""
    return "outcome is unknown" in result.text


def desk_step(request):
    last = request.messages[-1]
    said = " ".join(message.text for message in request.messages if message.role == "user")
    order = re.findall(r"order (\d+)", said)[-1]
    if request.agent == "eligibility":
        return say(last.text) if last.role == "tool" else call("check_order", order_id=order)
    if request.agent == "refunds":
        if order != "17":
            return call("transfer_to_desk", reason=f"It is about order {order}.")
        if last.role != "tool" or is_unknown(last):
            return call("refund", order_id=order)
        return say(f"Settled {order}.")
    if last.role != "tool" or last.name != "ask_eligibility":
        return call("ask_eligibility", task=f"Check order {order}.")
    return say(f"Declined {order}.")


class Packer(Agent):
    """Packs a parcel."""

    @tool
    def pack(self, ctx: ToolContext, item: str) -> str:
        """Pack one item."""
        ctx.context.effect(item)
        return "Packed."


class Biller(Agent):
    """Bills for a parcel."""

    @tool(approval=True)
    def bill(self, ctx: ToolContext, item: str) -> str:
        """Charge for one item."""
        ctx.context.effect(item)
        return "Billed."


class Courier(Agent):
    """Books a van."""

    @tool
    async def book(self, ctx: ToolContext, item: str) -> str:
        """Book a van for one item."""
        ctx.context.effect(item)
        return "Booked."


class Warehouse(Supervisor):
    """Packs and bills."""

    agents = (Packer, Biller)


class Office(Supervisor):
    """Ships parcels."""

    agents = (Warehouse, Courier)


def office_step(request):
    messages = [message for message in request.messages if not is_note(message)]
    last = messages[-1]
    parcel = re.findall(r"parcel (\d+)", request.task or _last_said(messages))[-1]
    members = {"office": ("warehouse", "courier"), "warehouse": ("packer", "biller")}
    if request.agent in members:
        asks = [call(f"ask_{m}", task=f"See to parcel {parcel}.") for m in members[request.agent]]
        return say(f"Shipped {parcel}.") if last.role == "tool" else asks
    name, items = {
        "packer": ("pack", ("box", "label")),
        "biller": ("bill", ("fee",)),
        "courier": ("book", ("van",)),
    }[request.agent]
    if last.role != "tool":
        return [call(name, item=f"{item}-{parcel}") for item in items]
    calls = next(m for m in reversed(messages) if m.role == "assistant").tool_calls
    # Only the latest results count: two processes' models hand out the same call ids.
    undone = {m.tool_call_id for m in messages[-len(calls) :] if is_unknown(m) or is_held_back(m)}
    again = [each for each in calls if each.id in undone and not took_effect(each, request)]
    return [replace(each, id="") for each in again] or say("Done.")


def is_note(message):
    return message.role == "user" and message.origin == "note"


def is_held_back(result):
    """Whether the call did not run because there was news of an earlier one to hear first."""
    return result.text.startswith("This call did not run.")


def took_effect(tool_call, request):
    """Whether the model was told of a late result, as from a worker that froze and woke."""
    item = json.loads(tool_call.arguments)["item"]
    return any(item in each.text and "took effect" in each.text for each in request.messages)


def _last_said(messages):
    return [message.text for message in messages if message.role == "user"][-1]


def desk():
    return Script(
        Desk(model=FunctionModel(desk_step)),
        lambda ledger: Shop(refunds=Payments(ledger)),
        {"Refund order 17.": "Settled 17.", "Refund order 18.": "Declined 18."},
        {"17"},
    )


def office():
    return Script(
        Office(model=FunctionModel(office_step)),
        lambda ledger: ledger,
        {f"Ship parcel {n}.": f"Shipped {n}." for n in (1, 2)},
        {f"{item}-{n}" for item in ("box", "label", "fee", "van") for n in (1, 2)},
    )
