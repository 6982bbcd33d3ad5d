"""What the drill's workers run: the kill drill's office, slowed so that faults land in turns."""

import asyncio
import os
import time
from dataclasses import replace
from pathlib import Path

from drill_teams import Ledger, Office, is_note, office, office_step

from handoffgraph import tool, wait_for
from handoffgraph.testing import FunctionModel, call

MODEL_SECONDS = 0.05
TOOL_SECONDS = 0.1
PARCELS = (1, 2, 3)
PICKUP = "Wait for the pickup."
"""A chat's last message. Its turn ends with a signal or a deadline, whichever comes first."""
PICKUP_SECONDS = 2
COLLECTED, MISSED = "Collected by van-9.", "Missed the pickup."


class SlowLedger(Ledger):
    def effect(self, what):
        wait = 0 if what.startswith("van") else TOOL_SECONDS / 2  # booking runs on the event loop
        time.sleep(wait)
        super().effect(what)
        time.sleep(wait)


@tool(read_only=True)
def pickup() -> str:
    """Wait for the van."""
    van = wait_for("pickup", timeout=PICKUP_SECONDS)
    return f"Collected by {van}." if van else MISSED


async def slow_step(request):
    await asyncio.sleep(MODEL_SECONDS)
    last = [message for message in request.messages if not is_note(message)][-1]
    if last.text == PICKUP:
        return call("pickup")
    if last.name == "pickup":
        return last.text
    return office_step(request)


def context(thread):
    """Each attempt at a turn notes which worker made it."""
    ledger = SlowLedger(Path(thread.metadata["ledger"]))
    ledger.note("worker", os.getpid())
    return ledger


team = Office(model=FunctionModel(slow_step), tools=(pickup,))
SCRIPT = replace(
    office(),
    agent=team,
    turns={f"Ship parcel {n}.": f"Shipped {n}." for n in PARCELS},
    effects={f"{item}-{n}" for item in ("box", "label", "fee", "van") for n in PARCELS},
)
